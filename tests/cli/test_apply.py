"""What a user of `rewrite apply` sees, and what is left on disk when it fails."""

import os
import re
import signal
import subprocess
import sys

import onnx
import pytest
from support import assert_same_results, command_line, new_process, parse, rewritten, write_rules

import rewrite

GRAPH = "(float[N, 4] x) => (float[N, 4] y) { a = Relu(x)  b = Erf(a)  y = Relu(b) }"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture
def model_file(tmp_path):
    onnx.save(parse(GRAPH), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def summary(folder, graph, rules, opset=17, **options):
    """With each run of spaces made one."""
    return re.sub(" +", " ", str(rewritten(parse(graph, opset), write_rules(folder, rules), **options)[1]))


def test_it_writes_the_model_and_counts_firings_and_operators(model_file, tmp_path):
    rules = write_rules(tmp_path, "Relu(x) => Max(x, 0)")
    done = new_process("apply", model_file, "-o", tmp_path / "out.onnx", "-r", rules)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == (
        "rule        fired\n"
        "my.rules:1      2  checked\n"
        "\n"
        "operator   before  after\n"
        "Relu            2      0  -2\n"
        "Max             0      2  +2\n"
        "Erf             1      1\n"
        "total           3      3\n"
        "constants     0 B    8 B\n"
    )
    assert_same_results(onnx.load(model_file), onnx.load(tmp_path / "out.onnx"))


def test_the_summary_says_what_was_not_checked_declined_or_never_fired(tmp_path):
    rules = "rule bold [unchecked]: Relu(x) => Abs(x)\nrule early: Erf(x) => Gelu(x)\nrule idle: Neg(Neg(x)) => x"
    text = summary(tmp_path, GRAPH, rules)
    assert "bold 2 not checked: it is tagged [unchecked]" in text
    assert "early was declined at b: Gelu needs opset 20, and the model has opset 17." in text
    assert "Never fired: early, idle\nTo see why: rewrite why early MODEL -r " in text
    assert "--opset 20 would fuse more (Gelu needs 20)." in text


def test_it_says_when_no_rule_is_for_the_model(tmp_path):
    assert "None of these rules is for the dialect onnx" in summary(tmp_path, GRAPH, "dialect tf\nRelu(x) => x")


def test_more_growth_is_suggested_until_it_is_given(tmp_path):
    graph = """(float[100, 100] x) => (float[100, 100] y) <int64[2] s = {100, 100}>
               { c = ConstantOfShape(s)  y = Add(x, c) }"""
    assert "1 node would be rewritten with more room for constants" in summary(tmp_path, graph, "use fold")
    assert "--max-growth" not in summary(tmp_path, graph, "use fold", max_growth="1MB")


def test_freezing_is_suggested_only_where_it_would_help(tmp_path):
    graph = "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { n = Neg(w)  y = Add(x, n) }"
    assert "--freeze-initializers" in summary(tmp_path, graph, "use fold")
    assert "--freeze-initializers" not in summary(tmp_path, graph, "use fold", freeze_initializers=True)
    assert "--freeze-initializers" not in summary(tmp_path, graph, "Add(a, b) => Sum(a, b)")


def test_notes_from_saving_reach_the_summary(tmp_path):
    weight = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [100_000], bytes(400_000), raw=True)
    model = parse("(float[100000] x) => (float[100000] y) { y = Pow(x, w) }")
    model.graph.initializer.append(weight)
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True)
    report = rewrite.apply(rewrite.load(tmp_path / "in.onnx"), "prune", output=tmp_path / "out.onnx")
    assert "The weights are in out.onnx.data" in str(report)


def test_a_dry_run_writes_reports_alone_and_leaves_the_model(model_file, tmp_path):
    model, rules = rewrite.load(model_file), write_rules(tmp_path, "Relu(x) => Max(x, 0)")
    report = rewrite.apply(model, rules, output=tmp_path / "out.onnx", report=tmp_path / "r.json", dry_run=True)
    assert report.fired == {"my.rules:1": 2}
    assert model.operator_counts() == {"Relu": 2, "Erf": 1}
    assert sorted(os.listdir(tmp_path)) == ["in.onnx", "my.rules", "r.json"]


