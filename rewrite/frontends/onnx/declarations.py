"""The types that a file declares for its values: whether they still hold, and how to declare new ones."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import onnx

from rewrite.dialects.onnx import messages
from rewrite.graph import sizes
from rewrite.graph.nodes import Value


class Renamings(NamedTuple):
    """How the user's names relate to those in the file's declarations."""

    file_names: Mapping[str, str] = {}  # of the inputs and outputs, by their present names
    size_names: Mapping[str, str] = {}  # the present ones, by the file's

    def then(self, values: Mapping[str, str], size_names: Mapping[str, str]) -> "Renamings":
        """These renamings, followed by others. Those map each present name to its new one."""
        return Renamings(
            {**self.file_names, **{new: self.file_names.get(old, old) for old, new in values.items()}},
            {**size_names, **{first: size_names.get(now, now) for first, now in self.size_names.items()}},
        )

    def rename_sizes(self, declared: onnx.ValueInfoProto) -> None:
        for dim in declared.type.tensor_type.shape.dim if self.size_names else ():
            if dim.dim_param in self.size_names:
                dim.dim_param = self.size_names[dim.dim_param]


def redeclare(value: Value, message: onnx.ValueInfoProto) -> None:
    """Declare what is known of a value, keeping only the rank of an earlier declaration."""
    if value.dtype in messages.TYPE_CODES and (value.shape is not None or not message.HasField("type")):
        message.type.CopyFrom(messages.tensor_type(value.dtype, value.shape, size_name))
    else:
        retype(value, message)
        for dim in message.type.tensor_type.shape.dim:
            dim.Clear()


def retype(value: Value, message: onnx.ValueInfoProto) -> None:
    """Bring a declaration's element type up to date."""
    if _is_retyped(message, value):
        message.type.tensor_type.elem_type = messages.TYPE_CODES[value.dtype or ""]


def size_name(size: sizes.Size) -> str:
    atom = sizes.atom_of(size)
    return atom.name if atom else ""


def is_compatible(declared: onnx.ValueInfoProto, value: Value) -> bool:
    """Whether nothing that is known of the value contradicts the declaration."""
    tensor = declared.type.tensor_type
    if _is_retyped(declared, value):
        return False
    if value.shape is None or not tensor.HasField("shape"):
        return True
    return len(tensor.shape.dim) == len(value.shape) and not any(
        isinstance(size, int) and is_fixed(dim) and dim.dim_value != size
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
        not is_fixed(dim) if isinstance(size, int) else is_fixed(dim) or size_name(size) not in ("", dim.dim_param)
        for dim, size in zip(tensor.shape.dim, value.shape)
    )


def is_fixed(dim: onnx.TensorShapeProto.Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def _is_retyped(declared: onnx.ValueInfoProto, value: Value) -> bool:
    code = declared.type.tensor_type.elem_type
    return code in messages.TYPE_NAMES and messages.TYPE_CODES.get(value.dtype or "", code) != code
