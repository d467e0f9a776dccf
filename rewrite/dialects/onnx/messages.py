"""Converts element types, tensors and attributes to and from ONNX's messages."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rewrite.dialects.onnx.package import AttributeProto, TensorProto, onnx, remembered
from rewrite.graph.storage import CHUNK
from rewrite.graph.tensor import Tensor, numpy_type, type_name


def _type_names() -> dict[int, str]:
    return {code: type_name(onnx.helper.tensor_dtype_to_np_dtype(code)) for code in onnx.helper.get_all_tensor_dtypes()}


TYPE_NAMES = remembered("element types", _type_names)
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
# By the spelling in operators' schemas, such as "tensor(float)".
SCHEMA_TYPES = {f"tensor({TensorProto.DataType.Name(code).lower()})": name for code, name in TYPE_NAMES.items()}
TYPE_ATTRIBUTES = frozenset({"to", "dtype"})  # which rules see by name

# Several of these elements share a byte, so their stored bytes are not numpy's.
PACKED = frozenset(name for name in TYPE_CODES if name.endswith(("int2", "int4")) or name[:7] in ("float4_", "float6_"))

# The fields of the common tensors, and of the common attributes by kind and Python type. The others need the helpers
# of the onnx package, and so its import.
_NUMBER_FIELDS = {"float32": "float_data", "int64": "int64_data"}
_NUMBER_FIELDS |= dict.fromkeys(("int32", "int8", "uint8"), "int32_data")
_PLAIN_FIELDS: dict[tuple, str] = {
    (AttributeProto.INT, int): "i",
    (AttributeProto.FLOAT, float): "f",
    (AttributeProto.STRING, bytes): "s",
    (AttributeProto.INTS, frozenset({int})): "ints",
}


def decode_tensor(message: TensorProto) -> Tensor:
    dtype, raw = TYPE_NAMES[message.data_type], message.raw_data
    if raw and dtype not in PACKED:
        return Tensor.of(np.frombuffer(raw, numpy_type(dtype)).reshape(message.dims[:]))
    if field := _NUMBER_FIELDS.get(dtype):
        return Tensor.of(np.array(getattr(message, field)[:]).astype(dtype).reshape(message.dims[:]))
    if dtype == "string":
        return Tensor.of(np.array([_text(item) for item in message.string_data], object).reshape(message.dims[:]))
    return Tensor.of(onnx.numpy_helper.to_array(message))


def encode_tensor(tensor: Tensor) -> TensorProto:
    if tensor.dtype == "string":
        items = [_bytes(item) for item in tensor.array().flat]
        return TensorProto(data_type=TensorProto.STRING, dims=tensor.shape, string_data=items)
    return onnx.numpy_helper.from_array(np.asarray(tensor.array()))


def packed_nibbles(tensor: Tensor) -> Iterator[memoryview]:
    """The stored bytes of a tensor of 4-bit elements, a piece at a time."""
    for piece in tensor.reshaped((tensor.size,)).pieces(CHUNK):
        nibbles = np.pad(piece.view(np.uint8) & 15, (0, len(piece) % 2))
        yield (nibbles[::2] | nibbles[1::2] * np.uint8(16)).data


def decode_attribute(message: AttributeProto, tensor: Callable[[TensorProto], Tensor] = decode_tensor) -> Any:
    """Return an attribute's value, with lists as tuples. A kind that rules have no use for stays a message."""
    match message.type:
        case AttributeProto.INT:
            return message.i
        case AttributeProto.INTS:
            return tuple(message.ints[:])
        case AttributeProto.FLOAT:
            return message.f
        case AttributeProto.FLOATS:
            return tuple(message.floats[:])
        case AttributeProto.STRING:
            return _text(message.s)
        case AttributeProto.STRINGS:
            return tuple(map(_text, message.strings))
        case AttributeProto.TENSOR:
            return tensor(message.t)
    return message


def encode_attributes(attributes: Mapping[str, Any], kinds: Mapping[str, int]) -> list[AttributeProto]:
    return [_encode_attribute(name, value, kinds.get(name)) for name, value in attributes.items()]


def _encode_attribute(name: str, value: Any, kind: int | None) -> AttributeProto:
    if isinstance(value, AttributeProto):
        return value
    if isinstance(value, Tensor):
        value = encode_tensor(value)
    elif isinstance(value, str):
        value = _bytes(value)
    types = frozenset(map(type, value)) if isinstance(value, tuple) else type(value)
    if field := _PLAIN_FIELDS.get((kind, types)):
        return AttributeProto(name=name, type=kind, **{field: value})  # type: ignore[arg-type]
    return onnx.helper.make_attribute(name, value, attr_type=kind or (AttributeProto.INTS if value == () else None))


def tensor_type(dtype: str, shape: tuple | None, name_of: Callable[[Any], str]) -> onnx.TypeProto:
    message = onnx.TypeProto(tensor_type={"elem_type": TYPE_CODES[dtype], "shape": None if shape is None else {}})
    for size in shape or ():
        if isinstance(size, int):
            message.tensor_type.shape.dim.add(dim_value=size)
        else:
            message.tensor_type.shape.dim.add(dim_param=name_of(size) or None)
    return message


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
