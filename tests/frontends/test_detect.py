"""Telling formats apart, and the usual mistakes."""

import shutil

import pytest
from blob_nets import cases
from support import new_process, parse

import rewrite
from rewrite.errors import InputError

TENSORFLOW_TEXT = b'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
TENSORFLOW = b"\n\x1d\n\x01x\x12\x0bPlaceholder*\x0b\n\x05dtype\x12\x020\x01"
CAFFE = b'# node { }\nname: "op {" input: "x" layer { name: "r" type: "ReLU" bottom: "x" top: "y" }'
CAFFE2_TEXT = b'name: "layer {" op { input: "x" output: "y" type: "Relu" }'
CAFFE2 = b'\x12\x0c\n\x01x\x12\x01y"\x04Relu'
ONNX = parse("(float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()


def file(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


@pytest.mark.parametrize(
    ("name", "data", "dialect"),
    [
        ("model.onnx", ONNX, "onnx"),
        ("MODEL.ONNX", ONNX, "onnx"),
        ("model.pb", ONNX, "onnx"),
        ("model.pb", TENSORFLOW, "tf"),
        ("model.pb", CAFFE2, "caffe2"),
        ("model.pb", b"\n\x03net" + CAFFE2, "caffe2"),
        ("model", b"\n\x00" + CAFFE2, "caffe2"),
        ("model.pbtxt", TENSORFLOW_TEXT, "tf"),
        ("model.pbtxt", CAFFE2_TEXT, "caffe2"),
        ("my model.PBTXT", b"\xef\xbb\xbf# caf\xc3\xa9\r\n\t" + CAFFE2_TEXT, "caffe2"),
        ("model.prototxt", CAFFE2_TEXT, "caffe2"),
        ("model.prototxt", CAFFE, "caffe"),
        ("deploy.pt", CAFFE, "caffe"),
    ],
)
def test_the_contents_tell_the_format(tmp_path, name, data, dialect):
    assert rewrite.load(file(tmp_path, name, data)).format.dialect == dialect


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("model.onnx", b"", "is empty"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("model.pt", b"PK\x03\x04archive", "PyTorch"),
        ("model.pth", b"\x80\x02pickle", "PyTorch"),
        ("model.tflite", b"\x1c\0\0\0TFL3", "TFLite"),
        ("model.h5", b"\x89HDF\r\n", "HDF5"),
        ("model.safetensors", b'\x10\0\0\0\0\0\0\0{"w":', "without a graph"),
        ("model.pb", b"\x1f\x8b\x08", "gzip"),
        ("model.onnx", b"\n<!DOCTYPE html>", "web page"),
        ("model.meta", b"\n\x05", "checkpoint"),
        ("model.bin", b"\xff\x01", "not an ONNX, TensorFlow, Caffe or Caffe2 model"),
        ("model.caffemodel", b"\n\x03net", "holds weights"),
        ("solver.prototxt", b'net: "a.prototxt"\nbase_lr: 0.1', "solver"),
        ("model.pbtxt", b"ir_version: 7 graph { node { } }", "ONNX model as protobuf text"),
        ("labels.pbtxt", b"item { id: 1 }", "has no TensorFlow nodes"),
        ("model.prototxt", CAFFE.decode().encode("utf-16"), "UTF-8"),
        ("model.pb", TENSORFLOW_TEXT, "ends in .pbtxt"),
        ("model.onnx", ONNX[:-9], "cut off"),
        ("model.pb", TENSORFLOW[:-3], "cut off"),
        ("model.pb", CAFFE2[:-3], "cut off"),
        ("model.pbtxt", CAFFE2_TEXT[:-3], "cut off"),
        ("model.prototxt", CAFFE[:-2], "cut off"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message):
        rewrite.load(file(tmp_path, name, data))


@pytest.mark.parametrize("framework", ["caffe", "caffe2"])
def test_two_files_in_the_wrong_order(tmp_path, framework):
    definition, weights = cases(framework)["convolutions"].files(tmp_path)
    for first in (weights, shutil.copy(weights, tmp_path / "weights.bin")):
        with pytest.raises(InputError, match=r"give the .* first"):
            rewrite.load(first, definition)


def test_a_wrong_second_file(tmp_path):
    definition = file(tmp_path, "model.prototxt", CAFFE)
    for first, second, message in [
        (definition, definition, "not a caffemodel"),
        (definition, tmp_path / "absent.caffemodel", "absent.caffemodel: No such file"),
        (definition, tmp_path, "not an ordinary file"),
        (file(tmp_path, "model.onnx", ONNX), definition, "holds its own weights"),
    ]:
        with pytest.raises(InputError, match=message):
            rewrite.load(first, second)


def test_the_new_process_gives_one_line_and_status_2(tmp_path):
    done = new_process("apply", tmp_path / "absent.pb", "-o", tmp_path / "out.onnx")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
