import pytest
from support import command_line, write_rules

from rewrite.authoring.lints import lint
from rewrite.authoring.standalone import StandaloneRules
from rewrite.language.syntax.tree import RuleError


@pytest.fixture
def check(tmp_path):
    def messages(text, dialect=None):
        try:
            return [
                finding.message
                for finding in lint(StandaloneRules(write_rules(tmp_path, text), dialect, keep_going=True))
            ]
        except RuleError as error:
            return [error.reason]

    return messages


MISTAKES = {
    # Rules that can never fire
    "If(c) => c": "can never fire: If has bodies",
    "Relu(Loop(_, _, x)) => x": "can never fire: Loop has bodies",
    "pattern Choice(c) = If(c)\nRelu(Choice(c)) => c": "can never fire: If has bodies",
    "Add(x, Constant(value=_)) => x": "Constant is not a node here; write const",
    "dialect tf\nStatelessWhile(x) => x": "StatelessWhile has bodies",
    "Relu(x) if 1 > 2 => x": "`1 > 2` is always false",
    "Relu(x: Neg(_)) where x = Abs(y) => y": "x cannot match both",
    "Relu(x: const) where x = Abs(y) => y": "x cannot match both",
    "Relu(x), Neg(y) => x, y": "its roots must be connected",
    # Conditionals, repetition and keyword arguments
    "Neg((Div(x, k: const) let k = 1 / k)) => Mul(x, -k)": "`let` needs a new name",
    "Relu(x) if rank(x) == 1 else 2 => x": "needs a value before it",
    "Relu(x) => (x if rank(x) == 1)": "needs its `else`",
    "Relu((Neg(x) if true else Abs(x))) => x": "chooses between nodes with |",
    "Relu(Neg{3,2}(x)) => x": "a repetition is {least,most}",
    "Relu(Neg{0,17}(x)) => x": "whole numbers up to 16",
    "Relu(Sum{0,2}(*xs)) => xs[0]": "through its first operand",
    "Neg{0,2}(x) => x": "must start with an operator",
    "Relu(Neg{0,16}(Abs{0,16}(Exp{0,16}(Log{0,16}(x))))) => x": "may expand to at most 10,000 parts",
    "define f(a, b=1) = a + b\nRelu(x) => Max(x, f(1, c=2))": "the definition is f(a, b=1)",
    "define f(a, b=1) = a + b\nRelu(x) => Max(x, f(1, a=2))": "the definition is f(a, b=1)",
    "define f(a, b=a) = a + b": "a default is a number",
    # Names
    "Rleu(x) => x": "did you mean Relu?",
    "Relu(x) => Maxx(x, 0)": "did you mean Max?",
    "com.acme.Gate(x) => x": "declare it: op com.acme.Gate(x)",
    "Elu(x, alfa=1) => x": "did you mean alpha?",
    "ReduceSum(x, axes=[1]) => x": "it is an operand at every opset",
    "Relu(x) if rnak(x) == 1 => x": "did you mean rank?",
    "relu(x) => x": "operators are capitalised",
    "Relu(x) => relu(x)": "did you mean Relu?",
    "Relu(X) => X": "a value's name is lower-case",
    "Relu(x) => Abs": "an operator needs its operands",
    "Relu(scale) => scael": "scael is not bound; did you mean scale?",
    "rule r [shard]: Relu(x) => x": "did you mean shared?",
    "rule r [snr=-1e9]: Relu(x) => x": "snr takes a finite number of decibels above 0",
    "rule r [snr=0]: Relu(x) => x": "snr takes a finite number of decibels above 0",
    "rule r [tolerance=-1]: Relu(x) => x": "tolerance takes a finite number that is not negative",
    "rule r [tolerance=1e999]: Relu(x) => x": "tolerance takes a finite number that is not negative",
    "rule r [once, once, snr]: Relu(x) => x": "take a number",
    "dialect tensorflow": "unknown dialect tensorflow",
    "use optimise": "did you mean optimize?",
    'use "optimize"': "a pack needs no quotes",
    'use "gone.rules"': "there is no file gone.rules",
    'use "my.rules"': "uses itself",
    "dialect tf\nBiasAd(x, b) => Add(x, b)": "did you mean BiasAdd?",
    "BiasAdd(x, b) => Ad(x, b)": "unknown tf operator Ad",
    "dialect onnx to tf": "lowered to onnx alone",
    # Arity
    "Relu(x, y) => Add(x, y)": "the operator is Relu(X), and this has 2 operands",
    "Relu(x) => Add(x)": "the operator is Add(A, B), and this has 1 operand",
    "Relu(x)[1] => x": "Relu has no output 1",
    "Relu(x) => Cast(x)": "needs the attribute to",
    "Relu(x) => x, x": "the left side has 1 values and the right 2",
    "Relu(x) => along(x, 1)": "the function is along(x, axis, rank)",
    "Relu(x) => when(true, x)": "the function is when(c, a, b)",
    "pattern P(a) = Neg(a)\nP(x, y) => Add(x, y)": "the definition is P(a)",
    "pattern P(a) = Neg(P(a))": "P uses itself",
    "Relu(x) => x\nfires Relu(inptu([2]))": "did you mean input?",
    "Relu(x) => x\nfires Relu(input([2], typ=int8))": "the function is input(",
    # Syntax
    "Relu(x) -> x": "joined by =>",
    "Relu(x => x": "expected ')'",
    "Relu(x) =>": "the file ends where a value should follow",
    "Relu(x) if x.shape => x": "as in shape(x)",
    "Relu(x) if true && true => x": "write `and`",
    "Pad(x, p, mode=\u201cedge\u201d) => x": "straight quotes",
    'Pad(x, p, mode="edge) => x': 'this " is not closed',
    "rlue r: Relu(x) => x": "did you mean rule?",
    # Legal, but hardly meant
    "Gemm(a, b, alpha=gain) => MatMul(a, b)": "gain is never used",
    "Relu(x) let n = rank(x) => Abs(x)": "n is never used",
    "define f(a, b) = a": "b is never used",
    "rule r: Relu(x) => x\nrule r: Abs(x) => x": "line 1 has the name r too",
    "rule a: Relu(x) => x\nrule b: Relu(Abs(y)) => Abs(y)": "rule b is shadowed: a comes first",
    "rule a: Add(x, const) => x\nrule b: Add(0, y) => y": "rule b is shadowed",
    "rule a: Elu(x, **_) => x\nrule b: Elu(x, alpha=2) => x": "rule b is shadowed",
    "rule a: Abs(x) if rank(x) == 1 => x\nrule b: Abs(x) if rank(x) == 1 => Neg(x)": "rule b is shadowed",
    "rule a for F in [Abs, Relu]: F(x) => x\nrule b: Relu(x) => Max(x, 0)": "rule b is shadowed",
    "Add(x, y) => Add(y, x)": "matches its own result",
    "Relu(x) => Abs(Relu(x))": "matches its own result",
    "y: Relu(_) => Abs(y)": "matches its own result",
    "Conv(x, w: const, b?, **rest) let v = w * 2 => Conv(x, v, b, **rest)": "matches its own result",
}

