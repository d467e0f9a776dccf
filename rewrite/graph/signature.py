"""Telling which nodes are alike. Networks repeat their layers, so what is worked out for one serves many."""

from collections.abc import Hashable

from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float


def signature(node: Node) -> Hashable:
    """Equal for nodes with the same operator, attributes and kinds of operands. The node must not be stale."""
    return node.op, repr(node.canonical_attributes), *map(_kind_of, node.canonical_inputs)


def _kind_of(value: Value | None) -> Hashable:
    """All that a result's type can depend on in this operand. A weight's numbers are left out."""
    if value is None:
        return None
    if key := value.literal_key:
        return key
    if value.tensor and not is_float(value.dtype):
        return value
    return value.dtype, value.shape, bool(value.tensor), value.contents is None or tuple(value.contents.flat)
