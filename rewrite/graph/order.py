"""Putting nodes in an order in which they can run."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from rewrite.errors import InputError
from rewrite.graph.nodes import Graph, Node, Value

LAST = 1 << 62  # the order of a top-level sink


def reads_with_bodies(node: Node) -> list[Value]:
    """The values that a node reads, including those that its bodies read."""
    values = node.reads()
    for body in node.bodies.values():
        for inner in (*body.nodes, body.sink):
            values += reads_with_bodies(inner)
    return values


def topological_sort(nodes: Iterable[Node], included: Callable[[Node], object]) -> list[Node]:
    """The nodes and their included ancestors, each after those it reads and otherwise in the order given.

    It runs for every firing, on nodes that are not yet in the networkx graph, so it is written by hand.
    """
    done: dict[Node, None] = {}

    def waiting_for(node: Node) -> list[Node]:
        return [p for value in reads_with_bodies(node) if (p := value.producer) and p not in done and included(p)]

    for start in nodes:
        if start in done:
            continue
        if not (first := waiting_for(start)):
            done[start] = None
            continue
        path: dict[Node, Iterator[Node]] = {start: iter(first)}
        stack = [start]
        while stack:
            ancestor = next(path[stack[-1]], None)
            if ancestor is None:
                del path[stack[-1]]
                done[stack.pop()] = None
            elif ancestor in path:
                cycle = stack[stack.index(ancestor) :]
                raise InputError(f"the graph has a cycle: {', '.join(node.label for node in cycle[:10])}")
            elif ancestor not in done:
                path[ancestor] = iter(waiting_for(ancestor))
                stack.append(ancestor)
    return list(done)


def running_order(graph: Graph) -> list[Node]:
    """The graph's own nodes, ready to be written or run."""
    return topological_sort(sorted(graph.nodes, key=attrgetter("order", "serial")), graph.nodes.__contains__)


def detached_nodes(values: Iterable[Value]) -> list[Node]:
    """The nodes that compute these values and are in no graph yet, in topological order."""
    fresh = [p for value in values if (p := value.producer) and p.graph is None]
    return topological_sort(fresh, lambda node: node.graph is None) if fresh else []


def renumber(graph: Graph, sequence: list[Node] | None = None) -> list[Node]:
    """Number the nodes in running order, each body before its owner, and return them in that order."""
    sequence = [] if sequence is None else sequence
    for node in running_order(graph):
        for body in node.bodies.values():
            renumber(body, sequence)
        node.order = len(sequence)
        sequence.append(node)
    graph.sink.order = len(sequence) if graph.owner else LAST
    return sequence
