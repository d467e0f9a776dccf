"""Folding for legality's sake: inside a right side, and past the growth budget."""

from collections.abc import Iterator, Sequence

from rewrite.conversion.legalization.remedies import Setback, Step
from rewrite.dialects.base import Dialect
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.graph.sizes import Size
from rewrite.graph.storage import Spill
from rewrite.graph.tensor import SMALL, Tensor, numpy_type
from rewrite.support import limits


class Folding:
    """The remedy of making constants: of an illegal node, or of its operands, if they do not depend on the input."""

    name = "fold"

    def __init__(self, dialect: Dialect, spill: Spill) -> None:
        self._dialect, self._spill = dialect, spill
        self._computable: set[Node] = set()

    def observe(self, node: Node) -> None:
        """Note whether the node could be folded. Call it for each node, in running order."""
        if self._dialect.is_pure(node) and all(map(self._is_computable, node.reads())):
            self._computable.add(node)

    def steps(self, node: Node, explaining: bool) -> Iterator[Step | Setback]:
        if node in self._computable:
            if constants := self._constants([value for value in node.outputs if not value.is_omitted]):
                yield Step(self.name, constants, [node])
            else:
                yield Setback(self.name, "its result is too large, or cannot be computed")
        elif constants := self._constants([value for value in node.reads() if value.producer in self._computable]):
            clone = Cloner(constants, blank=True).node(node)
            yield Step(self.name, dict(zip(node.outputs, clone.outputs)), [node])

    def free_results(self, node: Node) -> dict[Value, Value]:
        """Constants for a new node's outputs, if they take no more room than its operands. Otherwise nothing."""
        first = node.outputs[0]
        if first.contents is not None and len(node.outputs) == 1 and Size not in map(type, first.contents.flat):
            return {first: Value.of(first.contents.astype(numpy_type(first.dtype)))}
        tensors = [value.tensor for value in node.reads() if value.tensor]
        if len(tensors) < len(node.reads()) or not self._dialect.is_pure(node):
            return {}
        is_free = _bytes_of(node) <= max(SMALL, sum(tensor.nbytes for tensor in tensors))
        return self._constants(node.outputs) if is_free else {}

    def _is_computable(self, value: Value) -> bool:
        return value.tensor is not None or value.producer in self._computable

    def _constants(self, values: Sequence[Value]) -> dict[Value, Value]:
        """A constant for each of these computable values, or nothing if one cannot be had."""
        known: dict[Value, Tensor | None] = {}
        for node in topological_sort([v.producer for v in values if v.producer], self._computable.__contains__):
            operands = [(value.tensor or known.get(value)) if value else None for value in node.canonical_inputs]
            largest = max((tensor.nbytes for tensor in operands if tensor), default=0)
            if _bytes_of(node) > max(limits.FOLDED_BYTES, largest):
                return {}
            results = self._dialect.evaluate(node, operands) or [None] * len(node.outputs)
            if any(tensor is None and not value.is_omitted for value, tensor in zip(node.outputs, results)):
                return {}
            known.update(zip(node.outputs, results))
        return {value: Value.constant(tensor.spilled(self._spill)) for value in values if (tensor := known[value])}


def _bytes_of(node: Node) -> int:
    """The size of those results whose size is known."""
    return sum(value.static_bytes or 0 for value in node.outputs)
