from collections.abc import Sequence

import numpy as np

from rewrite.engine import Step
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import in_order
from rewrite.ops.tensorflow.signatures import IFS


class CarryBodies(Step):
    """Lowers TensorFlow's If and While, whose bodies the rules have lowered, to If and Loop."""

    name = "bodies"

    def visit(self, node: Node) -> bool:
        if not node.bodies:
            return False
        return self._if(node) if node.op in IFS else self._while(node)

    def _if(self, node: Node) -> bool:
        truth = self._truth(node.reads()[0])
        if truth is None or not node.is_read():
            return False
        results = self._successor(node, "If", [truth], node.outputs, dict(node.bodies))
        return self.engine.replace(self.name, node, results, may_grow=True)

    def _while(self, node: Node) -> bool:
        """A Loop tests before it starts and at the end of its body, so the condition is copied to both places."""
        test, body, firsts = node.bodies["cond"], node.bodies["body"], node.reads()
        if (test.outputs[0].dtype, test.outputs[0].shape or ()) != ("bool", ()):
            return False
        nexts = [first if new is old else new for first, old, new in zip(firsts, body.inputs, body.outputs)]
        slots = [slot for slot, (old, new) in enumerate(zip(body.inputs, body.outputs)) if new is not old]
        results = dict(zip(node.outputs, firsts))
        if any(node.outputs[slot].readers for slot in slots):
            again, copies = self._copy(test, nexts)
            for copy in copies:
                copy.order = body.sink.order
                self.model.flow.insert(copy, body)
            self.model.flow.rewire(body.sink, [*again, *(nexts[slot] for slot in slots)])
            body.inputs = [
                Value("iteration", "int64", ()),
                Value("go_on", "bool", ()),
                *(body.inputs[s] for s in slots),
            ]
            operands = [Value.of(np.array(2**63 - 1)), *self._copy(test, firsts)[0], *(firsts[slot] for slot in slots)]
            results |= self._successor(node, "Loop", operands, [node.outputs[slot] for slot in slots], {"body": body})
        return self.engine.replace(self.name, node, results, may_grow=True)

    def _truth(self, condition: Value) -> Value | None:
        if condition.dtype == "bool" and not condition.shape:
            return condition
        if condition.shape != () or condition.dtype == "string":
            return None
        return self.engine.dialects["onnx"].build("Cast", [condition], {"to": "bool"}, 1).outputs[0]

    def _successor(
        self, node: Node, op: str, operands: list[Value], old: Sequence[Value], bodies: dict[str, Graph]
    ) -> dict[Value, Value]:
        """An ONNX node that takes these bodies over."""
        new = Node("onnx", op, list(operands), [Value() for _ in old])
        new.bodies = bodies
        node.bodies = {name: body for name, body in node.bodies.items() if name not in bodies}
        for before, after in zip(old, new.outputs):
            after.dtype, after.shape = before.dtype, before.shape
        return dict(zip(old, new.outputs))

    def _copy(self, graph: Graph, arguments: Sequence[Value]) -> tuple[list[Value], list[Node]]:
        """The graph's results for these arguments, and the uninserted nodes that compute them."""
        return self._copy_nodes(graph, dict(zip(graph.inputs, arguments)))

    def _copy_nodes(self, graph: Graph, twins: dict[Value, Value]) -> tuple[list[Value], list[Node]]:
        copies = []
        for node in in_order(graph):
            twins |= {value: Value(None, value.dtype) for value in node.outputs}
            inputs = [value and twins.get(value, value) for value in node.inputs]
            copy = Node(node.dialect, node.op, inputs, [twins[value] for value in node.outputs], node.attributes)
            copy.bodies = {name: self._copy_body(body, twins) for name, body in node.bodies.items()}
            copies.append(copy)
        return [twins.get(value, value) for value in graph.outputs], copies

    def _copy_body(self, body: Graph, twins: dict[Value, Value]) -> Graph:
        twin = Graph()
        twin.inputs = [Value(value.name, value.dtype, value.shape) for value in body.inputs]
        results, copies = self._copy_nodes(body, twins | dict(zip(body.inputs, twin.inputs)))
        twin.sink.inputs = list(results)
        for node in (*copies, twin.sink):
            self.model.flow.insert(node, twin)
        return twin
