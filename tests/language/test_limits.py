"""Checks that a stranger's rule file is safe to open, and that one that computes without bound meets a limit soon."""

import os

import onnx
import pytest
from support import command_line, parse, rewritten, write_rules

from rewrite.errors import InputError
from rewrite.support import limits

MODEL = parse("(float[N,4] x) => (float[N,4] y) { s = Sum(x, x, x, x, x, x, x, x, x, x, x, x, x, x) y = Relu(s) }")
SECONDS, BYTES = 20, 3 << 30


def lets(first, step, count=90):
    return f"Relu(x) let a = {first} {f'let a = {step} ' * count} if a == [a] => x"


def tower(keyword, base, step, height=19):
    levels = (f"{keyword} F{level + 1}(x) = {step.replace('F', f'F{level}')}" for level in range(height))
    return "\n".join([f"{keyword} F0(x) = {base}", *levels, ""])


BOMBS = {
    "nested calls": "Relu(x) => " + "Neg(" * 5000 + "x" + ")" * 5000,
    "a long sum": "Relu(x) if " + "1 + " * 20000 + "1 => x",
    "many clauses": "Relu(x) " + "if true " * 20000 + "=> x",
    "a large file": "#" * (limits.RULE_FILE_BYTES + 1),
    "a long number": f"Relu(x) if {'9' * 9999} => x",
    "a power": "Relu(x) if 9 ** 9 ** 9 ** 9 => x",
    "squares": lets(3, "a * a"),
    "a string": lets('"ab"', "a + a"),
    "a shared list": lets("[0]", "[0, a, a]"),
    "a shared string": lets('"ab"', "a + a", 18).replace("a == [a]", "shape([a] * 99999)"),
    "a long list": "Relu(x) if range(10 ** 12) => x",
    "many lists": "Relu(x) if [[0] * 999999 for i in range(9999)] => x",
    "nested loops": "Relu(x) if [i for i in range(9999) for j in range(9999) if false] => x",
    "a huge tensor": "Relu(x) => Add(x, zeros([99999, 99999]))",
    "an outer product": "Relu(x) if zeros([99999, 1]) + zeros([99999]) => x",
    "many tensors": "Relu(x) let a = ones([5000, 5000]) if [a + i for i in range(999)] => x",
    "many outputs": "Relu(x) => Split(x, outputs=10 ** 9)",
    "many nodes": "Relu(x) => reduce(Add, [x] * 999999)",
    "many rows": "rule r for a in range(9999) for b in range(9999): Relu(x) => x",
    "slow rows": "rule r for a in range(9999) for b in range(999999)[:1]: Relu(x) => x",
    "long rows": f"rule r for a in range(40000): Relu(x) if [{'a, ' * 9999}] => x",
    "doubling pieces": tower("define", "Neg(x)", "F(F(x))") + "Relu(x) => F19(x)",
    "doubling patterns": tower("pattern", "Neg(x)", "F(x) | F(x)") + "F19(x) => x",
    "permutations": "Sum(a, b, c, d, e, f, g, h, i, j, k, l, m, n) if false => a",
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_limit_is_met(tmp_path, bomb):
    resource = pytest.importorskip("resource")

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    onnx.save(MODEL, tmp_path / "in.onnx")
    rules = write_rules(tmp_path, BOMBS[bomb])
    result = command_line("apply", tmp_path / "in.onnx", "-r", rules, "--dry-run", preexec_fn=capped)
    assert result.returncode == 2, result.stderr[-500:]
    assert any(words in result.stderr for words in ("at most", "limit", "too large")), result.stderr[-500:]
    assert len(result.stderr) < 1000


@pytest.mark.parametrize(
    "expression",
    ["x.__class__", "__import__('os')", "getattr(x, 'name')", "eval('1')", "shape.__globals__", "`__class__`(x)"],
)
def test_python_is_out_of_reach(tmp_path, expression):
    with pytest.raises(InputError, match=r"unexpected '\.'|unknown"):
        rewritten(MODEL, write_rules(tmp_path, f"Relu(x) if {expression} => x"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_use_reads_only_ordinary_rule_files(tmp_path):
    write_rules(tmp_path, "a secret", "notes.txt")
    os.mkfifo(tmp_path / "pipe.rules")
    for name in ("notes.txt", "pipe.rules", "a\\0.rules", "a" * 999 + ".rules"):
        with pytest.raises(InputError, match=r"ends in \.rules|there is no file"):
            rewritten(MODEL, write_rules(tmp_path, f'use "{name}"'))


def test_files_that_use_each_other_many_times(tmp_path):
    for level in range(30):
        write_rules(tmp_path, f'use "{level + 1}.rules" then use "{level + 1}.rules"', f"{level}.rules")
    write_rules(tmp_path, "", "30.rules")
    with pytest.raises(InputError, match="at most"):
        rewritten(MODEL, tmp_path / "0.rules")


@pytest.mark.parametrize("command", ["check", "rules"])
def test_control_characters_do_not_reach_the_terminal(tmp_path, command):
    result = command_line(command, write_rules(tmp_path, "# \x1b[2J\nElu(x, alpha=a) => x  # \x1b[2J"))
    assert "\\x1b[2J" in result.stdout + result.stderr
    assert "\x1b" not in result.stdout + result.stderr
