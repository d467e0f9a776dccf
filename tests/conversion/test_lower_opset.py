"""Lowering the opset keeps what each operator means, or names the node in the way."""

import numpy as np
import onnx
import pytest
from support import ROOT, assert_close, assert_same_results, command_line, op_counts, parse, rewritten, run, write_rules

import rewrite

IMAGE = "(float[N,4,H,5] x) => (float[?,?,?,?] y)"
# Each with its own opset and the oldest that can hold it.
NEW = {
    "mean": (18, 7, f"{IMAGE} <int64[1] a = {{-2}}> {{ y = ReduceMean(x, a) }}"),
    "reduce nothing": (18, 7, f"{IMAGE} {{ y = ReduceL2<noop_with_empty_axes=1>(x) }}"),
    "softmax of channels": (13, 7, f"{IMAGE} {{ y = Softmax<axis=1>(x) }}"),
    "softmax by default": (13, 7, f"{IMAGE} {{ y = Softmax(x) }}"),
    "layer norm": (17, 7, f"{IMAGE} <float[5] k = {{1, 2, 3, 4, 5}}> {{ y = LayerNormalization(x, k, k) }}"),
    "clip": (13, 7, f"{IMAGE} <float k = {{0.5}}> {{ y = Clip(x, , k) }}"),
    "clip doubles": (13, 9, "(double[N] x) => (double[N] y) <double k = {0.5}> { y = Clip(x, k) }"),
    "pad some axes": (18, 7, f"{IMAGE} <int64[2] p = {{1, 2}}, int64[1] a = {{-1}}> {{ y = Pad(x, p, , a) }}"),
    "wrap": (19, 10, f'{IMAGE} <int64[8] p = {{0, 0, 0, 2, 0, 0, 0, 1}}> {{ y = Pad<mode="wrap">(x, p) }}'),
    "uneven split": (18, 7, f"{IMAGE} {{ a, y = Split<axis=3, num_outputs=2>(x) }}"),
    "uneven split of any length": (18, 10, f"{IMAGE} {{ y, b = Split<axis=2, num_outputs=2>(x) }}"),
    "part of a shape": (15, 7, "(float[N,4,H] x) => (int64[2] y) { y = Shape<start=-2>(x) }"),
    "axes out of order": (13, 7, "(float[N,1,3,1] x) => (float[N,3] y) <int64[2] a = {-1, 1}> { y = Squeeze(x, a) }"),
    "last item": (13, 7, f"{IMAGE} <int64[1] i = {{-1}}> {{ y = Gather<axis=2>(x, i) }}"),
    "resize": (19, 11, f"{IMAGE} <float[2] s = {{2, 1.5}}> {{ y = Resize<axes=[2, 3]>(x, , s) }}"),
    "enlarge": (19, 7, f"{IMAGE} <float[4] s = {{1, 1, 2, 3}}> {{ y = Resize(x, , s) }}"),
    "last window": (
        22,
        7,
        f"{IMAGE} {{ y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x) }}",
    ),
    "scatter twice": (
        18,
        9,
        """(float[3] x, float[2] u) => (float[3] y) <int64[2] i = {2, 0}, int64[2] j = {1, 0}> {
            a = ScatterElements(x, i, u)  b = ScatterElements(a, j, u)  y = Add(a, b) }""",
    ),
    "whole shape": (18, 13, "(float[N,3] x) => (int64[2] y) { y = Shape<end=2>(x) }"),
    "gemm": (13, 7, "(float[N,3] a, float[3,2] b) => (float[N,2] y) { y = Gemm(a, b) }"),
    "bytes": (14, 7, "(int8[N] a, int8[N] b) => (int8[N] y) { y = Mul(a, b) }"),
    "greatest integer": (13, 9, "(int64[N] a, int64[N] b) => (int64[N] y) { y = Max(a, b) }"),
    "floored remainder": (28, 11, "(int32[N] a) => (int32[N] y) <int32 k = {3}> { y = Mod(a, k) }"),
    "scales along an axis": (
        13,
        11,
        f"""{IMAGE} <float[4] s = {{0.1, 0.2, 0.01, 1}}, int8[4] z = {{0, 3, -5, 1}}> {{
            q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }}""",
    ),
    "branches": (
        18,
        7,
        """(float[N,4] x, bool c) => (float[N,4] y) { y = If(c) <
            then_branch = t () => (float[N,4] a) { a = Mish(x) },
            else_branch = e () => (float[N,4] b) { b = Softmax<axis=0>(x) }> }""",
    ),
    "constant node": (13, 7, "(float[2,3] x) => (float[6] y) { s = Constant<value_ints=[6]>()  y = Reshape(x, s) }"),
}
IR_VERSIONS = {7: 3, 9: 4, 10: 5, 11: 6, 12: 7, 13: 7}


