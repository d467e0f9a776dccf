"""The library of ways out, through targets that have a handful of operators."""

import numpy as np
import pytest
from fitting import fitted, operators
from support import assert_close, assert_same_results, op_counts, parse, random_feeds, rewritten, run

from rewrite.errors import CheckFailed

CORE = "Add, Mul, Div, Max, Exp, Sqrt, Reshape, Transpose, Concat, ReduceMax"
TARGETS = {
    "gathers": f"{CORE}, MatMul, Gather, Tanh, Greater, Where, Cast",
    "slices": f"{CORE}, MatMul, Slice, Sub, Sigmoid, Conv, Less, Cast",
}
# Each layer reads x, an image of [1, 4, 6, 6] that a Tanh has made finite.
LAYERS = {
    "gelu": "y = Gelu(x)",
    "mish": "y = Mish(x)",
    "celu": "y = Celu<alpha=0.5>(x)",
    "hard_swish": "y = HardSwish(x)",
    "softmax": "y = Softmax<axis=1>(x)",
    "instance_norm": "s = Constant<value_floats=[1., 2., 3., 4.]>()  y = InstanceNormalization(x, s, s)",
    "einsum": 'y = Einsum<equation="nchw,ndhw->ncdh">(x, x)',
    "attention": "y = Attention<is_causal=1>(x, x, x)",
    "resize": 's = Constant<value_floats=[1., 1., 1.5, 2.]>()  y = Resize<mode="cubic">(x, "", s)',
    "reflect": 'p = Constant<value_ints=[0, 0, 2, 1, 0, 0, 1, 2]>()  y = Pad<mode="reflect">(x, p)',
    "cum_sum": "k = Constant<value_int=2>()  y = CumSum<reverse=1>(x, k)",
    "trilu": "y = Trilu(x)",
    "max_pool": "y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(x)",
    "average_pool": "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)",
    "pixel_shuffle": 'y = DepthToSpace<blocksize=2, mode="CRD">(x)',
    "split_and_tile": "a, b = Split<axis=1, num_outputs=2>(x)  n = Constant<value_ints=[1, 2, 1, 3]>()  y = Tile(b, n)",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_handful_of_operators_suffices(tmp_path, layer, target):
    graph = f"(float[1,4,6,6] image) => (float[?,?,?,?] y) {{ x = Tanh(image)  {LAYERS[layer]} }}"
    after, _ = fitted(tmp_path, graph, f"legal {TARGETS[target]}", opset=23)
    assert operators(after) <= {*TARGETS[target].split(", "), "Constant"}


@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize("op", ["Erf", "Gelu", "Softplus", "Mish", "Elu", "Sigmoid", "LogSoftmax", "ReduceLogSumExp"])
def test_large_numbers_do_not_overflow(op, dtype):
    before = parse(f"({dtype}[8] x) => ({dtype}[?] y) {{ y = {op}(x) }}", 20)
    after, _ = rewritten(before, without=[op, "Erf"])
    feeds = random_feeds(before)
    feeds["x"][:] = [-30000, -200, -12, -1, 0, 12, 200, 30000]
    assert op not in op_counts(after)
    np.testing.assert_allclose(run(after, feeds), run(before, feeds), rtol=2e-3, atol=2e-3)


def test_erf_is_exact_to_rounding():
    before = parse("(float[N] x) => (float[N] y) { y = Erf(x) }")
    feeds = {"x": np.append(np.linspace(-6, 6, 100_001), [-np.inf, np.inf, 1e30, np.nan]).astype(np.float32)}
    after, _ = rewritten(before, without="Erf")
    np.testing.assert_allclose(run(after, feeds), run(before, feeds), rtol=0, atol=5e-7)


@pytest.mark.parametrize("value", ["Log(x)", "Tanh(x)"], ids=["may be NaN", "finite"])
def test_what_a_where_discards_stays_out(value):
    before = parse(f"""(float[6] x, bool[6] keep) => (float[6] y) <float fill = {{-inf}}> {{
        value = {value}  y = Where(keep, value, fill) }}""")
    x = np.array([-1, 0, 1, 2, np.inf, -np.inf], np.float32)
    feeds = {"x": x, "keep": x > 0}
    after, _ = rewritten(before, without="Where")
    assert "Where" not in op_counts(after)
    assert_close(run(before, feeds), run(after, feeds))


def test_a_mask_needs_no_booleans(tmp_path):
    graph = """(float[3,4] x) => (float[3,4] y) <float zero = {0}, float fill = {-10000}> {
        t = Tanh(x)  hidden = Greater(t, zero)  y = Where(hidden, fill, t) }"""
    after, _ = fitted(tmp_path, graph, "target [types=[float32]] legal _")
    assert not operators(after) & {"Greater", "Where"}


def test_onnx_runtime_operators_become_standard_ones(tmp_path):
    graph = """(float[N,3,4] x, float[4,12] w, float[12] b, float[4] g) => (float[N,3,4] y) {
        a = com.microsoft.Attention<num_heads=2>(x, w, b)
        n, "", "", total = com.microsoft.SkipLayerNormalization(a, x, g, g)
        e = com.microsoft.BiasGelu(n, g)  s = Add(e, total)  y = SimplifiedLayerNormalization(s, g) }"""
    before = parse(graph, 14, ', "com.microsoft" : 1')
    own = "Attention,SkipLayerNormalization,BiasGelu,SimplifiedLayerNormalization"
    after, _ = fitted(tmp_path, before, "legal _", without=own)
    assert {node.domain for node in after.graph.node} == {""}


def test_no_scatter_nd_accumulates_what_a_scatter_elements_did():
    def model(count):
        return parse(f"""(float[4] x, int64[{count}] i, float[{count}] u) => (float[4] y) {{
            y = ScatterElements<reduction="add">(x, i, u) }}""")

    after, _ = rewritten(model(100_000), without="ScatterElements")
    feeds = {"x": np.zeros(4, np.float32), "i": np.arange(100_000) % 4, "u": np.ones(100_000, np.float32)}
    assert "ScatterND" not in op_counts(after)
    assert run(after, feeds)[0].tolist() == [25_000] * 4
    with pytest.raises(CheckFailed, match="ScatterElements at y"):
        rewritten(model("N"), without="ScatterElements")


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize(
    ("op", "node", "rank"),
    [
        ("Flatten", "Flatten<axis=2>(x)", 2),
        ("Tile", "Tile(x, n)", 3),
        ("Resize", 'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, none, s)', 3),
    ],
)
def test_a_way_out_takes_empty_tensors(op, node, rank, opset):
    constants = "float[0] none = {}, float[3] s = {1, 2, 2}, int64[3] n = {2, 1, 3}"
    graph = f"(float[A, B, C] x) => (float[{','.join('?' * rank)}] y) <{constants}> {{ y = {node} }}"
    before = parse(graph, opset)
    after, _ = rewritten(before, without=op)
    for sizes in ({}, {"A": 0}, {"B": 0}, {"C": 0}):
        assert_same_results(before, after, **sizes)


@pytest.mark.parametrize("options", [{"opset": 9}, {"opset": 21}, {"target": "coreml"}])
@pytest.mark.parametrize("attributes", ["", "<exclusive=1>", "<reverse=1>"])
def test_a_cumulative_product_overflows_only_where_it_did(attributes, options):
    before = parse(f"(float[3,5] x) => (float[3,5] y) <int64 k = {{1}}> {{ y = CumProd{attributes}(x, k) }}", 26)
    feeds = {"x": np.float32([[0, 1e30, 1e30, 1, 0], [1e-30, 1e30, 1e30, 1e-30, 1], [1e30, 1e-30, 1e-30, 1e30, 1]])}
    after, _ = rewritten(before, **options)
    np.testing.assert_allclose(run(after, feeds)[0], run(before, feeds)[0], rtol=1e-6)


# Each is a node, the type of x, and rows on which a plainer formula overflows or vanishes halfway.
EXTREMES = {
    "ReduceProd(x, k)": ("float", [[10, 0.1] * 64, [0, 1e20, 1, 1e20] * 32]),
    "ReduceMean(x, k)": ("int32", [[50_000] * 50_176, [-2_000_000_000] * 50_176]),
    "LpNormalization(x)": ("float", [[1e-25, 1e-25], [0, 0], [3e-18, 4e-18], [3e18, 4e18]]),
    "Gelu(x)": ("float", [[2e38, -2e38]]),
    "Sin(x)": ("float", [[1e-3, 12_868, 5e5, 1e6, -1e7, 2**24]]),
    "Cos(x)": ("float", [[1e-3, 12_868, 5e5, 1e6, -1e7, 2**24]]),
}


@pytest.mark.parametrize("node", EXTREMES)
def test_extreme_numbers_keep_their_results(node):
    dtype, rows = EXTREMES[node]
    x = np.array(rows, "float32" if dtype == "float" else dtype)
    before = parse(f"({dtype}{list(x.shape)} x) => ({dtype}[?,?] y) <int64[1] k = {{1}}> {{ y = {node} }}", 21)
    after, _ = rewritten(before, without=[node.partition("(")[0]])
    np.testing.assert_allclose(run(after, {"x": x})[0], run(before, {"x": x})[0], rtol=1e-5, atol=2e-6)


def test_a_scattered_product_starts_with_the_old_value():
    before = parse('(float[2] x, int64[4,1] i, float[4] u) => (float[2] y) { y = ScatterND<reduction="mul">(x, i, u) }')
    after, _ = rewritten(before, without=["ScatterND"])
    feeds = {"x": np.float32([0, 1e-30]), "i": np.int64([[0], [0], [1], [1]]), "u": np.float32([1e30] * 4)}
    np.testing.assert_allclose(run(after, feeds)[0], [0, 1e30], rtol=1e-6)
