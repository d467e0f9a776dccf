"""Quoted names and regions."""

import numpy as np
import onnx
import pytest
from support import assert_close, assert_same_results, parse, rewritten, run, write_rules
from surgery import CLASSIFIER, example, operators

import rewrite
from rewrite.authoring.why import MissExplainer
from rewrite.errors import InputError, WrongRule
from rewrite.options import Options

PLUGIN = "op com.acme.F(*xs)\n"
BLOCKS = parse("""(float[2] x, float[2] mask) => (float[2] y) <float[2] k = {1, 2}> {
    shared = Abs(k)
    "b0/out" = Mul(x, shared)
    "b1/a" = Neg("b0/out")
    "b1/b" = Mul("b1/a", mask)
    "b1/out" = Add("b1/b", shared)
    "b2/a" = Neg("b1/out")
    "b2/b" = Mul("b2/a", mask)
    "b2/out" = Add("b2/b", shared)
    y = Sub("b2/out", "b2/b")
}""")


@pytest.fixture
def apply(tmp_path):
    return lambda text, model, *before, **options: rewritten(model, *before, write_rules(tmp_path, text), **options)


def test_head_only():
    after, _ = rewritten(CLASSIFIER, example("head_only"))
    assert operators(after) == ["Conv", "Relu", "ReduceMean", "MatMul", "Max"]
    assert after.graph.node[-1].name == "/head/act"
    assert_same_results(CLASSIFIER, after)


@pytest.mark.parametrize(
    ("left", "places"),
    [
        ('"active": Relu(x)', ["/body/act"]),
        ('"*/act": Relu(x)', ["/body/act", "/head/act"]),
        ('Relu("/head/fc": x)', ["/head/act"]),
        ('"/{part}/act": Relu("/{part}/conv": x)', ["/body/act"]),
        ('"/{part}/*": Relu(x) if part != "body"', ["/head/act"]),
        ('y: Relu(x) if not named(y, "/head/*")', ["/body/act"]),
        ('"/he[a]d/ac?": Relu(x)', []),
        ('"act": Relu(x)', []),
    ],
)
def test_a_label_matches_a_value_s_name_or_its_node_s(apply, left, places):
    _, report = apply(f"{left} => Max(x, 0)", CLASSIFIER)
    assert [firing.place for firing in report.log.firings] == places


def test_a_rule_may_start_at_a_name_alone(apply):
    after, report = apply('rule r [unchecked]: "b{i}/a": y if i > 1 => Mul(y, i)', BLOCKS)
    x, mask = np.float32([[1, 2], [3, 4]])
    assert [firing.place for firing in report.log.firings] == ["b2/a"]
    assert_close(run(BLOCKS, {"x": x, "mask": mask}), run(after, {"x": x, "mask": mask}))
    assert operators(after).count("Mul") == 4


def test_roots_that_are_only_names_cannot_make_a_cycle(apply):
    after, report = apply('rule r [unchecked]: "b0/out": x, "b1/out": y => Add(x, y), y', BLOCKS)
    assert "would make a cycle" in str(report) and operators(after) == operators(BLOCKS)


def test_a_name_that_a_later_firing_moves_is_found(apply):
    model = parse("(float[2] x) => (float[2] y) { a = Relu(x) y = Identity(a) }")
    after, _ = apply('"y": Relu(x) => Max(x, 0)\nIdentity(x) => x', model)
    assert operators(after) == ["Max"]


FUSED = parse("""(float[1,1,2] x) => (float[1,1,2] y) <float[1,1,1] w = {2}, float k = {3}> {
    ["/head/conv"] c = Conv(x, w)
    ["/head/scale"] m = Mul(c, k)
    y = Relu(m)
}""")


def test_a_fused_layer_keeps_its_name_and_its_result_s(apply):
    _, report = apply('rule r: Relu("m": "/head/conv": x) => Max(x, 0)', FUSED, "optimize")
    assert report.fired["r"] == 1


def test_the_summary_says_what_became_of_a_name(apply):
    rule = 'rule r: "y": region("c": x) => Relu(Mul(x, 3))'
    assert 'r needs the name "c", which went when fold_affine_into_conv fired' in str(apply(rule, FUSED, "optimize")[1])
    assert apply(rule, FUSED, "optimize", keep=["c"])[1].fired["r"] == 1
    misspelt = apply('"/haed/conv": Conv(x, w) => x', FUSED)[1]
    assert "which the model does not have; did you mean /head/conv?" in str(misspelt)


