"""Only the editor changes a graph, and a declined change leaves nothing behind."""

import re

import onnx
import pytest
from support import ROOT, assert_same_results, op_counts, parse, rewritten, write_rules

import rewrite
from rewrite.errors import OpsetTooOld, TooMuchGrowth
from rewrite.graph.invariants import violations


def test_no_module_but_the_editor_changes_the_dataflow():
    changing = re.compile(r"flow\.(rewire|redirect|delete|add_output)\(")
    users = {
        path.relative_to(ROOT).as_posix()
        for path in ROOT.glob("rewrite/**/*.py")
        if changing.search(path.read_text("utf-8"))
    }
    readers = {"rewrite/frontends/caffe2/read.py", "rewrite/frontends/onnx/format.py"}  # these build a new graph
    assert users == {"rewrite/rewriting/editor.py", "rewrite/authoring/example_graph.py", *readers}


def test_a_declined_inlining_leaves_the_branch_whole():
    """At opset 13 no Identity can give the sequence its second name."""
    original = parse(
        """(float[2] x) => (seq(float[2]) a, seq(float[2]) b) <bool yes = {1}> {
        a, b = If(yes) <
            then_branch = t () => (seq(float[2]) p, seq(float[2]) p) { r = Relu(x)  p = SequenceConstruct(r) },
            else_branch = e () => (seq(float[2]) q, seq(float[2]) s) {
                q = SequenceConstruct(x)  s = SequenceConstruct(x, x) }> }""",
        opset=13,
    )
    model = rewrite.load(original)
    report = rewrite.apply(model, "inline", value_info=False)
    assert (report.fired, [decline.name for decline in report.log.declines.values()]) == ({}, ["inline"])
    assert violations(model) == []
    assert model.to_proto() == rewrite.load(original).to_proto()


def test_an_inlined_branch_keeps_its_nested_bodies_and_unknown_operators():
    original = parse(
        """(bool c, float[2] x) => (float[2] y) <bool yes = {1}> {
        y = If(yes) <
            then_branch = t () => (float[2] p) { r = Relu(x)  unread = acme.Log(r)
                p = If(c) <then_branch = u () => (float[2] m) { m = Neg(r) },
                           else_branch = v () => (float[2] n) { n = Exp(r) }> },
            else_branch = e () => (float[2] q) { q = Abs(x) }> }""",
        more=', "acme" : 1',
    )
    result, _ = rewritten(original)
    onnx.checker.check_model(result)
    assert op_counts(result) == {"Relu": 1, "Log": 1, "If": 1, "Neg": 1, "Exp": 1}


def test_a_cut_keeps_what_dead_code_in_a_body_reads():
    original = parse("""(bool c, float[2] x) => (float[2] y, float[2] z) { a = Relu(x)  z = Tanh(x)
        y = If(c) <then_branch = t () => (float[2] p) { unread = Neg(a)  p = Abs(x) },
                   else_branch = e () => (float[2] q) { q = Exp(x) }> }""")
    result, _ = rewritten(original, "cse", outputs="y")
    del original.graph.output[1]
    assert "Tanh" not in op_counts(result)
    assert_same_results(original, result)


@pytest.mark.parametrize(
    ("rule", "kind", "fields"),
    [
        ("Relu(x) => Gelu(x)", OpsetTooOld, {"op": "Gelu", "needed": 20}),
        (
            "Relu(x) => Add(x, ReduceSum(zeros([2, 4096]) * 0.0, [1], keepdims=0))",
            TooMuchGrowth,
            {"added_bytes": 32768},
        ),
    ],
)
def test_a_decline_carries_fields(tmp_path, rule, kind, fields):
    _, report = rewritten(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), write_rules(tmp_path, rule))
    (decline,) = report.log.declines.values()
    assert (type(decline.cause), vars(decline.cause)) == (kind, fields)
