"""Type and shape inference for ONNX nodes."""

from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from math import prod

from rewrite.dialects.base import refine_type
from rewrite.dialects.onnx import messages, reference
from rewrite.dialects.onnx.contents import LONGEST, TRACKED_OPS, TRACKED_TYPES, contents_of
from rewrite.dialects.onnx.schemas import Schema
from rewrite.dialects.onnx.shapes import shape_function
from rewrite.errors import Unknown
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import Dim, Size
from rewrite.support import limits

# What inference raises for a node that would fail if it ran, as in a dead branch. Its results stay untyped.
INVALID = (Unknown, LookupError, ValueError, TypeError, ArithmeticError, AttributeError)


def infer(node: Node, schema: Schema, opset: int) -> bool:
    """Refine the types of the node's outputs, and return whether any changed. `schema` is the canonical form's."""
    outputs = node.outputs
    dtypes = _element_types(node, schema)
    if node.op == "Dropout" and opset < 10:  # its mask was not yet boolean
        dtypes = dtypes[:1] * len(outputs)
    shape_of = shape_function(node.op, opset)
    try:
        found = shape_of(node) if shape_of else None
    except INVALID:
        found = None
    shapes = found + [None] * len(outputs) if type(found) is list else repeat(found)
    changed = False
    for value, dtype, shape in zip(outputs, dtypes, shapes):
        changed |= refine_type(value, dtype, shape if shape is None or _is_plausible(shape) else None)

    first = outputs[0]
    if (shape_of is None or first.dtype is None) and not node.bodies:
        changed |= _ask_onnx(node, schema, opset, shapes=shape_of is None)
    elif first.dtype in TRACKED_TYPES and node.op in TRACKED_OPS and _is_short(first.shape):
        with suppress(*INVALID):
            for value, contents in zip(outputs, contents_of(node)):
                changed |= contents.shape == value.shape and refine_type(value, None, None, contents)
    return changed


@lru_cache(1024)
def _is_plausible(shape: tuple) -> bool:
    return len(shape) <= limits.RANK and not any(type(size) is int and size < 0 for size in shape)


def _is_short(shape: tuple | None) -> bool:
    return shape is not None and Size not in map(type, shape) and prod(shape) <= LONGEST


def _element_types(node: Node, schema: Schema) -> list[str | None]:
    if node.op == "Cast":
        return [node.canonical_attributes["to"]]
    if node.op == "ConstantOfShape":
        return [getattr(node.canonical_attributes["value"], "dtype", "float32")]
    if node.bodies:
        results = next(iter(node.bodies.values())).outputs
        first = 1 if node.op == "Loop" else 0  # a Loop's body returns its condition first
        return [value.dtype for value in results[first:]]
    data = node.canonical_inputs[0] if node.canonical_inputs else None
    if data and data.dtype and schema.output_variables == schema.input_variables[:1] and len(node.outputs) == 1:
        return [data.dtype]
    found: list[str | None] = []
    for slot in range(len(node.outputs)):
        variable = schema.output_variable(slot)
        for index, value in enumerate(node.canonical_inputs):
            if value and value.dtype and schema.variable(index) == variable:
                found.append(value.dtype)
                break
        else:
            allowed = schema.allowed[variable]
            found.append(min(allowed) if len(allowed) == 1 and "other" not in allowed else None)
    return found


def _ask_onnx(node: Node, schema: Schema, opset: int, shapes: bool) -> bool:
    """Fall back on ONNX's own inference, which is enough for operators that do no arithmetic on sizes."""
    symbols: dict[str, Dim] = {}

    def name_of(size: Size) -> str:
        name = f"s{id(size)}"
        symbols[name] = size
        return name

    try:
        results = reference.output_types(node, schema.kinds, opset, name_of) if reference.has_typed_inputs(node) else []
    except INVALID:
        return False
    changed = False
    for found, value in zip(results, node.outputs):
        if found and found.HasField("tensor_type"):
            result = found.tensor_type
            shape = [
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else symbols.get(dim.dim_param)
                for dim in result.shape.dim
            ]
            trusted = shapes and result.HasField("shape") and not _is_disputed(node)
            changed |= refine_type(value, messages.TYPE_NAMES.get(result.elem_type), shape if trusted else None)
    return changed


def _is_disputed(node: Node) -> bool:
    """Whether ONNX's inference and runtimes may disagree on the shape of the node's result."""
    if node.op == "NonZero":  # of a scalar, it has no row for ONNX and one for ONNX Runtime
        return any(value and value.shape == () for value in node.inputs)
    return node.op in ("MaxUnpool", "TfIdfVectorizer", "StringNormalizer")
