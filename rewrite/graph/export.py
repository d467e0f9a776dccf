"""A model as a networkx graph of plain data, for users' own analyses."""

from collections.abc import Iterable, Iterator
from typing import Any

import networkx as nx

from rewrite.graph.dataflow import Dataflow
from rewrite.graph.names import Names
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.tensor import Tensor


def to_networkx(flow: Dataflow, graph: Graph) -> "nx.DiGraph[str]":
    """Copy the dataflow, with names for vertices. docs/python.md describes the result."""
    nodes, inputs, outputs = list(graph.walk()), set(graph.inputs), set(graph.outputs)
    values = dict.fromkeys([*graph.inputs, *graph.outputs, *(vertex for vertex in flow if isinstance(vertex, Value))])
    keys = _distinct_names([*(value for value in values if not value.is_omitted), *nodes])
    result: nx.DiGraph[str] = nx.DiGraph()
    for vertex, key in keys.items():
        if isinstance(vertex, Value):
            result.add_node(key, **_value_data(vertex), input=vertex in inputs, output=vertex in outputs)
        else:
            owner = vertex.graph.owner if vertex.graph else None
            result.add_node(key, **_node_data(vertex), owner=owner and keys[owner])
    for node in nodes:
        result.add_edges_from((keys[a], keys[b], {"slots": slots}) for a, b, slots in _edges(node) if b in keys)
    return result


def _distinct_names(vertices: Iterable[Value | Node]) -> dict[Value | Node, str]:
    """A vertex keeps its name if it is the first to have it. Made-up names avoid all of those."""
    firsts: dict[str | None, Value | Node] = {}
    listed = list(vertices)
    for vertex in listed:
        firsts.setdefault(vertex.name, vertex)
    names = Names(firsts)
    return {
        vertex: vertex.name
        if vertex.name and firsts[vertex.name] is vertex
        else names.claim(vertex.name or getattr(vertex, "op", "value"))
        for vertex in listed
    }


def _edges(node: Node) -> Iterator[tuple[Value | Node, Value | Node, list[int]]]:
    for body in node.bodies.values():
        yield from ((value, node, []) for value in body.sink.reads() if node not in value.readers)
    for value in dict.fromkeys(node.reads()):
        yield value, node, sorted(slot for slot in value.readers[node]["slots"] if slot >= 0)
    yield from ((node, value, [slot]) for slot, value in enumerate(node.outputs))


def _value_data(value: Value) -> dict[str, Any]:
    shape = None if value.shape is None else tuple(n if isinstance(n, int) else str(n) for n in value.shape)
    return {"kind": "value", "dtype": value.dtype, "shape": shape, "constant": value.tensor is not None}


def _node_data(node: Node) -> dict[str, Any]:
    attributes = {
        name: content.array().copy() if isinstance(content, Tensor) else content
        for name, content in node.attributes.items()
    }
    return {"kind": "node", "op": node.op, "attributes": attributes}
