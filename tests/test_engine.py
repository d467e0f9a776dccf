"""The engine's promises, through the public interface."""

import onnx
import pytest
from random_graphs import random_graph
from support import assert_same_results, command_line, new_process, op_counts, parse, rewritten, write_rules

import rewrite

RELU_ADD = "(float[N,4] x) => (float[N,4] y) { r = Relu(x) i = Identity(r) y = Add(i, x) }"


def test_a_one_line_file_changes_nothing_else(tmp_path):
    original = parse("""(float[N,4] x) => (float[N,4] y) {
        k = Constant<value_ints=[-1]>()  r = Relu(x)  u = Unsqueeze(r, k)  s = Squeeze(u, k)
        unread = Neg(x)  y = Softmax<axis=-1>(s) }""")
    result, report = rewritten(original, write_rules(tmp_path, "Relu(x) => Max(x, 0)"))
    assert report.fired == {"my.rules:1": 1}
    assert [node.op_type for node in result.graph.node] == ["Constant", "Max", "Unsqueeze", "Squeeze", "Neg", "Softmax"]
    assert result.graph.node[2:] == original.graph.node[2:]
    assert_same_results(original, result)


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        ("rule there: Add(a, b) => Sum(a, b)\nrule back: Sum(a, b) => Add(a, b)", ["there", "back"]),
        ("rule grow [unchecked]: Relu(x) => Relu(Abs(x))", ["grow"]),
        ("rule double [unchecked]: Relu(x) => Add(Relu(x), Relu(x))", ["double"]),
    ],
)
def test_endless_rules_are_named_and_nothing_is_written(tmp_path, rules, named):
    onnx.save(parse(RELU_ADD), tmp_path / "in.onnx")
    done = command_line("apply", tmp_path / "in.onnx", "-r", write_rules(tmp_path, rules), "-o", tmp_path / "out.onnx")
    assert done.returncode == 1
    assert "never ends" in done.stderr
    assert all(name in done.stderr for name in named)
    assert not (tmp_path / "out.onnx").exists()


def test_rules_apply_in_bodies_and_see_outer_constants(tmp_path):
    original = parse("""(float[2] x) => (float[2] y) <float one = {1}, int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = step (int64 i, bool c, float[2] s) => (bool more, float[2] next) {
            more = Identity(c)  same = Mul(s, one)  next = Tanh(same) }> }""")
    result, _ = rewritten(original)
    assert op_counts(result) == {"Loop": 1, "Identity": 1, "Tanh": 1}
    assert_same_results(original, result)


def test_a_branch_that_sizes_decide_is_inlined():
    original = parse("""(float[N,1] x) => (float[N] y) <int64[1] one = {1}> {
        s = Shape(x)  n = Gather(s, one)  c = Equal(n, one)
        y = If(c) <then_branch = a () => (float[N] p) { p = Squeeze(x, one) },
                   else_branch = b () => (float[N] q) { q = ReduceSum<keepdims=0>(x, one) }> }""")
    result, _ = rewritten(original)
    assert op_counts(result) == {"Squeeze": 1}
    assert_same_results(original, result)


def test_a_constant_output_of_a_body_is_left_with_its_copy():
    original = parse("""(bool c) => (int64 y) <int64 k = {2}> {
        y = If(c) <then_branch = a () => (int64 p) { p = Add(k, k) },
                   else_branch = b () => (int64 q) { q = Neg(k) }> }""")
    result, _ = rewritten(original)
    assert op_counts(result) == {"If": 1, "Identity": 2}
    assert_same_results(original, result)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("Relu(x) => Gelu(x)", "Gelu needs opset 20"),
        ("Relu(x) => Unsqueeze(x, [0])", "shape would be [1, N, 4]"),
        ("Relu(x) => Cast(x, to=int32)", "would be int32"),
        ("Relu(x) => Mul(x, 1e60)", "does not fit float32"),
        ("Relu(x) => Add(x, ReduceSum(ones([4, 4096]) * 0.0, [1], keepdims=0))", "--max-growth"),
        ("Relu(x), Add(i, x) => i, x", "cycle"),
    ],
)
def test_a_harmful_replacement_is_declined_with_its_reason(tmp_path, rule, reason):
    original = parse(RELU_ADD)
    result, report = rewritten(original, write_rules(tmp_path, rule))
    assert result.graph.node == original.graph.node
    assert reason in str(report)


def test_a_result_may_be_computed_from_an_earlier_root(tmp_path):
    original = parse("(float[4] x) => (float[4] y) { r = Relu(x)  t = Tanh(r)  y = Sub(t, x) }")
    result, _ = rewritten(original, write_rules(tmp_path, "Relu(x), Sub(t, x) => Max(x, 0), Add(t, Neg(x))"))
    assert op_counts(result) == {"Max": 1, "Tanh": 1, "Neg": 1, "Add": 1}
    assert_same_results(original, result)


def test_growth_is_allowed_only_as_far_as_asked():
    original = parse("""(float[1,64] x) => (float[128,64] y) <int64[2] s = {64, 64}> {
        k = ConstantOfShape<value=float[1] {0.5}>(s)  a = Tanh(k)  e = Expand(x, s)  y = Concat<axis=0>(e, a) }""")
    assert "Tanh" in op_counts(rewritten(original)[0])
    assert op_counts(rewritten(original, max_growth="17KB")[0]) == {"Expand": 1, "Concat": 1}


