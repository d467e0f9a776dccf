"""The JSON report, which is a stored format."""

import json
from pathlib import Path

import onnx
import pytest
from support import command_line, parse, rewritten, write_rules

from rewrite.errors import RewriteError

VERSION_1 = Path(__file__).with_name("report_version_1.json")

GRAPH = """(float[N, 4] x) => (float[N, 4] y) <float w = {2}> {
    minus = Neg(w)  scaled = Mul(x, minus)  gate = Sigmoid(scaled)  gated = Mul(scaled, gate)  y = Erf(gated)
}"""
RULES = """use fold
# A sigmoid is a shifted tanh.
rule to_tanh: Sigmoid(x) => Add(Mul(Tanh(Mul(x, 0.5)), 0.5), 0.5)
    fires Sigmoid(input([2]))
rule swap [unchecked]: Tanh(x) => LeakyRelu(x, alpha=0.3)
rule early: Erf(x) => Gelu(x)
"""


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return rewritten(parse(GRAPH), write_rules(".", RULES), report=["r.json", "r.html"])[1]


def assert_holds(stored, current, where="report"):
    """Fields may be added, but none may go or change."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"seconds"}:
            assert_holds(stored[key], current[key], f"{where}.{key}")
    elif isinstance(stored, list):
        for index, pair in enumerate(zip(stored, current, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert current == stored, where


def test_version_1_is_still_what_is_written(report):
    written = json.loads(Path("r.json").read_text())
    assert written == report.to_dict()
    assert_holds(json.loads(VERSION_1.read_text()), written)


def test_the_firings_account_for_every_node(report):
    data = report.to_dict()
    added, removed = ({use["node"] for f in data["firings"] for use in f[side]} for side in ("added", "removed"))
    original = set(range(len(data["nodes"]))) - added
    assert sorted(data["nodes"][node]["name"] for node in original) == ["gate", "gated", "minus", "scaled", "y"]
    assert (original | added) - removed == {use["node"] for use in data["result"]}
    assert [(f["rule"], f["line"], f["checked"]) for f in data["firings"]] == [
        ("fold", None, False),
        ("to_tanh", 3, True),
        ("swap", 5, False),
    ]
    assert all(rule["seconds"] > 0 for rule in data["rules"])


def test_the_original_is_as_it_was_wired(report):
    data = report.to_dict()
    wiring = {
        data["nodes"][use["node"]]["name"]: [data["values"][v]["constant"] for v in use["inputs"]]
        for use in data["original"]
    }
    assert wiring == {"minus": [True], "scaled": [False, False], "gate": [False], "gated": [False, False], "y": [False]}


def test_a_report_changes_nothing_in_the_model(tmp_path):
    rules = write_rules(tmp_path, RULES)
    plain, reported = (
        rewritten(parse(GRAPH), rules, "optimize", report=paths)[0] for paths in ([], tmp_path / "r.json")
    )
    assert plain == reported


@pytest.mark.parametrize(
    "rules, options, status, cause",
    [
        ("Erf(x) => Tanh(x)", {}, 1, "is wrong at Erf y"),
        ("Erf(x) => Tahn(x)", {}, 2, "Tahn"),
        ("rule odd [unchecked]: Erf(x) => Tanh(x)", {"verify": True}, 1, "--verify: y differs"),
        ("use fold", {"forbid": "Erf"}, 1, "forbidden operators are left"),
        ("use fold", {"rename": "z=w"}, 2, "no input, output or size named 'z'"),
        ("use fold", {"output": "absent/out.onnx"}, 2, "no folder"),
    ],
)
def test_a_run_that_fails_writes_its_report_with_the_cause(tmp_path, monkeypatch, rules, options, status, cause):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(GRAPH), "in.onnx")
    with pytest.raises(RewriteError, match=cause) as failure:
        rewritten("in.onnx", write_rules(".", rules), **{"output": "out.onnx", "report": "r.json", **options})
    data = json.loads(Path("r.json").read_text())
    assert (failure.value.status, data["model"], data["verification"]) == (status, "in.onnx", None)
    assert data["error"] == str(failure.value) and not Path("out.onnx").exists()


@pytest.mark.parametrize("words, status", [(["--forbid", "Erf"], 1), (["absent.caffemodel"], 2)])
def test_the_command_prints_the_error_that_its_report_has(tmp_path, words, status):
    onnx.save(parse(GRAPH), source := tmp_path / "in.onnx")
    rules = write_rules(tmp_path, "use fold")
    done = command_line("apply", source, *words, "-r", rules, "--dry-run", "--report", tmp_path / "r.json")
    data = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, data["model"], done.stderr) == (status, "in.onnx", f"error: {data['error']}\n")


def never_matched(data):
    return [rule["name"] for rule in data["rules"] if rule["never_matched"]]


def test_only_a_rule_that_was_watched_and_tried_is_said_never_to_have_matched(tmp_path):
    rules = """rule near: Erf(Tanh(x)) => x
rule first [unchecked]: Erf(x) => Relu(x)
rule second [unchecked]: Erf(x) => Abs(x)
rule spare [legalize]: Sigmoid(x) => Add(Mul(Tanh(Mul(x, 0.5)), 0.5), 0.5)
"""
    path = write_rules(tmp_path, rules)
    assert never_matched(rewritten(parse(GRAPH), path, report=tmp_path / "r.json")[1].to_dict()) == ["near"]
    assert never_matched(rewritten(parse(GRAPH), path)[1].to_dict()) == []


def test_a_rule_that_a_failure_kept_from_firing_is_not_said_never_to_have_matched(tmp_path):
    rules = write_rules(tmp_path, "rule wrong: Sigmoid(x) => Tanh(x)\nrule late [unchecked]: Erf(x) => Tanh(x)")
    with pytest.raises(RewriteError, match="is wrong"):
        rewritten(parse(GRAPH), rules, report=tmp_path / "r.json")
    data = json.loads((tmp_path / "r.json").read_text())
    assert never_matched(data) == [] and data["never_fired"] == ["wrong", "late"]


def test_an_input_that_a_target_retypes_is_known_as_it_was(tmp_path):
    model = parse("(float[2, 2] x, int64[2] i) => (float[2, 2] y) { y = Gather(x, i) }")
    data = rewritten(model, target="nnapi")[1].to_dict()
    assert data["before"]["inputs"] == data["original"][0]["inputs"]
    index = data["values"][data["before"]["inputs"][1]]
    assert (index | index.get("originally", {})).items() >= {"name": "i", "type": "int64"}.items()
    assert not any("illegal" in data["nodes"][use["node"]] for use in data["result"])


def test_each_step_in_python_has_a_description(tmp_path):
    model = parse("(float[2, 2] x, int64[2] i) => (float[2, 2] y) { y = Gather(x, i) }")
    rules = rewritten(model, target=write_rules(tmp_path, "target [types=[float32, int32]] legal _"))[1].to_dict()[
        "rules"
    ]
    steps = {rule["name"]: rule["description"] for rule in rules if rule["source"] is None}
    assert {"fold", "cse", "retype"} <= steps.keys() and all(steps.values())
