"""The types that a file declares for its values: whether they still hold, and how to declare new ones."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import NamedTuple

from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.package import onnx
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import name_of


class Renamings(NamedTuple):
    """How the user's names relate to those in the file's declarations."""

    file_names: Mapping[str, str] = {}  # of the inputs and outputs, by their present names
    size_names: Mapping[str, str | int] = {}  # the present name or number, by the file's name

    def with_values(self, names: Mapping[str, str]) -> "Renamings":
        """These renamings, and then one from each present name to its new one."""
        added = {new: self.file_names.get(old, old) for old, new in names.items()}
        return self._replace(file_names={**self.file_names, **added})

    def with_sizes(self, names: Mapping[str, str | int]) -> "Renamings":
        followed = {first: names.get(str(now), now) for first, now in self.size_names.items()}
        return self._replace(size_names={**names, **followed})

    @property
    def fixes_sizes(self) -> bool:
        return int in map(type, self.size_names.values())

    def rename_sizes(self, declared: onnx.ValueInfoProto, is_public: bool = True) -> None:
        """Only an input or an output takes a number for a name. A runtime would fold a wrong one inside the model."""
        for dim in declared.type.tensor_type.shape.dim if self.size_names else ():
            match self.size_names.get(dim.dim_param):
                case str(name):
                    dim.dim_param = name
                case int(number) if is_public:
                    dim.dim_value = number
                case int():
                    dim.Clear()


def redeclare(value: Value, message: onnx.ValueInfoProto) -> None:
    """Declare what is known of a value, keeping only the rank of an earlier declaration."""
    if value.dtype in messages.TYPE_CODES and (value.shape is not None or not message.HasField("type")):
        message.type.CopyFrom(messages.tensor_type(value.dtype, value.shape, name_of))
    else:
        retype(value, message)
        for dim in message.type.tensor_type.shape.dim:
            dim.Clear()


def remember_type(value: Value) -> None:
    """Declare what is known of a value now, so that its rank outlives a later inference that knows less."""
    value.source = onnx.ValueInfoProto()
    redeclare(value, value.source)


def is_from_file(source: object) -> bool:
    """Whether it is a declaration that a file made. One that `remember_type` made has no name."""
    return isinstance(source, onnx.ValueInfoProto) and bool(source.name)


def type_name(value: Value) -> str | None:
    """The element type or, for what is no tensor, the declared type, such as `sequence of int64`."""

    def name(declared: onnx.TypeProto) -> str | None:
        match kind := declared.WhichOneof("value"):
            case "tensor_type":
                return messages.TYPE_NAMES.get(declared.tensor_type.elem_type)
            case "sequence_type" | "optional_type":
                return f"{kind.removesuffix('_type')} of {name(getattr(declared, kind).elem_type)}"
        return kind and kind.removesuffix("_type")

    return value.dtype or (name(value.source.type) if isinstance(value.source, onnx.ValueInfoProto) else None)


def name_open_sizes(value: Value, message: onnx.ValueInfoProto) -> None:
    """Name each blank size by its formula, such as 9*N, or else by its place. Some tools read a blank as 0."""
    for axis, dim in enumerate(message.type.tensor_type.shape.dim):
        if dim.WhichOneof("value") is None:
            formula = str(value.shape[axis]) if value.shape else "?"
            dim.dim_param = f"{message.name}_{axis}" if "?" in formula else formula


def retype(value: Value, message: onnx.ValueInfoProto) -> None:
    """Bring a declaration's element type up to date."""
    if _is_retyped(message, value):
        message.type.tensor_type.elem_type = messages.TYPE_CODES[value.dtype or ""]


def declared_size(value: Value, axis: int) -> int | None:
    """The fixed size that the file gives to an axis of the value, if it gives one."""
    dims = value.source.type.tensor_type.shape.dim if isinstance(value.source, onnx.ValueInfoProto) else ()
    return dims[axis].dim_value if axis < len(dims) and is_fixed(dims[axis]) else None


def is_compatible(declared: onnx.ValueInfoProto, value: Value) -> bool:
    """Whether nothing that is known of the value contradicts the declaration."""
    tensor = declared.type.tensor_type
    if _is_retyped(declared, value):
        return False
    if value.shape is None or not tensor.HasField("shape"):
        return True
    return len(tensor.shape.dim) == len(value.shape) and not any(
        isinstance(size, int) and dim.HasField("dim_value") and dim.dim_value != size
        for dim, size in zip(tensor.shape.dim, value.shape)
    )


def is_borne_out(declared: onnx.ValueInfoProto, value: Value) -> bool:
    """Whether inference gives the declared rank, and every size that the declaration fixes."""
    dims = declared.type.tensor_type.shape.dim
    inferred = [None] * len(dims) if value.shape is None else value.shape
    fixed = compress(inferred, map(is_fixed, dims))
    return is_compatible(declared, value) and all(isinstance(size, int) for size in fixed)


def is_resized(declared: onnx.ValueInfoProto, value: Value) -> bool:
    """Whether the user has since changed one of an input's fixed sizes."""
    dims = declared.type.tensor_type.shape.dim
    return any(is_fixed(dim) and dim.dim_value != size for dim, size in zip(dims, value.shape or ()))


def is_outdated(declared: onnx.ValueInfoProto, value: Value) -> bool:
    """Whether the user has since fixed or named an input's sizes."""
    tensor = declared.type.tensor_type
    if value.shape is None or not tensor.HasField("shape"):
        return value.shape is not None
    return any(
        not is_fixed(dim) if isinstance(size, int) else is_fixed(dim) or name_of(size) not in ("", dim.dim_param)
        for dim, size in zip(tensor.shape.dim, value.shape)
    )


def size_names(sources: Iterable[object]) -> list[str]:
    """The names that those of the sources which are declarations give to sizes."""
    types = (source.type for source in sources if isinstance(source, onnx.ValueInfoProto))
    return [dim.dim_param for declared in types for dim in declared.tensor_type.shape.dim if dim.dim_param]


def is_fixed(dim: onnx.TensorShapeProto.Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def _is_retyped(declared: onnx.ValueInfoProto, value: Value) -> bool:
    code = declared.type.tensor_type.elem_type
    return code in messages.TYPE_NAMES and messages.TYPE_CODES.get(value.dtype or "", code) != code
