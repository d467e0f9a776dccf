"""`rewrite run` evaluates a model on an .npz file."""

import numpy as np
import onnx
import pytest
from support import assert_close, command_line, parse, random_feeds, run

import rewrite

GRAPH = "(float[N, 4] x, int64[N] n) => (float[N, 4] file, int64[N] m) { a = Tanh(x)  file = Relu(a)  m = Neg(n) }"


def test_it_writes_each_output_under_its_name(tmp_path):
    model = parse(GRAPH)
    feeds = random_feeds(model)
    onnx.save(model, tmp_path / "in.onnx")
    np.savez(tmp_path / "in.npz", **feeds)
    done = command_line("run", "in.onnx", "--feed", "in.npz", "-o", "out.npz", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "file: float32[3, 4]\nm: int64[3]\n")
    with np.load(tmp_path / "out.npz") as results:
        assert_close(run(model, feeds), [results["file"], results["m"]], 0)


def test_an_inner_value_can_be_asked_for_and_the_model_stays_whole():
    model, x = rewrite.load(parse(GRAPH)), np.full((1, 4), -2.0)
    assert_close([np.tanh(x).astype(np.float32)], rewrite.run(model, {"x": x}, outputs="a").values())
    assert list(rewrite.run(model, {"x": x, "n": [1]})) == ["file", "m"]


def test_an_initializer_may_be_overridden_or_left():
    model = rewrite.load(parse("(float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Neg(w) }"))
    assert rewrite.run(model)["y"].tolist() == [-1, -2]
    assert rewrite.run(model, {"w": [3, 4]})["y"].tolist() == [-3, -4]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"X": np.ones((1, 4)), "n": [1]}, "must give an array for x; it holds X, n"),
        ({"x": np.ones((1, 5)), "n": [1]}, r"x has the shape \[N, 4\], and --feed gives \[1, 5\]"),
        ({"x": np.ones((1, 4)), "n": [1.5]}, "n is int64, and the float64 in --feed does not fit"),
        ({"x": np.array([{}]), "n": [1]}, "not an .npz file of plain arrays"),
        (b"", "not an .npz file"),
        (None, "No such file"),
    ],
)
def test_a_feed_that_does_not_fit_is_explained(tmp_path, feed, message):
    if isinstance(feed, dict):
        np.savez(tmp_path / "in.npz", **feed)
    elif feed is not None:
        (tmp_path / "in.npz").write_bytes(feed)
    with pytest.raises(rewrite.InputError, match=message):
        rewrite.run(rewrite.load(parse(GRAPH)), tmp_path / "in.npz")


def test_an_operator_that_the_runtime_lacks_is_named():
    model = parse("(float[1] x) => (float[1] y) { y = acme.Gate(x) }", more=', "acme" : 1')
    with pytest.raises(rewrite.InputError, match=r"cannot run the model.*Gate"):
        rewrite.run(rewrite.load(model), {"x": [1]})


def test_strings_go_in_and_come_out_without_pickling(tmp_path):
    onnx.save(parse("(string[2] x) => (string[2] y) { y = Identity(x) }"), tmp_path / "in.onnx")
    np.savez(tmp_path / "in.npz", x=np.array(["né".encode(), b"b"]))
    assert command_line("run", "in.onnx", "--feed", "in.npz", "-o", "out.npz", cwd=tmp_path).returncode == 0
    with np.load(tmp_path / "out.npz") as results:
        assert results["y"].tolist() == ["né", "b"]


def test_a_caffe_net_runs_at_the_size_that_is_fed(tmp_path):
    path = tmp_path / "net.prototxt"
    path.write_text("""
        input: "data" input_shape { dim: 1 dim: 1 dim: 8 dim: 8 }
        layer { name: "leak" type: "ReLU" bottom: "data" top: "leak" relu_param { negative_slope: 0.5 } }
        layer { name: "pool" type: "Pooling" bottom: "leak" top: "pool" pooling_param { kernel_size: 2 stride: 2 } }
    """)
    results = rewrite.run(rewrite.load(path), {"data": np.arange(-8, 1).reshape(1, 1, 3, 3)})
    assert results["pool"].tolist() == [[[[-2, -1.5], [-0.5, 0]]]]
