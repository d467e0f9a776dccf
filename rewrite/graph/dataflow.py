"""The edges of a model, across all of its nested graphs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import networkx as nx

from rewrite.graph.nodes import Graph, Node, Value

_NO_DATA: dict[Any, Any] = {}


class Dataflow(nx.DiGraph):
    """A bipartite networkx graph: a node points to its outputs, and a value to the nodes that read it.

    A value's row of the adjacency is `value.readers` itself, which spares the matcher a look-up.
    Change it through the methods here alone. They fill in networkx's tables directly, as `add_edge` is
    several times slower.
    """

    _succ: dict[Any, dict]
    _pred: dict[Any, dict]
    _node: dict[Any, dict]

    def insert(self, node: Node, graph: Graph) -> None:
        """Add a node whose bodies are complete. Inserting `graph.sink` completes a graph."""
        node.graph = graph
        if node is not graph.sink:
            graph.nodes[node] = None
        self._node[node] = _NO_DATA
        self._pred[node] = {}
        self._succ[node] = dict.fromkeys(node.outputs, _NO_DATA)
        for value in node.outputs:
            self._node[value], self._succ[value], self._pred[value] = _NO_DATA, value.readers, {node: _NO_DATA}
        for slot, read in enumerate(node.inputs):
            if read is not None:
                self._connect(read, node, slot)
        for slot, read in enumerate(node.after):
            self._connect(read, node, ~slot)
        for body in node.bodies.values():
            body.owner = node

    def rewire(self, node: Node, inputs: Iterable[Value | None], after: Iterable[Value] = ()) -> None:
        """Give an inserted node, or a sink, other inputs and control edges."""
        assert node.graph
        self._disconnect(node)
        node.inputs, node.after, node.stale = list(inputs), list(after), True
        self.insert(node, node.graph)

    def redirect(self, old: Value, new: Value, sparing: Collection[Node] = ()) -> list[Node]:
        """Make the readers of old read new, and return them."""
        moved = [reader for reader in old.readers if reader not in sparing]
        for reader in moved:
            del self._pred[reader][old]
            for slot in old.readers.pop(reader):
                if slot >= 0:
                    reader.inputs[slot] = new
                else:
                    reader.after[~slot] = new  # type: ignore[index]
                self._connect(new, reader, slot)
            reader.stale = True
        self._drop_if_idle(old)
        if new.producer:
            _keep_order(moved, new.producer.order)
        return moved

    def delete(self, node: Node) -> None:
        """Remove a node whose outputs nothing reads. It keeps its inputs, for the log."""
        assert node.graph
        for body in node.bodies.values():
            for inner in [body.sink, *reversed(body.nodes)]:
                self.delete(inner)
        self._disconnect(node)
        node.graph.nodes.pop(node, None)
        node.graph = None
        vertex: object
        for vertex in (node, *node.outputs):
            del self._node[vertex], self._succ[vertex], self._pred[vertex]

    def constants(self) -> list[Value]:
        """The constants that something reads."""
        return [vertex for vertex in self._node if type(vertex) is Value and vertex.tensor and vertex.readers]

    def _connect(self, value: Value, reader: Node, slot: int) -> None:
        if value not in self._node:
            self._node[value], self._succ[value], self._pred[value] = _NO_DATA, value.readers, _NO_DATA
        slots = value.readers.get(reader)
        if slots is None:
            value.readers[reader] = self._pred[reader][value] = {slot: None}
        else:
            slots[slot] = None

    def _disconnect(self, node: Node) -> None:
        for value in self._pred[node]:
            del value.readers[node]
            self._drop_if_idle(value)

    def _drop_if_idle(self, value: Value) -> None:
        if value.producer is None and not value.readers and value in self._node:
            del self._node[value], self._succ[value], self._pred[value]


def followers(node: Node) -> Iterator[Node]:
    """The nodes that directly depend on this one. A body's owner follows its sink."""
    for value in node.outputs:
        yield from value.readers
    if node.graph and node is node.graph.sink and node.graph.owner:
        yield node.graph.owner


def depends_on(values: Iterable[Value], targets: Collection[Node]) -> bool:
    """Whether computing the values needs one of the target nodes."""
    earliest = min(node.order for node in targets)
    pending = [value.producer for value in values]
    seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen or (node.graph and node.order < earliest):
            continue
        if node in targets:
            return True
        seen.add(node)
        pending += [value.producer for value in node.reads()]
        pending += [body.sink for body in node.bodies.values()]
    return False


def _keep_order(nodes: list[Node], least: int) -> None:
    pending = [node for node in nodes if node.order < least]
    while pending:
        node = pending.pop()
        if node.order < least:
            node.order = least
            pending += followers(node)
