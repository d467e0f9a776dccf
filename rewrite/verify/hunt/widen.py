"""A copy of a side that computes in float64, and so stands for the exact answer."""

from typing import NamedTuple

import numpy as np

from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.verify.hunt.sides import FED_TYPES, Runner, Side


class Widened(NamedTuple):
    side: Side
    is_all_float64: bool  # it is not if the backend lacks a kernel, or if a Cast rounds on purpose


def widen(side: Side, runner: Runner) -> Widened:
    """Hold every floating-point value in float64, and compute each node in the widest type that has a kernel."""
    wide = {value: Value(None, "float64") if value.dtype in FED_TYPES else value for value in side.inputs}
    inputs, is_all_float64 = dict(wide), True

    def build(op: str, *operands: Value, dtype: str | None = "float64", **attributes: str | None) -> Value:
        result = runner.rulebook.onnx.build(op, list(operands), attributes, 1).outputs[0]
        result.dtype = dtype
        return result

    def cast(value: Value, dtype: str | None) -> Value:
        return build("Cast", value, dtype=dtype, to=dtype)

    def centred(value: Value, rank: int) -> Value:
        axes = Value.of(np.arange(2, rank, dtype=np.int64))
        return build("Sub", value, build("ReduceMean", value, axes))

    def copy(node: Node, types: dict[Value, str | None]) -> Node:
        operands = {value: wide.get(value, value) for value in node.reads()}
        # This operator has no float64 kernel, and magnifies the rounding of its mean where the variance is small.
        if node.op == "InstanceNormalization" and (x := node.reads()[0]) in types and x.shape:
            operands[x] = centred(operands[x], len(x.shape))
        clone = Cloner(operands | {v: cast(operands[v], types[v]) for v in types}, blank=True).node(node)
        for old, new in zip(node.outputs, clone.outputs):
            new.dtype = old.dtype
        return clone

    for node in side.nodes:
        own = {value: value.dtype for value in node.reads() if value.dtype in FED_TYPES and value in wide}
        # An operand after the first, such as a Resize's scales, may have a type of its own.
        first_alone = own | dict.fromkeys(list(own)[:1], "float64")
        choices = [dict.fromkeys(own, "float64"), first_alone, dict.fromkeys(own, "float32")] if own else []
        types = next((types for types in choices if runner.can_load(copy(node, types))), own)  # type: ignore[arg-type]
        rounds = node.op == "Cast" and node.outputs[0].dtype in FED_TYPES[:2]
        is_all_float64 &= not own or ("float64" in types.values() and not rounds)
        for old, new in zip(node.outputs, copy(node, types).outputs):  # type: ignore[arg-type]
            wide[old] = cast(new, "float64") if old.dtype in FED_TYPES else new
    outputs = [wide.get(value, value) for value in side.outputs]
    return Widened(Side(detached_nodes(outputs), inputs, outputs, runner.load), is_all_float64)