@pytest.mark.parametrize("rules", ["cse", "optimize"])
@pytest.mark.parametrize("name", NEW)
def test_an_operator_keeps_its_meaning(name, rules):
    own, oldest, graph = NEW[name]
    original, reference = parse(graph, own), parse(graph, min(own, 23))
    opsets = [opset for opset in IR_VERSIONS if oldest <= opset <= max(oldest, 12)]
    for opset in opsets if rules == "cse" else [min(opsets)]:  # optimizing does not depend on the opset to be written
        result, _ = rewritten(original, rules, opset=opset)
        assert (result.opset_import[0].version, result.ir_version) == (opset, IR_VERSIONS[opset])
        assert_same_results(reference, result)
        assert_same_results(reference, result, N=1, H=6)


@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (3, 0)])
def test_a_reshape_keeps_its_literal_zeros(shape):
    original = parse("(float[N,M] x, int64[3] s) => (float[?,?,?] y) { y = Reshape<allowzero=1>(x, s) }")
    result, _ = rewritten(original, opset=13)
    feed = {"x": np.ones(shape, np.float32), "s": np.array([shape[1], 1, shape[0]])}
    assert_close(run(original, feed), run(result, feed))


def test_a_short_attention_mask_is_not_left_to_broadcast():
    graph = "(float[1,2,3,4] q, float[3,1] m) => (float[1,2,3,4] y) { y = Attention(q, q, q, m) }"
    first_key = """(float[1,2,3,4] q, float[3,1] m) => (float[1,2,3,4] y) <int64[3] i = {0, 0, 0}> {
        y = Gather<axis=2>(q, i) }"""
    assert_same_results(parse(first_key), rewritten(parse(graph, 24), opset=23)[0])


