"""Some nodes of a model, as a model of their own."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from rewrite.backends.base import Arrays
from rewrite.frontends.onnx.annotations import is_stored
from rewrite.graph import sizes
from rewrite.graph.clone import Cloner, clone_value
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import reads_with_bodies
from rewrite.graph.tensor import type_name


class Case(NamedTuple):
    """A model with inputs to run it on."""

    model: Model
    feed: Arrays


def free_values(nodes: Sequence[Node]) -> list[Value]:
    """The values that the nodes read and neither they nor their bodies define."""
    parts = [part for node in nodes for part in (node, *node.inner_nodes())]
    defined = {value for part in parts for value in part.outputs}
    defined.update(value for part in parts for body in part.bodies.values() for value in body.inputs)
    return [
        value for value in dict.fromkeys(v for node in nodes for v in reads_with_bodies(node)) if value not in defined
    ]


def is_constant(value: Value) -> bool:
    return value.tensor is not None or is_stored(value)


def excerpt(model: Model, nodes: Sequence[Node], inputs: Mapping[Value, np.ndarray], outputs: Sequence[Value]) -> Case:
    """A copy of the nodes, which may be detached, in the model's format. What else they read must be constant.

    Sizes that are dynamic in the model stay so, as a runtime may fail on just those.
    """
    cloner = Cloner({value: clone_value(value) for value in free_values(nodes) if value not in inputs})
    graph = Graph()
    for slot, (value, array) in enumerate(inputs.items()):
        shape = tuple(sizes.unknown() for _ in array.shape) if value.shape is None else value.shape
        graph.inputs.append(Value(f"input{slot}", value.dtype or type_name(array.dtype), shape))
    cloner.values.update(zip(inputs, graph.inputs))
    clones = cloner.nodes(nodes)
    for order, clone in enumerate(clones):
        clone.order = order
    for slot, value in enumerate(outputs):
        cloner[value].name, cloner[value].source = f"output{slot}", None
    graph.fill(clones, [cloner[value] for value in outputs])
    result = Model(copy(model.format), graph)
    result.folded = model.folded
    return Case(result, {str(value.name): array for value, array in zip(graph.inputs, inputs.values())})
