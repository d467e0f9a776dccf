"""Folding TensorFlow 1's conditions on constants."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from rewrite.errors import Declined
from rewrite.graph.dataflow import Dataflow
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.rewriting.rewriter import Pass


class FoldSwitches(Pass):
    """Removes the side of a Switch that a constant rules out, up to the Merges where the two sides meet."""

    name = "switches"

    def visit(self, node: Node) -> bool:
        if node.op != "Switch" or node.control_inputs:
            return False
        data, predicate = node.reads()
        if predicate.tensor is None or predicate.tensor.nbytes != 1:
            return False
        side = int(predicate.tensor.array().any())
        dead = _unreachable(self.model.flow, node.outputs[1 - side])
        dead_nodes = [vertex for vertex in dead if isinstance(vertex, Node)]
        readers = dict.fromkeys(reader for vertex in dead if isinstance(vertex, Value) for reader in vertex.readers)
        merges = topological_sort(
            (reader for reader in readers if reader not in dead), (readers.keys() - dead).__contains__
        )
        replacements = {node.outputs[side]: data}
        try:
            if any(reader.graph and reader is reader.graph.sink for reader in readers):
                raise Declined("an output lies on the side that is not taken")
            for merge in merges:
                live = {
                    slot: value and replacements.get(value, value)
                    for slot, value in enumerate(merge.inputs)
                    if value not in dead
                }
                replacements.update(zip(merge.outputs, _narrowed(merge, live)))
        except Declined as cause:
            self.decline(node, cause)
            return False
        return bool(self.replace(node, replacements, deleted=[node, *merges, *dead_nodes]))


def _unreachable(flow: Dataflow, start: Value) -> dict[Node | Value, None]:
    """What never runs if this value never arrives. A Merge still runs as long as one of its inputs arrives."""
    dead: dict[Node | Value, None] = {start: None}

    def starved(vertex: Node | Value) -> Iterator[Node | Value]:
        for later in flow.successors(vertex):
            if not (isinstance(later, Node) and later.op == "Merge" and any(v and v not in dead for v in later.inputs)):
                yield later

    for _, vertex in nx.generic_bfs_edges(flow, start, starved):
        dead[vertex] = None
    return dead


def _narrowed(merge: Node, live: dict[int, Value | None]) -> list[Value]:
    """The outputs of a Merge that has only these inputs left, given by their old slots. Raises Declined."""
    if merge.control_inputs or (len(live) > 1 and merge.outputs[1].readers):
        raise Declined("a Merge has control edges, or its value_index would change")
    (slot, only), *others = live.items()
    if only and not others:
        return [only, Value.of(np.array(slot, np.int32))]
    return Node(merge.dialect, merge.op, list(live.values()), [Value(), Value()]).outputs
