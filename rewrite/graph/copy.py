"""A second model that can be rewritten while the first stays as it is. The two share their tensors."""

from copy import copy

from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value


def copy_model(model: Model) -> Model:
    twin = Model(copy(model.format))
    values: dict[Value, Value] = {}

    def value_for(value: Value) -> Value:
        if value not in values:
            values[value] = new = copy(value)
            new.producer, new.readers = None, {}
        return values[value]

    def node_for(node: Node) -> Node:
        inputs = [value and value_for(value) for value in node.inputs]
        new = Node(
            node.dialect, node.op, inputs, [*map(value_for, node.outputs)], node.attributes, node.name, node.source
        )
        new.after, new.order = [*map(value_for, node.after)], node.order
        new.bodies = {name: fill(Graph(), body) for name, body in node.bodies.items()}
        return new

    def fill(graph: Graph, original: Graph) -> Graph:
        graph.source, graph.inputs = original.source, [*map(value_for, original.inputs)]
        graph.sink = node_for(original.sink)
        for node in [*map(node_for, original.nodes), graph.sink]:
            twin.flow.insert(node, graph)
        return graph

    fill(twin.graph, model.graph)
    twin.flow.rewire(twin.kept.sink, map(value_for, model.kept.outputs))
    twin.defaults = {value_for(value): value_for(default) for value, default in model.defaults.items()}
    twin.folded, twin.notes = model.folded, list(model.notes)
    return twin
