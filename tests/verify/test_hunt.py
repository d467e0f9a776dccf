"""Mistakes that only show on special inputs, and the ways for an author to say that those do not occur."""

import json
import re

import onnx
import pytest
from support import command_line, op_counts, parse, rewritten, write_rules
from verifying import with_weights

from rewrite.errors import CheckFailed, InputError


def model(nodes, inputs="float[N,8] x", result="float", constants="", opset=20):
    return parse(f"({inputs}) => ({result}[] y) <{constants}> {{ {nodes} }}".replace("<>", ""), opset)


def verdicts(folder, rule, original, tags=""):
    _, report = rewritten(original, write_rules(folder, f"rule r [once{tags}]: {rule}"))
    return {tuple(firing.verdict) for firing in report.log.firings}


def counterexample(folder, rule, original, tags=""):
    with pytest.raises(CheckFailed) as caught:
        verdicts(folder, rule, original, tags)
    return str(caught.value).splitlines()[0]


PAIR, INTEGERS = "float[N,8] x, float[N,8] u", "int64[N,8] x"
WRONG = {
    # ties, halves and zeros
    "Round(x) => Floor(Add(x, 0.5))": model("y = Round(x)"),
    "Round(h) => Floor(Add(h, 0.5))": model("y = Round(x)", "float16[N,8] x", "float16"),
    "Round(s) => Ceil(Sub(s, 0.5))": model("y = Round(x)", "float[1,1] x"),
    "Not(Greater(a, b)) => Less(a, b)": model("t = Greater(x, u) y = Not(t)", PAIR, "bool"),
    "Sign(x) => Div(x, Abs(x))": model("y = Sign(x)"),
    "Ceil(x) => Add(Floor(x), 1)": model("y = Ceil(x)"),
    "Hardmax(x) => Cast(Equal(x, ReduceMax(x, [1])), to=float32)": model("y = Hardmax(x)"),
    "ThresholdedRelu(x, alpha=a) => Where(Less(x, a), 0, x)": model("y = ThresholdedRelu<alpha=0.37>(x)"),
    "Floor(Div(x, k: const)) => Floor(Mul(x, 1 / k))": model("d = Div(x, k) y = Floor(d)", constants="float k = {41}"),
    # magnitudes
    "Add(x, const) => x": model("y = Add(x, k)", constants="float k = {1e-8}"),
    "Min(x, const) => x": model("y = Min(x, k)", constants="float k = {65504}"),
    "Relu(x) => Clip(x, 0, 1e9)": model("y = Relu(x)"),
    "Tanh(x) => Div(Sub(Exp(x), Exp(Neg(x))), Add(Exp(x), Exp(Neg(x))))": model("y = Tanh(x)"),
    "LogSoftmax(x) => Log(Softmax(x))": model("y = LogSoftmax(x)"),
    "Neg(x) => Neg(Cast(Cast(x, to=float16), to=float32))": model("y = Neg(x)"),
    """ReduceMean(Mul(c, c), [1]) where c = Sub(x, m: ReduceMean(x, [1]))
        => Sub(ReduceMean(Mul(x, x), [1]), Mul(m, m))""": model(
        "m = ReduceMean(x, k) c = Sub(x, m) s = Mul(c, c) y = ReduceMean(s, k)", constants="int64[1] k = {1}"
    ),
    "Abs(n) => Cast(Abs(Cast(n, to=float32)), to=int64)": model("y = Abs(x)", INTEGERS, "int64"),
    "Relu(d) => Cast(Relu(Cast(d, to=float32)), to=float64)": model("y = Relu(x)", "double[N,8] x", "double"),
    "Softmax(d) => Div(Exp(d), ReduceSum(Exp(d), [1]))": model("y = Softmax(x)", "double[N,8] x", "double"),
    "Abs(Cast(b, to=int32)) => Cast(Abs(b), to=int32)": model("c = Cast<to=6>(x) y = Abs(c)", "int8[N,8] x", "int32"),
    "Max(p, const) => p": model("p = Softmax(x) m = Max(p, k) y = Log(m)", constants="float k = {1e-20}"),
    "InstanceNormalization(x, g, g) => InstanceNormalization(x, g, g, epsilon=2e-5)": model(
        "y = InstanceNormalization(x, g, g)", "float[1,1,99] x", constants="float[1] g = {0.9}"
    ),
    # near the limit of a type
    "Min(h, const) => h": model("m = Min(x, k) y = Neg(m)", "float16[N,8] x", "float16", "float16 k = {31712}"),
    "Max(x, const) => x": model("y = Max(x, k)", constants="float k = {-1e30}"),
    "Neg(n) => Cast(Neg(Cast(n, to=float64)), to=int64)": model("y = Neg(x)", INTEGERS, "int64"),
    # a few roundings of float16
    "Neg(h) => Mul(h, -1.008)": model("y = Neg(x)", "float16[N,8] x", "float16"),
    # strings
    "Equal(s, const) => Not(Equal(s, s))": model("y = Equal(x, k)", "string[N] x", "bool", 'string k = {"cat"}'),
    "StringNormalizer(s, **_) => Identity(s)": model(
        'y = StringNormalizer<case_change_action="LOWER", locale="C">(x)', "string[3] x", "string"
    ),
    # signs and indices
    "ArgMax(x, axis=1) => ArgMax(Slice(x, [0], [-1], [1]), axis=1)": model(
        "y = ArgMax<axis=1>(x)", "float[1,50000] x", "int64"
    ),
    "MaxPool(Pad(x, p: const), kernel_shape=k) => MaxPool(x, kernel_shape=k, pads=[p[2], p[5]])": parse(
        """(float[1,1,9] x) => (float[1,1,9] y) <int64[6] p = {0, 0, 1, 0, 0, 1}>
        { t = Pad(x, p) y = MaxPool<kernel_shape=[3]>(t) }"""
    ),
    "Gather(x, i) => Gather(x, Max(i, 0))": model("y = Gather(x, i)", "float[3,8] x, int64[N] i"),
    # sizes
    "ReduceMean(x, [0]) => Div(ReduceSum(x, [0]), min(shape(x)[1], 3))": model(
        "y = ReduceMean(x, k)", constants="int64[1] k = {0}"
    ),
    "Neg(x) => Neg(Slice(x, [0], [1000], [0]))": model("y = Neg(x)"),
    "Abs(x) => Abs(Slice(x, [0], [1024], [1]))": model("y = Abs(x)", "float[B,N,1024] x"),
    "Slice(Concat(past, new, axis=0), [0], [1]) => Slice(past, [0], [1])": model(
        "c = Concat<axis=0>(x, u) y = Slice(c, a, b)",
        "float[N,8] x, float[1,8] u",
        constants="int64[1] a = {0}, int64[1] b = {1}",
    ),
    "Size(x) => ReduceProd(Slice(Shape(x), [0], [4]), keepdims=0)": model("y = Size(x)", "float[] x", "int64"),
    # what the nodes upstream can produce
    "Where(c, p, 0) => Mul(p, Cast(c, to=float32))": model(
        "c = Less(x, u) t = Where(c, x, m) p = Softmax(t) y = Where(c, p, k)",
        PAIR,
        "float",
        "float k = {0}, float m = {-inf}",
    ),
    "Where(c, x, 0) => Mul(x, Cast(c, to=float32))": model(
        "c = Less(x, u) d = Div(x, u) t = Transpose(d) e = Transpose(t) y = Where(c, e, k)",
        PAIR,
        constants="float k = {0}",
    ),
    "Where(IsInf(x), const, x) => x": model("c = IsInf(x) y = Where(c, k, x)", constants="float k = {0}"),
    "Where(c, x, const) => Where(c, x, -1e30)": model(
        "c = Less(x, u) y = Where(c, x, k)", PAIR, constants="float k = {-inf}"
    ),
}
RIGHT = {
    "Where(c, x, 0) => Mul(x, Cast(c, to=float32))": model(
        "c = Less(x, u) y = Where(c, x, k)", PAIR, constants="float k = {0}"
    ),
    "Relu(r) => r": model("a = Abs(x) p = MaxPool<kernel_shape=[2]>(a) y = Relu(p)", "float[1,1,9] x"),
    "InstanceNormalization(Conv(x, w, const), g, g) => InstanceNormalization(Conv(x, w), g, g)": model(
        "c = Conv(x, w, b) y = InstanceNormalization(c, g, g)",
        "float[1,1,99] x",
        constants="float[1,1,2] w = {0.3, -0.7}, float[1] b = {1.37}, float[1] g = {0.9}",
    ),
    "Clip(x, 0, const) => Relu(x)": model("y = Clip(x, a, b)", constants="float a = {0}, float b = {3.4028234e38}"),
    "Flatten(x) => Reshape(x, [0, -1])": model("y = Flatten(x)", "float[N,2,4] x"),
    "Relu(Concat(a, b, axis=0)) => Concat(Relu(a), Relu(b), axis=0)": model(
        "c = Concat<axis=0>(x, u) y = Relu(c)", "float[N,8] x, float[M,8] u"
    ),
    "Abs(x) => x": model("s = Sigmoid(x) y = Abs(s)"),
    "Min(x, const) => x": model("s = Tanh(x) t = Mul(s, k) y = Min(t, k)", constants="float k = {6}"),
    "Log(Softmax(x)) => LogSoftmax(x)": model("s = Softmax(x) y = Log(s)"),
    "Log(Sigmoid(x)) => Neg(Softplus(Neg(x)))": model("s = Sigmoid(x) y = Log(s)"),
    "Log(Add(Exp(x), 1)) => Softplus(x)": model("e = Exp(x) a = Add(e, k) y = Log(a)", constants="float k = {1}"),
    "Sqrt(Mul(x, x)) => Abs(x)": model("m = Mul(x, x) y = Sqrt(m)"),
    "Div(a, b) => Mul(a, Reciprocal(b))": model("y = Div(x, u)", PAIR),
    "Div(a, Sqrt(b)) => Mul(a, Pow(b, -0.5))": model("s = Sqrt(u) y = Div(x, s)", PAIR),
    "Div(Add(a, b), b) => Add(Div(a, b), Div(b, b))": model("s = Add(x, u) y = Div(s, u)", PAIR),
    "HardSwish(x) => Div(Mul(x, Clip(Add(x, 3), 0, 6)), 6)": model("y = HardSwish(x)"),
    "Gelu(x) => Mul(Mul(x, 0.5), Add(Erf(Div(x, sqrt(2))), 1))": model("y = Gelu(x)"),
    "Elu(x) => Where(Less(x, 0), Sub(Exp(x), 1), x)": model("y = Elu(x)"),
    "Max(a, b) => Add(a, Relu(Sub(b, a)))": model("y = Max(x, u)", PAIR),
    "Greater(Div(x, d: const), k: const) => Greater(x, k * d)": model(
        "t = Div(x, d) y = Greater(t, k)", result="bool", constants="float d = {3}, float k = {0.1}"
    ),
    "Neg(Expand(x, s)) => Expand(Neg(x), s)": model("e = Expand(x, s) y = Neg(e)", "float[1,1] x, int64[2] s"),
}


