"""The JSON report, which is a stored format."""

import json
from pathlib import Path

import onnx
import pytest
from support import command_line, parse, rewritten, write_rules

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
        ("Erf(x) => Tanh(x)", [], 1, "is wrong at Erf y"),
        ("Erf(x) => Tahn(x)", [], 2, "Tahn"),
        ("rule odd [unchecked]: Erf(x) => Tanh(x)", ["--verify"], 1, "--verify: y differs"),
        ("use fold", ["--forbid", "Erf"], 1, "forbidden operators are left"),
        ("use fold", ["--rename", "z=w"], 2, "no input, output or size named 'z'"),
        ("use fold", ["absent.caffemodel"], 2, ""),
    ],
)
def test_a_run_that_fails_writes_its_report_with_the_cause(tmp_path, rules, options, status, cause):
    onnx.save(parse(GRAPH), source := tmp_path / "in.onnx")
    paths = ["-o", tmp_path / "out.onnx", "--report", tmp_path / "r.json", "-r", write_rules(tmp_path, rules)]
    done = command_line("apply", source, *paths, *options)
    data = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, data["model"], data["verification"]) == (status, "in.onnx", None)
    assert cause in data["error"] and done.stderr == f"error: {data['error']}\n"
    assert not (tmp_path / "out.onnx").exists()


def test_each_step_in_python_has_a_description(tmp_path):
    model = parse("(float[2, 2] x, int64[2] i) => (float[2, 2] y) { y = Gather(x, i) }")
    rules = rewritten(model, target=write_rules(tmp_path, "target [types=[float32, int32]] legal _"))[1].to_dict()[
        "rules"
    ]
    steps = {rule["name"]: rule["description"] for rule in rules if rule["source"] is None}
    assert {"fold", "cse", "retype"} <= steps.keys() and all(steps.values())
