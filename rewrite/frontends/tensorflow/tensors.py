"""Conversion between TensorProtos and lazy tensors."""

from itertools import accumulate, pairwise
from math import prod

import numpy as np

from rewrite.dialects.tensorflow.signatures import QUANTIZED
from rewrite.errors import InputError
from rewrite.frontends import encoding, wire
from rewrite.frontends.tensorflow import messages
from rewrite.frontends.tensorflow.messages import Message
from rewrite.graph.storage import Span
from rewrite.graph.tensor import SMALL, Tensor, bytes_of, numpy_type
from rewrite.support import limits

# For each element type, the field that lists its values and the type of that field's bit patterns.
_LISTS = {
    **{dtype: ("int_val", dtype) for dtype in ("int8", "int16", "int32", "uint8", "uint16")},
    **{dtype: (f"{dtype}_val", dtype) for dtype in ("int64", "uint32", "uint64", "bool", "string")},
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
}


def storage_type(code: int) -> str | None:
    """The element type in which a DataType is stored. None unless it is a number or a string, as for a variant."""
    dtype = messages.type_name(code)
    return QUANTIZED.get(dtype) or (dtype if dtype in _LISTS else None)


def blank_tensor(code: int, shape: Message) -> Tensor:
    """A tensor of this type and shape that has no data yet. Raises ValueError if either is unusable."""
    dtype, dims = storage_type(code), messages.dims_of(shape)
    if dtype is None or dims is None or min(dims, default=0) < 0 or prod(max(size, 1) for size in dims) >> 56:
        raise ValueError
    return Tensor(dtype, dims)


class Weights:
    """Reads and writes the tensors of one file. An unchanged tensor is written back as it was read."""

    def __init__(self) -> None:
        self.tickets = wire.Tickets()
        self._originals: dict[Tensor, Message] = {}
        self._expanded = 0

    def read(self, message: Message, name: str) -> Tensor:
        try:
            tensor = self._decode(message, name)
        except (ValueError, OverflowError):
            raise InputError(f"the data of {name} does not fit its type and shape") from None
        self._originals[tensor] = message
        return tensor

    def declared_type(self, tensor: Tensor) -> str:
        """The element type that the file gave the tensor, which distinguishes quantized types from plain integers."""
        return messages.type_name(self._originals[tensor].dtype) if tensor in self._originals else tensor.dtype

    def write(self, tensor: Tensor, message: Message) -> None:
        if tensor in self._originals:
            message.CopyFrom(self._originals[tensor])
            return
        message.dtype = messages.type_code(tensor.dtype)
        messages.set_shape(message.tensor_shape, tensor.shape)
        if tensor.dtype == "string":
            message.string_val.extend(item.encode() if isinstance(item, str) else item for item in tensor.array().flat)
        elif tensor.dtype in _LISTS and (element := _splat_element(tensor)) is not None:
            field, bits = _LISTS[tensor.dtype]
            getattr(message, field).extend(np.frombuffer(element, bits).tolist())
        elif tensor.nbytes < wire.LARGE:
            message.tensor_content = bytes(bytes_of(tensor.array()))
        else:
            message.tensor_content = self.tickets.issue(wire.Payload.of(tensor))

    def _decode(self, message: Message, name: str) -> Tensor:
        tensor, content = blank_tensor(message.dtype, message.tensor_shape), message.tensor_content
        dtype, (field, bits) = numpy_type(tensor.dtype), _LISTS[tensor.dtype]
        span = self.tickets.span(content)
        if content and tensor.dtype == "string":
            data = bytes(span.read()) if span else content
            return strings_in(data, *string_lengths(data, prod(tensor.shape)), tensor.shape)
        if span:
            if span.length == tensor.nbytes and not message.float_val:
                tensor.span = span
                return tensor
            listed = _short_floats(span, tensor)
        elif content:
            return Tensor.of(np.frombuffer(content, dtype).reshape(tensor.shape))
        elif tensor.dtype == "string":
            listed = np.array(list(message.string_val) or ([b""] if tensor.nbytes else []), object)
        else:
            listed = np.array(getattr(message, field), np.int64 if field in ("int_val", "half_val") else bits)
            listed = listed.astype(bits).view(dtype)
        missing = prod(tensor.shape) - len(listed)
        if missing <= 0:
            return Tensor.of(listed[: prod(tensor.shape)].reshape(tensor.shape))

        if tensor.nbytes > SMALL:
            self._expanded += tensor.nbytes
        if self._expanded > limits.EXPANDED_BYTES:
            most = limits.EXPANDED_BYTES // limits.MB
            raise InputError(f"{name}: constants that repeat one value may stand for at most {most} MB in all")
        if len(listed) > 1:  # the last value repeats
            tensor.recipe = lambda: np.pad(listed, (0, missing), "edge").reshape(tensor.shape)
        else:
            element = listed.reshape(()) if len(listed) else np.zeros((), dtype)
            tensor.recipe = lambda: np.broadcast_to(element, tensor.shape)
        return tensor


def string_lengths(data: bytes, count: int) -> tuple[list[int], int]:
    """The lengths with which packed strings start, and the position after them. Raises ValueError if cut off."""
    lengths, position = [], 0
    try:
        for _ in range(count):
            length, position = encoding.read_varint(data, position)
            lengths.append(length)
    except IndexError:
        raise ValueError from None
    return lengths, position


def strings_in(data: bytes, lengths: list[int], start: int, shape: tuple[int, ...]) -> Tensor:
    """The strings that fill the data from `start` on. Raises ValueError if they do not."""
    bounds = list(accumulate(lengths, initial=start))
    if bounds[-1] != len(data):
        raise ValueError
    return Tensor.of(np.array([data[a:b] for a, b in pairwise(bounds)], object).reshape(shape))


def _short_floats(span: Span, tensor: Tensor) -> np.ndarray:
    if tensor.dtype != "float32" or span.length > tensor.nbytes:
        raise ValueError
    return np.frombuffer(span.read(), np.float32)


def _splat_element(tensor: Tensor) -> bytes | None:
    """The bytes of one element if all the tensor's elements are equal, else None."""
    element, width = None, numpy_type(tensor.dtype).itemsize
    for chunk in tensor.chunks() if tensor.nbytes else ():
        element = element or bytes(chunk[:width])
        if chunk[-width:] != element or bytes(chunk) != element * (len(chunk) // width):
            return None
    return element
