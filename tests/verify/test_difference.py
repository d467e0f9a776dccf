"""How much an output may differ depends on what lies between it and the firings."""

import pytest
from support import parse
from verifying import RIGHT, with_weights

import rewrite

SLOPE = "rule slope [unchecked, once]: LeakyRelu(x, alpha=_) => LeakyRelu(x)"


def graph(nodes, constants=""):
    return f"(float[N, 256] x) => (float[N, 256] y) <float zero = {{0}}{constants}> {{ {nodes} }}"


@pytest.mark.parametrize("number", ["0", "-1e30"])
def test_an_infinity_must_stay_one(verify, number):
    model = graph("c = Greater(x, zero)  y = Where(c, x, low)", ", float low = {-inf}")
    with pytest.raises(rewrite.CheckFailed, match="-inf became"):
        verify(model, f"rule finite [unchecked, once]: Where(c, x, const) => Where(c, x, {number})")


def test_an_unchecked_rule_may_not_hide_a_nan(verify):
    with pytest.raises(rewrite.CheckFailed, match="nan became"):
        verify(graph("y = Sqrt(x)"), "rule total [unchecked, once]: Sqrt(x) => Sqrt(Abs(x))")


def test_a_built_in_rule_may_avoid_an_overflow(verify):
    model = graph("a = Mul(x, gain)  s = Softmax(a)  y = Log(s)", ", float gain = {10000}")
    assert verify(model, "use optimize")["firings_exercised"] == 1


def test_tiny_outputs_are_judged_on_their_own_scale(verify):
    with pytest.raises(rewrite.CheckFailed, match="rule slope"):
        verify(graph("l = LeakyRelu<alpha=0.015>(x)  y = Mul(l, tiny)", ", float tiny = {1e-9}"), SLOPE)


@pytest.mark.parametrize(
    "nodes",
    [
        "h = Cast<to=10>(x)  f = Cast<to=1>(h)  y = LeakyRelu<alpha=0.015>(f)",
        "l = LeakyRelu<alpha=0.015>(x)  h = Cast<to=10>(l)  y = Cast<to=1>(h)",
    ],
)
def test_one_half_precision_cast_does_not_loosen_the_bound(verify, nodes):
    with pytest.raises(rewrite.CheckFailed, match="rule slope"):
        verify(graph(nodes), SLOPE)


def test_but_a_last_digit_may_round_the_other_way_in_it(verify):
    nodes = "t = Tanh(x)  h = Cast<to=10>(t)  f = Cast<to=1>(h)  y = MatMul(f, w)"
    model = with_weights(f"(float[512, 256] x) => (float[512, 256] y) {{ {nodes} }}", 0.06, w=(256, 256))
    assert verify(model, "Tanh(x) => Sub(Mul(Sigmoid(Mul(x, 2)), 2), 1)")["largest_difference"] > 1e-5


def test_arithmetic_in_half_precision_gets_its_own_bound(verify):
    nodes = "h = Cast<to=10>(x)  s = Sigmoid(h)  y = Cast<to=1>(s)"
    assert verify(graph(nodes), "Sigmoid(x) => Add(Mul(Tanh(Mul(x, 0.5)), 0.5), 0.5)")["compared"] == ["y"]


def test_a_tolerance_loosens_only_the_outputs_that_its_firing_reaches(verify):
    model = parse(
        "(float[N, 256] x) => (float[N, 256] y, float[N, 256] z) { y = Relu(x)  z = LeakyRelu<alpha=0.015>(x) }"
    )
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)z differs.*rule slope"):
        verify(model, RIGHT.replace("to_max", "to_max [tolerance=0.1]") + SLOPE)


def test_a_signal_to_noise_ratio_loosens_the_bound_but_excuses_no_more(verify):
    model = graph("a = Tanh(x)  b = Neg(a)  y = Relu(b)")
    coarse = "rule coarse [unchecked, once]: Tanh(x) => Div(Round(Mul(Tanh(x), 64)), 64)\n"
    with pytest.raises(rewrite.CheckFailed, match="rule coarse"):
        verify(model, coarse)
    coarse = coarse.replace("once", "once, snr=40")
    assert 40 < verify(model, coarse)["outputs"][0]["snr"] < 50
    with pytest.raises(rewrite.CheckFailed, match="rule drop_neg"):
        verify(model, coarse + "rule drop_neg [unchecked]: Neg(x) => x")
