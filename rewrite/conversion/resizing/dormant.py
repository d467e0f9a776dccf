"""Removes the bodies that cannot run at the new sizes. A runtime would refuse them on loading, run or not."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rewrite.conversion.contradictions import contradiction, has_empty_tensor, misfit
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.operand_queries import numbers, operand
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import numpy_type
from rewrite.passes.inline import Inline


class DormantBodies(Inline):
    """Replaces an If by its only branch that can run, and a Loop that makes no trip by what it starts with."""

    name = "resize"

    def start(self) -> None:
        self._undecided = {}
        for node in [node for node in self.editor.infer_types() if node.bodies]:
            if node.op == "Loop" and _makes_no_trip(node):
                self._skip(node)
            elif len(self._possible_branches(node)) == 1 or any(map(self._always_fails, node.bodies.values())):
                self.visit(node)

    def _possible_branches(self, node: Node) -> Sequence[str]:
        """The new sizes may decide a condition that is not folded yet."""
        if node.op == "If":
            with suppress(*INVALID):
                return ["then_branch" if numbers(node, 0)[0] else "else_branch"]
        return super()._possible_branches(node)

    def _never_runs(self, node: Node) -> bool:
        opset = self.model.format.opset
        if super()._never_runs(node) or contradiction(node):
            return True
        if node.op == "Concat" and has_empty_tensor(node):  # runtimes overlook the other sizes of an empty part
            return False
        return bool(opset and misfit(node, opset))

    def _skip(self, loop: Node) -> None:
        results = loop.reads()[len(loop.reads()) - len(loop.inputs[2:]) :]
        for value in loop.bodies["body"].outputs[1 + len(results) :]:  # nothing is stacked
            if value.dtype is None or not is_static(value.shape):
                return
            results.append(Value.of(np.empty((0, *value.shape), numpy_type(value.dtype))))  # type: ignore[misc]
        self.replace(loop, dict(zip(loop.outputs, results)), may_grow=True)


def _makes_no_trip(loop: Node) -> bool:
    def is_zero(slot: int) -> bool:
        try:
            return operand(loop, slot) is not None and numbers(loop, slot)[0] <= 0
        except INVALID:
            return False

    return is_zero(0) or is_zero(1)
