"""Builds the nodes and constants of a right side. They stay detached until the engine accepts them."""

from collections.abc import Mapping, Sequence
from ctypes import c_float
from typing import Any

from rewrite.dialects.base import Dialect
from rewrite.errors import Declined, SizeNeeded
from rewrite.graph.faithful import converted
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Size
from rewrite.graph.tensor import Tensor, is_float
from rewrite.language.evaluate.materialize_sizes import has_sizes, materialize
from rewrite.language.evaluate.scope import Attempt
from rewrite.language.evaluate.values import Axis, LimitExceeded, as_tensor, describe, is_tensor, plain
from rewrite.support import limits


def build_node(
    dialect: Dialect, op: str, operands: Sequence[Any], attributes: Mapping[str, Any], outputs: int, attempt: Attempt
) -> Node:
    """Build a detached node, turning computed operands into constants of the type that it needs."""
    operator = dialect.operator(op)
    if operator is None:
        raise Declined(f"{op} is not an operator")
    if outputs > limits.LIST_LENGTH // 10:
        raise LimitExceeded(f"a node may have at most {limits.LIST_LENGTH // 10:,} outputs")
    attempt.spend(20 + len(operands) + outputs)
    if dialect.size_operators and any(map(has_sizes, operands)):

        def build(op: str, *operands: Any, **attributes: Any) -> Value:
            return build_node(dialect, op, operands, attributes, 1, attempt).outputs[0]

        sources, ops = attempt.match_inputs(), dialect.size_operators
        operands = [
            materialize(operand, sources, ops, build) if has_sizes(operand) else operand for operand in operands
        ]
    # A type of "" is unknown; None is for the dialect to choose.
    known = [operand.dtype or "" if isinstance(operand, Value) else None for operand in operands]
    inputs = [settled(operand, attempt) if isinstance(operand, Value) else operand for operand in operands]
    tensors = {slot: as_tensor(each) for slot, each in enumerate(operands) if not isinstance(each, Value | None)}
    # Floats first, so that 0 becomes a float beside 0.5.
    for slot in sorted(tensors, key=lambda slot: not tensors[slot].dtype.startswith("float")):
        known[slot] = dtype = dialect.operand_type(op, slot, known, _natural_type(tensors[slot], attempt))
        inputs[slot] = constant(tensors[slot], dtype, attempt)
    settings = {name: _attribute(value) for name, value in attributes.items() if value is not None}
    if op in dialect.declared:
        settings = {name: as_stored(value, operator.attributes.get(name)) for name, value in settings.items()}
    node = dialect.build(op, inputs, settings, max(outputs, operator.min_outputs))
    dialect.refresh(node)
    return node


def constant(computed: Any, dtype: str | None, attempt: Attempt) -> Value:
    if dtype is None:
        raise Declined("the element type that a constant should have is unknown")
    return settled(Value.constant(converted(as_tensor(computed), dtype)), attempt)


def settled(value: Value, attempt: Attempt) -> Value:
    """The value, ready to join the graph: a new constant is computed, and moved to disk if it is large."""
    if (tensor := value.tensor) and not value.readers:
        if attempt.spill:
            value.tensor = tensor.spilled(attempt.spill)
        elif tensor.is_formula:
            value.tensor = Tensor.of(tensor.array())
    return value


def _natural_type(tensor: Tensor, attempt: Attempt) -> str:
    """The default type of a computed constant.

    Arithmetic is done in 64 bits and loses the operands' precision, so a float takes that of the replaced value.
    """
    if tensor.dtype == "int64" and attempt.integer_type:
        return attempt.integer_type
    if tensor.dtype != "float64":
        return tensor.dtype
    return next((root.dtype for root in attempt.roots if root.dtype and is_float(root.dtype)), "float32")


def _attribute(value: Any) -> Any:
    if isinstance(value, Value) and value.tensor and value.name is None and not value.readers and value.shape == (1,):
        return value.tensor  # `cast([0], int64)`: a tensor of a chosen type
    if is_tensor(value) and (not isinstance(value, Tensor) or value.is_formula):
        return plain(value)
    if isinstance(value, tuple):
        return tuple(plain(item) if is_tensor(item) else _attribute(item) for item in value)
    if isinstance(value, Size):
        raise SizeNeeded(f"the size {value} is not a known number")
    return int(value) if isinstance(value, Axis) else value


def as_stored(value: Any, default: Any = None) -> Any:
    """Convert a declared operator's attribute to what a file holds: its default's type, in single precision."""
    if isinstance(value, tuple):
        return tuple(as_stored(item, default[0] if isinstance(default, tuple) and default else None) for item in value)
    if isinstance(value, float) or (isinstance(value, int) and isinstance(default, float)):
        return c_float(value).value
    if not isinstance(value, int | str | Tensor | None):
        raise Declined(f"{describe(value)} cannot be an attribute")
    return value
