"""--precision int8 and int4, judged by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from support import op_counts, parse, random_feeds, rewritten, run

import rewrite

LEAST_DECIBELS = {"int8": 35, "int4": 17}
either_precision = pytest.mark.parametrize("precision", LEAST_DECIBELS)
either_target = pytest.mark.parametrize("target", [None, "onnxruntime"])

MODELS = {
    "odd sizes": ("(float[3, 77] x) => (float[3, 33] y) { y = MatMul(x, w) }", (77, 33)),
    "vector": ("(float[64] x) => (float[32] y) { y = MatMul(x, w) }", (64, 32)),
    "float16": ("(float16[3, 64] x) => (float16[3, 32] y) { y = MatMul(x, w) }", (64, 32)),
    "float64": ("(double[3, 64] x) => (double[3, 32] y) { y = MatMul(x, w) }", (64, 32)),
    "on the left": ("(float[64, 3] x) => (float[32, 3] y) { y = MatMul(w, x) }", (32, 64)),
    "gemm": ("(float[64, 3] x) => (float[3, 32] y) { y = Gemm<transA=1, transB=1, alpha=2.0>(x, w) }", (32, 64)),
    "gemm on the left": ("(float[64, 3] x) => (float[32, 3] y) { y = Gemm<transA=1>(w, x) }", (64, 32)),
    "conv": ("(float[1, 64, 5, 5] x) => (float[1, 6, 3, 3] y) { y = Conv<group=2>(x, w) }", (6, 32, 3, 3)),
    "table": ("(int64[4, 3] x) => (float[4, 3, 61] y) { y = Gather(w, x) }", (300, 61)),
    "float16 table": ("(int32 x) => (float16[64] y) { y = Gather(w, x) }", (300, 64)),
    "shared": ("(float[3, 64] x) => (float[3, 64] y) { h = MatMul(x, w) r = Add(h, x) y = MatMul(r, w) }", (64, 64)),
    "in bodies": (
        """(float[3, 64] x, bool c) => (float[3, 32] y) { y = If(c) <
            then_branch = a () => (float[3, 32] p) { p = MatMul(x, w) },
            else_branch = b () => (float[3, 32] q) { n = Neg(x) q = MatMul(n, w) }> }""",
        (64, 32),
    ),
    "in a loop": (
        """(float[3, 64] x) => (float[3, 64] y) <int64 n = {1}> { y = Loop(n, "", x) <
            body = b (int64 i, bool c, float[3, 64] h) => (bool d, float[3, 64] o) {
                d = Not(c) o = MatMul(h, w) }> }""",
        (64, 64),
    ),
    "in a body and outside": (
        """(float[3, 64] x, bool c) => (float[3, 64] y) { h = MatMul(x, w) y = If(c) <
            then_branch = a () => (float[3, 64] p) { n = Neg(x) m = MatMul(n, w) p = Sub(m, h) },
            else_branch = b () => (float[3, 64] q) { q = Neg(h) }> }""",
        (64, 64),
    ),
}
TIED = """(int64[2, 3] x) => (float[2, 3, 300] y) {
    e = Gather(w, x) h = Tanh(e) t = Transpose(w) y = MatMul(h, t) }"""
DENSE = "(float[3, 64] x) => (float[3, 32] y) { [dense] y = MatMul(x, w) }"


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def model_with(text, w, opset=17):
    model = parse(text, opset)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.output[0].type.tensor_type.elem_type)
    model.graph.initializer.append(numpy_helper.from_array(w.astype(dtype), "w"))
    return model


def decibels(before, after, gains=None):
    onnx.checker.check_model(after, full_check=True)
    onnxruntime.InferenceSession(after.SerializeToString())  # with its fusions, which `run` turns off
    feeds = {name: x if gains is None else x * gains for name, x in random_feeds(before).items()}
    want, got = (run(model, feeds)[0].astype(float) for model in (before, after))
    assert want.shape == got.shape
    return 10 * np.log10(np.square(want).sum() / np.square(want - got).sum())


def bits_per_weight(model, w):
    bodies = [attribute.g for node in model.graph.node for attribute in node.attribute]
    return 8 * sum(len(tensor.raw_data) for graph in (model.graph, *bodies) for tensor in graph.initializer) / w.size


@either_target
@either_precision
@pytest.mark.parametrize("name", MODELS)
def test_weights_shrink_and_results_stay_close(name, precision, target):
    before = model_with(MODELS[name][0], w := weights(*MODELS[name][1]))
    after, _ = rewritten(before, precision=precision, target=target)
    assert decibels(before, after) > LEAST_DECIBELS[precision]
    assert bits_per_weight(after, w) < {"int8": 11.5, "int4": 6.5}[precision]
    assert rewritten(after, precision=precision, target=target)[0].graph.initializer == after.graph.initializer


@either_target
@either_precision
def test_a_tied_embedding_is_stored_once_in_8_bits(precision, target):
    before = model_with(TIED, w := weights(300, 64))
    after, _ = rewritten(before, precision=precision, target=target)
    assert decibels(before, after) > LEAST_DECIBELS["int8"]
    assert 8 < bits_per_weight(after, w) < 9.1


def test_the_target_gets_its_own_operators():
    after, _ = rewritten(model_with(TIED, weights(300, 64)), precision="int4", target="onnxruntime")
    assert op_counts(after) == {"GatherBlockQuantized": 1, "Reshape": 1, "Tanh": 1, "MatMulNBits": 1}


@either_target
@either_precision
def test_blocks_of_zeros_and_of_extreme_numbers_survive(precision, target):
    w = weights(64, 32) * np.resize([0, 1e-42, 1e-20, 1e30], 32)
    before = model_with(DENSE, w)
    feeds = random_feeds(before)
    want, got = (run(m, feeds)[0] for m in (before, rewritten(before, precision=precision, target=target)[0]))
    assert not got[:, ::4].any()
    assert (abs(got - want) < 0.5 * abs(want).max(0) + 1e-35).all()
    assert (got != want).any()


@either_target
@either_precision
def test_the_largest_float16_does_not_become_infinite(precision, target):
    before = model_with(MODELS["float16"][0], np.where(np.eye(64, 32), 65504, 60000))
    after, _ = rewritten(before, precision=precision, target=target)
    assert np.isfinite(run(after, {"x": np.eye(3, 64, dtype=np.float16) / 2})[0]).all()


def test_large_inputs_that_meet_small_weights_do_not_drown_their_block():
    loudness = np.where(np.arange(64) % 32, 1, 100).astype(np.float32)
    before = model_with(DENSE, weights(64, 32) / loudness[:, None])
    after, _ = rewritten(before, precision="int8", target="onnxruntime")
    feeds = {"x": random_feeds(before)["x"] * loudness}
    want, got = (run(model, feeds)[0] for model in (before, after))
    assert np.linalg.norm(want - got) < 0.04 * np.linalg.norm(want)


@either_target
@either_precision
@pytest.mark.parametrize(
    ("text", "shape", "axis", "trailing"),
    [
        (DENSE, (64, 32), 0, 0),
        ("(float[3, 64] x) => (float[3, 32] y) { y = Gemm<transB=1>(x, w) }", (32, 64), 1, 0),
        ("(float[1, 64, 3] x) => (float[1, 32, 3] y) { y = Conv(x, w) }", (32, 64, 1), 1, 1),
    ],
    ids=["MatMul", "Gemm", "Conv"],
)
def test_the_weights_of_raw_features_do_not_round_to_zero(text, shape, axis, trailing, precision, target):
    units = np.where(np.arange(64) % 16, 1, 1e4).astype(np.float32)
    before = model_with(text, weights(*shape) / units.reshape(-1, *[1] * (len(shape) - axis - 1)))
    after, _ = rewritten(before, precision=precision, target=target)
    assert decibels(before, after, units.reshape(-1, *[1] * trailing)) > LEAST_DECIBELS[precision] - 3


def test_a_loud_channel_of_a_normalization_does_not_drown_a_tied_projection():
    before = model_with(
        TIED.replace("Tanh(e)", "LayerNormalization(e, s)"), w := weights(300, 64) * (np.arange(64) > 0)
    )
    before.graph.initializer.append(numpy_helper.from_array(np.float32([200] + [1] * 63), "s"))
    after, _ = rewritten(before, precision="int8", target="onnxruntime")
    assert decibels(before, after) > 30
    assert bits_per_weight(after, w) < 9.5


def test_the_smallest_kernels_keep_8_bits():
    text = "(float[1, 32, 9] x) => (float[1, 96, 7] y) { h = Conv(x, v) r = Relu(h) y = Conv(r, w) }"
    before = model_with(text, weights(96, 32, 3))
    before.graph.initializer.append(numpy_helper.from_array(np.float32(weights(32, 32, 1)), "v"))
    after, _ = rewritten(before, precision="int4")
    types = {tuple(tensor.dims): tensor.data_type for tensor in after.graph.initializer}
    assert (types[32, 32, 1], types[96, 32, 3]) == (onnx.TensorProto.INT8, onnx.TensorProto.INT4)


def test_optimize_leaves_quantized_weights_in_their_body():
    before = model_with(MODELS["in a loop"][0], weights(64, 64))
    quantized, _ = rewritten(before, precision="int4")
    after, _ = rewritten(quantized)
    assert decibels(before, after) > LEAST_DECIBELS["int4"]
    assert after.graph.node[0].attribute[0].g.initializer == quantized.graph.node[0].attribute[0].g.initializer


def sines():
    return np.sin(np.arange(300)[:, None] * 0.9 ** np.arange(61))


@either_target
@pytest.mark.parametrize(
    ("text", "w"),
    [
        (DENSE, np.where(np.eye(64, 32), -np.inf, 1)),
        (DENSE, np.where(np.eye(64, 32), np.nan, 1)),
        (MODELS["table"][0], sines()),
        (MODELS["table"][0], np.where(np.eye(300, 61), -1e9, 1)),
        ("(int64[4] x) => (float[4, 9] y) { r = Gather(w, x) y = Floor(r) }", weights(300, 9)),
        ("(float[1, 32, 5] x) => (float[1, 8, 7] y) { y = ConvTranspose(x, w) }", weights(32, 8, 3)),
        ("(float[64, 64] x) => (float[64, 64] y) { h = MatMul(x, w) y = Mul(h, w) }", weights(64, 64)),
    ],
    ids=["infinity", "nan", "sines", "masks", "indices", "ConvTranspose", "read by a Mul"],
)
def test_a_weight_that_must_stay_is_named(text, w, target):
    before = model_with(text, w)
    after, report = rewritten(before, precision="int8", target=target)
    assert after.graph.initializer == before.graph.initializer
    assert "Not quantized: w." in str(report)


@either_target
@pytest.mark.parametrize("word", ["dense", "MatMul"])
def test_a_node_can_be_exempt(word, target):
    before = model_with(DENSE, weights(64, 32))
    assert rewritten(before, precision="int4", target=target, keep_float32=word)[0].graph == before.graph


@pytest.mark.parametrize(
    ("own", "options", "opset"),
    [
        (9, {"precision": "int8"}, 13),
        (17, {"precision": "int8"}, 17),
        (17, {"precision": "int4"}, 21),
        (9, {"precision": "int8", "opset": 11}, 11),
        (17, {"precision": "int8", "opset": 11}, 11),
        (13, {"precision": "int4", "opset": 13, "target": "onnxruntime"}, 13),
    ],
)
def test_the_opset_rises_unless_it_is_fixed(own, options, opset):
    before = model_with(DENSE, w := weights(64, 32), own)
    after, _ = rewritten(before, **options)
    assert {entry.domain: entry.version for entry in after.opset_import}[""] == opset
    assert decibels(before, after) > LEAST_DECIBELS[options["precision"]]
    assert bits_per_weight(after, w) < 9


def test_an_opset_without_4_bit_types_is_refused():
    with pytest.raises(rewrite.InputError, match="int4 needs opset 21"):
        rewritten(model_with(DENSE, weights(64, 32)), precision="int4", opset=17)


def test_a_large_4_bit_weight_is_written_in_pieces(tmp_path):
    before = model_with("(float[2, 1025] x) => (float[2, 1027] y) { y = MatMul(x, w) }", weights(1025, 1027))
    onnx.save(before, tmp_path / "in.onnx")
    model = rewrite.load(tmp_path / "in.onnx")
    rewrite.apply(model, precision="int4")
    model.save(tmp_path / "out.onnx")
    assert decibels(before, onnx.load(tmp_path / "out.onnx")) > 20


def test_a_target_without_4_bit_types_gets_weights_that_its_runtime_folds():
    before = model_with(DENSE, w := weights(64, 32))
    after, _ = rewritten(before, precision="int4", target="nnapi")
    assert "DequantizeLinear" not in op_counts(after)
    assert decibels(before, after) > LEAST_DECIBELS["int4"]
    assert bits_per_weight(after, w) < 6.5
