"""The shapes that a result declares in value_info."""

import numpy as np
import onnx
import onnxruntime
from support import assert_close, assert_same_results, parse, rewritten, run


def declared(model):
    dims = {slot.name: slot.type.tensor_type.shape.dim for slot in model.graph.value_info}
    return {name: [dim.dim_param or dim.dim_value or None for dim in each] for name, each in dims.items()}


FLATTENED = parse("""(float[batch, 2, 3] x) => (float[batch, 6] y, float[?] z) <int64[1] all = {-1}> {
    active = Relu(x) rows = Flatten(active) y = Tanh(rows) line = Reshape(x, all) z = Tanh(line)
}""")


def test_inner_values_are_declared_with_the_inputs_size_names():
    result, _ = rewritten(FLATTENED, "prune")
    assert declared(result) == {"active": ["batch", 2, 3], "rows": ["batch", 6], "line": [None]}
    assert_same_results(FLATTENED, result)


def test_it_can_be_turned_off():
    assert not rewritten(FLATTENED, value_info=False)[0].graph.value_info


def test_the_files_entry_is_refined_and_keeps_its_remarks():
    model = parse("(float[N, 2] x) => (float[N, 2] y) <float[?, ?] a> { a = Relu(x) y = Tanh(a) }")
    model.graph.value_info[0].doc_string = "kept"
    result, _ = rewritten(model)
    assert (declared(result), result.graph.value_info[0].doc_string) == ({"a": ["N", 2]}, "kept")


def test_a_name_that_two_different_sizes_have_is_left_out():
    model = parse("(float[N] a, float[N] b) => (float[?] y) { p = Relu(a) q = Tanh(b) y = Concat<axis=0>(p, q) }")
    result, _ = rewritten(model)
    assert declared(result) == {"p": [None], "q": [None]}
    feed = {"a": np.ones(2, np.float32), "b": np.ones(5, np.float32)}
    assert_close(run(model, feed), run(result, feed))


def test_sizes_that_would_expose_a_branch_that_never_runs_are_left_out():
    model = parse("""(float[6] x, float[2, 3] like, bool c) => (float[?, ?] y) <int64[1] axis = {1}, int64 one = {1}> {
        sizes = Shape(like) hidden = Max(sizes, one) rows = Reshape(x, hidden)
        y = If(c) <then_branch = yes () => (float[?, ?] p) { s = Concat<axis=0>(rows, wide) p = Relu(s) },
                   else_branch = no () => (float[?, ?] q) { q = Relu(rows) }>
    }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, 5), np.float32), "wide"))
    result, _ = rewritten(model, "prune")
    assert declared(result)["rows"] == []
    feed = {"x": np.ones(6, np.float32), "like": np.ones((2, 3), np.float32), "c": np.array(False)}
    assert_close(run(model, feed), run(result, feed))


def test_they_do_not_lead_onnx_runtime_to_its_slow_skip_normalization(tmp_path):
    model = parse("""(float[B, T, 2] x) => (float[B, T, 2] y) <float[2] gain = {1, 2}, float[2] offset = {3, 4}> {
        stream = Relu(x) branch = Tanh(stream) both = Add(stream, branch) y = LayerNormalization(both, gain, offset)
    }""")
    result, _ = rewritten(model)
    assert declared(result) == {"stream": ["B", "T", 2], "branch": ["B", "1*T", 2], "both": ["B", "T", 2]}
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "loaded.onnx"), 4
    onnxruntime.InferenceSession(result.SerializeToString(), options)
    assert "LayerNormalization" in {node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node}
    assert_same_results(model, result)
