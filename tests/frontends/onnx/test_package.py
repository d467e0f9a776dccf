"""What is done without the onnx package agrees with that package."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper
from support import ROOT, new_process

from rewrite.dialects.onnx import messages, package

IMPORTS_US_FIRST = """
import pickle, sys
from rewrite.dialects.onnx.package import onnx as ours
message = ours.ModelProto(producer_name="first")
assert "onnx" not in sys.modules
import onnx
assert type(message) is onnx.ModelProto is onnx.onnx_ml_pb2.ModelProto
assert pickle.loads(pickle.dumps(message)) == message
assert ours.helper is onnx.helper
"""


@pytest.mark.parametrize("protobuf", ["upb", "python"])
def test_onnx_is_whole_when_it_is_imported_after_us(protobuf):
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": protobuf}
    done = subprocess.run([sys.executable, "-c", IMPORTS_US_FIRST], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_fact_is_asked_again_only_of_another_onnx(monkeypatch, tmp_path):
    assert package.remembered(str(tmp_path), lambda: 1) == 1
    assert package.remembered(str(tmp_path), lambda: 2) == 1
    monkeypatch.setattr(package, "_versions", lambda: "upgraded")
    assert package.remembered(str(tmp_path), lambda: 3) == 3


@pytest.mark.parametrize("dtype", ["float32", "int64", "int32", "int8", "uint8", "uint16"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_a_tensor_that_lists_its_numbers_is_read_exactly(dtype, shape):
    size = int(np.prod(shape))
    numbers = np.frombuffer(np.random.default_rng(size).bytes(size * np.dtype(dtype).itemsize), dtype)
    message = helper.make_tensor("t", messages.TYPE_CODES[dtype], shape, numbers.tolist())
    np.testing.assert_array_equal(messages.decode_tensor(message).array(), numpy_helper.to_array(message), strict=True)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("INT", 0), ("INT", True), ("FLOAT", 0.1), ("STRING", ""), ("STRING", "é"), ("INTS", (2, -1)), ("INTS", ())],
)
def test_an_attribute_is_written_as_onnx_writes_it(kind, value):
    code = AttributeProto.AttributeType.Value(kind)
    assert messages.encode_attributes({"a": value}, {"a": code}) == [helper.make_attribute("a", value, attr_type=code)]


@pytest.mark.parametrize(("shape", "dims"), [(None, None), ((), []), ((0, "N", "", 3), [0, "N", None, 3])])
def test_a_type_is_written_as_onnx_writes_it(shape, dims):
    assert messages.tensor_type("int8", shape, str) == helper.make_tensor_type_proto(onnx.TensorProto.INT8, dims)


@pytest.mark.parametrize(("name", "status"), [("onnx/model.onnx", 0), ("onnx/__init__.py", 2), ("onnx.py", 2)])
def test_something_named_onnx_in_the_working_folder(tmp_path, name, status):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    result = new_process("show", ROOT / "examples/block.onnxtxt", cwd=tmp_path)
    assert result.returncode == status
    assert not status or f"{name} hides the onnx package" in result.stderr
