"""How many numbers an operator adds up. Where a size is open, these assume one."""

from math import prod, sqrt

from rewrite.conversion.precision.half.ranges import ORDINARY
from rewrite.graph.nodes import Node, Value

_USUAL_WIDTH = 1024
_LONGEST_AXIS = 2.0**16


def row_length(value: Value) -> float:
    """The length of a normalized row."""
    width = value.shape[-1] if value.shape else None
    return max(sqrt(width if isinstance(width, int) else _USUAL_WIDTH), ORDINARY)


def inner_size(node: Node) -> float:
    """How many elements go into one result of a product of two variables."""
    left, right = node.reads()[:2]
    if node.op.startswith("Conv"):
        sizes = right.shape and right.shape[1:]
    else:
        sizes = left.shape and (left.shape[-2:-1] if node.canonical_attributes.get("transA") else left.shape[-1:])
    return prod(size if isinstance(size, int) else _USUAL_WIDTH for size in sizes or [None])


def reduced_size(node: Node) -> float:
    """How many elements go into one result of a reduction."""
    whole, left = node.reads()[0].shape, node.outputs[0].shape
    if whole is None or left is None:
        return _LONGEST_AXIS
    sizes = list(whole)
    for size in left if node.op != "CumSum" else ():
        if size in sizes:
            sizes.remove(size)
    return prod(size if isinstance(size, int) else _LONGEST_AXIS for size in sizes)
