"""Rules run until nothing changes, however far away the change that lets one match."""

import shutil

import numpy as np
import pytest
from random_graphs import random_graph
from support import ROOT, assert_same_results, op_counts, parse, rewritten, run, write_rules

from rewrite.language.index import Index
from rewrite.support import limits


def chain(first, ops):
    """A model that applies unary operators to the value v0, which `first` computes from a and b."""
    nodes = " ".join(f"v{n + 1} = {op}(v{n})" for n, op in enumerate(ops))
    return parse(f"(float[4] a, float[4] b) => (float[4] v{len(ops)}) {{ {first} {nodes} }}")


RECIPROCAL = "r = Reciprocal(b)  v0 = Mul(a, r)"


def test_a_guard_is_asked_again_when_what_it_saw_downstream_has_gone():
    original = chain(RECIPROCAL, ["Abs", "Sqrt", "Log", "Cast<to=1>", "Tanh"])
    once, report = rewritten(original)
    assert report.fired == {"drop_cast": 1, "multiply_by_reciprocal": 1}
    assert rewritten(once)[1].fired == {}
    assert_same_results(original, once)


def test_a_guard_is_asked_again_within_one_phase(tmp_path):
    rules = "rule early: y: Neg(x) if not feeds(y, [Exp], [Abs, Sqrt]) => Mul(x, -1)\n"
    rules += "rule late [unchecked]: Exp(x) => Tanh(x)"
    original = chain("v0 = Neg(a)", ["Abs", "Sqrt", "Sqrt", "Exp"])
    assert rewritten(original, write_rules(tmp_path, rules))[1].fired == {"early": 1, "late": 1}


@pytest.mark.parametrize(
    "guard", ["feeds(y, [Floor], [Abs])", "not feeds(y, [Floor], [Abs])", "exits(y, [Abs], Neg) > 0"]
)
def test_a_guard_that_runs_out_of_look_ahead_does_not_hold(tmp_path, guard):
    original = chain("v0 = Neg(a)", ["Abs"] * (limits.LOOKAHEAD_NODES + 1) + ["Floor"])
    assert rewritten(original, write_rules(tmp_path, f"y: Neg(x) if {guard} => Mul(x, -1)"))[1].fired == {}


def test_a_distant_threshold_still_protects_the_rounding():
    original = chain(RECIPROCAL, ["Abs", "Sqrt"] * limits.LOOKAHEAD_NODES + ["Floor"])
    assert "Reciprocal" in op_counts(rewritten(original)[0])


def test_a_reader_past_the_hundredth_is_seen(tmp_path):
    names = [f"y{n}" for n in range(150)]
    nodes = " ".join(f"{name} = {'Floor' if name == 'y149' else 'Abs'}(v)" for name in names)
    original = parse(f"(float[2] x) => (float[2] y) {{ v = Neg(x) {nodes} y = Sum({', '.join(names)}) }}")
    assert not rewritten(original, write_rules(tmp_path, "y: Neg(x) if Floor not in readers(y) => Mul(x, -1)"))[1].fired


def test_a_second_root_that_is_built_later_is_found(tmp_path):
    rules = "rule both: Relu(x), Mul(x, -1) => Max(x, 0), Sub(0, x)\nrule make: Neg(x) => Mul(x, -1)"
    original = parse("(float[2] x) => (float[2] r, float[2] n) { r = Relu(x)  n = Neg(x) }")
    assert rewritten(original, write_rules(tmp_path, rules))[1].fired == {"make": 1, "both": 1}


BACKWARDS = "rule first: Mul(x, -1) => Sub(0, x)\nthen\nrule second: Neg(x) => Mul(x, -1)\n"
NEGATION = "(float[2] x) => (float[2] y) { y = Neg(x) }"


def test_then_repeat_gives_earlier_phases_another_turn(tmp_path):
    assert op_counts(rewritten(parse(NEGATION), write_rules(tmp_path, BACKWARDS))[0]) == {"Mul": 1}
    assert op_counts(rewritten(parse(NEGATION), write_rules(tmp_path, BACKWARDS + "then repeat"))[0]) == {"Sub": 1}


def test_phases_that_undo_each_other_stop_and_are_named(tmp_path):
    rules = "rule there: Neg(x) => Mul(x, -1)\nthen\nrule back: Mul(x, -1) => Neg(x)\nthen repeat"
    result, report = rewritten(parse(NEGATION), write_rules(tmp_path, rules))
    assert report.notes == ["These rules were still firing after 10 rounds: there, back."]
    assert op_counts(result) == {"Neg": 1}


def test_optimize_does_not_undo_a_rule_below_it(tmp_path):
    original = parse("(float[2] x) => (float[2] y) { y = HardSwish(x) }")
    rules = write_rules(tmp_path, "use optimize\nrule spell_out: HardSwish(x) => Mul(x, HardSigmoid(x, alpha=1 / 6))")
    assert rewritten(original, rules)[1].fired == {"spell_out": 1}


@pytest.mark.parametrize("seed", range(25))
def test_the_index_hides_no_rule_that_matches(seed, monkeypatch):
    original = random_graph(seed)[0]
    expected = rewritten(original, opset=23)[0]
    monkeypatch.setattr(Index, "candidates", lambda index, node: index._rules.get(node.op, ()))
    assert rewritten(original, opset=23)[0] == expected


@pytest.fixture(scope="module")
def copied_pack(tmp_path_factory):
    return shutil.copytree(ROOT / "rewrite" / "rules", tmp_path_factory.mktemp("copy") / "rules") / "onnx"


@pytest.mark.parametrize("seed", range(10))
def test_a_copy_of_a_pack_does_what_the_pack_does(seed, copied_pack, monkeypatch):
    monkeypatch.setattr("rewrite.job.check_lazily", lambda rulebook: None)
    original = random_graph(seed)[0]
    assert rewritten(original, copied_pack / "optimize.rules", opset=23)[0] == rewritten(original, opset=23)[0]


@pytest.mark.parametrize("second", ["Identity(a)", "Identity(s)", "Shape(x)"])
@pytest.mark.parametrize("first", ["Identity(s)", "Shape(x)"])
def test_a_branch_that_gives_one_constant_twice_comes_to_rest(first, second):
    outputs = "(int64[1] a, int64[1] b)"
    branches = f"""then_branch = yes () => {outputs} {{ a = {first}  b = {second} }},
                   else_branch = no () => {outputs} {{ a = Neg(s)  b = Add(s, s) }}"""
    original = parse(f"(float[4] x, bool c) => (int64[1] y, int64[1] z) {{ s = Shape(x)  y, z = If(c) <{branches}> }}")
    once, _ = rewritten(original)
    for condition, expected in [(True, [[4], [4]]), (False, [[-4], [8]])]:
        feeds = {"x": np.zeros(4, np.float32), "c": np.array(condition)}
        assert [each.tolist() for each in run(once, feeds)] == expected
    assert rewritten(once)[1].fired == {}
