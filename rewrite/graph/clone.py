"""Cloning nodes, graphs and whole models. Clones share their tensors with the originals."""

from collections.abc import Iterable, Mapping
from copy import copy

from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value


class Cloner:
    """Makes clones that are not yet part of any model.

    `values` maps each original to the value that clones read in its place, and grows as outputs are cloned. A value
    that is not in it is read as it is. With `blank`, cloned outputs have no name or type, for clones whose inputs
    are not like the originals'.
    """

    def __init__(self, values: Mapping[Value, Value] = {}, blank: bool = False) -> None:
        self.values, self._blank = dict(values), blank

    def __getitem__(self, value: Value) -> Value:
        return self.values.get(value, value)

    def node(self, node: Node) -> Node:
        return self.nodes([node])[0]

    def nodes(self, nodes: Iterable[Node]) -> list[Node]:
        """Clone nodes that may read each other, in any order."""
        originals = list(nodes)
        for value in (value for node in originals for value in node.outputs):
            self.values[value] = Value("" if value.is_omitted else None) if self._blank else clone_value(value)
        return list(map(self._node, originals))

    def graph(self, graph: Graph) -> Graph:
        """Clone a graph. Its inputs are cloned too, unless `values` already maps them."""
        clone = Graph(graph.source)
        self.values.update({value: clone_value(value) for value in graph.inputs if value not in self.values})
        clone.inputs, sink = [self[value] for value in graph.inputs], graph.sink
        nodes = self.nodes(graph.nodes)
        clone.fill(nodes, [value and self[value] for value in sink.inputs], [self[v] for v in sink.control_inputs])
        clone.sink.order = sink.order
        return clone

    def _node(self, node: Node) -> Node:
        inputs, outputs = [value and self[value] for value in node.inputs], [self[value] for value in node.outputs]
        clone = Node(node.dialect, node.op, inputs, outputs, node.attributes, node.name, node.source)
        clone.control_inputs, clone.order = [self[value] for value in node.control_inputs], node.order
        if node.bodies:
            clone.bodies = {name: self.graph(body) for name, body in node.bodies.items()}
        return clone


def clone_value(value: Value) -> Value:
    """A value like this one, without a producer or readers."""
    clone = Value(value.name, value.dtype, value.shape)
    clone.tensor, clone.contents, clone.source = value.tensor, value.contents, value.source
    return clone


def counterparts(model: Model, clone: Model) -> dict[Value, Value]:
    """Map each value that a node of the model computes to that of a clone, which must not have changed yet."""
    pairs = zip(model.graph.walk(), clone.graph.walk())
    return {value: other for node, cloned in pairs for value, other in zip(node.outputs, cloned.outputs)}


def clone_model(model: Model, replacing: Mapping[Value, Value] = {}) -> Model:
    """A model that can be rewritten while this one stays as it is. `replacing` gives it other constants or inputs."""
    leaves = [vertex for vertex in model.flow if isinstance(vertex, Value) and vertex.producer is None]
    cloner = Cloner({value: clone_value(value) for value in (*leaves, *model.defaults.values())} | dict(replacing))
    clone = Model(copy(model.format), cloner.graph(model.graph), [cloner[value] for value in model.kept.outputs])
    clone.defaults = {cloner[value]: cloner[default] for value, default in model.defaults.items()}
    clone.name, clone.folded, clone.notes = model.name, model.folded, list(model.notes)
    return clone