@pytest.mark.parametrize("rule", WRONG)
def test_a_mistake_is_found(tmp_path, rule):
    assert "the pattern gives" in counterexample(tmp_path, rule, WRONG[rule])


@pytest.mark.parametrize("rule", RIGHT)
def test_a_right_rule_raises_no_alarm(tmp_path, rule):
    assert verdicts(tmp_path, rule, RIGHT[rule]) == {(True, "")}


@pytest.mark.parametrize(("size", "channels"), [(224, 8), (100, 1), (64, 32)])
def test_a_bias_may_go_before_a_normalization_of_large_images(tmp_path, size, channels):
    """On a constant image the variance is 0, which magnifies the rounding of the mean."""
    graph = f"(float[1,3,{size},{size}] x) => (float[] y) {{ c = Conv(x, w, b)  y = InstanceNormalization(c, g, g) }}"
    original = with_weights(graph, w=(channels, 3, 7, 7), b=channels, g=channels)
    rule = "InstanceNormalization(Conv(x, w, const), g, g) => InstanceNormalization(Conv(x, w), g, g)"
    assert verdicts(tmp_path, rule, original) == {(True, "")}


def test_a_failure_is_shrunk_to_a_few_numbers(tmp_path):
    message = counterexample(tmp_path, "Ceil(v) => Add(Floor(v), 1)", model("y = Ceil(x)"))
    assert re.search(r"at v = (-?\d) the pattern gives \1 and the replacement -?\d \(v: float32\[3, 8\]\)$", message)
    message = counterexample(tmp_path, "Softmax(v) => Softmax(v, axis=0)", model("y = Softmax(x)", "float[8,8] x"))
    assert re.search(r"at v\[\d, \d\] = \S+, 0 elsewhere, the pattern", message)


