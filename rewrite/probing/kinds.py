"""Which nodes a runtime can be expected to treat alike."""

from collections.abc import Hashable
from math import copysign, inf

from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim
from rewrite.graph.tensor import Tensor

_SMALL = 6  # a number up to this may be an axis, a step or an exponent, and a larger one is a size or a factor


def kind(node: Node) -> Hashable:
    """The node's operator and attributes, and its operands' types, ranks, broadcasting and small parameters."""
    return *_signature(node), *(value and _operand_kind(value) for value in node.inputs)


def exact_kind(node: Node) -> Hashable:
    """The same with every size and every parameter, for a fault that the kind alone does not explain."""
    operands = (value and (value.dtype, value.shape, bool(value.tensor), value.literal_key) for value in node.inputs)
    return *_signature(node), *operands


def _signature(node: Node) -> tuple[Hashable, ...]:
    attributes = node.attributes.items()  # as they are spelt, which may matter to a runtime
    return (
        node.op,
        frozenset((name, content.key if isinstance(content, Tensor) else str(content)) for name, content in attributes),
        tuple(value.is_omitted for value in node.outputs),
        tuple(node.inputs.index(value) for value in node.inputs if value and not value.tensor),  # as in Mul(x, x)
        tuple(map(kind, node.inner_nodes())),
    )


def _operand_kind(value: Value) -> Hashable:
    shape = None if value.shape is None else tuple(map(_size_kind, value.shape))
    if value.tensor and value.literal_key and value.dtype != "string" and len(value.tensor.shape) <= 1:
        return value.dtype, value.shape, tuple(map(_number_kind, value.tensor.array().astype(float).flat))
    return value.dtype, shape, bool(value.tensor)


def _size_kind(size: Dim) -> Hashable:
    return min(size, 2) if isinstance(size, int) else None


def _number_kind(number: float) -> float:
    return number if abs(number) <= _SMALL and (2 * number).is_integer() else copysign(inf, number)
