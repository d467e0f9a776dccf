"""Switches on a constant whose other side cannot be removed."""

import networkx as nx
import pytest
from graphdef_text import constant, node, placeholder

import rewrite

NEVER = constant("never", "dtype: DT_BOOL bool_val: false")
# An Assert stands for any effect, so the edge from it stays.
ENDS = {
    "output": [node("y", "Neg", "last")],
    "merge": [
        placeholder("fine", dtype="BOOL"),
        node("check", "Assert", "fine", "x", T="list { type: DT_FLOAT }"),
        node("y", "Merge", "x", "last", "^check", N="i: 2"),
    ],
}


def folded(folder, *nodes):
    (folder / "in.pbtxt").write_text("\n".join([placeholder("x", 2), NEVER, *nodes]))
    model = rewrite.load(folder / "in.pbtxt")
    rewrite.apply(model, "switches")
    return model.operator_counts()


def chain(length):
    """Each link adds the side of a Switch that is not taken, and then passes through a condition on an input."""
    yield from (placeholder("flag", dtype="BOOL"), node("m0", "Neg", "x"))
    for n in range(length):
        yield from (node(f"s{n}", "Switch", "x", "never"), node(f"a{n}", "AddV2", f"m{n}", f"s{n}:1"))
        yield from (node(f"c{n}", "Switch", f"a{n}", "flag"), node(f"m{n + 1}", "Merge", f"c{n}", f"c{n}:1", N="i: 2"))
    yield node("last", "Neg", f"m{length}")


@pytest.mark.parametrize("end", ENDS)
def test_an_obstacle_is_walked_to_only_once(tmp_path, monkeypatch, end):
    steps, successors = [], nx.DiGraph.successors
    monkeypatch.setattr(nx.DiGraph, "successors", lambda flow, vertex: steps.append(vertex) or successors(flow, vertex))
    assert folded(tmp_path, *chain(100), *ENDS[end])["Switch"] == 200
    assert 100 < len(steps) < 2000


def test_a_switch_beside_a_declined_one_still_folds(tmp_path):
    stuck = [node("s", "Switch", "x", "never"), node("n", "Neg", "s:1")]
    free = [node("t", "Switch", "n", "never"), node("r", "Relu", "t:1"), node("y", "Merge", "t", "r", N="i: 2")]
    counts = folded(tmp_path, *stuck, *free)
    assert (counts["Switch"], counts["Merge"], counts["Relu"]) == (1, 0, 0)
