"""A checker of the IR's invariants, which tests run after every firing. docs/architecture.md lists them."""

from collections import Counter
from collections.abc import Iterator

import networkx as nx

from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value


def violations(model: Model) -> list[str]:
    """Describe each way in which the model breaks an invariant. A sound model gives an empty list."""
    in_flow = dict.fromkeys(vertex.graph for vertex in model.flow if isinstance(vertex, Node))
    # Some graphs, such as that of the kept values, are only a sink that reads the top level.
    observers = [graph for graph in in_flow if graph and not (graph.nodes or graph.owner or graph is model.graph)]
    graphs = [model.graph, *observers, *(body for node in model.graph.walk() for body in node.bodies.values())]
    nodes = [node for graph in graphs for node in (*graph.nodes, graph.sink)]
    homes = {value: graph for graph in graphs for value in graph.inputs}
    found = [*_structure(graphs), *_definitions(graphs), *_edges(model, nodes)]
    found += (problem for node in nodes for problem in _reads(model, node, homes))
    if not nx.is_directed_acyclic_graph(model.flow.digraph):
        found.append(f"there is a cycle through {nx.find_cycle(model.flow.digraph)[0][0]}")
    return found


def _structure(graphs: list[Graph]) -> Iterator[str]:
    for graph in graphs:
        for node in (*graph.nodes, graph.sink):
            if node.graph is not graph:
                yield f"{node} does not point to the graph that holds it"
            if any(body.owner is not node for body in node.bodies.values()):
                yield f"a body of {node} does not point to its owner"
            if any(value.producer is not node for value in node.outputs):
                yield f"an output of {node} does not point to its producer"


def _definitions(graphs: list[Graph]) -> Iterator[str]:
    """Single assignment: a value is one graph's input, one node's output, or a constant."""
    inputs = [value for graph in graphs for value in graph.inputs]
    outputs = [value for graph in graphs for node in graph.nodes for value in node.outputs]
    for value, count in Counter([*inputs, *outputs]).items():
        if count + (value.tensor is not None) > 1:
            yield f"{value} is defined more than once"


def _edges(model: Model, nodes: list[Node]) -> Iterator[str]:
    """The use lists and the networkx graph must say what the nodes' own inputs and outputs say."""
    flow = model.flow.digraph
    slots = [(value, node, slot) for node in nodes for slot, value in enumerate(node.inputs) if value]
    slots += [(value, node, ~slot) for node in nodes for slot, value in enumerate(node.control_inputs)]
    values = {value for value, _, _ in slots} | {value for node in nodes for value in node.outputs}
    uses = {(value, *use) for value in values for use in value.uses()}
    for value, node, slot in uses ^ set(slots):
        yield f"the use list of {value} disagrees with input {slot} of {node}"
    for vertex in set(flow) ^ {*nodes, *values}:
        yield f"{vertex} is in only one of the graphs and the dataflow"
    edges: set[tuple[object, object]] = {(value, node) for value, node, _ in slots}
    edges |= {(node, value) for node in nodes for value in node.outputs}
    edges |= {(body.sink, node) for node in nodes for body in node.bodies.values()}
    backward = {(source, target) for target, sources in flow.pred.items() for source in sources}
    for source, target in (edges ^ set(flow.edges)) | (edges ^ backward):
        yield f"the dataflow is wrong about an edge from {source} to {target}"


def _reads(model: Model, node: Node, homes: dict[Value, Graph]) -> Iterator[str]:
    """What a node reads must be defined in its own graph or one around it, and come no later in the order."""
    scopes, graph = [model.graph], node.graph
    while graph:
        scopes.append(graph)
        graph = graph.owner.graph if graph.owner else None
    for value in node.reads():
        producer = value.producer
        home = producer.graph if producer else homes.get(value)
        if (producer or home) and home not in scopes:
            yield f"{node} reads {value}, which is not defined in its scope"
        elif not (producer or home or value.tensor or value.source is not None):
            yield f"{node} reads {value}, which nothing defines"
        if producer and producer.order > node.order:
            yield f"{node} is ordered before {producer}, which it reads"
