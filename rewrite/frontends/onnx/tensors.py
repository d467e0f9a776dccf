"""Locates an ONNX model's weights, inside the file or in external data beside it."""

import re
from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path

import numpy as np
from google.protobuf.message import Message

from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.package import TensorProto, onnx
from rewrite.errors import InputError
from rewrite.frontends.wire import LARGE, Layout, Payload, Tickets
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

Place = Callable[[Payload, TensorProto], None]  # stores the data of a large tensor

_RAW = TensorProto.RAW_DATA_FIELD_NUMBER
_TENSOR: Layout = {_RAW: _RAW, TensorProto.FLOAT_DATA_FIELD_NUMBER: _RAW}  # packed floats are raw bytes too
_HOLDERS: dict[type[Message], tuple[str, ...]] = {  # the fields through which each message leads to tensors
    onnx.ModelProto: ("graph", "functions", "training_info"),
    onnx.TrainingInfoProto: ("initialization", "algorithm"),
    onnx.FunctionProto: ("node", "attribute_proto"),
    onnx.GraphProto: ("node", "initializer", "sparse_initializer"),
    onnx.NodeProto: ("attribute",),
    onnx.AttributeProto: ("t", "tensors", "sparse_tensor", "sparse_tensors", "g", "graphs"),
    onnx.SparseTensorProto: ("values", "indices"),
}


def _layout() -> Layout:
    layouts: dict[str, Layout] = {"TensorProto": _TENSOR, **{kind.__name__: {} for kind in _HOLDERS}}
    for kind, names in _HOLDERS.items():
        for field in (kind.DESCRIPTOR.fields_by_name[name] for name in names):
            assert field.message_type
            layouts[kind.__name__][field.number] = layouts[field.message_type.name]
    return layouts["ModelProto"]


LAYOUT = _layout()


def tensors_in(message: Message) -> Iterator[TensorProto]:
    """Every TensorProto in the message, at any depth."""
    if isinstance(message, TensorProto):
        yield message
        return
    for name in _HOLDERS[type(message)]:
        content = getattr(message, name)
        for part in content if not isinstance(content, Message) else [content] if message.HasField(name) else ():
            yield from tensors_in(part)


class Weights:
    """Turns TensorProtos into lazy tensors, and back."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.tickets = Tickets()
        self.external_files: dict[str, File] = {}
        self.taken_out: dict[str, Tensor] = {}  # by name: initializers that `from_proto` left out of the header
        self.packed: dict[Tensor, Span] = {}  # the stored bytes of tensors with several elements to a byte
        self.carries = False  # whether `carry` has left any data on disk

    def tensor(self, message: TensorProto) -> Tensor:
        if not message.data_type and message.name in self.taken_out:
            return self.taken_out[message.name]
        try:
            span = self.span(message)
            return messages.decode_tensor(message) if span is None else self._lazy(message, span)
        except (ValueError, KeyError, TypeError, OverflowError):
            raise InputError(f"the data of tensor {message.name!r} does not fit its type and shape") from None

    def store(self, tensor: Tensor, message: TensorProto, place: Place) -> None:
        """Fill in a message's type and shape, and its data unless that is large enough to go to `place`."""
        span = self.packed.get(tensor)
        is_streamed = tensor.dtype in ("int4", "uint4") and tensor.nbytes >= 2 * LARGE
        if not (span or is_streamed) and (tensor.dtype == "string" or tensor.dtype in messages.PACKED):
            message.MergeFrom(messages.encode_tensor(tensor))
            return
        message.data_type = messages.TYPE_CODES[tensor.dtype]
        message.dims.extend(tensor.shape)
        if span:
            place(Payload(span.length, span.chunks), message)
        elif is_streamed:
            place(Payload((tensor.size + 1) // 2, lambda: messages.packed_nibbles(tensor)), message)
        elif tensor.nbytes < LARGE:
            message.raw_data = tensor.array().tobytes()
        else:
            place(Payload.of(tensor), message)

    def carry(self, message: Message) -> None:
        """Prepare a message that is copied to the output as it is, without its tensors being decoded.

        Each tensor then holds its data or a ticket for it. One with a ticket is marked as external but has no location,
        so that a runtime which is shown it refuses it.
        """
        for stored in tensors_in(message):
            if stored.data_location == TensorProto.EXTERNAL and (
                stored.external_data or not self.tickets.span(stored.raw_data)
            ):
                tensor = self.tensor(stored)
                span = self.packed.get(tensor) or tensor.span
                assert span
                stored.raw_data = span.read() if span.length < LARGE else self.tickets.issue_for(span)
                stored.ClearField("external_data")
                stored.ClearField("data_location")
            if self.path and self.tickets.span(stored.raw_data):
                stored.data_location, self.carries = TensorProto.EXTERNAL, True

    def span(self, message: TensorProto) -> Span | None:
        if message.data_location == TensorProto.EXTERNAL and message.external_data:
            return self._external(message)
        span = self.tickets.span(message.raw_data) if self.path else None
        if span is None and message.data_location == TensorProto.EXTERNAL:
            raise ValueError
        return span

    def _lazy(self, message: TensorProto, span: Span) -> Tensor:
        dtype, shape = messages.TYPE_NAMES[message.data_type], tuple(message.dims)
        if dtype == "string" or message.float_data or len(shape) > limits.RANK or min(shape, default=0) < 0:
            raise ValueError
        if dtype in messages.PACKED:
            bits = int(re.findall(r"\d+", dtype)[0])
            length = (prod(shape) * bits + 7) // 8
            if length > span.length:
                raise ValueError
            span = span._replace(length=length)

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
