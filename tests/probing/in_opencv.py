"""The target `opencv4` and `--runtime`, judged by OpenCV 4.11. `make test-opencv` runs this, and sets OPENCV_PYTHON."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from support import ROOT, assert_close, op_counts, parse, random_feeds, rewritten, run

COMMAND = [os.environ["OPENCV_PYTHON"], str(ROOT / "examples" / "runtimes" / "run_opencv.py")]
SHAPES = {"w": (4, 4, 3, 3), "m": (6, 6), "row": (6,), "channels": (4,), "slopes": (4, 1, 1), "grid": (2, 3, 3, 2)}
LITERALS = {
    "half": np.float32(0.5),
    "one": np.float32(1),
    "root": np.float32(2**0.5),
    "doubling": np.float32([1, 1, 2, 2]),
    "uneven": np.float32([1, 1, 1.5, 0.7]),
    "last": np.int64(-1),
    "ends": np.int64([-1]),
    "start": np.int64([-99]),
    "inner": np.int64([1, 2, 3]),
    "plane": np.int64([2, 3]),
    "border": np.int64([0, 0, 1, 2, 0, 0, 2, 1]),
    "copies": np.int64([1, 2, 1, 3]),
    "picks": np.int64([2, 0]),
}
UNARY = """Abs Neg Sign Floor Ceil Round Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh Relu LeakyRelu ThresholdedRelu Elu
    Celu Selu Shrink Sigmoid HardSigmoid HardSwish Softplus Softsign Mish Gelu Softmax LogSoftmax Flatten Transpose
    GlobalMaxPool GlobalAveragePool""".split()  # noqa: SIM905
# OpenCV runs these as they are.
LEGAL = {
    **{op: f"y = {op}(x)" for op in UNARY},
    "arithmetic": "a = Mul(x, row)  b = Sub(a, x)  c = Max(b, x)  y = Div(c, slopes)",
    "selection": "c = Greater(x, half)  n = Neg(x)  y = Where(c, n, x)",
    "product": "y = MatMul(x, m)",
    "convolution": "y = Conv<pads=[1, 0, 2, 1], strides=[2, 1]>(x, w, channels)",
    "transposed convolution": "y = ConvTranspose<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w)",
    "pools": "a = MaxPool<kernel_shape=[2, 2], pads=[1, 0, 0, 1]>(x)  y = AveragePool<kernel_shape=[2, 3]>(a)",
    "norms": "a = InstanceNormalization(x, channels, channels)  y = LayerNormalization(a, row, row)",
    "slopes": "y = PRelu(x, slopes)",
    "reduction": "y = ReduceMax(x, plane)",
    "reflection": 'y = Pad<mode="reflect">(x, border)',
    "enlarging": 'y = Resize<mode="linear">(x, , doubling)',
    "gathering": "g = Gather<axis=2>(x, picks)  y = Concat<axis=2>(g, x)",
}
# It refuses these, crashes on them or gets them wrong.
ILLEGAL = {
    "tanh gelu": 'y = Gelu<approximate="tanh">(x)',
    "spelt-out gelu": "d = Div(x, root)  e = Erf(d)  a = Add(e, one)  h = Mul(half, a)  y = Mul(x, h)",
    "bare convolution": "y = ConvTranspose(x, w)",
    "lopsided convolution": "y = ConvTranspose<kernel_shape=[3, 3], pads=[0, 0, 1, 1]>(x, w)",
    "dilated pool": "y = MaxPool<kernel_shape=[2, 2], dilations=[2, 2]>(x)",
    "counted padding": "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(x)",
    "three axes": "y = ReduceMean(x, inner)",
    "tiling": "y = Tile(x, copies)",
    "flipping": "y = Slice(x, ends, start, ends, ends)",
    "wrapping": 'y = Pad<mode="wrap">(x, border)',
    "triangle": "y = Trilu(x)",
    "cubic": 'y = Resize<mode="cubic">(x, , uneven)',
    "sampling": "y = GridSample(x, grid)",
}


def model_of(nodes):
    model, random = parse(f"(float[2,4,5,6] x) => (float y) {{ {nodes} }}", 20), np.random.default_rng(0)
    constants = LITERALS | {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in SHAPES.items()}
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(constants[name]), name) for name in sorted(read & constants.keys())
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return onnx.shape_inference.infer_shapes(model)


def assert_runs_in_opencv(original, result, folder):
    feed, paths = random_feeds(original), [folder / name for name in ("model.onnx", "in.npz", "out.npz")]
    onnx.save(result, paths[0])
    np.savez(paths[1], **feed)
    subprocess.run([*COMMAND, *paths], check=True, timeout=60)
    assert_close(run(original, feed), np.load(paths[2]).values(), tolerance=2e-5)


@pytest.mark.parametrize("name", LEGAL)
def test_a_legal_use_stays_and_runs(name, tmp_path):
    original = model_of(LEGAL[name])
    result, _ = rewritten(original, "cse", target="opencv4")
    assert op_counts(result) == op_counts(original)
    assert_runs_in_opencv(original, result, tmp_path)


@pytest.mark.parametrize("name", ILLEGAL)
def test_an_illegal_use_runs_once_it_is_fitted(name, tmp_path):
    original = model_of(ILLEGAL[name])
    with pytest.raises((AssertionError, subprocess.CalledProcessError)):
        assert_runs_in_opencv(original, original, tmp_path)
    assert_runs_in_opencv(original, rewritten(original, target="opencv4")[0], tmp_path)


@pytest.mark.parametrize("name", ["tanh gelu", "spelt-out gelu", "bare convolution", "tiling", "flipping"])
def test_asking_opencv_finds_the_same(name, tmp_path):
    original = model_of(ILLEGAL[name])
    assert_runs_in_opencv(original, rewritten(original, "cse", runtime=COMMAND)[0], tmp_path)
