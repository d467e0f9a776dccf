"""A user's rule is run against what it replaces. Wrong ones must be stopped, and right ones never."""

import re

import numpy as np
import onnx
import pytest
from support import command_line, op_counts, parse, rewritten, write_rules

from rewrite.errors import CheckFailed, InputError
from rewrite.verify.hunt.search import Effort, Hunter


def unary(node, type="float[N,8]", result=None, opset=17):
    return parse(f"({type} x) => ({result or type} y) {{ y = {node} }}", opset)


def with_weights(graph, opset=18, **shapes):
    model, random = parse(graph, opset), np.random.default_rng(0)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    for name, shape in shapes.items():
        numbers = random.uniform(0.5, 2, shape) if name == "v" else random.standard_normal(shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(numbers.astype(dtype), name))
    return model


def verdicts(report):
    return {firing.verdict for firing in report.log.firings}


GEMM = parse("(float[2,3] a, float[3,4] b) => (float[2,4] y) { y = Gemm<alpha=2.0>(a, b) }")
SQUARE = parse("(float[N,8] x) => (float[N,8] y) <float two = {2}> { y = Pow(x, two) }")
TWO = "(float[N,M] a, float[N,M] b) => (float[N,M] y) {{ y = {} }}"
WRONG = {
    "Relu(x) => x": unary("Relu(x)"),
    "Relu(x) => Clip(x, 0, 6)": unary("Relu(x)"),
    "Abs(x) => x": unary("Abs(x)", "float"),
    "Abs(n) => n": unary("Abs(x)", "int64[N]"),
    "HardSwish(x) => Mul(x, HardSigmoid(x))": unary("HardSwish(x)"),
    "HardSwish(h) => Mul(h, HardSigmoid(h))": unary("HardSwish(x)", "float16[N,8]"),
    "Gemm(a, b, alpha=_) => MatMul(a, b)": GEMM,
    "Pow(x, 2) => Mul(x, Abs(x))": SQUARE,
    "Softmax(x) => Softmax(x, axis=0)": unary("Softmax(x)"),
    "Softplus(x) => Log(Add(Exp(x), 1.001))": unary("Softplus(x)"),
    "Gelu(x) => Gelu(x, approximate='tanh')": unary("Gelu(x)", opset=20),
    "Sub(a, b) => Add(b, Neg(a))": parse(TWO.format("Sub(a, b)")),
    "ReduceMean(x, [1]) => Div(ReduceSum(x, [1]), 5)": unary("ReduceMean<axes=[1]>(x)", "float[N,M]", "float[N,1]"),
    "Transpose(x) => Reshape(x, Gather(Shape(x), [1, 0]))": unary("Transpose(x)", "float[N,M]", "float[M,N]"),
    "ArgMax(x) => ArgMin(x)": unary("ArgMax(x)", result="int64[1,8]"),
    "Not(x) => x": unary("Not(x)", "bool[4]"),
    "LayerNormalization(x, s) => Mul(Div(x, Sqrt(ReduceMean(Pow(x, 2), [-1]))), s)": with_weights(
        "(float[N,64] x) => (float[N,64] y) { y = LayerNormalization(x, s) }", s=[64]
    ),
}


@pytest.mark.parametrize("rule", WRONG)
def test_a_wrong_rule_is_stopped(tmp_path, rule):
    with pytest.raises(CheckFailed, match=r"rule my.rules:2 \(.*my.rules:2\) is wrong at \w+ y: .*the pattern gives"):
        rewritten(WRONG[rule], write_rules(tmp_path, f"\n{rule}"))