def test_other_weights_are_checked_too(tmp_path):
    weights = "float[2] a = {0.5, 0.5}, float[2] b = {0.5, 0.75}"
    original = model("t = Mul(x, a) y = Mul(t, b)", "float[N,2] x", constants=weights)
    assert "at Mul y" in counterexample(tmp_path, "Mul(x, w: const) => Mul(x, w[0])", original)


def test_a_later_match_with_another_epsilon_is_tried_where_that_matters(tmp_path):
    nodes = "t = LayerNormalization(x, g) n = LayerNormalization<epsilon=8e-6>(u, g) y = Add(t, n)"
    original = model(nodes, "float[2,768] x, float[2,768] u", constants="float[1] g = {1}")
    rule = "LayerNormalization(x, g, epsilon=_) => LayerNormalization(x, g)"
    assert "at LayerNormalization n" in counterexample(tmp_path, rule, original)


ASSUMED = {
    "Abs(x) assume x > 0 => x": model("y = Abs(x)"),
    "Clip(x, 100, 200) assume x >= 100 and x <= 200 => x": model(
        "y = Clip(x, a, b)", constants="float a = {100}, float b = {200}"
    ),
    "Softplus(x) assume all(abs(x) < 20) => Log(Add(Exp(x), 1))": model("y = Softplus(x)"),
    "Relu(x) assume min(x) >= 0 => x": model("y = Relu(x)"),
    "Round(x) assume x == floor(x) => x": model("y = Round(x)"),
    "Max(a, b) assume a >= b => a": model("y = Max(x, u)", PAIR),
    "Abs(d: Sub(a, b)) assume d >= 0 => d": model("d = Sub(x, u) y = Abs(d)", PAIR),
    "Softmax(x, axis=0) assume shape(x)[0] == 1 => Pow(x, 0)": model("y = Softmax<axis=0>(x)"),
    "Slice(x, [0], [512], [0]) let n = shape(x)[0] assume n <= 512 => x": model(
        "t = Slice(x, a, b, a) y = Neg(t)", constants="int64[1] a = {0}, int64[1] b = {512}"
    ),
    "Mod(x, k) assume x >= 0 => Mod(x, k, fmod=1)": model("y = Mod(x, k)", INTEGERS, "int64", "int64 k = {3}"),
}