def test_a_large_constant_that_shrinks_again_is_folded():
    original = parse("""(float[1] x) => (float[1] y) <int64[2] s = {512, 512}> {
        k = ConstantOfShape<value=float[1] {0.5}>(s)  t = ReduceSum<keepdims=0>(k)  y = Add(x, t) }""")
    result, _ = rewritten(original)
    assert op_counts(result) == {"Add": 1}
    assert_same_results(original, result)


def test_a_kept_value_survives_under_its_name():
    original = parse("(float[2,3] x) => (float[2,3] y) { a = Transpose(x) b = Transpose(a) y = Relu(b) }")
    assert op_counts(rewritten(original)[0]) == {"Relu": 1}
    result, _ = rewritten(original, keep="a")
    assert {node.output[0]: node.op_type for node in result.graph.node}["a"] == "Transpose"


def test_skip_leaves_a_rule_out_and_rejects_a_misspelling():
    assert "Identity" in op_counts(rewritten(parse(RELU_ADD), skip="drop_identity")[0])
    with pytest.raises(rewrite.InputError, match="did you mean drop_identity"):
        rewritten(parse(RELU_ADD), skip="drop_identiy")


def test_cutting_keeps_names_and_types():
    result, _ = rewritten(parse(RELU_ADD), inputs="r,x", outputs="y,i")
    assert [value.name for value in (*result.graph.input, *result.graph.output)] == ["r", "x", "y", "i"]
    assert result.graph.input[0].type == result.graph.input[1].type
    onnx.checker.check_model(result, full_check=True)
    with pytest.raises(rewrite.InputError, match="also depend on x"):
        rewritten(parse(RELU_ADD), inputs="r")
    with pytest.raises(rewrite.InputError, match="no value named 'nope'"):
        rewritten(parse(RELU_ADD), outputs="nope")


def test_a_fixed_input_shape_folds_sizes_and_reaches_the_outputs():
    original = parse("(float[N,4] x) => (float[N,4] y, int64[2] s) { y = Relu(x) s = Shape(y) }")
    result, _ = rewritten(original, input_shape="x=5,4")
    assert op_counts(result) == {"Relu": 1}
    assert [dim.dim_value for dim in result.graph.output[0].type.tensor_type.shape.dim] == [5, 4]


def test_overridable_weights_fold_only_when_frozen():
    original = parse("(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { n = Neg(w) y = Mul(x, n) }")
    assert op_counts(rewritten(original)[0]) == {"Neg": 1, "Mul": 1}
    result, _ = rewritten(original, freeze_initializers=True)
    assert (op_counts(result), [value.name for value in result.graph.input]) == ({"Mul": 1}, ["x"])


def test_an_unknown_operator_passes_through_and_is_never_merged():
    graph = "(float[2] x) => (float[2] y) { a = acme.Gate<gain=2.0>(x) b = acme.Gate<gain=2.0>(x) y = Add(a, b) }"
    original = parse(graph, more=', "acme" : 3')
    assert rewritten(original)[0] == original


def test_the_same_input_gives_the_same_bytes_in_any_process(tmp_path, monkeypatch):
    onnx.save(random_graph(7)[0], tmp_path / "in.onnx")
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert new_process("apply", tmp_path / "in.onnx", "-o", tmp_path / f"{seed}.onnx").returncode == 0
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "2.onnx").read_bytes()


def test_depth_is_no_obstacle():
    count = 3000
    nodes = " ".join(f"v{n + 1} = {('Transpose', 'Tanh')[n % 2]}(v{n})" for n in reversed(range(count)))
    result, _ = rewritten(parse(f"(float[2,2] v0) => (float[2,2] v{count}) {{ {nodes} }}"))
    assert op_counts(result) == {"Tanh": count // 2}


def test_symbolic_sizes_in_a_users_rule_are_read_at_run_time(tmp_path):
    original = parse("(float[N,M,4] x) => (float[?,4] y) { y = Flatten<axis=2>(x) }")
    rule = "y: Flatten(x, axis=_) => Reshape(x, [(shape(y)[0] * 2 + 1) // 2, shape(y)[1]])"
    result, report = rewritten(original, write_rules(tmp_path, rule))
    assert report.fired.total() == 1
    assert op_counts(result).keys() == {"Shape", "Gather", "Mul", "Concat", "Reshape"}
    assert_same_results(original, result, N=2, M=5)


def test_a_stale_value_info_is_neither_trusted_nor_kept():
    original = parse("(float[N,4] x) => (int64[2] y) <int64[2,1] r> { r = NonZero(x) y = Shape(r) }")
    result, _ = rewritten(original)
    assert [dim.dim_value for dim in result.graph.value_info[0].type.tensor_type.shape.dim] == [2, 0]
    assert_same_results(original, result, N=5)


def test_many_equal_outputs_take_one_firing_each():
    names = [f"y{n}" for n in range(60)]
    outputs, nodes = ", ".join(f"float[2] {name}" for name in names), " ".join(f"{name} = Tanh(x)" for name in names)
    result, report = rewritten(parse(f"(float[2] x) => ({outputs}) {{ {nodes} }}"))
    assert op_counts(result) == {"Tanh": 1, "Identity": 59}
    assert report.fired.total() == 59


def test_the_one_rule_that_fits_is_found_among_many_with_the_same_top(tmp_path):
    original = parse("(float[2] x) => (float[2] y) <float k = {37}> { a = Abs(x)  m = Max(k, a)  y = Relu(m) }")
    rules = "\n".join(f"rule at_{n}: Relu(m: Max(Abs(_), {n})) => m" for n in range(50))
    assert rewritten(original, write_rules(tmp_path, rules))[1].fired == {"at_37": 1}
