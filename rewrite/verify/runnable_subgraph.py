"""Which values can be compared when a model holds operators that ONNX Runtime does not have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx

from rewrite.dialects.base import Dialect
from rewrite.dialects.onnx.schemas import schema
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.onnx.functions import callee
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.graph.order import reads_with_bodies
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface


class RunnableSubgraph(NamedTuple):
    """The values to compare, and what had to be left out."""

    names: Sequence[str] | None  # None if both models can run in full
    left_out: list[str]  # a description of each output that is not compared

    def cut(self, model: Model, dialects: Mapping[str, Dialect]) -> Model:
        """The model cut down to these values."""
        if self.names is None:
            return model
        clone = clone_model(model)
        Interface(outputs=self.names).apply(Editor(clone, dialects))
        return clone


def runnable_subgraph(before: Model, after: Model, dialects: Mapping[str, Dialect]) -> RunnableSubgraph:
    """Choose the values to compare.

    These are the outputs that need no missing operator, and the inputs of blocked nodes that have the same name in both
    models.
    """
    blocked = _blocked(before, dialects) | _blocked(after, dialects)
    if not blocked:
        return RunnableSubgraph(None, [])
    names, left_out = [], []
    for pair in zip(before.graph.outputs, after.graph.outputs):
        if op := next((blocked[value.producer] for value in pair if value.producer in blocked), None):
            left_out.append(f"{pair[0]}, as it depends on {op}, which ONNX Runtime does not have")
        else:
            names.append(str(pair[0].name))
    in_both = _computable(before, blocked) & _computable(after, blocked)
    names += [
        value.name for node in blocked for value in reads_with_bodies(node) if value.name and value.name in in_both
    ]
    return RunnableSubgraph(list(dict.fromkeys(names)), left_out)


def _blocked(model: Model, dialects: Mapping[str, Dialect]) -> dict[Node, str]:
    """The top-level nodes that cannot run, each with the operator that is to blame."""
    functions = model.format.functions if isinstance(model.format, OnnxFormat) else {}

    def is_foreign(node: Node) -> bool:
        if node.dialect != "onnx":
            return dialects[node.dialect].operator(node.op) is None
        return schema(node.op) is None and not (functions and node.source and callee(node.source) in functions)

    foreign = {node: node.op for node in model.graph.walk() if is_foreign(node)}
    foreign |= {node: foreign[inner] for node in model.graph.nodes for inner in node.inner_nodes() if inner in foreign}
    blame: dict[Any, str] = dict(foreign)
    for layer in nx.bfs_layers(model.flow, list(foreign)):
        for vertex in (vertex for vertex in layer if vertex not in foreign):
            blame[vertex] = next(blame[earlier] for earlier in model.flow.predecessors(vertex) if earlier in blame)
    return {node: blame[node] for node in model.graph.nodes if node in blame}


def _computable(model: Model, blocked: Mapping[Node, str]) -> set[str | None]:
    values = model.values()
    uses = Counter(value.name for value in values)  # layers that work in place share a name
    return {v.name for v in values if v.producer and v.producer not in blocked and uses[v.name] == 1}
