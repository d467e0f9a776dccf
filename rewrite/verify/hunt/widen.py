"""A copy of a side that computes in float64, and so stands for the exact answer."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.verify.hunt.sides import FED_TYPES, Runner, Side

Types = Mapping[Value, str | None]  # the type in which a node takes each of its floating-point operands


class Widened(NamedTuple):
    side: Side
    is_all_float64: bool  # it is not if the backend lacks a kernel, or if a Cast rounds on purpose


def widen(side: Side, runner: Runner) -> Widened:
    """Hold every floating-point value in float64, and compute each node in the widest type that has a kernel."""
    inputs = {value: Value(None, "float64") if value.dtype in FED_TYPES else value for value in side.inputs}
    widener = _Widener(inputs, runner)
    for node in side.nodes:
        widener.add(node)
    outputs = [widener.wide.get(value, value) for value in side.outputs]
    return Widened(Side(detached_nodes(outputs), inputs, outputs, runner.load), widener.is_all_float64)


class _Widener:
    """Copies nodes one by one. `wide` has the copy of each value.

    Conv and InstanceNormalization have no float64 kernel, and the second magnifies rounding where the variance is
    small. So the bias of the one is added outside it, and the mean of the other is subtracted outside it.
    """

    def __init__(self, inputs: Mapping[Value, Value], runner: Runner) -> None:
        self.wide, self.is_all_float64, self._runner = dict(inputs), True, runner

    def add(self, node: Node) -> None:
        own = {value: value.dtype for value in node.reads() if value.dtype in FED_TYPES and value in self.wide}
        # An operand after the first, such as a Resize's scales, may have a type of its own.
        first_alone = own | dict.fromkeys(list(own)[:1], "float64")
        choices: list[Types] = [dict.fromkeys(own, "float64"), first_alone, dict.fromkeys(own, "float32")]
        types = next((types for types in choices if own and self._runner.can_load(self._copy(node, types))), own)
        rounds = node.op == "Cast" and node.outputs[0].dtype in FED_TYPES[:2]
        self.is_all_float64 &= not own or ("float64" in types.values() and not rounds)

        copy, inner_axes = self._copy(node, types), len(node.outputs[0].shape or ()) - 2
        bias = node.reads()[2] if node.op == "Conv" and len(node.reads()) == 3 and own and inner_axes > 0 else None
        if bias:
            copy.inputs = copy.inputs[:2]
        for old, new in zip(node.outputs, copy.outputs):
            self.wide[old] = self._cast(new, "float64") if old.dtype in FED_TYPES else new
        if bias:
            by_channel = self._build("Reshape", self.wide[bias], Value.of(np.array([-1] + [1] * inner_axes, np.int64)))
            self.wide[node.outputs[0]] = self._build("Add", self.wide[node.outputs[0]], by_channel)

    def _copy(self, node: Node, types: Types) -> Node:
        operands = {value: self.wide.get(value, value) for value in node.reads()}
        if node.op == "InstanceNormalization" and (x := node.reads()[0]) in types and x.shape:
            mean = self._build("ReduceMean", operands[x], Value.of(np.arange(2, len(x.shape), dtype=np.int64)))
            operands[x] = self._build("Sub", operands[x], mean)
        operands |= {value: self._cast(operands[value], dtype) for value, dtype in types.items()}
        copy = Cloner(operands, blank=True).node(node)
        for old, new in zip(node.outputs, copy.outputs):
            new.dtype = old.dtype
        return copy

    def _cast(self, value: Value, dtype: str | None) -> Value:
        return self._build("Cast", value, dtype=dtype, to=dtype)

    def _build(self, op: str, *operands: Value, dtype: str | None = "float64", **attributes: str | None) -> Value:
        result = self._runner.rulebook.onnx.build(op, list(operands), attributes, 1).outputs[0]
        result.dtype = dtype
        return result
