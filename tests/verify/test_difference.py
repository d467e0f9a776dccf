"""How much an output may differ depends on what lies between it and the firings."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from support import parse
from verifying import RIGHT, with_weights

import rewrite
from rewrite.verify.outputs.allowance import Allowance
from rewrite.verify.outputs.difference import difference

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


QUANTIZING = "float step = {0.01}, uint8 middle = {128}"


def test_a_few_quantized_numbers_may_round_the_other_way(verify):
    graph = f"""(float[64, 512] x) => (float[64, 2048] y) <float gain = {{0.3}}, {QUANTIZING}>
                {{ a = MatMul(x, w)  b = Mul(a, gain)  q = QuantizeLinear(b, step, middle)
                   y = DequantizeLinear(q, step, middle) }}"""
    rule = "Mul(MatMul(x, w: const), s: const) => MatMul(x, w * s)"
    assert verify(with_weights(graph, 0.04, w=(512, 2048)), rule)["largest_difference"] == pytest.approx(0.01, rel=1e-3)


def test_so_may_ties_where_inputs_and_weights_are_integers(verify):
    model = parse("""(uint8[1, 16, 28, 28] x) => (uint8[1, 32, 26, 26] y)
                      <float s = {0.02}, float t = {0.003}, float o = {0.05}, uint8 z = {128}>
                      { a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, t, z)  c = Conv(a, b)
                         y = QuantizeLinear(c, o, z) }""")
    model.graph.initializer.append(from_array(np.random.default_rng(0).integers(0, 255, (32, 16, 3, 3), "u1"), "w"))
    rule = """QuantizeLinear(Conv(DequantizeLinear(x, s, z), DequantizeLinear(w, t, u)), o, p)
                  => QLinearConv(x, s, z, w, t, u, o, p)"""
    assert verify(model, rule)["largest_difference"] == 1


def test_but_not_many_even_by_a_fault_of_our_own(verify, monkeypatch):
    from rewrite.dialects.onnx import kernels

    monkeypatch.setitem(kernels.ARITHMETIC, "Neg", lambda node, x: -x * np.float32(1.001))
    graph = f"""(float[256, 256] x) => (uint8[256, 256] y) <float gain = {{0.3}}, {QUANTIZING}>
                {{ n = Neg(gain)  a = Mul(x, n)  y = QuantizeLinear(a, step, middle) }}"""
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)by up to 1 .*--skip fold"):
        verify(graph, "use fold")


def test_the_rounding_of_a_large_number_excuses_no_error_in_a_small_one():
    expected, actual = np.ones(100, "f"), np.ones(100, "f")
    expected[0], actual[0], actual[1] = 1e6, 1e6, 2
    assert "1 became 2" in difference(expected, actual, Allowance(), lambda: [expected * np.float32(1 + 2e-6)])
