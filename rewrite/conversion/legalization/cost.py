"""A rough cost of nodes, to choose between legalizations. The unit is the time to move one element."""

from collections.abc import Iterable
from math import prod

from rewrite.dialects.onnx.kernels import RESHAPES
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim, substitute

STEP = 1  # each rule that fires, so that the shorter of two ways to one result is cheaper
_NODE = 2000
_MULTIPLY_ADD = 1 / 16
_STORED_BYTE = 32  # users mind a file that grows
_UNKNOWN_SIZE, _UNKNOWN_SHAPE = 32, (32, 32)


def of_node(node: Node) -> float:
    if node.op in RESHAPES:
        return _NODE / 2
    operands = node.reads()
    written = sum(map(_elements, node.outputs))
    read = (
        min(sum(map(_elements, operands)), 2 * written)
        if node.op in ("Gather", "Slice")
        else sum(map(_elements, operands))
    )
    return _NODE + read + written + written * _summed_terms(node.op, operands) * _MULTIPLY_ADD


def of_constants(values: Iterable[Value]) -> float:
    return _STORED_BYTE * sum(value.tensor.nbytes for value in values if value.tensor)


def _summed_terms(op: str, operands: list[Value]) -> int:
    """How many products add up to one element of the result."""
    if op in ("MatMul", "Gemm"):
        return prod(_sizes(operands[0])[-1:])
    return prod(_sizes(operands[1])[1:]) if op in ("Conv", "ConvTranspose") else 0


def _elements(value: Value) -> int:
    return prod(_sizes(value))


def _sizes(value: Value) -> list[int]:
    shape = _UNKNOWN_SHAPE if value.shape is None else value.shape
    return [_likely(size) for size in shape]


def _likely(size: Dim) -> int:
    """A size is worked out from its unknowns, so that merging axes does not seem to shrink a tensor."""
    if isinstance(size, int):
        return size
    try:
        return max(substitute(size, lambda unknown: _UNKNOWN_SIZE), 1)
    except ZeroDivisionError:
        return _UNKNOWN_SIZE
