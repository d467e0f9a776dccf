import numpy as np
import pytest

from rewrite.errors import CheckFailed
from rewrite.verify.lossy.signal import decibels
from tests.half_precision import between_products, model, normal, operators_in, perceptron, snr
from tests.support import rewritten

X = {"x": normal(4, 32)}


def halved(original, **options):
    return rewritten(original, "prune", **{"precision": "float16", **options})


def cancelling():
    """A model that adds a large offset and takes it away again, which leaves few digits in float16."""
    middle = """c = MatMul(a, v)  [shift] d = Add(c, k)  e = Abs(d)  f = MatMul(e, eye)  g = Sub(f, k)
                h = MatMul(g, v)  b = Tanh(h)"""
    return between_products(middle, k=2000, eye=np.eye(32))


def test_the_ratio_is_that_of_real_float16():
    original = perceptron()
    result, report = halved(original, feed=X)
    assert report.verification["outputs"][0]["snr"] == pytest.approx(snr(original, result, X), abs=1)
    assert report.verification["least_snr"] == 35


def test_the_node_where_the_signal_is_lost_is_named():
    with pytest.raises(CheckFailed, match=r"y has \d+ dB(.|\n)*first lost at Sub g"):
        halved(cancelling(), verify=True)


def test_an_overflow_that_the_runtime_would_hide_is_found():
    """Only the data tells how near zero a divisor gets."""
    original = between_products("d = Sigmoid(a) e = Mul(d, d) q = Div(k, e) [grow] b = Mul(q, q)", k=10)
    with pytest.raises(CheckFailed, match="first lost at Mul grow, whose result is no longer finite"):
        halved(original, verify=True)


def test_indices_are_generated_for_a_table_that_is_already_in_half_precision():
    text = """(int64[4] at) => (float[4, 32] y) {
        h = Cast<to=10>(v)  r = Gather(h, at)  a = Cast<to=1>(r)  y = MatMul(a, v) }"""
    result, report = rewritten(model(text, v=([32, 32], 0.2)), "prune", precision="float16", verify=True)
    assert report.verification
    assert operators_in("float16", result) == ["Gather", "MatMul"]


def test_a_masked_score_does_not_hide_the_noise_in_the_others():
    assert decibels(np.array([-1e9, 10]), np.array([-1e9, 11])) == 20


def test_a_feed_shows_inputs_that_are_too_large():
    original, feed = perceptron(), {"x": normal(4, 32, scale=1e6)}
    original.graph.node[1].op_type = "Relu"
    result, _ = halved(original, feed=feed)
    assert snr(original, result, feed) > 50


def test_a_feed_releases_what_the_estimate_would_keep():
    original = between_products("c = Exp(a) b = Neg(c)", v=([32, 32], 0.15))
    assert "Exp" in operators_in("float", halved(original)[0])
    assert not operators_in("float", halved(original, feed=X)[0])


def test_a_feed_keeps_just_the_nodes_that_lose_the_signal():
    original = cancelling()
    result, report = halved(original, feed=X)
    assert operators_in("float", result) == ["Abs", "Add", "MatMul", "Sub"]
    assert "cost the most accuracy" in str(report)
    assert snr(original, result, X) > 50


def test_the_limit_can_be_set():
    with pytest.raises(CheckFailed, match="90 dB are required"):
        halved(perceptron(), verify=True, min_snr=90)
    assert not operators_in("float16", halved(perceptron(), feed=X, min_snr=90)[0])


def test_a_few_indices_may_change():
    text = "(float[999, 32] x) => (int64[999, 1] y) { a = MatMul(x, v) y = ArgMax<axis=1>(a) }"
    result, report = halved(model(text, v=([32, 32], 1)), precision="bfloat16", verify=True)
    assert operators_in("bfloat16", result) == ["MatMul"]
    assert report.verification["largest_difference"] > 0


def test_bfloat16_inputs_and_outputs_are_verified():
    types = {"input_type": "x=bfloat16", "output_type": "y=bfloat16"}
    _, report = halved(perceptron(), precision="bfloat16", feed=X, **types)
    assert 35 < report.verification["outputs"][0]["snr"] < 55