def test_region_plugin():
    after, _ = rewritten(CLASSIFIER, example("region_plugin"), "optimize")
    assert operators(after) == ["Conv", "Head", "Relu"]
    assert [tensor.name for tensor in after.graph.initializer] == ["w", "b"]
    head = '<domain: "com.acme", opset_import: ["" : 17]> Head (x) => (y) {'
    head += """a = Relu(x) p = ReduceMean<axes=[2,3], keepdims=0>(a)
               fc = Constant<value = float[2,3] {1,-2,0.5,-1,1.5,2}>() y = MatMul(p, fc) }"""
    after.functions.append(onnx.parser.parse_function(head))
    assert_same_results(CLASSIFIER, after)


def test_a_region_is_checked_like_any_pattern(apply):
    rule = '"b1/out": region("b0/out": x, "mask": m) => Sub({}, Mul(x, m))'
    after, report = apply(rule.format("[1, 2]"), BLOCKS, verify=True)
    assert [firing.verdict.checked for firing in report.log.firings] == [True]
    assert_same_results(BLOCKS, after)
    with pytest.raises(WrongRule):
        apply(rule.format("[1, 3]"), BLOCKS)


def test_repeated_blocks(apply):
    rule = 'rule r [shared]: "b*/out": region("b*/out": x, "mask": m, "shared": k) => Sub(k, Mul(x, m))'
    after, report = apply(rule, BLOCKS)
    assert [firing.place for firing in report.log.firings] == ["b2/out", "b1/out"]
    assert_same_results(BLOCKS, after)


def test_several_ends(apply):
    rule = """"b2/out": region("b1/out": x, "mask": m), "b2/b": region(x, m)
              let product = Mul(x, m) => Sub([1, 2], product), Neg(product)"""
    after, report = apply(rule, BLOCKS)
    assert len(report.log.firings) == 1 and len(report.log.firings[0].removed) == 3
    assert_same_results(BLOCKS, after)


def test_a_region_may_hold_branches(apply):
    model = parse("""(float[2] x, bool c) => (float[2] y) {
        n = Neg(x)
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(n) }, else_branch = e () => (float[2] b) { b = Abs(n) }>
    }""")
    after, _ = apply('"y": region("x": x, "c": c) => Where(c, x, Abs(x))', model, verify=True)
    assert operators(after) == ["Abs", "Where"]
    assert_same_results(model, after)
    with pytest.raises(WrongRule):
        apply('"y": region("x": x, "c": c) => Where(c, Abs(x), x)', model)


@pytest.mark.parametrize(
    ("left", "reason"),
    [
        ('"b1/out": region("b0/out": x)', "the region also reads mask, which is not among its starts"),
        ('"b2/out": region("b1/out": x, "mask": _)', "b2/b is also read by y"),
        ('"b1/out": region("b2/a": x)', 'the region\'s end is not computed from "b2/a"'),
        ('"y": region("b2/*": x)', "the region also reads b2/"),
    ],
)
def test_a_region_is_declined_with_the_reason(tmp_path, left, reason):
    rules = write_rules(tmp_path, f"{PLUGIN}rule r: {left} => com.acme.F(x)")
    after, report = rewritten(BLOCKS, rules)
    assert operators(after) == operators(BLOCKS) and "r was declined at" in str(report) and reason in str(report)
    assert reason in MissExplainer("r", rewrite.load(BLOCKS), [rules], Options.parse()).answer()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('"": Neg(x) => x', "a name cannot be empty"),
        ('region("a": x) => x', "must start with an operator, a quoted name"),
        ('"a": region() => 0', "region takes one pattern for each value"),
        ('rule r [legalize]: "a": region(x) => x', "must start with an operator"),
    ],
)
def test_errors(apply, rule, message):
    with pytest.raises(InputError, match=message):
        apply(rule, BLOCKS)


def test_the_new_words_stay_usable_as_names(apply):
    rule = "define region(named) = 0 * named\nrule r: output: Relu(input) let k = region(1) => Max(input, k)"
    assert apply(rule, CLASSIFIER)[1].fired["r"] == 2
