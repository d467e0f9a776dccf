"""The def-use edges of a model, across all of its nested graphs, as a networkx graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rewrite.graph.nodes import NOTHING, Graph, Node, Value
from rewrite.graph.order import LAST

if TYPE_CHECKING:
    import networkx as nx


class Dataflow:
    """A node points to its outputs, a value to its readers, and a body's sink to the node that owns the body.

    The edges are stored once, in the three tables of the networkx graph `digraph`. The methods here fill those
    directly, as `add_edge` is several times slower. Frontends call them to build a model, and after that only the
    editor does. The edge from a value to a reader holds the `slots` at which it is read, and a value's row of the
    adjacency is `value.readers` itself, which saves the matcher a look-up.
    """

    def __init__(self) -> None:
        self._node: dict[Any, Any] = {}
        self._succ: dict[Any, Any] = {}
        self._pred: dict[Any, Any] = {}

    @cached_property
    def digraph(self) -> nx.DiGraph[Any]:
        """The graph itself, for networkx's algorithms. It is read-only, and so are its attribute dicts.

        networkx takes longer to import than a small model takes to optimize, so it waits for its first algorithm.
        """
        import networkx as nx

        digraph: Any = nx.freeze(nx.DiGraph())
        digraph._node, digraph._succ, digraph._pred = self._node, self._succ, self._pred
        return digraph

    def __iter__(self) -> Iterator[Node | Value]:
        return iter(self._node)

    def __len__(self) -> int:
        return len(self._node)

    def __contains__(self, vertex: object) -> bool:
        return vertex in self._node

    def descendants(self, starts: Iterable[Node | Value]) -> set[Node | Value]:
        """These vertices, and all that depend on them."""
        return self._reached(list(starts), backward=False)

    def ancestors(self, ends: Iterable[Node | Value]) -> set[Node | Value]:
        """These vertices, and all that they depend on."""
        return self._reached(list(ends), backward=True)

    def _reached(self, starts: list[Node | Value], backward: bool) -> set[Node | Value]:
        if not starts:
            return set()
        import networkx as nx

        layers = nx.bfs_layers(self.digraph.reverse(copy=False) if backward else self.digraph, starts)
        return {vertex for layer in layers for vertex in layer}

    def insert_graph(self, graph: Graph) -> None:
        """Add the nodes and the sink of a filled graph."""
        if graph.owner is None:
            graph.sink.order = LAST
        for node in (*graph.nodes, graph.sink):
            self.insert(node, graph)

    def insert(self, node: Node, graph: Graph) -> None:
        """Add a node, with its bodies, to a graph."""
        node.graph = graph
        if node is not graph.sink:
            graph.nodes[node] = None
        self._node[node], self._pred[node], self._succ[node] = NOTHING, {}, dict.fromkeys(node.outputs, NOTHING)
        for value in node.outputs:
            self._node[value], self._succ[value], self._pred[value] = NOTHING, value.readers, {node: NOTHING}
        self._connect_inputs(node)
        for body in node.bodies.values():
            body.owner = node
            self.insert_graph(body)
            self._succ[body.sink][node] = self._pred[node][body.sink] = NOTHING

    def add_output(self, node: Node, value: Value) -> None:
        node.outputs.append(value)
        value.producer, node.stale, self._succ[node][value] = node, True, NOTHING
        self._node[value], self._succ[value], self._pred[value] = NOTHING, value.readers, {node: NOTHING}

    def rewire(self, node: Node, inputs: Iterable[Value | None], control_inputs: Iterable[Value] = ()) -> None:
        """Give a node, or a sink, other inputs and control inputs."""
        self._disconnect_inputs(node)
        node.inputs, node.control_inputs, node.stale = list(inputs), list(control_inputs), True
        self._connect_inputs(node)
        for value in node.reads():
            if value.producer:
                _raise_order([node], value.producer.order)

    def redirect(self, old: Value, new: Value, except_for: Collection[Node] = ()) -> list[Node]:
        """Replace the uses of `old` with `new`, and return the readers that changed."""
        moved = [reader for reader in old.readers if reader not in except_for]
        for reader in moved:
            del self._pred[reader][old]
            for slot in old.readers.pop(reader)["slots"]:
                if slot >= 0:
                    reader.inputs[slot] = new
                else:
                    reader.control_inputs[~slot] = new  # type: ignore[index]
                self._connect(new, reader, slot)
            reader.stale = True
        self._drop_if_isolated(old)
        if new.producer:
            _raise_order(moved, new.producer.order)
        return moved

    def delete(self, node: Node) -> None:
        """Remove a node, with its bodies. Its readers must go too. It keeps its inputs, for the log."""
        assert node.graph
        for body in node.bodies.values():
            for inner in [body.sink, *reversed(body.nodes)]:
                self.delete(inner)
        self._disconnect_inputs(node)
        node.graph.nodes.pop(node, None)
        node.graph = None
        vertex: object
        for vertex in (node, *node.outputs):
            del self._node[vertex], self._succ[vertex], self._pred[vertex]

    def constants(self) -> list[Value]:
        """The constants that something reads."""
        return [vertex for vertex in self._node if type(vertex) is Value and vertex.tensor and vertex.readers]

    def _connect_inputs(self, node: Node) -> None:
        for slot, value in enumerate(node.inputs):
            if value is not None:
                self._connect(value, node, slot)
        for slot, value in enumerate(node.control_inputs):
            self._connect(value, node, ~slot)

    def _connect(self, value: Value, reader: Node, slot: int) -> None:
        if value not in self._node:
            self._node[value], self._succ[value], self._pred[value] = NOTHING, value.readers, NOTHING
        edge = value.readers.get(reader)
        if edge is None:
            edge = _single_use(slot)
        elif len(edge["slots"]) == 1:
            edge = MappingProxyType({"slots": [*edge["slots"], slot]})
        else:
            edge["slots"].append(slot)
        value.readers[reader] = self._pred[reader][value] = edge

    def _disconnect_inputs(self, node: Node) -> None:
        predecessors = self._pred[node]
        for value in node.reads():
            if predecessors.pop(value, None):
                del value.readers[node]
                self._drop_if_isolated(value)

    def _drop_if_isolated(self, value: Value) -> None:
        if value.producer is None and not value.readers and value in self._node:
            del self._node[value], self._succ[value], self._pred[value]


@lru_cache(256)
def _single_use(slot: int) -> Mapping[str, Any]:
    return MappingProxyType({"slots": (slot,)})


def successors(node: Node) -> Iterator[Node]:
    """The nodes that directly depend on this one. That of a body's sink is the body's owner."""
    for value in node.outputs:
        yield from value.readers
    if node.graph and node is node.graph.sink and node.graph.owner:
        yield node.graph.owner


def depends_on(values: Iterable[Value], targets: Collection[Node]) -> bool:
    """Whether computing the values needs one of the target nodes.

    It runs for most firings, so it stops at nodes whose order puts them before every target.
    """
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


def _raise_order(nodes: list[Node], least: int) -> None:
    """Give the nodes, and all that depends on them, an order of at least this."""
    pending = [node for node in nodes if node.order < least]
    while pending:
        node = pending.pop()
        if node.order < least:
            node.order = least
            pending += successors(node)
            if node.graph and node.graph.owner:
                pending.append(node.graph.owner)
