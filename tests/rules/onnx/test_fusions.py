"""Whole transformer layers, through `optimize` and back through `decompose`."""

import runpy

import numpy as np
import onnx
import pytest
from support import ROOT, assert_close, assert_same_results, op_counts, parse, random_feeds, rewritten, run

transformer = runpy.run_path(ROOT / "benchmarks" / "models.py")["transformer"]
FUSED = {"Attention", "LayerNormalization", "Gelu"}


def test_a_transformer_loses_its_size_chains_at_its_own_opset():
    original = transformer(2, 16)
    result, _ = rewritten(original)
    assert not op_counts(result).keys() & {"Shape", "Gather", "Concat", "Unsqueeze", *FUSED}
    for batch in (0, 1, 3):
        assert_same_results(original, result, batch=batch, length=5)


def test_a_transformer_is_fused_and_taken_apart_again():
    original = transformer(2, 16)
    fused, _ = rewritten(original, opset=23)
    assert op_counts(fused) == {"MatMul": 8, "Add": 12, "Split": 2, "Attention": 2, "LayerNormalization": 4, "Gelu": 2}
    primitive, _ = rewritten(fused, "decompose")
    assert not op_counts(primitive).keys() & FUSED
    for result in (fused, primitive):
        assert_same_results(original, result, batch=2, length=5)


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_fully_masked_row_still_gives_the_even_mix(dtype):
    original = parse(
        f"""({dtype}[1,2,3,4] q, {dtype}[1,2,4,3] k, {dtype}[1,2,3,4] v, {dtype}[3,3] mask) => ({dtype}[1,2,3,4] y) {{
        s = MatMul(q, k)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v) }}""",
        23,
    )
    result, _ = rewritten(original)
    assert "Attention" in op_counts(result)
    feeds = random_feeds(original)
    lowest = np.finfo(feeds["q"].dtype).min
    feeds["q"] *= 0  # in half precision, the lowest number does not swallow a score
    feeds["mask"][:] = [[lowest] * 3, [lowest, lowest, -np.inf], [0, lowest, 0]]
    assert_close(run(original, feeds), run(result, feeds))


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_row_of_minus_infinity_still_gives_nan(dtype):
    original = parse(
        f"""({dtype}[1,2,3,4] q, {dtype}[1,2,4,3] k, {dtype}[1,2,3,4] v, {dtype}[3,3] mask) => ({dtype}[1,2,3,4] y) {{
        s = MatMul(q, k)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v) }}""",
        23,
    )
    result, _ = rewritten(original)
    assert "Attention" in op_counts(result)
    feeds = random_feeds(original)
    feeds["mask"][:2] = [[-np.inf] * 3, [0, 0, -np.inf]]
    assert np.isnan(run(original, feeds)[0][:, :, 0]).all()
    assert_close(run(original, feeds), run(result, feeds))


@pytest.mark.parametrize(
    ("keys", "is_fused"),
    [("k = Identity(a)", True), ("n = ReduceL2(a, last)  k = Div(a, n)", False), ("k = Identity(given)", False)],
    ids=["projected", "normalized", "given"],
)
def test_a_nan_score_that_is_filled_stays_hidden(keys, is_fused):
    original = parse(
        f"""(float[1,1,3,2] x, float[1,1,3,2] given, bool[3] keep) => (float[1,1,3,2] y)
        <float[2,2] w = {{1, 2, -1, 1}}, int64[1] last = {{3}}, float fill = {{-1e30}}> {{
        a = MatMul(x, w)  {keys}  t = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(a, t)  m = Where(keep, s, fill)
        p = Softmax(m)  y = MatMul(p, x) }}""",
        23,
    )
    result, _ = rewritten(original)
    feeds = random_feeds(original) | {"keep": np.array([True, True, False])}
    feeds["x"][:, :, 2], feeds["given"][:, :, 2] = 0, np.nan
    assert ("Attention" in op_counts(result)) == is_fused
    assert_close(run(original, feeds), run(result, feeds))


def test_factors_ahead_of_a_threshold_keep_their_rounding():
    original = parse("""(float[N] x) => (int64[N] y) <float a = {49}, float b = {41}> {
        d = Div(x, a)  m = Mul(d, b)  y = Cast<to=7>(m) }""")
    feeds = {"x": np.arange(0, 49_000, 49, dtype=np.float32)}
    assert_close(run(original, feeds), run(rewritten(original)[0], feeds))


def test_a_convolution_tells_how_small_its_input_can_be():
    """With at least one window, truncating and rounding down agree, so the computed size is the Conv's own."""
    original = parse("""(float[1,1,T] x) => (float[1,1,?] y)
        <float[1,1,3] w = {1, 2, 3}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}> {
        c = Conv<strides=[2]>(x, w)  t = Shape<start=2>(x)  a = Sub(t, three)  b = Div(a, two)  n = Add(b, one)
        s = Concat<axis=0>(one, one, n)  r = Expand(c, s)  y = Relu(r) }""")
    result, _ = rewritten(original)
    assert op_counts(result) == {"Conv": 1, "Relu": 1}
    onnx.checker.check_model(result, full_check=True)
    assert_same_results(original, result, T=3)


@pytest.mark.parametrize("causal", [0, 1])
def test_a_query_that_sees_no_key_gives_zeros_when_decomposed(causal):
    graph = "(float[1,1,3,4] q, bool[3,3] mask) => (float[1,1,3,4] y) { y = Attention<is_causal=%d>(q, q, q, mask) }"
    original = parse(graph % causal, 23)
    feeds = random_feeds(original) | {"mask": np.array([[0, 1, 1], [0, 0, 0], [1, 0, 1]], bool)}
    result, _ = rewritten(original, "decompose")
    assert "Attention" not in op_counts(result)
    assert_close(run(original, feeds), run(result, feeds))


def test_decomposed_blocks_accept_an_empty_image():
    original = parse("(float[N,4,H,2] x) => (float[N,1,?,4] y) { y = DepthToSpace<blocksize=2>(x) }")
    assert_same_results(original, rewritten(original, "decompose")[0], H=0)


def test_group_norm_is_fused_only_on_request():
    original = parse("""(float[N,4,3] x) => (float[N,4,3] y) <int64[3] groups = {0, 2, -1},
        float[2] one = {1, 1}, float[2] zero = {0, 0}, float[4,1] g = {1, 2, 3, 4}, float[4,1] b = {5, 6, 7, 8}> {
        r = Reshape(x, groups)  n = InstanceNormalization(r, one, zero)  s = Shape(x)  u = Reshape(n, s)
        m = Mul(u, g)  y = Add(m, b) }""")
    assert "GroupNormalization" not in op_counts(rewritten(original, opset=21)[0])
    result, _ = rewritten(original, "onnx/group_norm.rules", "optimize", opset=21)
    assert op_counts(result) == {"GroupNormalization": 1}
    assert_same_results(original, result)
