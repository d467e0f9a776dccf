"""Topological sorting of the NodeDefs of a graph or function, with the back edges of loops removed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import networkx as nx

from rewrite.errors import InputError
from rewrite.frontends.tensorflow.library import CONTROL, Reference
from rewrite.frontends.tensorflow.messages import Message

Edges = dict[str, list[Reference | None]]  # each node's inputs, with None for a back edge


def by_name(nodes: Iterable[Message]) -> dict[str, Message]:
    found: dict[str, Message] = {}
    for node in nodes:
        if not node.name or not node.op:
            raise InputError(f"node {node.name or len(found) + 1} lacks a name or an operator")
        if node.name in found:
            raise InputError(f"two nodes are named {node.name}")
        found[node.name] = node
    return found


def sorted_edges(
    nodes: dict[str, Message],
    parse: Callable[[str], Reference | None],
    arguments: Collection[str] = (),
    wanted: Iterable[str] | None = None,
) -> Edges:
    """Each node's inputs, with the nodes in topological order.

    With `wanted`, only those nodes and their ancestors are included.
    """
    edges: Edges = {}
    pending = list(nodes if wanted is None else wanted)
    while pending:
        if (name := pending.pop()) in nodes and name not in edges:
            edges[name] = references = list(map(parse, nodes[name].input))
            for text, reference in zip(nodes[name].input, references):
                if reference is None or not (reference.node in nodes or reference.node in arguments):
                    raise InputError(f"{name} reads {text}, which no node defines")
                pending.append(reference.node)
    edges = {name: edges[name] for name in nodes if name in edges}
    _cut_loops(nodes, edges)

    before = {name: [edge.node for edge in inputs if edge and edge.node in edges] for name, inputs in edges.items()}
    places = {name: place for place, name in enumerate(edges)}
    if all(places[earlier] < places[name] for name in edges for earlier in before[name]):
        return edges
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(before)
    graph.add_edges_from((earlier, name) for name in before for earlier in before[name])
    try:
        return {name: edges[name] for name in nx.topological_sort(graph)}
    except nx.NetworkXUnfeasible:
        cycle = [name for name, _ in nx.find_cycle(graph)]
        raise InputError(f"the graph has a cycle: {', '.join(cycle[:10])}") from None


def _cut_loops(nodes: dict[str, Message], edges: Edges) -> None:
    """Remove each loop's back edges, and give its Exits control edges so that they still need the whole loop."""

    def frame(name: str) -> bytes | None:
        for _ in range(4):  # Exit, Switch, Merge, Enter
            if nodes[name].op in ("Enter", "RefEnter") and "frame_name" in nodes[name].attr:
                return nodes[name].attr["frame_name"].s
            name = next((edge.node for edge in edges[name] if edge and edge.node in edges), name)
        return None

    ends = defaultdict(list)
    for name, inputs in edges.items():
        for slot, edge in enumerate(inputs if nodes[name].op in ("Merge", "RefMerge") else ()):
            if edge and edge.slot == 0 and edge.node in nodes and nodes[edge.node].op.endswith("NextIteration"):
                inputs[slot] = None
                ends[frame(name)].append(Reference(edge.node, CONTROL))
    for name, inputs in edges.items():
        if nodes[name].op in ("Exit", "RefExit"):
            inputs += ends[frame(name)]