SOUND = [
    "Relu(If(_) | Neg(_)) => 0",
    "rule a for n in [1, 2]: Relu(x) if n == 2 => x",
    "Relu(x) if opset() > 100 => x",
    "Relu(x), Neg(y) if x == y => x, y",
    "Relu(x) => x\nthen\nrepeat: Neg(_) => Abs(repeat) if false else 0",
    "",
    "BiasAdd(x, b) => Add(x, b)",
    "InnerProduct(x, w, transpose=true) => InnerProduct(x, transpose(w))",
    "Reshape(x, _sizes) => x",
    "Transpose(Transpose(x, perm=p), perm=q) => Transpose(x, perm=[p[i] for i in q])",
    "rule r [once]: Relu(x) => Abs(Relu(x))",
    "Mul(x, x) => Mul(x, Identity(x))",
    "Add(x, y) if is_const(x) and not is_const(y) => Add(y, x)",
    "Conv(x, w, strides=[s]) => Conv(x, w, strides=[1, s])",
    "*[MatMul(x, w: const) for w in ws] if len(ws) > 1 => *[zeros(shape(w)) for w in ws]",
    "Relu(Abs(y)) => Abs(y)\nRelu(x) => Max(x, 0)",
    "Relu(x) if rank(x) == 1 => x\nRelu(x) => Max(x, 0)",
    "Sub(a, b) if is_const(a) => b\nSub(b, a) if is_const(a) => b",
    "Sub(x, x) => x\nSub(_, _) => 0",
    "Elu(x) => x\nElu(x, alpha=2) => x",
    "Neg(Neg(x)) => x\nrule b [shared]: Neg(Neg(x)) => x",
    "Relu(x) => Gelu(x)\nRelu(x) => Max(x, 0)",
    "Relu(x) => x\nthen\nRelu(x) => Max(x, 0)",
    "rule a [legalize]: Relu(x) => Max(x, 0)\nRelu(Abs(y)) => Abs(y)",
    "Relu(x) => x\nrule b for F in [Abs, Relu]: F(x) => x",
]


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_found(check, text):
    (message,) = check(text)
    assert MISTAKES[text] in message


@pytest.mark.parametrize("text", SOUND)
def test_no_false_alarm(check, text):
    assert check(text) == []


def test_the_dialect_can_be_given(check):
    assert check("Relu(x) => Relu6(x)") == check("Relu(x) => Relu6(x)", "tf") == []
    assert check("Relu(x) => Relu6(x)", "onnx")


def test_the_command_reports_every_mistake(tmp_path):
    result = command_line("check", write_rules(tmp_path, "Rleu(x) => x\nAbs(x) => y\nElu(x, alpha=a) => x"))
    assert result.returncode == 2
    assert all(place in result.stderr for place in ("rules:1:1: error", "rules:2:11: error", "rules:3:14: warning"))
    assert command_line("check", write_rules(tmp_path, "Elu(x, alpha=a) => x")).returncode == 1
    assert command_line("check", write_rules(tmp_path, "Elu(x) => x")).returncode == 0


def test_a_guard_on_a_rebound_loop_name_is_not_always_false(check):
    assert check("rule r for n in [0]: Relu(x) let n = rank(x) + n if n > 1 => Max(x, 0)") == []
