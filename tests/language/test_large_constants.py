"""Arithmetic on large constants is put off and done in pieces, with the results that numpy gives on the whole."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import ROOT, op_counts, parse, rewritten, run, write_rules

import rewrite
from rewrite.graph import formulas, tensor
from rewrite.language.evaluate.functions.quantization import best_scale

W = np.random.default_rng(0).standard_normal((14, 6, 10)).astype(np.float32)
WIDE = W.astype(float)
DIGITS = (W > 0) * 3 + (W > 1)
COMPUTATIONS = {
    "w * [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] - w": WIDE * np.arange(10),
    "clip(round(4 * w), -3, 5)": np.clip(np.rint(4 * W), -3, 5),
    "w / max(abs(w), axes=[0], keepdims=true)": WIDE / abs(W).max(0),
    "w - min(w, axes=[1, -1], keepdims=true) + sum(w) + max(w)": W - W.min((1, 2), keepdims=True) + W.sum() + W.max(),
    "sum(w, [1])": WIDE.sum(1),
    "w if w > 0 else max(w / 2, -0.5)": np.where(W > 0, W, np.maximum(W / 2, -0.5)),
    "reshape(w + 1, [15, 56]) * 2": (WIDE + 1).reshape(15, 56) * 2,
    "transpose(w, [2, 0, 1]) + 1": WIDE.transpose(2, 0, 1) + 1,
    "transpose(transpose(w * 2), [0, 2, 1]) + 1": (WIDE * 2).T.transpose(0, 2, 1) + 1,
    "pad(w, [1, 0, 2, 3, 1, 0]) + 1": np.pad(WIDE, [(1, 3), (0, 1), (2, 0)]) + 1,
    "crop(w + 1, [13, 6, 9])": WIDE[:13, :, :9] + 1,
    "blocks(w, 4, 0) + 0": np.pad(W, [(0, 2), (0, 0), (0, 0)]).reshape(4, 4, 6, 10),
    "pack((w > 0) * 3 + (w > 1), 4) + 0": DIGITS[..., ::2] + 16 * DIGITS[..., 1::2],
    "(w * 2)[3] + any(w + 0 > 2) + all(w != 0)": WIDE[3] * 2 + 2,
}


@pytest.fixture(params=["whole", "in pieces"])
def _either_way(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(formulas, "LARGE", 100)
        for name, limit in {"_PIECE": 190, "_SPILLED_FROM": 64, "_TRANSPOSED_AT_ONCE": 1000}.items():
            monkeypatch.setattr(tensor, name, limit)


def applied(folder, result):
    model = parse("(float[1] x) => (float y) { y = Add(x, w) }")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.graph.initializer.append(numpy_helper.from_array(W, "w"))
    rule = f"rule r [unchecked]: Add(x, w: const) => Mul(w, ReduceSum(Sub(x, {result}), keepdims=0))"
    return rewritten(model, write_rules(folder, rule), max_growth="1MB")[0]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("text", COMPUTATIONS)
def test_results_are_numpys(tmp_path, text):
    after = applied(tmp_path, text)
    (subtraction,) = [node for node in after.graph.node if node.op_type == "Sub"]
    (constant,) = [each for each in after.graph.initializer if each.name == subtraction.input[1]]
    np.testing.assert_allclose(numpy_helper.to_array(constant), COMPUTATIONS[text], rtol=1e-5, atol=1e-5)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize(
    "text",
    ["w / round(w)", "w * 1e39", "w * 1e-44", "Cast(cast(round(9 * w), int4), to=float32)", "pack(w * 0 + 4, 2) + 0"],
)
def test_a_computation_that_fails_declines_the_rule(tmp_path, text):
    assert op_counts(applied(tmp_path, text)) == {"Add": 1}


def test_a_scheme_of_ones_own_streams_from_disk(tmp_path):
    w = np.random.default_rng(0).random((2048, 2048), np.float32) - 0.25
    model = parse("(float[1, 2048] x) => (float[1, 2048] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    onnx.save(model, tmp_path / "in.onnx")
    text = (ROOT / "examples/quantize_by_column.rules").read_text().replace("snr=20", "unchecked")
    loaded = rewrite.load(tmp_path / "in.onnx")
    tracemalloc.start()
    rewrite.apply(loaded, write_rules(tmp_path, text))
    loaded.save(tmp_path / "out.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < w.nbytes / 2
    assert (tmp_path / "out.onnx").stat().st_size < w.nbytes / 3.9
    np.testing.assert_allclose(run(tmp_path / "out.onnx", {"x": np.eye(1, 2048, dtype="f")})[0][0], w[0], atol=1 / 500)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("low", "high"), [(-8, 7), (-127, 127)])
def test_the_best_scale_beats_the_one_that_just_fits(axis, low, high):
    def errors(scale):
        return np.square(np.clip(np.rint(WIDE / scale), low, high) * scale - W).sum(axis)

    best, plain = errors(best_scale(W, low, high, axis)), errors(np.maximum(W / high, W / low).max(axis, keepdims=True))
    assert (best <= plain * 1.001).all()
    assert best.sum() < 0.9 * plain.sum()


def test_the_name_of_a_4_bit_type_can_still_name_an_operand(tmp_path):
    model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert op_counts(rewritten(model, write_rules(tmp_path, "Neg(int4) => Mul(int4, -1)"))[0]) == {"Mul": 1}
