"""`--runtime` with a command, which may crash or hang."""

import shlex
import sys
from pathlib import Path

import onnx
import pytest
from support import assert_same_results, command_line, op_counts, parse, rewritten

import rewrite

HARD_SWISH = parse("(float[2,8] x) => (float[2,8] y) { y = HardSwish(x) }")


def command(symptom):
    return [sys.executable, str(Path(__file__).with_name("faulty.py")), "HardSwish", symptom]


@pytest.mark.parametrize(
    ("symptom", "words"),
    [("raise", "refuses it: NotImplementedError: not here"), ("crash", "crashes on it"), ("silence", "writes no .npz")],
)
def test_a_failing_command_leads_to_a_repair(tmp_path, symptom, words):
    source, result = tmp_path / "my modèl.onnx", tmp_path / "out.onnx"
    onnx.save(HARD_SWISH, source)
    done = command_line("apply", source, "-o", result, "--runtime", shlex.join(command(symptom)), "--verify")
    assert (done.returncode, done.stderr) == (0, "")
    assert words in done.stdout
    assert_same_results(HARD_SWISH, onnx.load(result))


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    result, report = rewritten(HARD_SWISH, runtime=command(f"hang:{tmp_path / 'child'}"), runtime_timeout=3)
    assert not op_counts(result)["HardSwish"]
    assert any("no answer in 3 seconds" in note for note in report.notes)
    status = Path("/proc", (tmp_path / "child").read_text(), "status")
    assert not status.exists() or "zombie" in status.read_text()


def test_no_shell_reads_the_command(tmp_path):
    script = "import sys; sys.exit(' '.join(sys.argv[1:4]))"
    with pytest.raises(rewrite.InputError, match=r"\$HOME > "):
        rewritten(HARD_SWISH, runtime=f"{shlex.join([sys.executable, '-c', script])} $HOME > {tmp_path / 'made'}")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runtime": ""}, "must start with a program"),
        ({"runtime": "no-such-program --fast"}, "none named 'no-such-program'"),
        ({"runtime": "python 'unclosed"}, "cannot be split"),
        ({"runtime": sys.executable, "runtime_timeout": 0}, "positive number"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    with pytest.raises(rewrite.InputError, match=words):
        rewritten(HARD_SWISH, **options)
