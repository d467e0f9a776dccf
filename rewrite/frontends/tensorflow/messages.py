"""TensorFlow's protobuf messages, and the plain values that stand for their types, shapes and attributes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf.message import DecodeError

from rewrite.errors import InputError
from rewrite.frontends.schemas import message_classes
from rewrite.frontends.wire import TEXT_SUFFIXES, Layout, Tickets
from rewrite.graph import sizes
from rewrite.graph.storage import File
from rewrite.support import files, limits

Message: TypeAlias = Any  # the classes are made when the module loads

_classes = message_classes(Path(__file__).with_name("tensorflow.proto"))
GraphDef, NodeDef, FunctionDef, TensorProto, SavedModel, BundleHeader, BundleEntry = map(
    _classes, ("GraphDef", "NodeDef", "FunctionDef", "TensorProto", "SavedModel", "BundleHeader", "BundleEntry")
)

_TENSOR: Layout = {4: 4, 5: 4}  # tensor_content, and float_val, whose packed floats are raw bytes too
_NODE: Layout = {5: {2: {8: _TENSOR}}}  # attr, value, tensor
GRAPH_LAYOUT: Layout = {1: _NODE, 2: {1: {3: _NODE}}}  # node; library, function, node_def
SAVED_MODEL_LAYOUT: Layout = {2: {2: GRAPH_LAYOUT}}  # meta_graphs, graph_def

_NUMPY_NAMES = {"float": "float32", "double": "float64", "half": "float16"}
_TYPE_ENUM = {
    entry.name.removeprefix("DT_").lower(): entry.number
    for entry in TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values
}
TYPE_CODES: dict[str, int] = {_NUMPY_NAMES.get(name, name): code for name, code in _TYPE_ENUM.items()}
_TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()}
_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape"}
_KINDS = {bool: "bool", int: "int", float: "float", str: "string"}


def parse(path: Path, kind: Any, layout: Layout, tickets: Tickets) -> Message:
    """The message in a text or binary file. The large tensors of a binary one stay on disk."""
    what = kind.DESCRIPTOR.name
    if path.suffix.lower() not in TEXT_SUFFIXES:
        try:
            return kind.FromString(tickets.skeleton(File(path), layout))
        except DecodeError:
            raise InputError(f"{path} is cut off, damaged, or not a TensorFlow {what}") from None
    from google.protobuf import text_format

    try:
        return text_format.Parse(files.read_text(path), kind(), allow_unknown_field=kind is SavedModel)
    except (text_format.ParseError, ValueError) as error:
        raise InputError(f"{path} is not a TensorFlow {what}: {str(error)[:300]}") from None
    except RecursionError:
        raise InputError(f"{path}: messages nest too deeply") from None


def type_name(code: int) -> str:
    """The name of a DataType. A reference type gets the name of the type that it refers to."""
    return _TYPE_NAMES.get(code % 100, "invalid")


def type_code(dtype: str | None) -> int:
    if dtype not in TYPE_CODES:
        raise ValueError(f"TensorFlow has no element type {dtype}" if dtype else "an element type is unknown")
    return TYPE_CODES[dtype]


def dims_of(shape: Message) -> tuple[int, ...] | None:
    if len(shape.dim) > limits.RANK:
        raise InputError(f"a tensor may have at most {limits.RANK} axes")
    return None if shape.unknown_rank else tuple(dim.size for dim in shape.dim)


def symbolic(dims: Sequence[int] | None) -> sizes.Shape | None:
    """A shape with a new unknown in place of each negative size."""
    return None if dims is None else tuple(sizes.unknown() if size < 0 else size for size in dims)


def set_shape(message: Message, shape: Sequence[sizes.Dim] | None) -> None:
    message.Clear()
    message.SetInParent()
    message.unknown_rank = shape is None
    for size in shape or ():
        message.dim.add(size=size if isinstance(size, int) else -1)


def functions_in(attribute: Message) -> list[str]:
    return [attribute.func.name] if attribute.HasField("func") else [entry.name for entry in attribute.list.func]


def decode_attribute(message: Message) -> Any:
    field = message.WhichOneof("value")
    if field == "list":
        return tuple(_decode(entry.name, item) for entry, items in message.list.ListFields() for item in items)
    return field and _decode(field, getattr(message, field))


def _decode(field: str, content: Any) -> Any:
    match field:
        case "s":
            return content.decode(errors="surrogateescape")
        case "type":
            return type_name(content)
        case "shape":
            return dims_of(content)
        case "func":
            return content.name
        case "tensor":  # of an operator that rules do not know; it only has to compare
            return content.SerializeToString()
    return content


def encode_attribute(message: Message, value: Any, kind: str | None = None) -> None:
    """Store a value in an AttrValue. Raises ValueError if it cannot be stored.

    `kind` is as in operators.txt. By default it is deduced from the value.
    """
    if kind is None:
        sample = next(iter(value), 0) if isinstance(value, tuple) else value
        if type(sample) not in _KINDS:
            raise ValueError(f"an attribute cannot hold {value!r}")
        is_type = isinstance(sample, str) and sample in TYPE_CODES
        kind = "type" if is_type else _KINDS[type(sample)]
        if isinstance(value, tuple):
            kind += "s"
    field = _FIELDS[kind.removesuffix("s")]
    message.Clear()
    if kind == "shape":
        set_shape(message.shape, value)
    elif not kind.endswith("s"):
        setattr(message, field, _encode(field, value))
    else:
        message.list.SetInParent()
        for item in value:
            if field == "shape":
                set_shape(message.list.shape.add(), item)
            else:
                getattr(message.list, field).append(_encode(field, item))


def _encode(field: str, value: Any) -> Any:
    return value.encode(errors="surrogateescape") if field == "s" else type_code(value) if field == "type" else value