def test_a_wrong_rule_exits_with_1_and_writes_nothing(tmp_path):
    onnx.save(unary("Relu(x)"), tmp_path / "in.onnx")
    rules = write_rules(tmp_path, "rule careless: Relu(x) => x")
    result = command_line("apply", tmp_path / "in.onnx", "-r", rules, "-o", tmp_path / "out.onnx")
    assert (result.returncode, (tmp_path / "out.onnx").exists()) == (1, False)
    assert re.search(r"rule careless \(.*my.rules:1\) is wrong at Relu y", result.stderr)
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("Rleu(x) => x", "unknown onnx operator Rleu; did you mean Relu?"),
        ("Relu(x) => Maxx(x, 0)", "unknown onnx operator Maxx; did you mean Max?"),
        ("Gemm(a, b, alhpa=1) => MatMul(a, b)", "Gemm has no attribute alhpa; did you mean alpha?"),
        ("Relu(x) => LeakyRelu(x, alfa=0)", "LeakyRelu has no attribute alfa; did you mean alpha?"),
    ],
)
def test_a_misspelling_is_stopped(tmp_path, rule, message):
    with pytest.raises(InputError, match=re.escape(message)):
        rewritten(GEMM, write_rules(tmp_path, rule))


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("Relu(x) => Gelu(x)", "Gelu needs opset 20, and the model has opset 17"),
        ("Relu(x) let y = Gelu(x) => y", "Gelu needs opset 20, and the model has opset 17"),
        ("Relu(x) => ReduceMax(x, [1])", "shape would be [N, 1], where it was [N, 8]"),
        ("Relu(x) => Cast(x, to=int32)", "would be int32, where it was float32"),
        ("Relu(x) if shape(x)[2] == 1 => x", "line 1 fails: [N, 8] has no item 2"),
    ],
)
def test_what_cannot_be_built_changes_nothing_and_is_explained(tmp_path, rule, reason):
    after, report = rewritten(unary("Relu(x)"), write_rules(tmp_path, rule))
    assert op_counts(after) == {"Relu": 1}
    assert reason in str(report)


def of_each_type(rule, graph, types=("float", "float16", "double"), **weights):
    return [pytest.param(rule, graph.replace("T[", f"{type}["), weights, id=f"{rule[:40]} {type}") for type in types]


LAYER_NORM = """LayerNormalization(x, s, b) let c = Sub(x, ReduceMean(x, [-1]))
    => Add(Mul(Div(c, Sqrt(Add(ReduceMean(Pow(c, 2), [-1]), 1e-5))), s), b)"""
BATCH_NORM = """BatchNormalization(Conv(x, w: const), s: const, b: const, m: const, v: const, epsilon=e)
    let f = s / sqrt(v + e) => Conv(x, w * along(f, 0, 4), b - m * f)"""
