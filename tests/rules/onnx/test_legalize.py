"""The library of ways out, through targets that have a handful of operators."""

import numpy as np
import pytest
from fitting import fitted, operators
from support import assert_close, op_counts, parse, random_feeds, rewritten, run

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
