"""What an operator means is said once, by its lowering. Its types and its results follow from that."""

from collections.abc import Callable, Sequence
from functools import cached_property

from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import uninserted
from rewrite.graph.tensor import Tensor
from rewrite.language.index import Index
from rewrite.language.rule import Rule
from rewrite.language.scope import Attempt
from rewrite.ops.dialect import Dialect, Type
from rewrite.ops.onnx.contents import LONGEST, TRACKED_TYPES


class Meaning:
    def __init__(self, source: Dialect, target: Dialect, rules: Callable[[], Sequence[Rule]]) -> None:
        self.source, self.target, self._rules = source, target, rules
        source.infer_elsewhere, source.evaluate_elsewhere = self.infer, self.evaluate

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
        lowered = self.lower(node)
        return [_type_of(lowered[value]) if value in lowered else Type() for value in node.outputs]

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
            if not results or None in results:
                return None
            for value, tensor in zip(built.outputs, results):
                value.tensor, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape
        return [lowered[value].tensor if value in lowered else None for value in twin.outputs]


def _type_of(value: Value) -> Type:
    tensor = value.tensor
    if tensor and tensor.dtype in TRACKED_TYPES and tensor.nbytes <= LONGEST:
        return Type(value.dtype, value.shape, tensor.array().astype(object))
    return Type(value.dtype, value.shape, value.contents)
