"""Made-up inputs have sizes that the model accepts, stay small, and exercise masks and branches."""

import numpy as np
import pytest
from support import parse
from verifying import RIGHT, WRONG, with_weights

import rewrite

NO_MASK = "rule no_mask [unchecked]: Where(_, s, -10000) => s"


def decoder(mask="mask", total="total", past="past"):
    return f"""(float[N, 2, new, 8] q, float[N, 2, {past}, 8] cache, int64[N, {total}] {mask})
        => (float[N, 2, new, 8] y)
        <int64[2] axes = {{1, 2}}, float low = {{-10000}}> {{
            k = Concat<axis=2>(cache, q)  kt = Transpose<perm=[0, 1, 3, 2]>(k)  s = MatMul(q, kt)
            m = Unsqueeze({mask}, axes)  b = Cast<to=9>(m)  masked = Where(b, s, low)  w = Softmax(masked)
            o = MatMul(w, k)  y = Relu(o) }}"""


@pytest.mark.parametrize(
    "names", [{}, {"mask": "valid"}, {"total": "new"}, {"mask": "keep", "total": "?", "past": "?"}]
)
def test_a_mask_is_as_long_as_the_past_and_the_new_tokens_and_is_padded(verify, names):
    verification = verify(decoder(**names), RIGHT)
    assert (len(verification["inputs"]), verification["not_compared"]) == (2, [])
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)y differs.*rule no_mask"):
        verify(decoder(**names), NO_MASK)


def test_so_is_that_of_a_fused_attention(verify):
    graph = """(float[N, 2, new, 8] q, float[N, 2, past, 8] cache, bool[N, 1, new, total] mask)
               => (float[N, 2, new, 8] y) { o, k, v = Attention(q, q, q, mask, cache, cache)  y = Relu(o) }"""
    assert verify(parse(graph, 23), RIGHT)["inputs"][0].endswith("cache: float32[2, 2, 9, 8], mask: bool[2, 1, 7, 16]")


def test_a_size_far_from_any_guess_is_solved_for(verify):
    graph = (
        "(float[N, A] a, float[N, B] b) => (float[N, 2] y) { c = Concat<axis=1>(a, b)  m = MatMul(c, w)  y = Relu(m) }"
    )
    verification = verify(with_weights(graph, w=(777, 2)), RIGHT)
    assert (len(verification["inputs"]), verification["not_compared"]) == (2, [])


def test_inputs_are_small_where_the_model_enlarges_them(verify):
    graph = """(float[N, 4, H, W] x) => (float[N, 4, 1, 1] y) <float[4] scales = {1, 1, 48, 48}>
               { big = Resize(x, "", scales)  p = GlobalMaxPool(big)  y = Relu(p) }"""
    assert verify(graph, RIGHT)["inputs"] == ["x: float32[2, 4, 8, 16]", "x: float32[1, 4, 16, 8]"]


def test_a_second_number_is_sought_for_each_size(verify):
    graph = """(float[N, T] x) => (float[N, ?, 60] y) <int64[3] shape = {0, -1, 60}>
               { r = Reshape(x, shape)  s = Softmax<axis=1>(r)  y = Relu(s) }"""
    assert verify(graph, RIGHT)["not_compared"] == []
    with pytest.raises(rewrite.CheckFailed, match=r"on x: float32\[\d, 120\]"):
        verify(graph, "rule one [unchecked]: Softmax(x, axis=1) => Div(x, x)")


def test_a_size_with_one_number_is_not_called_verified(verify):
    graph = "(float[N, 4] x) => (float[4] y) <int64[1] first = {0}> { a = Squeeze(x, first)  y = Relu(a) }"
    assert verify(graph, RIGHT)["not_compared"] == ["sizes other than N = 1, as the graph allows no other"]
    graph = "(float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }"
    feeds = [{"x": np.ones((rows, 4))} for rows in (3, 5)]
    assert verify(graph, RIGHT, feed=feeds[0])["not_compared"] == ["sizes other than N = 3, as --feed gives no other"]
    assert verify(graph, RIGHT, feed=feeds)["not_compared"] == []


def test_one_number_does_not_vouch_for_an_unchecked_rule(verify):
    graph = """(float[N, 4] x) => (float[?, 401] y) <int64[2] shape = {-1, 401}, int64[2] pads = {0, 397}>
               { s = Softmax<axis=0>(x)  f = Flatten<axis=0>(s)  l = Squeeze(f)
                 p = Pad(l, pads)  y = Reshape(p, shape) }"""
    with pytest.raises(rewrite.CheckFailed, match="ran at only one of its sizes"):
        verify(graph, "rule one [unchecked]: Softmax(x, axis=0) => Div(x, x)")


@pytest.mark.parametrize(("input_type", "test"), [("int64", "Equal(n, rate)"), ("bool", "Identity(n)")])
def test_a_single_number_takes_the_values_that_choose_each_branch(verify, input_type, test):
    graph = f"""(float[8, 16] x, {input_type} n) => (float[8, 16] y) <int64 rate = {{16000}}> {{ c = {test}
        y = If(c) <then_branch = t() => (float[8, 16] a) {{ a = Tanh(x) }},
                   else_branch = e() => (float[8, 16] b) {{ b = Relu(x) }}> }}"""
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)y differs.*rule drop_tanh"):
        verify(graph, WRONG)
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)y differs.*rule drop_relu"):
        verify(graph, "rule drop_relu [unchecked]: Relu(x) => x")
