"""Folding TensorFlow 1's conditions on constants."""

from collections.abc import Collection

import networkx as nx
import numpy as np

from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.rewriting.rewriter import Pass

Vertex = Node | Value


class FoldSwitches(Pass):
    """Removes the side of a Switch that a constant rules out, up to the Merges where the two sides meet."""

    name = "switches"

    def start(self) -> None:
        # What must not be removed, and why. Many Switches may lead to one obstacle, and only the first walks that far.
        self._needed: dict[Vertex, str] = {}

    def finish(self) -> None:
        self._needed.clear()

    def visit(self, node: Node) -> bool:
        if node.op != "Switch" or node.control_inputs:
            return False
        data, predicate = node.reads()
        if predicate.tensor is None or predicate.tensor.nbytes != 1:
            return False
        side = int(predicate.tensor.array().any())
        replacements = {node.outputs[side]: data}
        try:
            dead = self._unreachable(node.outputs[1 - side])
            merges = self._surviving_merges(dead)
        except Declined as cause:
            self.decline(node, cause)
            return False
        for merge in merges:
            live = {
                slot: value and replacements.get(value, value)
                for slot, value in enumerate(merge.inputs)
                if value not in dead
            }
            replacements.update(zip(merge.outputs, _narrowed(merge, live)))
        dead_nodes = [vertex for vertex in dead if isinstance(vertex, Node)]
        return bool(self.replace(node, replacements, deleted=[node, *merges, *dead_nodes]))

    def _unreachable(self, start: Value) -> "nx.DiGraph[Vertex]":
        """What never runs if this value never arrives, with edges from cause to effect. Raises Declined."""
        dead: nx.DiGraph[Vertex] = nx.DiGraph()
        dead.add_node(start)
        pending: list[Vertex] = [start]
        while pending:
            vertex = pending.pop()
            if vertex in self._needed:
                raise self._obstacle(dead, vertex, self._needed[vertex])
            if isinstance(vertex, Node) and vertex.graph and vertex is vertex.graph.sink:
                raise self._obstacle(dead, vertex, "an output lies on the side that is not taken")
            for later in self.model.flow.digraph.successors(vertex):
                # A Merge runs as long as one of its inputs arrives. Any other node needs them all.
                causes = [vertex]
                if isinstance(later, Node) and later.op == "Merge":
                    causes += filter(None, later.inputs)
                if later not in dead and all(cause in dead for cause in causes):
                    dead.add_edges_from((cause, later) for cause in causes)
                    pending.append(later)
        return dead

    def _surviving_merges(self, dead: "nx.DiGraph[Vertex]") -> list[Node]:
        """The Merges that lose some of their inputs, in running order. Raises Declined if one cannot."""
        lost = {
            reader: value
            for value in dead
            if isinstance(value, Value)
            for reader in value.readers
            if reader not in dead
        }
        for merge, value in lost.items():
            if merge.control_inputs or (merge.outputs[1].readers and _count_live(merge, dead) > 1):
                raise self._obstacle(dead, value, "a Merge has control edges, or its value_index would change")
        return topological_sort(lost, lambda node: node in lost)

    def _obstacle(self, dead: "nx.DiGraph[Vertex]", vertex: Vertex, reason: str) -> Declined:
        """Remember that a vertex is needed, and with it each one whose loss alone would remove it."""
        start = next(iter(dead))
        dominators = nx.immediate_dominators(dead, start)
        while vertex is not start:
            self._needed[vertex] = reason
            vertex = dominators[vertex]
        self._needed[start] = reason
        return Declined(reason)


def _count_live(merge: Node, dead: Collection[Vertex]) -> int:
    return sum(value not in dead for value in merge.inputs)


def _narrowed(merge: Node, live: dict[int, Value | None]) -> list[Value]:
    """The outputs of a Merge that has only these inputs left, given by their old slots."""
    (slot, only), *others = live.items()
    if only and not others:
        return [only, Value.of(np.array(slot, np.int32))]
    return Node(merge.dialect, merge.op, list(live.values()), [Value(), Value()]).outputs
