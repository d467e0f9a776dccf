"""Removing TensorFlow's control edges."""

from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import renumber
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.rewriter import Pass

_REPORTS = ("Assert", "PrintV2")


class _EdgePass(Pass):
    """A pass that looks at the whole graph: before the rules run, and whenever they have nothing left to do."""

    def start(self) -> None:
        self.finish()

    def _keep(self, node: Node, control_inputs: list[Value]) -> None:
        """Drop all of the node's control inputs but these."""
        if len(control_inputs) < len(node.control_inputs):
            self.commit(Edit(node, updated={node: Update(node.inputs, control_inputs)}))


class DropNeedlessEdges(_EdgePass):
    """Removes the control edges that wait for nothing but computation, or for what the node's operands wait for."""

    name = "control"

    def finish(self) -> None:
        if not any(node.control_inputs or node.bodies for node in self.model.graph.nodes):
            return
        # Each effect, and each side of a Switch, has a bit. A value has the bits of all that it waits for.
        waits: dict[Value, int] = {}
        bits = 0
        for node in renumber(self.model.graph):
            for body in node.bodies.values():
                self._keep(body.sink, [value for value in body.sink.control_inputs if waits.get(value)])
            implied = 0
            for value in node.inputs if node.op != "Merge" else ():
                implied |= waits.get(value, 0) if value else 0
            self._keep(node, [value for value in node.control_inputs if waits.get(value, 0) & ~implied])
            for value in node.control_inputs:
                implied |= waits[value]
            if self._only_computes(node):
                waits.update(dict.fromkeys(node.outputs, implied))
                continue
            for value in node.outputs:
                waits[value] = 1 << bits | (0 if node.op == "Exit" else implied)
                bits += 1

    def _only_computes(self, node: Node) -> bool:
        if node.bodies:
            return self.dialect.is_removable(node)
        operator = self.dialect.operator(node.op)
        return node.op == "NoOp" or (operator is not None and operator.pure)


class DropAllEdges(_EdgePass):
    """Removes every control edge and Assert before lowering, since ONNX has neither."""

    name = "unorder"

    def finish(self) -> None:
        nodes = renumber(self.model.graph)
        graphs: list[Graph] = [self.model.graph, *(body for node in nodes for body in node.bodies.values())]
        for node in (*nodes, *(graph.sink for graph in graphs)):
            if node.graph:
                self._keep(node, [])
        for node in nodes:
            if node.graph and node.op in _REPORTS and not node.outputs[0].readers:
                self.model.note(f"{node.op} nodes were dropped, as ONNX has nothing like them.")
                self.commit(Edit(node, deleted=[node]))
        for node in nodes:
            if node.bodies and self.editor.is_dead(node):
                self.commit(Edit(node, deleted=[node]))
