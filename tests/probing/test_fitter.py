"""`runtime=` finds out what a runtime gets wrong, and repairs just that."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from probing.faulty import faulty, has
from support import assert_close, assert_same_results, op_counts, parse, rewritten, run, write_rules

import rewrite

MISH = parse("(float[2,8] x) => (float[2,8] y) { a = Mish(x)  b = Sin(a)  y = Mish(b) }", 18)
CHAIN = parse(
    "(float[2,8] x) => (float[2,8] y) { a = Sin(x)  b = Cos(a)  c = Abs(b)  d = Exp(c)  e = Neg(d)  y = Atan(e) }"
)


def reads(op, producer, through=()):
    """Whether a model has an `op` that reads a `producer`, directly or through such operators."""

    def is_hit(model):
        tainted = set()
        for node in model.graph.node:
            if node.op_type == op and tainted.intersection(node.input):
                return True
            if node.op_type == producer or (node.op_type in through and tainted.intersection(node.input)):
                tainted.update(node.output)
        return False

    return is_hit


def test_a_model_that_runs_costs_one_call_and_stays():
    runtime = faulty(has("Erf"))
    result, report = rewritten(MISH, runtime=runtime)
    assert (len(runtime.models), op_counts(result)) == (1, op_counts(MISH))
    assert "After 1 call, the runtime gives ONNX Runtime's results on x: float32[2, 8]." in report.notes


@pytest.mark.parametrize("wrong", [False, True])
def test_an_operator_that_fails_is_replaced_and_asked_about_once(wrong):
    runtime = faulty(has("Mish"), wrong)
    result, report = rewritten(MISH, runtime=runtime)
    assert (op_counts(result)["Mish"], op_counts(result)["Sin"]) == (0, 1)
    assert [op_counts(model) for model in runtime.models].count({"Mish": 1}) == 1
    assert op_counts(runtime.models[-1]) == op_counts(result)
    assert any(note.startswith("Repaired Mish") for note in report.notes)
    assert_same_results(MISH, result)


def test_a_replacement_avoids_what_the_runtime_lacks_too():
    result, _ = rewritten(MISH, runtime=faulty(has("Mish", "Softplus")))
    assert not op_counts(result).keys() & {"Mish", "Softplus"}
    assert_same_results(MISH, result)


def test_a_replacement_obeys_a_described_target():
    result, _ = rewritten(MISH, runtime=faulty(has("Mish")), without="Softplus", opset=13)
    assert not op_counts(result).keys() & {"Mish", "Softplus"}
    assert_same_results(MISH, result)


def test_only_the_use_that_fails_is_replaced():
    original = parse("(float[8] x) => (float[8] y) { a = Elu<alpha=2.0>(x)  b = Sin(a)  y = Elu(b) }")

    def has_alpha(model):
        return any(n.op_type == "Elu" and n.attribute and n.attribute[0].f != 1 for n in model.graph.node)

    result, _ = rewritten(original, runtime=faulty(has_alpha, wrong=True))
    assert "y" in [node.output[0] for node in result.graph.node if node.op_type == "Elu"]
    assert not has_alpha(result)
    assert_same_results(original, result)


def test_neighbours_that_fail_together_are_separated():
    result, report = rewritten(CHAIN, runtime=faulty(reads("Exp", "Abs"), wrong=True))
    assert op_counts(result) - op_counts(CHAIN) == {"Identity": 1}
    assert report.fired == {"separate_neighbours": 1}


def test_one_of_them_is_replaced_if_the_runtime_sees_through_that():
    is_hit = reads("Neg", "Exp", through=["Identity"])
    result, _ = rewritten(CHAIN, runtime=faulty(is_hit))
    assert not is_hit(result)
    assert not op_counts(result)["Identity"]
    assert_same_results(CHAIN, result)


def test_a_fault_at_one_size_is_found_though_its_kind_passes():
    original = parse("(float[4] x, float[9] w) => (float[4] y, float[9] z) { y = Mish(x)  z = Mish(w) }", 18)

    def is_hit(model):
        long = {value.name for value in model.graph.input if value.type.tensor_type.shape.dim[0].dim_value == 9}
        return any(node.op_type == "Mish" and node.input[0] in long for node in model.graph.node)

    result, _ = rewritten(original, runtime=faulty(is_hit))
    assert [node.output[0] for node in result.graph.node if node.op_type == "Mish"] == ["y"]
    assert_same_results(original, result)


def test_a_node_gets_the_inputs_that_it_has_in_the_model():
    original = parse(
        """(float[N,6] x) => (float[?,?] y) <int64[2] order = {1, 0}> {
            s = Shape(x)  t = Gather(s, order)  r = Reshape(x, t)  y = Mish(r) }""",
        18,
    )
    result, report = rewritten(original, "cse", runtime=faulty(has("Mish")))
    assert [note.split(",")[0] for note in report.notes if note.startswith("Repaired")] == ["Repaired Mish"]
    assert_same_results(original, result, N=5)


@pytest.mark.parametrize(
    "body",
    [
        "y = If(c) <then_branch = t () => (float[4] a) { a = Mish(x) },"
        " else_branch = e () => (float[4] b) { b = Sin(x) }>",
        "n = Constant<value_int=2>()  y = Loop(n, c, x)"
        " <body = b (int64 i, bool go, float[4] v) => (bool on, float[4] w) { on = Identity(go)  w = Mish(v) }>",
    ],
    ids=["If", "Loop"],
)
def test_a_node_in_a_body_is_repaired(body):
    original = parse(f"(float[4] x, bool c) => (float[4] y) {{ {body} }}", 18)
    feed = {"x": np.arange(4, dtype=np.float32), "c": np.array(True)}
    result, _ = rewritten(original, runtime=faulty(has("Mish")), feed=feed)
    assert not op_counts(result)["Mish"]
    assert_close(run(original, feed), run(result, feed))


@pytest.mark.parametrize(("opset", "ir_version"), [(18, 8), (16, 8), (12, 7), (10, 5)])
def test_versions_that_are_too_new_are_lowered_as_little_as_will_do(opset, ir_version):
    runtime = faulty(lambda model: model.opset_import[0].version > opset or model.ir_version > 8)
    result, _ = rewritten(MISH, runtime=runtime)
    assert (result.opset_import[0].version, result.ir_version) == (opset, ir_version)
    assert_same_results(MISH, result)


def test_the_users_inputs_are_tried():
    def overflowing(path, feed):
        return [np.where(np.abs(result) > 100, 0, result) for result in run(path, feed)]

    original = parse("(float[4] x) => (float[4] y) { y = Abs(x) }")
    rewritten(original, runtime=overflowing)
    with pytest.raises(rewrite.CheckFailed, match="gets it wrong"):
        rewritten(original, runtime=overflowing, feed={"x": np.full(4, 1000, np.float32)})


def test_without_a_repair_the_smallest_failing_model_is_saved(tmp_path):
    original = parse("(float[3,3] x) => (float y) { a = Sin(x)  b = Det(a)  y = Cos(b) }")
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)Det b.*NotImplementedError: not here") as raised:
        rewritten(original, runtime=faulty(has("Det")), output=tmp_path / "out.onnx")
    (folder,) = tmp_path.iterdir()
    assert str(folder) in str(raised.value)
    part = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(part, full_check=True)
    assert op_counts(part) == {"Det": 1}
    assert_close(np.load(folder / "expected.npz").values(), run(part, dict(np.load(folder / "inputs.npz"))))


def test_a_users_rule_supplies_the_repair(tmp_path):
    original = parse("(float[4] x) => (float[4] y) { y = Asinh(x) }")
    text = "rule mine [legalize]: Asinh(x) assume abs(x) < 9 => Neg(Neg(Atanh(Div(x, Sqrt(Add(Mul(x, x), 1))))))"
    rules = write_rules(tmp_path, text)
    _, report = rewritten(original, rules, runtime=faulty(has("Asinh")))
    assert report.fired["mine"] == 1


def test_a_runtime_that_runs_nothing_is_blamed_itself():
    runtime = faulty(lambda model: True)
    with pytest.raises(rewrite.InputError, match=r"model of one Add.*not here"):
        rewritten(MISH, runtime=runtime)
    assert len(runtime.models) < 15


def test_a_coarse_runtime_needs_a_tolerance():
    def half(path, feed):
        return [result.astype(np.float16) for result in run(path, feed)]

    with pytest.raises(rewrite.InputError, match="--runtime-tolerance"):
        rewritten(MISH, runtime=half)
    assert op_counts(rewritten(MISH, runtime=half, runtime_tolerance=0.01)[0]) == op_counts(MISH)


def test_random_results_are_compared_by_their_shapes():
    original = parse("(float[4] x) => (float[4] y) { r = RandomUniformLike(x)  y = Add(r, x) }")
    assert op_counts(rewritten(original, runtime=lambda path, feed: [np.zeros(4)])[0]) == op_counts(original)


def test_a_large_mask_does_not_hide_an_error_beside_it():
    original = parse("(float[2] x) => (float[3] y) <float[1] m = {-1e30}> { y = Concat<axis=0>(x, m) }")
    runtime = faulty(has("Concat"), wrong=True)
    result, _ = rewritten(original, runtime=runtime)
    assert not op_counts(result)["Concat"]


@pytest.mark.parametrize("shape", [dict, list, lambda pairs: [array for _, array in reversed(pairs)]])
def test_outputs_are_found_by_name_or_by_position(shape):
    original = parse("(float[4] x) => (float[4] y, float[4] z) { y = Sin(x)  z = Cos(x) }")
    calls = []

    def runtime(path, feed):
        calls.append(Path(path).suffix)
        return shape([("z", np.cos(feed["x"])), ("y", np.sin(feed["x"]))])

    rewritten(original, runtime=runtime)
    assert calls == [".onnx"]


def tensor_types(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    return [value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)]


def test_a_limit_on_rank_is_found():
    original = parse(
        """(float[1,8,2,3] x) => (float[1,8,2,3] y) <int64[5] s = {1, 2, 4, 2, 3}, int64[4] t = {1, 8, 2, 3}> {
            a = Reshape(x, s)  b = Transpose<perm=[0, 2, 1, 3, 4]>(a)  c = Sin(b)  y = Reshape(c, t) }"""
    )
    has_five_axes = lambda model: any(len(tensor.shape.dim) > 4 for tensor in tensor_types(model))  # noqa: E731
    result, report = rewritten(original, "cse", runtime=faulty(has_five_axes))
    assert "The runtime takes at most 4 axes." in report.notes
    assert not has_five_axes(result)
    assert_same_results(original, result)


def test_a_missing_type_is_found():
    original = parse(
        "(int64[3] i) => (float[3] y) <float[4] t = {1, 2, 3, 4}, int64 k = {2}> { j = Div(i, k)  y = Gather(t, j) }"
    )
    runtime = faulty(lambda model: any(tensor.elem_type == onnx.TensorProto.INT64 for tensor in tensor_types(model)))
    result, _ = rewritten(original, runtime=runtime, feed={"i": np.array([7, 0, 3])})
    assert run(result, {"i": np.int32([7, 0, 3])})[0].tolist() == [4, 1, 2]


def test_an_input_keeps_its_type_if_some_node_takes_it():
    original = parse("(int64[3] i) => (int64[3] y) { j = Abs(i)  y = Neg(j) }")
    is_hit = lambda model: has("Neg", "Transpose", "Concat")(model)  # noqa: E731
    result, _ = rewritten(original, runtime=faulty(is_hit))
    assert_same_results(original, result)


def test_a_runtime_without_dynamic_sizes_is_told_at_once():
    runtime = faulty(lambda model: any(dim.dim_param for tensor in tensor_types(model) for dim in tensor.shape.dim))
    with pytest.raises(rewrite.CheckFailed, match="--input-shape x=N,8"):
        rewritten(parse("(float[N,8] x) => (float[N,8] y) { y = Mish(x) }", 18), runtime=runtime)
    assert len(runtime.models) < 6