def test_forbidden_operators_are_listed_and_nothing_is_written(model_file, tmp_path):
    done = command_line("apply", model_file, "-o", tmp_path / "out.onnx", "--forbid", "Erf,Einsum")
    assert (done.returncode, done.stderr) == (1, "error: forbidden operators are left:\n  Erf b\n")
    assert os.listdir(tmp_path) == ["in.onnx"]


@pytest.mark.parametrize(
    ("keyword", "name", "message"),
    [
        ("output", "out.tflite", "saved as .onnx or .onnxtxt"),
        ("output", "missing/out.onnx", "there is no folder"),
        ("output", "in.onnx/out.onnx", "cannot write"),
        ("report", "report.txt", "saved as .json or .html"),
        ("report", "missing/report.html", "there is no folder"),
    ],
)
def test_what_cannot_be_written_fails_before_the_work(model_file, tmp_path, keyword, name, message):
    model = rewrite.load(model_file)
    with pytest.raises(rewrite.InputError, match=message):
        rewrite.apply(model, write_rules(tmp_path, "Relu(x) => Max(x, 0)"), **{keyword: tmp_path / name})
    assert model.operator_counts() == {"Relu": 2, "Erf": 1}


def test_control_characters_in_names_are_spelt_out(tmp_path):
    model = parse(GRAPH)
    model.graph.node[1].name = "red\x1b[31m\nerror: forged"
    onnx.save(model, tmp_path / "in.onnx")
    rules = write_rules(tmp_path, "Erf(x) => Gelu(x)")
    for more in (["-r", rules], ["--forbid", "Erf"]):
        done = command_line("apply", tmp_path / "in.onnx", "--dry-run", *more)
        assert r"red\x1b[31m\nerror: forged" in done.stdout + done.stderr


def test_a_plain_run_imports_no_runtime_and_no_report_writer(model_file, tmp_path):
    words = [sys.executable, "-X", "importtime", "-m", "rewrite", "apply", model_file, "-o", tmp_path / "out.onnx"]
    imports = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "rewrite.report.summary" in imports
    assert not re.search(r" onnxruntime|rewrite\.verify\.(?!lazy)|rewrite\.report\.(document|page|listing)", imports)


def start(*words, before="", **options):
    """The command line in a process of its own, after some Python."""
    program = f"{before}\nfrom rewrite.cli import main\nmain()"
    return subprocess.Popen([sys.executable, "-c", program, *words], **options)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_no_file_and_no_traceback(model_file, tmp_path, number):
    stall = """
import signal, time
from rewrite.frontends import wire
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background inherits "ignore"
wire.write = lambda *_: (print(flush=True), time.sleep(60))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start("apply", model_file, "-o", tmp_path / "out.onnx", before=stall, **pipes) as process:
        process.stdout.readline()
        assert len(os.listdir(tmp_path)) == 2
        process.send_signal(number)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 128 + number
    assert os.listdir(tmp_path) == ["in.onnx"]


@posix
def test_a_closed_pipe_is_quiet(model_file, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with start("apply", model_file, "-o", tmp_path / "out.onnx", stdout=writing, stderr=subprocess.PIPE) as process:
        os.close(writing)
        assert process.stderr.read() == b""
    assert (tmp_path / "out.onnx").exists()


@posix
def test_progress_shows_on_a_terminal_alone_and_is_erased(model_file):
    at_once = "import rewrite.cli.apply as command; command._QUIET_SECONDS = 0"
    screen, terminal = os.openpty()
    start("apply", model_file, "--dry-run", "--verify", before=at_once, stderr=terminal).wait()
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"running the original" in shown
    assert shown.endswith(b" \r")
    with start("apply", model_file, "--dry-run", "--verify", before=at_once, stderr=subprocess.PIPE) as process:
        assert process.stderr.read() == b""
