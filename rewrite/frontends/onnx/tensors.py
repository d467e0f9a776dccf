"""Locates an ONNX model's weights, inside the file or in external data beside it."""

from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from rewrite.dialects.onnx import messages
from rewrite.errors import InputError
from rewrite.frontends.wire import Layout, Tickets
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

_RAW = TensorProto.RAW_DATA_FIELD_NUMBER
_TENSOR: Layout = {_RAW: _RAW, TensorProto.FLOAT_DATA_FIELD_NUMBER: _RAW}  # packed floats are raw bytes too
_GRAPH: Layout = {onnx.GraphProto.INITIALIZER_FIELD_NUMBER: _TENSOR}
_ATTRIBUTE: Layout = {onnx.AttributeProto.T_FIELD_NUMBER: _TENSOR, onnx.AttributeProto.G_FIELD_NUMBER: _GRAPH}
_NODE: Layout = {onnx.NodeProto.ATTRIBUTE_FIELD_NUMBER: _ATTRIBUTE}
_GRAPH[onnx.GraphProto.NODE_FIELD_NUMBER] = _NODE
LAYOUT: Layout = {
    onnx.ModelProto.GRAPH_FIELD_NUMBER: _GRAPH,
    onnx.ModelProto.FUNCTIONS_FIELD_NUMBER: {onnx.FunctionProto.NODE_FIELD_NUMBER: _NODE},
}


class Weights:
    """Turns TensorProtos into lazy tensors."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.tickets = Tickets()
        self.external_files: dict[str, File] = {}
        self.taken_out: dict[str, Tensor] = {}  # by name: initializers that `from_proto` left out of the header
        self.packed: dict[Tensor, Span] = {}  # the stored bytes of tensors with several elements to a byte

    def tensor(self, message: TensorProto) -> Tensor:
        if not message.data_type and message.name in self.taken_out:
            return self.taken_out[message.name]
        try:
            span = self.span(message)
            return messages.decode_tensor(message) if span is None else self._lazy(message, span)
        except (ValueError, KeyError, TypeError, OverflowError):
            raise InputError(f"the data of tensor {message.name!r} does not fit its type and shape") from None

    def span(self, message: TensorProto) -> Span | None:
        if message.data_location == TensorProto.EXTERNAL:
            return self._external(message)
        return self.tickets.span(message.raw_data) if self.path else None

    def _lazy(self, message: TensorProto, span: Span) -> Tensor:
        dtype, shape = messages.TYPE_NAMES[message.data_type], tuple(message.dims)
        if dtype == "string" or message.float_data or len(shape) > limits.RANK or min(shape, default=0) < 0:
            raise ValueError
        if dtype in messages.PACKED:
            if prod(shape) > 4 * span.length:
                raise ValueError

            def unpack() -> np.ndarray:
                whole = TensorProto(data_type=message.data_type, dims=shape, raw_data=span.read())
                return messages.decode_tensor(whole).array()

            tensor = Tensor(dtype, shape, recipe=unpack)
            self.packed[tensor] = span
            return tensor
        tensor = Tensor(dtype, shape, span)
        if tensor.nbytes > span.length or (tensor.nbytes < span.length and not message.external_data):
            raise ValueError
        tensor.span = span._replace(length=tensor.nbytes)
        return tensor

    def _external(self, message: TensorProto) -> Span:
        entries = {entry.key: entry.value for entry in message.external_data}
        location = entries["location"]
        if location not in self.external_files:
            if self.path is None:
                raise InputError("the model has external data; load it by its path")
            self.external_files[location] = File.beside(self.path, location, hold=len(self.external_files) < 16)
        file, offset = self.external_files[location], int(entries.get("offset", 0))
        length = int(entries.get("length", file.size - offset))
        if offset < 0 or length < 0 or offset + length > file.size:
            raise InputError(f"{location} is cut off: tensor {message.name!r} lies past its end")
        return Span(file, offset, length)
