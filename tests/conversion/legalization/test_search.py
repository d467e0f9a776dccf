"""How the legalizer chooses rules, and what it leaves alone."""

import pytest
from fitting import fitted, operators
from support import assert_same_results, op_counts, parse, rewritten, write_rules

from rewrite.errors import CheckFailed, InputError

TANH = "(float[2, 3] x) => (float[2, 3] y) { y = Tanh(x) }"
BY_SIGMOID = "rule by_sigmoid [legalize]: Tanh(x) => Sub(Mul(Sigmoid(Mul(x, 2)), 2), 1)\n"
BY_TANH = "rule by_tanh [legalize]: Sigmoid(x) => Mul(Add(Tanh(Mul(x, 0.5)), 1), 0.5)\n"


def test_without():
    before = parse("(float[N, 4] x, float[4] s) => (float[N, 4] y) { y = LayerNormalization(x, s) }")
    after, _ = rewritten(before, without="LayerNormalization,Pow")
    assert not operators(after) & {"LayerNormalization", "Pow"}
    assert_same_results(before, after)


def test_a_legal_node_is_not_touched(tmp_path):
    after, report = fitted(tmp_path, TANH, "legal Tanh\n" + BY_SIGMOID)
    assert operators(after) == {"Tanh"}
    assert not report.fired


def test_a_legalize_rule_needs_a_target(tmp_path):
    after, report = rewritten(parse(TANH), write_rules(tmp_path, BY_SIGMOID))
    assert operators(after) == {"Tanh"}
    assert "only with a target" in str(report)


def test_a_description_among_the_rules_is_pointed_out(tmp_path):
    _, report = rewritten(parse(TANH), write_rules(tmp_path, "legal Add"))
    assert "only with --target" in str(report)


def test_own_rules_come_first_and_are_checked(tmp_path):
    roundabout = "rule roundabout [legalize]: Neg(x) => Sub(Sub(x, x), x)"
    _, report = fitted(tmp_path, "(float[3] x) => (float[3] y) { y = Neg(x) }", "legal Sub, Mul\n" + roundabout)
    assert next((firing.name, firing.verdict.checked) for firing in report.log.firings) == ("roundabout", True)


def test_a_wrong_rule_stops_the_run(tmp_path):
    with pytest.raises(CheckFailed, match=r"rule wrong .* is wrong"):
        fitted(tmp_path, TANH, "legal Sigmoid\nrule wrong [legalize]: Tanh(x) => Sigmoid(x)")


def test_own_rules_see_what_the_library_would_take_apart(tmp_path):
    rule = "rule both [legalize]: Neg(Abs(x)) => Min(x, Mul(x, -1))"
    graph = "(float[3] x) => (float[3] y) { a = Abs(x)  y = Neg(a) }"
    _, report = fitted(tmp_path, graph, "legal Min, Max, Mul, Sub\n" + rule)
    assert list(report.fired) == ["both"]


def test_the_cheaper_result_wins(tmp_path):
    rules = """
        rule long [legalize]: Neg(x) => Sub(Sub(x, x), x)
        rule short [legalize]: Neg(x) => Mul(x, -1)"""
    after, _ = fitted(tmp_path, "(float[3] x) => (float[3] y) { y = Neg(x) }", "legal Sub, Mul" + rules)
    assert op_counts(after) == {"Mul": 1}


def test_each_step_is_a_firing(tmp_path):
    by_exp = "rule by_exp [legalize]: Sigmoid(x) => Div(1, Add(Exp(Mul(x, -1)), 1))"
    _, report = fitted(tmp_path, TANH, "legal Add, Sub, Mul, Div, Exp\n" + BY_SIGMOID + by_exp)
    assert [firing.name for firing in report.log.firings][:2] == ["by_sigmoid", "by_exp"]


def test_a_circle_with_a_way_out(tmp_path):
    graph = "(float[3] x) => (float[3] y) { t = Tanh(x)  s = Sigmoid(t)  y = Tanh(s) }"
    after, _ = fitted(tmp_path, graph, "illegal Tanh, Sigmoid\n" + BY_SIGMOID + BY_TANH)
    assert not operators(after) & {"Tanh", "Sigmoid"}


def test_a_circle_without_one(tmp_path):
    with pytest.raises(CheckFailed, match="by_sigmoid: it leads to Sigmoid"):
        fitted(tmp_path, TANH, "legal Add, Sub, Mul\n" + BY_SIGMOID + BY_TANH)


def test_a_rule_that_grows_for_ever_is_cut_short(tmp_path):
    growing = "rule grow [legalize]: Det(x) => Slice(Det(Concat(x, x, axis=0)), [0], [shape(x)[0]], [0])"
    with pytest.raises(CheckFailed, match="grow: it leads to Det"):
        fitted(tmp_path, "(float[1, 2, 2] x) => (float[1] y) { y = Det(x) }", "illegal Det\n" + growing)


