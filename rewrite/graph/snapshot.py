"""How a graph was wired at one moment. Rewrites change a node's inputs in place, and reports need the old ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rewrite.graph.nodes import Graph, Node, Value


class Snapshot(NamedTuple):
    inputs: Sequence[Value] = ()
    outputs: Sequence[Value] = ()
    operands: Mapping[Node, Sequence[Value | None]] = {}
    body_results: Mapping[Node, Mapping[str, Sequence[Value]]] = {}

    @classmethod
    def of(cls, graph: Graph) -> "Snapshot":
        operands = {node: tuple(node.inputs) for node in graph.walk()}
        results = {node: {name: body.outputs for name, body in node.bodies.items()} for node in operands if node.bodies}
        return cls(list(graph.inputs), graph.outputs, operands, results)

    def values(self) -> set[Value]:
        """All that the graph takes, reads, computes or gives."""
        inner = (value for node, inputs in self.operands.items() for value in (*inputs, *node.outputs) if value)
        return {*self.inputs, *self.outputs, *inner}
