"""Lowering TensorFlow's structured control flow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewrite.dialects.tensorflow.signatures import IFS, WHILES
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import running_order
from rewrite.rewriting.rewriter import Pass

_NO_TRIP_LIMIT = 2**63 - 1


class LowerControlFlow(Pass):
    """Lowers TensorFlow's If and While, whose bodies the rules have lowered, to If and Loop."""

    name = "bodies"

    def visit(self, node: Node) -> bool:
        if node.op not in IFS + WHILES or not node.bodies or not node.is_read():
            return False
        results = self._lower_if(node) if node.op in IFS else self._lower_while(node)
        return bool(results and self.replace(node, results, may_grow=True))

    def _lower_if(self, node: Node) -> dict[Value, Value] | None:
        condition = node.reads()[0]
        if condition.dtype != "bool" or condition.shape:
            if condition.shape != () or condition.dtype == "string":
                return None
            condition = self.target.build("Cast", [condition], {"to": "bool"}, 1).outputs[0]
        branches = {name: Cloner().graph(body) for name, body in node.bodies.items()}
        return _onnx_node("If", [condition], branches, node.outputs)

    def _lower_while(self, node: Node) -> dict[Value, Value] | None:
        """A Loop tests before it starts and at the end of its body, so the condition is cloned to both places."""
        condition, body, initial = node.bodies["cond"], node.bodies["body"], node.reads()
        if (condition.outputs[0].dtype, condition.outputs[0].shape or ()) != ("bool", ()):
            return None
        carried = [slot for slot, (old, new) in enumerate(zip(body.inputs, body.outputs)) if new is not old]
        results = dict(zip(node.outputs, initial))  # right for the values that the loop never changes
        if not any(node.outputs[slot].readers for slot in carried):
            return results

        # The editor finds the nodes of the first test from their result, as it does for any new operand.
        trip_limit, first_test = Value.of(np.array(_NO_TRIP_LIMIT)), _inlined(condition, initial).result
        operands = [trip_limit, first_test, *(initial[slot] for slot in carried)]
        bodies = {"body": _loop_body(body, condition, initial, carried)}
        return results | _onnx_node("Loop", operands, bodies, [node.outputs[slot] for slot in carried])


def _loop_body(body: Graph, condition: Graph, initial: Sequence[Value], carried: Sequence[int]) -> Graph:
    """A While's body as that of a Loop. It passes on only the carried slots, and reads the others from outside."""
    invariants = {old: first for old, new, first in zip(body.inputs, body.outputs, initial) if new is old}
    clone = Cloner(invariants).graph(body)
    next_test = _inlined(condition, clone.outputs)
    iteration, last_test = Value("iteration", "int64", ()), Value("go_on", "bool", ())  # ONNX passes these first
    clone.inputs = [iteration, last_test, *(clone.inputs[slot] for slot in carried)]
    clone.fill([*clone.nodes, *next_test.nodes], [next_test.result, *(clone.outputs[slot] for slot in carried)])
    return clone


class _Test(NamedTuple):
    result: Value
    nodes: list[Node]  # the detached nodes that compute it


def _inlined(condition: Graph, arguments: Sequence[Value]) -> _Test:
    """A copy of a loop's condition that reads these arguments."""
    cloner = Cloner(dict(zip(condition.inputs, arguments)), blank=True)
    nodes = cloner.nodes(running_order(condition))
    return _Test(cloner[condition.outputs[0]], nodes)


def _onnx_node(
    op: str, operands: Sequence[Value], bodies: dict[str, Graph], replaced: Sequence[Value]
) -> dict[Value, Value]:
    """Build a node with these bodies, and map each of the replaced values to one of its outputs."""
    node = Node("onnx", op, list(operands), [Value(None, value.dtype, value.shape) for value in replaced])
    node.bodies = bodies
    return dict(zip(replaced, node.outputs))
