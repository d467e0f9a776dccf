"""The target onnxruntime, and ONNX Runtime's own operators under other targets."""

import numpy as np
import onnx
import pytest
from support import assert_close, assert_same_results, op_counts, parse, rewritten, run, write_rules

from rewrite.errors import RewriteError

WEIGHTS = {"table": [20, 8], "places": [9, 8], "wq": [8, 8], "wk": [8, 8], "wv": [8, 8], "w": [8, 8]}
VECTORS = ("bq", "bk", "bv", "b", "scale", "offset")
ENCODER = """(int64[N, L] ids, int64[N, L] positions, int64[N, L] keep) => (T[N, L, 8] y)
    <int64[4] heads = {0, 0, 2, 4}, int64[3] joined = {0, 0, 8}, int64[2] axes = {1, 2}>
    {
        e = Gather(table, ids)  p = Gather(places, positions)  sum = Add(e, p)
        x = LayerNormalization(sum, scale, offset)
        flags = Cast<to = 9>(keep)  wide = Unsqueeze(flags, axes)  mask = Where(wide, zero, low)
        q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q2)
        k0 = MatMul(x, wk)  k1 = Add(k0, bk)  k2 = Reshape(k1, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k2)
        v0 = MatMul(x, wv)  v1 = Add(v0, bv)  v2 = Reshape(v1, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v2)
        s0 = MatMul(q, k)  s1 = Add(s0, mask)  s = Softmax(s1)  a0 = MatMul(s, v)
        a1 = Transpose<perm = [0, 2, 1, 3]>(a0)  a = Reshape(a1, joined)
        o0 = MatMul(a, w)  o = Add(o0, b)  r = Add(o, x)  n = LayerNormalization(r, scale, offset)
        gate = Sigmoid(n)  y = Mul(n, gate)
    }"""


def encoder(dtype="float32"):
    model, random = parse(ENCODER.replace("T[", f"{dtype.removesuffix('32')}[")), np.random.default_rng(0)
    arrays = {name: random.uniform(-0.5, 0.5, WEIGHTS.get(name, 8)) for name in (*WEIGHTS, *VECTORS)}
    arrays |= {"scale": arrays["scale"] + 1, "offset": arrays["offset"] + 1, "zero": 0, "low": np.finfo(dtype).min}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(a, dtype), name) for name, a in arrays.items())
    return model


def assert_same_on_padding(before, after):
    """One sequence is padded on the left, one on the right, and one not at all."""
    keep = np.array([[0, 0, 1, 1], [1, 1, 1, 0], [1, 1, 1, 1]])
    feeds = {"ids": np.arange(12).reshape(3, 4), "positions": keep.cumsum(1), "keep": keep}
    assert_close(run(before, feeds), run(after, feeds))


def own_operators(model):
    return {node.op_type for node in model.graph.node if node.domain}


def opset_of(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_encoder_gets_only_what_is_no_slower(dtype):
    after, _ = rewritten(before := encoder(dtype), target="onnxruntime")
    assert (opset_of(after), own_operators(after)) == (23, {"QuickGelu"})
    assert (op_counts(after)["Attention"], op_counts(after)["Sum"]) == (1, 2)
    assert_same_on_padding(before, after)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", ["Attention", "MultiHeadAttention", "SkipLayerNormalization", "EmbedLayerNormalization"])
def test_a_target_gets_the_operator_that_it_names_and_keeps_the_opset(tmp_path, op, dtype):
    after, _ = rewritten(before := encoder(dtype), target=write_rules(tmp_path, f"legal _, com.microsoft.{op}"))
    assert (opset_of(after), own_operators(after)) == (17, {op})
    assert_same_on_padding(before, after)


@pytest.mark.parametrize("text", ["legal _", "target [opset=23]", "legal _, com.microsoft.QuickGelu(_, alpha=2.0)"])
def test_tolerating_an_operator_does_not_bring_it_in(tmp_path, text):
    assert own_operators(rewritten(encoder(), target=write_rules(tmp_path, text))[0]) == set()


def test_without_and_skip_hold_a_fusion_back():
    for options in ({"without": ["QuickGelu"]}, {"skip": ["fuse_quick_gelu"]}):
        assert own_operators(rewritten(encoder(), target="onnxruntime", **options)[0]) == set()


@pytest.mark.parametrize(
    ("call", "opset"),
    [("RandomNormalLike(x)", 13), ("RandomNormalLike(x)", 23), ("Bernoulli(x)", 17), ("SwiGLU(x, x)", 28)],
)
def test_the_opset_is_one_that_has_the_kernels(call, opset):
    before = parse(f"(float[N] x) => (float[N] y) {{ y = {call} }}", opset)
    after, _ = rewritten(before, target="onnxruntime")
    assert opset_of(after) >= 21
    assert run(after, {"x": np.zeros(3, np.float32)})[0].shape == (3,)


def test_an_opset_that_was_asked_for_is_written():
    after, _ = rewritten(before := encoder(), target="onnxruntime", opset=14)
    assert opset_of(after) == 14
    assert_same_on_padding(before, after)


def test_a_type_without_a_kernel_is_avoided():
    after, _ = rewritten(parse("(double[3] x) => (double[3] y) { y = Tan(x) }"), target="onnxruntime")
    assert_close([np.tan([0.0, 1, 2])], run(after, {"x": np.array([0.0, 1, 2])}))


def test_an_operator_without_a_kernel_is_refused():
    with pytest.raises(RewriteError, match="ONNX Runtime has no kernel"):
        rewritten(parse("(uint8[N] x) => (uint8[H, W, 3] y) { y = ImageDecoder(x) }", 20), target="onnxruntime")


def test_a_bias_does_not_move_into_weights_where_tiny_gains_would_cancel():
    before = parse("""(float[2, 3, 8] x) => (float[2, 3, 4] a, float[2, 3, 4] b)
        <float[8] scale = {1e-6, 1e-6, 1, 1, 1, 1, 1, 1}, float[8] offset = {1, -1, 2, 0, 0, 0, 0, 0},
         float[8] bias = {1, 1, 1, 1, 1, 1, 1, 1}>
        { y = LayerNormalization(x, scale, offset)  p = MatMul(y, w)  q = Add(p, bias)  a, b = Split<axis = 2>(q) }""")
    weights = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    before.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    assert_same_results(before, rewritten(before, target="onnxruntime")[0])


@pytest.mark.parametrize("low", ["-inf", np.finfo(np.float32).min])
def test_a_row_that_is_masked_throughout_stays_zeros(tmp_path, low):
    graph = f"""(float[1, 2, 8] x) => (float[1, 2, 8] y) <float[2, 2] mask = {{0, 0, {low}, {low}}}>
        {{ y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x, mask) }}"""
    target = write_rules(tmp_path, "legal _, com.microsoft.MultiHeadAttention")
    assert_same_results(before := parse(graph, 23), rewritten(before, target=target)[0])
