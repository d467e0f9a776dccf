"""Every change that ONNX has made to an operator is allowed for. A new release fails here until it has been read."""

from pathlib import Path

import onnx
import pytest
from conversion.schema_changes import breaking_changes, documentation_changed, lost_types, version_pairs
from support import parse, rewritten

import rewrite
from rewrite.dialects.onnx import history

LINES = Path(__file__).with_name("reviewed_changes.txt").read_text().splitlines()
VERDICTS = {
    (op, int(entry.partition(":")[0])): entry.partition(":")[2]
    for op, *entries in (line.split() for line in LINES if not line.startswith("#"))
    for entry in entries
}
PAIRS = {(after.name, after.since_version): (before, after) for before, after in version_pairs()}
REPLACED_BY_RULES = {("Scatter", 11), ("Upsample", 10)}
HARMLESS_SIGNATURES = {
    ("Clip", 6): "the defaults that the text gave are now declared",
    ("GRU", 3): "the default direction was misspelt",
}
NARROWED = {key: lost for key, pair in PAIRS.items() if (lost := lost_types(*pair, "inputs")) and key[1] > 6}


def is_handled(op, version):
    return version in history.changes(op) or (op, version) in REPLACED_BY_RULES


def test_the_newest_opset_was_reviewed():
    assert onnx.defs.onnx_opset_version() <= history.REVIEWED


def test_every_change_of_documentation_was_reviewed():
    changed = {key for key, pair in PAIRS.items() if documentation_changed(*pair)}
    assert sorted(changed - VERDICTS.keys()) == []
    assert set(VERDICTS.values()) == {"harmless", "handled", "runtime"}
    assert [key for key, verdict in VERDICTS.items() if (verdict == "handled") != is_handled(*key)] == []


def test_every_change_of_signature_is_handled():
    unhandled = {
        key: changes
        for key, pair in PAIRS.items()
        if (changes := set(breaking_changes(*pair)) - {"consumed_inputs removed"})  # dropped from any operator
        and not is_handled(*key)
    }
    assert unhandled.keys() == HARMLESS_SIGNATURES.keys(), unhandled


def test_an_output_loses_a_type_only_with_an_input_or_by_a_handled_change():
    narrowed = [key for key, pair in PAIRS.items() if lost_types(*pair, "outputs")]
    assert [key for key in narrowed if key not in NARROWED and not is_handled(*key)] == []


@pytest.mark.parametrize(("op", "version"), NARROWED)
def test_a_type_that_an_operator_lost_is_refused(op, version):
    ((slot, types),) = NARROWED[op, version]
    assert slot == 0
    for name in sorted(types):
        element = name.removeprefix("tensor(").removesuffix(")")
        original = parse(f"({element}[1] x) => ({element}[1] y) {{ y = {op}(x) }}", version - 1)
        with pytest.raises(rewrite.InputError, match=f"{op} y: .* cannot be {element}"):
            rewritten(original, opset=version)


def test_a_change_that_was_not_reviewed_is_not_crossed(monkeypatch):
    monkeypatch.setattr(history, "REVIEWED", 13)
    graph = "(float[2] x) => (float[2] y) {{ y = {}(x) }}"
    assert rewritten(parse(graph.format("Neg"), 13), opset=14)[0].opset_import[0].version == 14
    with pytest.raises(rewrite.InputError, match="Relu y: Relu changed at opset 14"):
        rewritten(parse(graph.format("Relu"), 13), opset=14)
