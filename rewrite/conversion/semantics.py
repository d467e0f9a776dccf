"""Inference and evaluation for a dialect, derived from the rules that lower it to ONNX."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

from rewrite.dialects.base import Dialect, Semantics, Type
from rewrite.dialects.onnx.contents import LONGEST, TRACKED_TYPES
from rewrite.errors import Declined
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.graph.signature import signature
from rewrite.graph.tensor import Tensor
from rewrite.language.evaluate.scope import Attempt
from rewrite.language.index import Index
from rewrite.language.rule import Rule


class LoweringSemantics(Semantics):
    def __init__(self, source: Dialect, target: Dialect, rules: Callable[[], Sequence[Rule]]) -> None:
        self.source, self.target, self._rules = source, target, rules
        self._inferred: dict[Hashable, list[Type]] = {}

    @cached_property
    def _index(self) -> Index:
        return Index(self._rules(), self.source)

    def lower(self, node: Node) -> dict[Value, Value]:
        """Map the node's outputs to values of detached ONNX nodes. The result is empty if no rule lowers it."""
        for rule in self._index.candidates(node):
            for scope in rule.matches(node, Attempt(node.graph)):
                try:
                    return rule.build(scope)
                except Declined:
                    continue
        return {}

    def infer(self, node: Node) -> list[Type]:
        """Infer by lowering. Networks repeat their layers, so answers are cached, unless one has a new unknown size."""
        read = tuple(bool(value.readers) for value in node.outputs)
        key = (signature(node), read)
        types = self._inferred.get(key)
        if types is None:
            lowered = self.lower(node)
            types = [_type_of(lowered[value]) if value in lowered else Type() for value in node.outputs]
            given = {size for value in node.canonical_inputs if value for size in value.shape or ()}
            found = [size for known in types for size in known.shape or ()]
            if all(known.contents is None for known in types) and all(type(n) is int or n in given for n in found):
                self._inferred[key] = types
        return types

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> list | None:
        constants = {
            value: Value.constant(tensor) for value, tensor in zip(node.canonical_inputs, operands) if value and tensor
        }
        clone = Cloner(constants, blank=True).node(node)
        self.source.fill_canonical_form(clone)
        lowered = self.lower(clone)
        for built in detached_nodes(lowered.values()):
            self.target.refresh(built)
            known = [value.tensor if value else None for value in built.canonical_inputs]
            results = self.target.is_pure(built) and self.target.evaluate(built, known)
            if not results:
                return None
            for value, tensor in zip(built.outputs, results):
                if tensor is None:
                    return None
                value.tensor, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape
        return [lowered[value].tensor if value in lowered else None for value in clone.outputs]


def _type_of(value: Value) -> Type:
    tensor = value.tensor
    if tensor and tensor.dtype in TRACKED_TYPES and tensor.nbytes <= LONGEST:
        return Type(value.dtype, value.shape, tensor.array().astype(object))
    return Type(value.dtype, value.shape, value.contents)
