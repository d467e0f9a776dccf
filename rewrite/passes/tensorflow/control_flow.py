"""Lowering TensorFlow's structured control flow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewrite.dialects.tensorflow.signatures import CASES, IFS, REPEAT
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import detached_nodes, running_order
from rewrite.passes.tensorflow.bodies import BuildingPass, with_bodies

_NO_TRIP_LIMIT = 2**63 - 1


class LowerControlFlow(BuildingPass):
    """Lowers TensorFlow's If and While, whose bodies the rules have lowered, to If and Loop."""

    name = "bodies"

    def visit(self, node: Node) -> bool:
        if node.op in CASES or not node.bodies or not node.is_read():
            return False
        lower = self._lower_if if node.op in IFS else self._lower_repeat if node.op == REPEAT else self._lower_while
        results = lower(node)
        return bool(results and self.replace(node, results, may_grow=True))

    def _lower_if(self, node: Node) -> dict[Value, Value] | None:
        condition = node.reads()[0]
        if condition.dtype != "bool" or condition.shape:
            if condition.shape != () or condition.dtype == "string":
                return None
            condition = self.build("Cast", condition, to="bool")
        branches = {name: Cloner().graph(body) for name, body in node.bodies.items()}
        return _onnx_node("If", [condition], branches, node.outputs)

    def _lower_repeat(self, node: Node) -> dict[Value, Value] | None:
        body, (count, *initial) = node.bodies["body"], node.reads()
        iteration, go_on = _loop_inputs()
        step = self.build("Cast", iteration, to="int32")
        clone = Cloner({body.inputs[0]: step}).graph(body)
        clone.inputs = [iteration, go_on, *clone.inputs[1:]]
        clone.fill([*detached_nodes([step]), *clone.nodes], [go_on, *clone.outputs])
        operands = [self.build("Cast", count, to="int64"), Value.of(np.array(True)), *initial]
        return _onnx_node("Loop", operands, {"body": clone}, node.outputs)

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
    clone.inputs = [*_loop_inputs(), *(clone.inputs[slot] for slot in carried)]
    clone.fill([*clone.nodes, *next_test.nodes], [next_test.result, *(clone.outputs[slot] for slot in carried)])
    return clone


def _loop_inputs() -> tuple[Value, Value]:
    """What a Loop passes to its body before the carried values."""
    return Value("iteration", "int64", ()), Value("go_on", "bool", ())


class _Test(NamedTuple):
    result: Value
    nodes: list[Node]  # the detached nodes that compute it


def _inlined(condition: Graph, arguments: Sequence[Value]) -> _Test:
    """A copy of a loop's condition that reads these arguments."""
    cloner = Cloner(dict(zip(condition.inputs, arguments)), blank=True)
    nodes = cloner.nodes(running_order(condition))
    return _Test(cloner[condition.outputs[0]], nodes)


def _onnx_node(
    op: str, operands: Sequence[Value | None], bodies: dict[str, Graph], replaced: Sequence[Value]
) -> dict[Value, Value]:
    """Build a node with these bodies, and map each of the replaced values to one of its outputs."""
    return dict(zip(replaced, with_bodies("onnx", op, operands, bodies, replaced).outputs))