@pytest.mark.parametrize("rule", ASSUMED)
def test_an_assumption_narrows_the_check(tmp_path, rule):
    assert verdicts(tmp_path, rule, ASSUMED[rule]) == {(True, "")}
    assert counterexample(tmp_path, re.sub("assume .* =>", "=>", rule), ASSUMED[rule])


def test_a_rule_must_be_right_within_its_assumption(tmp_path):
    assert "at x = -" in counterexample(tmp_path, "Abs(x) assume x > -1 => x", model("y = Abs(x)"))


def test_a_rule_does_not_fire_where_its_assumption_is_known_to_fail(tmp_path):
    rule = "Softmax(x, axis=0) assume shape(x)[0] == 1 => Pow(x, 0)"
    assert verdicts(tmp_path, rule, model("y = Softmax<axis=0>(x)", "float[4,8] x")) == set()


@pytest.mark.parametrize("assumption", ["x > 1 and x < 0", 'x > "a"'])
def test_a_rule_does_not_fire_if_no_input_meets_its_assumption(tmp_path, assumption):
    result, report = rewritten(model("y = Abs(x)"), write_rules(tmp_path, f"Abs(x) assume {assumption} => Neg(x)"))
    assert op_counts(result) == {"Abs": 1}
    assert "no input was found that meets its assumptions" in str(report)


def test_only_a_rule_may_assume(tmp_path):
    with pytest.raises(InputError, match="belongs among a rule's own clauses"):
        verdicts(tmp_path, "Neg((Abs(x) assume x > 0)) => Neg(x)", model("y = Abs(x)"))


def test_the_reports_show_an_assumption(tmp_path):
    onnx.save(model("y = Abs(x)"), tmp_path / "in.onnx")
    rules = write_rules(tmp_path, "rule positive: Abs(assume) assume assume > 0 => Relu(assume)")
    result = command_line("apply", "in.onnx", "-r", rules, "-o", "out.onnx", "--report", "r.json", cwd=tmp_path)
    assert "checked, assuming assume > 0" in result.stdout
    assert [rule["assumptions"] for rule in json.loads((tmp_path / "r.json").read_text())["rules"]] == [["assume > 0"]]
    assert op_counts(onnx.load(tmp_path / "out.onnx")) == {"Relu": 1}


def test_a_lossy_rule_states_its_signal_to_noise_ratio(tmp_path):
    numbers = ", ".join(f"{(n * 0.618) % 1 - 0.5:.4f}" for n in range(64))
    original = model("y = MatMul(x, w)", constants=f"float[8,8] w = {{{numbers}}}")
    rule = "MatMul(x, w: const) => MatMul(x, (w * 256 + 0.5) // 1 / 256)"
    assert verdicts(tmp_path, rule, original, ", snr=40") == {(True, "")}
    assert re.search(
        r"ratio is 4\d.\d dB, where the rule states 60", counterexample(tmp_path, rule, original, ", snr=60")
    )


def test_why_explains_a_rule_whose_check_fails(tmp_path):
    onnx.save(model("t = Ceil(x) y = Ceil(t)"), tmp_path / "in.onnx")
    rules = write_rules(tmp_path, "rule up: Ceil(x) => Add(Floor(x), 1)")
    result = command_line("why", "up", tmp_path / "in.onnx", "-r", rules)
    assert result.returncode == 0
    assert "2 nodes" in result.stdout
    assert "its check fails: at x = " in result.stdout