def test_skip_leaves_a_way_out_unused(tmp_path):
    _, report = fitted(tmp_path, TANH, "illegal Tanh\n" + BY_SIGMOID, skip="by_sigmoid")
    assert report.fired
    assert "by_sigmoid" not in report.fired


def test_bodies():
    before = parse("""(float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = a () => (float[3] p) { p = Softsign(x) },
                   else_branch = b () => (float[3] q) {
            n = Constant<value_int = 2>()
            q = Loop(n, c, x) <body = l (int64 i, bool go, float[3] s) => (bool on, float[3] t) {
                on = Not(go)  t = Softsign(s) }> }> }""")
    after, _ = rewritten(before, without="Softsign")
    assert "Softsign" not in operators(after)
    assert_same_results(before, after)


def test_local_functions(tmp_path):
    text = """(float[3] x) => (float[3] y) { y = local.F(x) }
        <domain: "local", opset_import: ["" : 17]> F (a) => (b) { b = Softsign(a) }"""
    before = parse(text, more=', "local" : 1')
    after, _ = rewritten(before, write_rules(tmp_path, ""), without="Softsign")
    assert "Softsign" not in operators(after)
    assert not after.functions
    assert_same_results(before, after)


def test_the_clean_up_makes_nothing_illegal(tmp_path):
    graph = """(float[2, 3] x) => (float[2, 2] y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {1, 2}>
        { y = Gemm(x, w, b) }"""
    after, _ = fitted(tmp_path, graph, "legal MatMul, Add")
    assert op_counts(after) == {"MatMul": 1, "Add": 1}


def test_the_clean_up_spares_a_reader(tmp_path):
    graph = "(float[3] x) => (float[3] y) <float k = {-1}> { n = Neg(x)  m = Mul(x, k)  y = Max(n, m) }"
    target = "legal Mul, Max\nillegal Max(a, a)\nrule flip [legalize]: Neg(x) => Mul(x, -1)"
    after, _ = fitted(tmp_path, graph, target, write_rules(tmp_path, ""))
    assert [len(set(node.input)) for node in after.graph.node if node.op_type == "Max"] == [2]


def test_folding_goes_past_the_budget_for_an_illegal_node(tmp_path):
    graph = """(float[64, 64] x) => (float[64, 64] y) <int64[2] s = {64, 64}>
        { z = ConstantOfShape(s)  e = EyeLike(z)  y = MatMul(x, e) }"""
    after, _ = fitted(tmp_path, graph, "legal MatMul", max_growth=0)
    assert operators(after) == {"MatMul"}


def test_folding_goes_past_the_budget_for_an_operand(tmp_path):
    graph = """(float[2, 64] x) => (float[2, 64] y) <float[2, 1] v = {1, 2}, int64[2] r = {32, 64}>
        { w = Tile(v, r)  y = MatMul(x, w) }"""
    after, _ = fitted(tmp_path, graph, "legal Tile, MatMul(_, const)", max_growth=0)
    assert operators(after) == {"MatMul"}


def test_a_function_body_is_the_last_resort():
    before = parse("(float[4, 3] x, int64[4] t) => (float y) { y = NegativeLogLikelihoodLoss(x, t) }")
    after, report = rewritten(
        before, without="NegativeLogLikelihoodLoss", feed={"x": [[1.0, 2, 3]] * 4, "t": [0, 1, 2, 1]}
    )
    assert "expand_function" in report.fired
    assert "NegativeLogLikelihoodLoss" not in operators(after)


def test_targets_compose(tmp_path):
    first, second = (
        write_rules(tmp_path, "illegal Tanh", "a.rules"),
        write_rules(tmp_path, "illegal Sigmoid", "b.rules"),
    )
    after, _ = rewritten(parse(TANH), target=[first, second], without="Neg")
    assert not operators(after) & {"Tanh", "Sigmoid", "Neg"}
    assert_same_results(parse(TANH), after)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"without": "Tanhh"}, "did you mean Tanh"), ({"target": "corml"}, "did you mean coreml")],
)
def test_a_misspelling_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        rewritten(parse(TANH), **options)


def test_a_target_must_describe_something(tmp_path):
    with pytest.raises(InputError, match="describes no target"):
        fitted(tmp_path, TANH, BY_SIGMOID)


def test_an_approximation_runs_only_when_asked_for(tmp_path):
    before = parse("(float[50] x) => (float[50] y) { y = Erf(x) }")
    _, exact = rewritten(before, without="Erf")
    _, coarse = rewritten(before, "optimize", "onnx/legalize/approximations.rules", without="Erf", verify=True)
    assert "approximate_erf" in coarse.fired - exact.fired


def test_merging_open_sizes_does_not_seem_to_save_work(tmp_path):
    after, _ = fitted(tmp_path, "(float[N, 8, 8] x) => (float[N, 8, 8] y) { y = Relu(x) }", "illegal Relu")
    assert len(after.graph.node) == 1
