"""Lowering TensorFlow's structured control flow."""

from collections.abc import Sequence

import numpy as np

from rewrite.dialects.tensorflow.signatures import IFS
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import running_order
from rewrite.rewriting.rewriter import Pass

_NO_TRIP_LIMIT = 2**63 - 1


class LowerControlFlow(Pass):
    """Lowers TensorFlow's If and While, whose bodies the rules have lowered, to If and Loop."""

    name = "bodies"

    def visit(self, node: Node) -> bool:
        if not node.bodies or not node.is_read():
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
        results = dict(zip(node.outputs, initial))  # right for the values that the loop never changes
        carried = [slot for slot, (old, new) in enumerate(zip(body.inputs, body.outputs)) if new is not old]
        if not any(node.outputs[slot].readers for slot in carried):
            return results

        invariants = {old: first for old, new, first in zip(body.inputs, body.outputs, initial) if new is old}
        step = Cloner(invariants).graph(body)
        again, tests = _inlined(condition, step.outputs)
        step.inputs = [Value("iteration", "int64", ()), Value("go_on", "bool", ()), *(step.inputs[s] for s in carried)]
        step.fill([*step.nodes, *tests], [again, *(step.outputs[slot] for slot in carried)])
        operands = [Value.of(np.array(_NO_TRIP_LIMIT)), _inlined(condition, initial)[0], *(initial[s] for s in carried)]
        return results | _onnx_node("Loop", operands, {"body": step}, [node.outputs[slot] for slot in carried])


def _inlined(condition: Graph, arguments: Sequence[Value]) -> tuple[Value, list[Node]]:
    """A loop condition's result for these arguments, and the detached nodes that compute it."""
    cloner = Cloner(dict(zip(condition.inputs, arguments)), blank=True)
    nodes = cloner.nodes(running_order(condition))
    return cloner[condition.outputs[0]], nodes


def _onnx_node(
    op: str, operands: Sequence[Value], bodies: dict[str, Graph], replaced: Sequence[Value]
) -> dict[Value, Value]:
    """Build a node with these bodies, and map each of the replaced values to one of its outputs."""
    node = Node("onnx", op, list(operands), [Value(None, value.dtype, value.shape) for value in replaced])
    node.bodies = bodies
    return dict(zip(replaced, node.outputs))