ELEMENTWISE = "(T[N,4096] x) => (T[N,4096] y) {{ {} }}"
RIGHT = [
    *of_each_type(
        "MatMul(MatMul(x, a: const), b: const) => MatMul(x, matmul(a, b))",
        "(T[N,2048] x) => (T[N,16] y) { t = MatMul(x, a) y = MatMul(t, b) }",
        a=[2048, 256],
        b=[256, 16],
    ),
    *of_each_type(
        "ReduceSum(Abs(x), [1]) => MatMul(Abs(x), ones([shape(x)[1], 1]))",
        "(T[N,500] x) => (T[N,1] y) <int64[1] k = {1}> { a = Abs(x) y = ReduceSum(a, k) }",
    ),
    *of_each_type(
        "ReduceMean(Abs(x)) => ReduceMean(ReduceMean(Abs(x), [0]), [1])",
        "(T[1000,1000] x) => (T[1,1] y) { a = Abs(x) y = ReduceMean(a) }",
    ),
    *of_each_type(
        "GlobalAveragePool(Relu(x)) => AveragePool(Relu(x), kernel_shape=shape(x)[2:])",
        "(T[N,4,224,224] x) => (T[N,4,1,1] y) { a = Relu(x) y = GlobalAveragePool(a) }",
        ["float", "float16"],
    ),
    *of_each_type(
        "Sum(*xs) => reduce(Add, reversed(xs))",
        "(T[N,999] a, T[N,999] b, T[999] c) => (T[N,999] y) { y = Sum(a, b, c, a) }",
    ),
    *of_each_type(LAYER_NORM, "(T[B,S,768] x) => (T[B,S,768] y) { y = LayerNormalization(x, s, b) }", s=[768], b=[768]),
    *of_each_type(LAYER_NORM, "(T[999,2] x) => (T[999,2] y) { y = LayerNormalization(x, s, b) }", s=[2], b=[2]),
    *of_each_type(
        BATCH_NORM,
        "(T[N,32,H,W] x) => (T[N,8,?,?] y) { c = Conv(x, w) y = BatchNormalization(c, s, b, m, v) }",
        ["float", "float16"],
        w=[8, 32, 7, 7],
        s=[8],
        b=[8],
        m=[8],
        v=[8],
    ),
    *of_each_type(
        "Softmax(x) let e = Exp(Sub(x, ReduceMax(x, [-1]))) => Div(e, ReduceSum(e, [-1]))",
        ELEMENTWISE.format("y = Softmax(x)"),
    ),
    *of_each_type("Tanh(x) => Sub(Mul(Sigmoid(Mul(x, 2)), 2), 1)", ELEMENTWISE.format("y = Tanh(x)")),
    *of_each_type(
        "Mul(x, Sigmoid(x)) => Div(x, Add(Exp(Neg(x)), 1))", ELEMENTWISE.format("s = Sigmoid(x) y = Mul(x, s)")
    ),
    *of_each_type(
        "Mul(x, Sigmoid(x)) => Mul(Mul(x, 0.5), Add(Tanh(Mul(x, 0.5)), 1))",
        ELEMENTWISE.format("s = Sigmoid(x) y = Mul(x, s)"),
    ),
    *of_each_type("Mish(x) => Mul(x, Tanh(Softplus(x)))", ELEMENTWISE.format("y = Mish(x)"), ["float", "float16"]),
    *of_each_type("Cos(x) => Sin(Add(x, pi / 2))", ELEMENTWISE.format("y = Cos(x)"), ["float", "float16"]),
    *of_each_type(
        "Round(Div(x, v: const)) => Round(Mul(x, 1 / v))",
        "(T[256,4096] x) => (T[256,4096] y) { d = Div(x, v) y = Round(d) }",
        v=[4096],
    ),
    *of_each_type(
        "ArgMax(Softmax(x), axis=1) => ArgMax(x, axis=1)",
        "(T[N,1000] x) => (int64[N,1] y) { s = Softmax(x) y = ArgMax<axis=1>(s) }",
    ),
    *of_each_type(
        "Relu(Gather(w: const, i)) => Gather(max(w, 0), i)",
        "(T[1] unused, int64[B,S] i) => (T[B,S,4] y) { g = Gather(w, i) y = Relu(g) }",
        w=[3, 4],
    ),
    *of_each_type(
        "Neg(Reshape(x, s)) => Reshape(Neg(x), s)",
        "(T[N,M] x, T[M,N] u) => (T[M,N] y) { s = Shape(u) r = Reshape(x, s) y = Neg(r) }",
    ),
    *of_each_type(
        "Neg(Neg(Mod(a, b))) => Mod(Add(a, b), b)",
        "(T[N,9] a, T[N,9] b) => (T[N,9] y) { m = Mod(a, b) n = Neg(m) y = Neg(n) }",
        ["int64"],
    ),
    *of_each_type(
        "Div(Neg(a), b) => Neg(Div(a, b))",
        "(T[N,9] a, T[N,9] b) => (T[N,9] y) { n = Neg(a) y = Div(n, b) }",
        ["int32", "float"],
    ),
    *of_each_type("Add(x, b: const) => Sub(x, -b)", "(T[N,C] x) => (T[N,C] y) { y = Add(x, b) }", b=[37]),
    *of_each_type("Log(Sqrt(x)) => Mul(Log(x), 0.5)", ELEMENTWISE.format("s = Sqrt(x) y = Log(s)")),
]


