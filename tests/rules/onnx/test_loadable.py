"""What other runtimes than ONNX Runtime need of a result, and models that it cannot judge."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_close, assert_same_results, op_counts, parse, random_feeds, rewritten, run, write_rules


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_rebuilt_convolution_is_written_as_exporters_do(op):
    model = parse(f"""(float[1,1,5] x) => (float[1,1,?] y) <float[1,1,2] w = {{1, 2}}, float k = {{3}}>
        {{ c = {op}(x, w) y = Mul(c, k) }}""")
    (node,) = rewritten(model)[0].graph.node
    assert {attribute.name for attribute in node.attribute} == {"kernel_shape", "strides", "pads", "dilations", "group"}


def test_a_chain_of_constants_is_judged_by_its_net_growth():
    model = parse("""(float[4] x) => (float[4] y) <int64[2] sizes = {4, 4000}, int64[1] last = {1},
        float[4,1] k = {1, 2, 3, 4}> { wide = Expand(k, sizes) e = Exp(wide) s = ReduceMax<axes=[1], keepdims=0>(e)
        y = Add(x, s) }""")
    result, _ = rewritten(model)
    assert op_counts(result) == {"Add": 1}
    assert_same_results(model, result)


def test_a_branch_that_could_never_run_does_not_stop_the_result_from_loading():
    model = parse("""(float[2,3] x, bool c) => (float[?,?] y) <int64[1] one = {1}, float[5,1] w = {1,2,3,4,5}> {
        s = Shape(x) t = Mul(s, one) r = Reshape(x, t)
        y = If<then_branch = a () => (float[?,?] u) { u = MatMul(r, w) },
               else_branch = b () => (float[?,?] v) { v = Neg(r) }>(c) }""")
    result, _ = rewritten(model)
    onnx.checker.check_model(result, full_check=True)
    feeds = random_feeds(model) | {"c": np.array(False)}
    assert_close([-feeds["x"]], run(result, feeds))


def test_sizes_follow_an_unchecked_rule_that_changes_them(tmp_path):
    model = parse("(float[N,4] x) => (int64[2] y) { r = Relu(x) n = Neg(r) y = Shape(n) }")
    rules = write_rules(tmp_path, "rule twice [unchecked]: Relu(x) => Concat(x, x, axis=0)\nthen\nuse optimize")
    assert run(rewritten(model, rules)[0], {"x": np.ones((3, 4), np.float32)})[0].tolist() == [6, 4]


@pytest.mark.parametrize("sizes", ["a=N,4", "a=3,4"])
@pytest.mark.parametrize(
    "node",
    [
        """If<then_branch = t () => (float[2,4] u) { u = Neg(a) },
              else_branch = e () => (float[2,4] v) { v = Abs(a) }>(c)""",
        """Loop<body = b (int64 i, bool on, float[2,4] s) => (bool more, float[2,4] u)
            { more = Identity(on) u = Neg(s) }>(once, c, a)""",
    ],
)
def test_bodies_do_not_keep_the_sizes_that_the_user_changed(node, sizes):
    model = parse(f"(float[2,4] a, bool c) => (float[2,4] y) <int64 once = {{1}}> {{ y = {node} }}")
    result, _ = rewritten(model, input_shape=sizes)
    onnx.checker.check_model(result, full_check=True)
    ones = np.ones((3, 4), np.float32)
    assert_close([-ones], run(result, {"a": ones, "c": np.array(True)}))


def test_a_step_is_seen_beyond_the_end_of_a_branch():
    model = parse("""(float[N] x, bool c) => (int64[N] y) <float a = {41}> {
        t = If<then_branch = t () => (float[N] u) { m = Mul(x, a) s = Mul(m, a) u = Div(s, a) },
               else_branch = e () => (float[N] v) { v = Neg(x) }>(c) y = Cast<to=7>(t) }""")
    assert op_counts(rewritten(model)[0]) == op_counts(model)


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="Gemm takes any rank from opset 29")
def test_a_gemm_of_rank_three_is_not_taken_for_a_matrix():
    model = parse(
        """(float[1,2,2] x) => (float[1,2,2] y, int64[3] s) <float[2,2] w = {1, 2, 3, 4}, float[2] k = {2, 5}>
        { t = Gemm(x, w) y = BatchNormalization(t, k, k, k, k) s = Shape(y) }""",
        29,
    )
    feeds = random_feeds(model)
    expected, actual = (ReferenceEvaluator(each).run(None, feeds) for each in (model, rewritten(model)[0]))
    assert_close(expected, actual)
