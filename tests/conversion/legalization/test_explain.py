"""What the commands say of illegal nodes."""

import json
import re

import onnx
import pytest
from fitting import operators
from support import ROOT, command_line, parse, rewritten, write_rules

import rewrite
from rewrite.conversion.legalization.request import built_in_targets

DETECTOR = """(float[N, 3, 3] x) => (float[N] y, float[N, 3, 3] z) {
    features = Tanh(x)  boxes = Softsign(features)  d = Det(boxes)  y = Relu(d)  z = Relu(x) }"""


@pytest.fixture
def model(tmp_path):
    onnx.save(parse(DETECTOR), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_no_model_is_written_and_the_advice_works(model):
    output = model.with_name("out.onnx")
    words = ["apply", model, "-o", output, "--without", "Det,Softsign"]
    failed = command_line(*words)
    assert (failed.returncode, output.exists()) == (1, False)
    assert "Det at d: --without names it" in failed.stderr
    assert re.search(r"--outputs (\S+) would cut them off", failed.stderr)[1] == "boxes,z"
    assert command_line(*words, "--outputs", "boxes,z").returncode == 0


def test_the_rules_tried_are_listed(model):
    target = write_rules(
        model.parent, "illegal Det\nrule tiny [legalize]: Det(x) if shape(x)[-1] == 1 => Reshape(x, [-1])"
    )
    failed = command_line("apply", model, "--dry-run", "--target", target)
    assert "Det at d: my.rules:1 makes it illegal" in failed.stderr
    assert "tiny: `shape(x)[-1] == 1` is false" in failed.stderr


def test_the_sizes_to_fix_are_named(model):
    failed = command_line("apply", model, "--dry-run", "--target", write_rules(model.parent, "target [static]"))
    assert failed.returncode == 1
    assert "--input-shape x=N,3,3" in failed.stderr


def test_show_marks_illegal_nodes(model):
    target = write_rules(model.parent, "legal Tanh, Det\nlegal Relu(x) if rank(x) == 3")
    lines = command_line("show", model, "--target", target).stdout.splitlines()
    assert "# 2 illegal nodes" in lines
    assert [line.partition(":")[0] for line in lines if "ILLEGAL" in line] == ["boxes", "y"]
    assert any("my.rules:2 does not admit it: `rank(x) == 3` is false" in line for line in lines)


@pytest.mark.parametrize(
    ("target", "answer"),
    [("illegal Det", "the node is legal"), ("legal Div, Cosh", "it leads to Sinh")],
)
def test_why(model, target, answer):
    path = write_rules(model.parent, target + "\nrule ratio [legalize]: Tanh(x) => Div(Sinh(x), Cosh(x))")
    result = command_line("why", "ratio", model, "--target", path)
    assert answer in result.stdout


def test_reports(tmp_path):
    before = parse("(int64[3] x) => (float[3] y) { c = Cast<to = 1>(x)  y = Softsign(c) }")
    target = write_rules(tmp_path, "target [types=[float32, int32]]\nillegal Softsign")
    _, report = rewritten(before, target=target, report=[tmp_path / "r.json", tmp_path / "r.html"])
    listed = {rule["name"]: rule["fired"] for rule in json.loads((tmp_path / "r.json").read_text())["rules"]}
    assert {name: count for name, count in listed.items() if count} == report.fired


@pytest.mark.parametrize("name", built_in_targets())
def test_built_in_targets(name):
    assert command_line("check", built_in_targets()[name]).returncode == 0
    assert command_line("rules", name).stdout.startswith("# ")
    graph = """(float[1, 2, 4, 4] x, float[4] s) => (float[1, 2, 4, 4] y)
        { m = Mish(x)  n = LayerNormalization(m, s)  y = Softsign(n) }"""
    _, report = rewritten(parse(graph, 18), target=name, verify=True)
    assert report.verification["compared"] == ["y"]


def test_another_format_gets_a_target_on_its_way_to_onnx(tmp_path):
    model = rewrite.load(ROOT / "tests/frontends/tensorflow/cases/atrous_conv_bn/model.pb")
    target = write_rules(tmp_path, "target [opset=11]\nillegal Transpose(_, perm=_)")
    rewrite.apply(model, output=tmp_path / "out.onnx", target=target, verify=True)
    assert "Transpose" not in operators(onnx.load(tmp_path / "out.onnx"))
