"""Which values can be compared when a model holds operators that ONNX Runtime cannot run."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx

from rewrite.backends.base import Backend, CannotLoad
from rewrite.backends.onnxruntime import newest_opset
from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.dialects.onnx.schemas import schema
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.onnx.fragment import fragment
from rewrite.frontends.onnx.functions import callee
from rewrite.graph.clone import Cloner
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import reads_with_bodies
from rewrite.rulebook import Rulebook


class RunnableSubgraph(NamedTuple):
    """The values to compare, and what had to be left out."""

    names: Sequence[str] | None  # None if both models can run in full
    left_out: list[str]  # a description of each output that is not compared


def runnable_subgraph(before: Model, after: Model, missing: Collection[str]) -> RunnableSubgraph:
    """Choose the values to compare.

    These are the outputs that need no missing operator, and the inputs of blocked nodes that have the same name in both
    models.
    """
    blocked = _blocked(before, missing) | _blocked(after, missing)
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


def missing_operators(model: Model, rulebook: Rulebook, doubts_standard: bool = False) -> set[str]:
    """The model's operators that cannot run. The runtime is asked about each of ONNX's, by loading one node.

    A standard operator is taken to be there, unless the opset is too new or `doubts_standard` is set.
    """
    functions = model.format.functions if isinstance(model.format, OnnxFormat) else {}
    opset = model.format.opset or rulebook.onnx.opset
    doubts_standard |= opset > newest_opset()
    missing, samples = set(), {}
    for node in model.graph.walk():
        if node.dialect != "onnx":
            missing |= {node.op} if rulebook.dialects[node.dialect].operator(node.op) is None else set()
        elif functions and node.source and callee(node.source) in functions:
            continue
        elif doubts_standard or "." in node.op or schema(node.op) is None:
            samples[node.op, *(value.dtype for value in node.reads())] = node
    return missing | {node.op for node in samples.values() if _is_missing(node, rulebook.backend, opset)}


def _is_missing(node: Node, backend: Backend, opset: int) -> bool:
    if node.bodies:
        return schema(node.op) is None
    inputs = {v: Value(None, v.dtype if v.dtype in TYPE_CODES else "float32") for v in node.reads()}
    alone = Cloner(inputs, blank=True).node(node)
    try:
        backend.load(fragment([alone], [*inputs.values()], [v for v in alone.outputs if not v.is_omitted], opset))
    except CannotLoad as error:
        return error.lacks_kernel
    return False


def _blocked(model: Model, missing: Collection[str]) -> dict[Node, str]:
    """The top-level nodes that cannot run, each with the operator that is to blame."""
    foreign = {node: node.op for node in model.graph.walk() if node.op in missing}
    foreign |= {node: foreign[inner] for node in model.graph.nodes for inner in node.inner_nodes() if inner in foreign}
    blame: dict[Any, str] = dict(foreign)
    flow = model.flow.digraph
    for layer in nx.bfs_layers(flow, list(foreign)):
        for vertex in (vertex for vertex in layer if vertex not in foreign):
            blame[vertex] = next(blame[earlier] for earlier in flow.predecessors(vertex) if earlier in blame)
    return {node: blame[node] for node in model.graph.nodes if node in blame}


def _computable(model: Model, blocked: Mapping[Node, str]) -> set[str | None]:
    values = model.values()
    uses = Counter(value.name for value in values)  # layers that work in place share a name
    return {v.name for v in values if v.producer and v.producer not in blocked and uses[v.name] == 1}