@pytest.mark.parametrize(("rule", "graph", "weights"), RIGHT)
def test_a_right_rule_passes(tmp_path, rule, graph, weights):
    _, report = rewritten(with_weights(graph, **weights), write_rules(tmp_path, f"rule right [once]: {rule}"))
    assert verdicts(report) == {(True, "")}


def test_tolerance_bounds_an_approximation(tmp_path):
    model, rule = unary("Gelu(x)", opset=20), "rule quick [tolerance={}]: Gelu(x) => Mul(x, Sigmoid(Mul(x, 1.702)))"
    assert verdicts(rewritten(model, write_rules(tmp_path, rule.format(3e-2)))[1]) == {(True, "")}
    with pytest.raises(CheckFailed):
        rewritten(model, write_rules(tmp_path, rule.format(1e-3)))


def test_unchecked_lets_a_change_through(tmp_path):
    after, report = rewritten(unary("Relu(x)"), write_rules(tmp_path, "rule r [unchecked]: Relu(x) => Clip(x, 0, 6)"))
    assert op_counts(after) == {"Clip": 1}
    assert "not checked: it is tagged [unchecked]" in str(report)


CUSTOM = parse(
    "(float[N,8] x) => (float[N,8] y) { c = com.acme.Gate(x) r = Relu(c) y = com.acme.Gate(r) }", more=', "com.acme": 1'
)


def test_custom_operators_elsewhere_do_not_stop_the_check(tmp_path):
    with pytest.raises(CheckFailed):
        rewritten(CUSTOM, write_rules(tmp_path, "Relu(x) => x"))


def test_a_fragment_that_cannot_run_is_reported(tmp_path):
    _, report = rewritten(CUSTOM, write_rules(tmp_path, "op com.acme.Gate(x)\nRelu(com.acme.Gate(x)) => Relu(x)"))
    assert "not checked: ONNX Runtime does not have com.acme.Gate" in str(report)


def chain(length, node):
    nodes = " ".join(node.format(f"v{index + 1}", f"v{index}", index / 1000) for index in range(length))
    return parse(f"(float[N,8] v0) => (float[N,8] v{length}) {{ {nodes} }}")


def efforts(monkeypatch):
    """The list to which each hunt's effort is added."""
    made, hunt = [], Hunter.counterexample
    monkeypatch.setattr(Hunter, "counterexample", lambda *arguments: made.append(arguments[2]) or hunt(*arguments))
    return made


def test_like_matches_share_a_check(tmp_path, monkeypatch):
    made = efforts(monkeypatch)
    _, report = rewritten(chain(500, "{} = Relu({})"), write_rules(tmp_path, "Relu(x) => Max(x, 0)"))
    assert (len(report.log.firings), len(made)) == (500, 2)  # after the first, x is known not to be negative


def test_new_weights_get_a_brief_check(tmp_path, monkeypatch):
    made = efforts(monkeypatch)
    model = with_weights("(float[N,8] x) => (float[N,8] y) { t = Sub(x, a) y = Sub(t, b) }", a=[8], b=[8])
    model.graph.initializer[1].raw_data = onnx.numpy_helper.to_array(model.graph.initializer[0])[::-1].tobytes()
    rewritten(model, write_rules(tmp_path, "Sub(x, k: const) => Add(x, -k)"))
    assert made == [Effort.FULL, Effort.BRIEF]


def test_a_match_with_another_attribute_has_its_own_check(tmp_path):
    with pytest.raises(CheckFailed, match="at LeakyRelu v2"):
        model = chain(2, "n{0} = Neg({1}) {0} = LeakyRelu<alpha={2}>(n{0})")
        rewritten(model, write_rules(tmp_path, "LeakyRelu(x, alpha=_) => Relu(x)"))
