"""Which values can be compared when a model holds operators that ONNX Runtime does not have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.onnx.functions import callee
from rewrite.graph.copy import copy_model
from rewrite.graph.interface import Interface
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.graph.order import in_order, needs
from rewrite.ops.dialect import Dialect
from rewrite.ops.onnx.schemas import schema


class Reach(NamedTuple):
    names: Sequence[str] | None  # None if the models can run whole
    left_out: list[str]  # in words

    def cut(self, model: Model) -> Model:
        if self.names is None:
            return model
        twin = copy_model(model)
        Interface(outputs=self.names).impose(twin, lambda: None)
        return twin


def reach(before: Model, after: Model, dialects: Mapping[str, Dialect]) -> Reach:
    """The outputs that need no such operator, and the values that flow into one under the same name in both."""
    blocked = _blocked(before, dialects) | _blocked(after, dialects)
    if not blocked:
        return Reach(None, [])
    names, left_out = [], []
    for pair in zip(before.graph.outputs, after.graph.outputs):
        if op := next((blocked[value.producer] for value in pair if value.producer in blocked), None):
            left_out.append(f"{pair[0]}, as it depends on {op}, which ONNX Runtime does not have")
        else:
            names.append(str(pair[0].name))
    in_both = _computable(before, blocked) & _computable(after, blocked)
    names += [value.name for node in blocked for value in needs(node) if value.name and value.name in in_both]
    return Reach(list(dict.fromkeys(names)), left_out)


def _blocked(model: Model, dialects: Mapping[str, Dialect]) -> dict[Node, str]:
    """The top-level nodes that cannot run, each with the operator that is to blame."""
    functions = model.format.functions if isinstance(model.format, OnnxFormat) else {}

    def is_foreign(node: Node) -> bool:
        if node.dialect != "onnx":
            return dialects[node.dialect].operator(node.op) is None
        return schema(node.op) is None and not (functions and node.source and callee(node.source) in functions)

    blocked: dict[Node, str] = {}
    for node in in_order(model.graph):
        inside = [node, *(inner for body in node.bodies.values() for inner in body.walk())]
        causes = [blocked[value.producer] for value in needs(node) if value.producer in blocked]
        if causes := causes + [part.op for part in inside if is_foreign(part)]:
            blocked[node] = causes[0]
    return blocked


def _computable(model: Model, blocked: Mapping[Node, str]) -> set[str | None]:
    values = model.values()
    uses = Counter(value.name for value in values)  # layers that work in place share a name
    return {v.name for v in values if v.producer and v.producer not in blocked and uses[v.name] == 1}
