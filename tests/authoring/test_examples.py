"""`rewrite test` and `rewrite rules`."""

import pytest
from support import command_line, write_rules

from rewrite.authoring.examples import Grade, run_examples
from rewrite.authoring.standalone import StandaloneRules
from rewrite.verify.hunt.search import Hunter

FAILURES = {
    "Relu(x) => x fires Relu(input([9]))": "the pattern gives",
    "Relu(Abs(x)) => Abs(x) fires Relu(Neg(input([9])))": "it does not fire: Relu's X is from Neg, not from Abs",
    "Relu(x) => Max(x, 0) skips Relu(input([9]))": "it fires at opset",
    "Relu(x) => Max(x, 0) fires Relu(input([9], dtype=bool))": "not a valid graph",
    "Relu(x) => Max(x, 0) skips Abs(weight(['N']))": "a weight's sizes are numbers",
    "Relu(x) => Max(x, 0) fires Relu(Add(input([2]), input([3])))": "ONNX Runtime cannot run",
    "Relu(x) => Relu(Abs(x)) fires Relu(input([9], low=0))": "never ends",
    "Abs(x) => when(dtype(x) == float16, x, Max(x, Neg(x))) fires Abs(input([9]))": "in float16",
    "Abs(x) => when(dtype(x) == float64, x, Max(x, Neg(x))) fires Abs(input([9]))": "in float64",
    "Softmax(x) => Exp(LogSoftmax(x, axis=1)) fires Softmax(input([2, 3]))": "of shape [2, 2, 3]",
    "rule r [once]: Squeeze(x, [1]) => Squeeze(x) fires Squeeze(input([3, 1]), [1])": "(input1: float32[1, 1])",
    "Flatten(x) => Reshape(x, [0, -1]) fires Flatten(input([3, 2, 2]))": "with input1 of shape [0, 2, 2]",
    "Pow(x, k: const) => Mul(x, x) fires Pow(input([9]), 2)": "with 0 for the 2 at column",
    "Max(Mul(x, w: const), 0) if all(w != 0) => Mul(Relu(x), w) fires Max(Mul(input([1]), weight([1])), 0)": "with",
    "Mul(Div(x, 2), 2) => x fires Mul(Div(input([9]), 2), 2)": "in int64",
    "rule r for F in [Abs, Neg]: F(x) => Max(x, Mul(x, -1)) fires F(input([9]))": "for F = Neg",
    "dialect tf\nBiasAdd(x, b) => Sub(x, b) fires BiasAdd(input([2, 3]), weight([3]))": "the pattern gives",
    "dialect tf to onnx\nRelu(x) => Add(x, Reshape(x, [7])) fires Relu(input(['N', 2]))": "cannot run",
}


def outcomes(folder, text):
    return list(run_examples(StandaloneRules(write_rules(folder, text))))


@pytest.mark.parametrize("text", FAILURES)
def test_a_failure_is_explained(tmp_path, text):
    (outcome,) = outcomes(tmp_path, text)
    assert outcome.failed
    assert FAILURES[text] in outcome.detail


@pytest.mark.parametrize(
    "text",
    [
        "Relu(x) => x fires Relu(input([9], low=0, high=5))",
        "Relu(x: const) => x fires Relu(weight([9], low=0))",
        "Relu(x) assume x >= 0 => x fires Relu(input([9]))",
        "Identity(x) => x fires Identity(input())",
        "Sub(x, x) => Mul(x, 0) fires Sub(input([2], name='a'), input(name='a')) skips Sub(input([2]), input([2]))",
        "Neg(Gather(x, i)) => Gather(Neg(x), i) fires Neg(Gather(input([3]), input([50], dtype=int64, high=3)))",
        "BiasAdd(x, b) => Add(x, b) fires BiasAdd(input([2, 3]), weight([3]))",
        "dialect caffe to onnx\nReLU(x) => Relu(x) fires ReLU(input([2, 3]))",
    ],
)
def test_a_sound_example_passes(tmp_path, text):
    assert {outcome.grade for outcome in outcomes(tmp_path, text)} == {Grade.PASSED}


def test_the_oldest_opset_is_tried(tmp_path, monkeypatch):
    opsets = set()
    monkeypatch.setattr(Hunter, "counterexample", lambda hunter, *_: opsets.add(hunter._runner.rulebook.onnx.opset))
    outcomes(
        tmp_path,
        "Mul(x, HardSigmoid(x, alpha=1 / 6)) => HardSwish(x) fires Mul(x: input([9]), HardSigmoid(x, alpha=1 / 6))",
    )
    assert min(opsets) == 14
    assert max(opsets) > 20


TWO_RULES = """# Doubles.
rule good: Add(x, x) => Mul(x, 2)
    fires Add(x: input([3]), x)
rule bad: Relu(x) => x
    fires Relu(input([9]))
"""


def test_the_test_command(tmp_path):
    rules = write_rules(tmp_path, TWO_RULES)
    result = command_line("test", rules)
    assert result.returncode == 1
    assert "my.rules:5:5: rule bad" in result.stderr
    assert command_line("test", rules, "-k", "good").stdout == "1 example passed.\n"
    assert "did you mean good" in command_line("test", rules, "-k", "godo").stderr


def test_the_rules_command(tmp_path):
    rules = write_rules(tmp_path, TWO_RULES)
    assert command_line("rules", rules).stdout.split()[2:] == ["good", "Doubles.", "bad", "Relu(x)", "=>", "x"]
    assert command_line("rules", rules, "good").stdout.endswith("".join(TWO_RULES.splitlines(True)[:3]))
    assert all(word in command_line("rules").stdout for word in ("optimize (onnx)", "lower (caffe to onnx)", " fold "))
    assert "rule merge_transposes" in command_line("rules", "merge_transposes").stdout
    unknown = command_line("rules", "merge_transposse")
    assert (unknown.returncode, "did you mean merge_transposes?" in unknown.stderr) == (2, True)
