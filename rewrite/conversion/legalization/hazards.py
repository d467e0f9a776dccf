"""Finding the nodes that would give wrong values in the nearest types, such as a hash that overflows int32."""

from collections.abc import Iterable
from math import prod

import numpy as np

from rewrite.conversion.legalization.target import Limits
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import float_info, is_float, is_integer

_USUAL = 2.0**16  # what is assumed of an integer that nothing is known about, such as a token or a position
_HUGE = 2.0**64
_FROM_FIRST_OPERAND = frozenset(
    {"Abs", "Neg", "Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"}
    | {"Slice", "Split", "Gather", "GatherElements", "GatherND", "Pad", "Div", "CumSum"}
    | {"ReduceSum", "ReduceMax", "ReduceMin"}
)


def hazards(nodes: Iterable[Node], limits: Limits) -> dict[Node, str]:
    """Those of the nodes that must keep their types, each with the reason. The nodes come in running order."""
    known: dict[Value, float] = {}  # the likely magnitudes of integers
    found = {}
    for node in nodes:
        if node.op in ("IsNaN", "IsInf") and limits.lacks_type_of(node.outputs[0]):
            found[node] = "no arithmetic on floats can tell a NaN"
        elif node.outputs and is_integer(node.outputs[0].dtype):
            magnitude = min(_magnitude(node, known), _HUGE)
            known.update(dict.fromkeys(node.outputs, magnitude))
            stand_in = limits.lacks_type_of(node.outputs[0]) and limits.nearest_type(node.outputs[0].dtype)
            if stand_in and magnitude > _largest_whole_number(stand_in):
                found[node] = f"its results may reach {magnitude:.0e}, which {stand_in} does not hold"
    return found


def _magnitude(node: Node, known: dict[Value, float]) -> float:
    """An estimate of how large the node's integer results get."""

    def of(value: Value) -> float:
        if value.tensor and is_integer(value.dtype):
            return float(np.abs(value.tensor.array().astype(float)).max(initial=0))
        return known.get(value, 1 if value.dtype == "bool" else _USUAL)

    operands = node.reads()
    if node.op in ("Mul", "MatMul"):
        # One of two variables is mostly a mask, so only the factors that constants bring in count.
        magnitudes = list(map(of, operands))
        return (
            prod(magnitudes) if any(value.tensor for value in operands) else max(*magnitudes, prod(magnitudes) / _USUAL)
        )
    if node.op in ("Add", "Sub"):
        return sum(map(of, operands))
    if node.op == "Mod":
        return of(operands[1])
    if node.op == "Pow":
        return _USUAL * of(operands[0]) if of(operands[1]) > 1 else of(operands[0])
    if node.op in ("Concat", "Where"):
        return max(map(of, operands))
    if node.op in ("Max", "Min", "Clip"):
        return max((of(value) for value in operands if not value.tensor), default=0)
    return of(operands[0]) if node.op in _FROM_FIRST_OPERAND else _USUAL


def _largest_whole_number(dtype: str) -> float:
    return 2.0 ** (float_info(dtype).nmant + 1) if is_float(dtype) else np.iinfo(dtype).max
