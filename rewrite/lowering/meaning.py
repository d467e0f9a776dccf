"""What an operator means is said once, by its lowering. Its types and its results follow from that."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import uninserted
from rewrite.graph.tensor import SMALL, Tensor, is_float
from rewrite.language.index import Index
from rewrite.language.rule import Rule
from rewrite.language.scope import Attempt
from rewrite.ops.dialect import Dialect, Type
from rewrite.ops.onnx.contents import LONGEST, TRACKED_TYPES

_FEW_FLOATS = 64  # bytes: enough for the scales of a Resize


class Meaning:
    def __init__(self, source: Dialect, target: Dialect, rules: Callable[[], Sequence[Rule]]) -> None:
        self.source, self.target, self._rules = source, target, rules
        source.infer_elsewhere, source.evaluate_elsewhere = self.infer, self.evaluate
        self._inferred: dict[Hashable, list[Type]] = {}

    @cached_property
    def _index(self) -> Index:
        return Index(self._rules(), self.source)

    def lower(self, node: Node) -> dict[Value, Value]:
        """The node's outputs as values of uninserted ONNX nodes; empty if no rule says what it means."""
        for rule in self._index.candidates(node):
            for scope in rule.matches(node, Attempt(node.graph)):
                try:
                    return rule.build(scope)
                except Declined:
                    continue
        return {}

    def infer(self, node: Node) -> list[Type]:
        """Networks repeat their layers, so an answer is kept, unless it holds a size that is this node's alone."""
        read = tuple(bool(value.readers) for value in node.outputs)
        key = (node.op, read, repr(node.settings), *map(_likeness, node.operands))
        types = self._inferred.get(key)
        if types is None:
            lowered = self.lower(node)
            types = [_type_of(lowered[value]) if value in lowered else Type() for value in node.outputs]
            given = {size for value in node.operands if value for size in value.shape or ()}
            found = [size for known in types for size in known.shape or ()]
            if all(known.contents is None for known in types) and all(type(n) is int or n in given for n in found):
                self._inferred[key] = types
        return types

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> list | None:
        tensors = {value: tensor for value, tensor in zip(node.operands, operands) if value and tensor}
        inputs = [Value.constant(tensors[value]) if value in tensors else value for value in node.inputs]
        twin = Node(node.dialect, node.op, inputs, [Value() for _ in node.outputs], node.attributes, source=node.source)
        self.source.view(twin)
        lowered = self.lower(twin)
        for built in uninserted(lowered.values()):
            self.target.refresh(built)
            known = [value.tensor if value else None for value in built.operands]
            results = self.target.is_pure(built) and self.target.evaluate(built, known)
            if not results:
                return None
            for value, tensor in zip(built.outputs, results):
                if tensor is None:
                    return None
                value.tensor, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape
        return [lowered[value].tensor if value in lowered else None for value in twin.outputs]


def _likeness(value: Value | None) -> Hashable:
    """What a result's type can depend on. A weight's numbers are not among that."""
    if value is None:
        return None
    if value.tensor and value.tensor.nbytes <= (_FEW_FLOATS if is_float(value.dtype) else SMALL):
        return value.tensor.key
    if value.tensor and not is_float(value.dtype):
        return value
    return value.dtype, value.shape, bool(value.tensor), value.contents is None or tuple(value.contents.flat)


def _type_of(value: Value) -> Type:
    tensor = value.tensor
    if tensor and tensor.dtype in TRACKED_TYPES and tensor.nbytes <= LONGEST:
        return Type(value.dtype, value.shape, tensor.array().astype(object))
    return Type(value.dtype, value.shape, value.contents)