def test_a_local_function_is_inlined():
    original = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        model (float[2,3] x) => (float[2,3] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["" : 18]>
        Twice (a) => (c) { b = Mish(a)  c = Softmax<axis=0>(b) }""")
    result, _ = rewritten(original, "cse", opset=11)
    assert (result.ir_version, len(result.functions)) == (6, 0)
    assert_same_results(original, result)


def test_another_format_reaches_an_old_opset():
    case = ROOT / "tests/frontends/caffe/cases/fold_bn_factor_zero"
    model = rewrite.load(case / "model.prototxt", case / "model.caffemodel")
    rewrite.apply(model, to="onnx", opset=9)
    result = model.to_proto()
    onnx.checker.check_model(result, full_check=True)
    assert (result.opset_import[0].version, result.ir_version) == (9, 4)
    assert_close(np.load(case / "outputs.npz").values(), run(result, dict(np.load(case / "inputs.npz"))))


REFUSED = {
    "computed axes": (13, 12, "(float[2,3] x, int64[1] a) => (float[?,?] y) { y = ReduceSum(x, a) }", "be a constant"),
    "eight-bit floats": (19, 18, "(float[2] x) => (float8e5m2[2] y) { y = Cast<to=19>(x) }", "cannot give float8"),
    "a sequence out of a branch": (
        13,
        12,
        """(float[2] x, bool c) => (float[2] y) <int64 i = {0}> { s = If(c) <
            then_branch = t () => (seq(float[2]) a) { a = SequenceConstruct(x) },
            else_branch = e () => (seq(float[2]) b) { b = SequenceConstruct(x, x) }>  y = SequenceAt(s, i) }""",
        "passes on a sequence needs opset 13",
    ),
    "no way out": (11, 10, "(float[3,3] x) => (float y) { y = Det(x) }", "needs opset 11"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_an_old_opset_cannot_say_is_refused(name):
    own, opset, graph, words = REFUSED[name]
    with pytest.raises(rewrite.CheckFailed, match=words):
        rewritten(parse(graph, own), "cse", opset=opset)


def test_a_refusal_names_the_node_and_writes_nothing(tmp_path):
    onnx.save(parse("(float[3,3] x) => (float volume) { volume = Det(x) }"), tmp_path / "in.onnx")
    done = command_line("apply", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--opset", 10)
    assert (done.returncode, "volume" in done.stderr) == (1, True)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("opset", [6, 0, -1, 1000])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(rewrite.InputError, match="--opset must be from 7"):
        rewritten(parse(f"{IMAGE} {{ y = Relu(x) }}"), opset=opset)


def test_an_overridable_weight_stays_so():
    original = parse("(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    result, _ = rewritten(original, opset=7)
    feed = dict.fromkeys("xw", np.full(2, 5, np.float32))
    assert (result.ir_version, run(result, feed)[0].tolist()) == (4, [10, 10])


@pytest.mark.parametrize(
    ("limits", "opset", "ir_version"),
    [("opset=11", 11, 6), ("ir=7", 14, 7), ("ir=9", 18, 8), ("opset=20, ir=6", 11, 6)],
)
def test_a_target_limits_the_versions(tmp_path, limits, opset, ir_version):
    original = parse(f"{IMAGE} {{ y = Mish(x) }}", 18)
    result, _ = rewritten(original, target=write_rules(tmp_path, f"target [{limits}]"))
    assert (result.opset_import[0].version, result.ir_version) == (opset, ir_version)
    assert_same_results(original, result)


def test_a_model_that_needs_a_newer_file_format_is_refused(tmp_path):
    original = parse("(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    with pytest.raises(rewrite.CheckFailed, match="needs IR version 4"):
        rewritten(original, target=write_rules(tmp_path, "target [ir=3]"))


def test_nodes_that_the_old_opset_has_are_only_respelt():
    original = parse(f"{IMAGE} <int64[1] a = {{1}}> {{ r = Relu(x)  y = ReduceSum(r, a) }}")
    result, report = rewritten(original, opset=11, verify=True)
    assert (op_counts(result), report.fired, report.notes) == (op_counts(original), {}, [])


@pytest.mark.parametrize(
    ("node", "imports"), [("Relu(x)", {"": 11}), ("ai.onnx.ml.Binarizer(x)", {"": 11, "ai.onnx.ml": 1})]
)
def test_other_domains_do_not_keep_the_ir_version_high(node, imports):
    original = parse(f"(float[2] x) => (float[2] y) {{ y = {node} }}")
    original.opset_import.extend(onnx.helper.make_opsetid(*each) for each in [("ai.onnx.ml", 5), ("com.microsoft", 1)])
    result, _ = rewritten(original, opset=11)
    assert ({entry.domain: entry.version for entry in result.opset_import}, result.ir_version) == (imports, 6)
    assert_same_results(original, result)


def test_a_size_of_minus_one_is_fixed_by_input_shape():
    result, _ = rewritten(
        parse("(float[-1, 4] x) => (float[-1, 4] y) { y = Mish(x) }", 18), opset=11, input_shape={"x": [3, 4]}
    )
    assert [dim.dim_value for dim in result.graph.input[0].type.tensor_type.shape.dim] == [3, 4]
