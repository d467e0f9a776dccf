"""Constant folding."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from rewrite.errors import TooMuchGrowth
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.graph.sizes import Size
from rewrite.graph.tensor import SMALL, Tensor, numpy_type
from rewrite.rewriting.growth import bytes_freed
from rewrite.rewriting.rewriter import Pass
from rewrite.support import limits

_AT_ONCE = 512  # bytes
_NEGLIGIBLE_SHARE = 16  # a part of a chain costs next to nothing if the end is this many times larger


class Fold(Pass):
    """Computes what does not depend on the input.

    A result that would make the file larger is deferred: it counts as computable, so that what shrinks it
    again still folds, and it is stored in the end only if the growth budget has room.
    """

    name = "fold"

    def start(self) -> None:
        self.model.folded = True
        self._deferred: dict[Node, None] = {}
        self._refused: dict[Node, float] = {}  # each with the budget at which to try it again
        self._computed: dict[Value, Tensor | None] = {}
        self._work = 0

    def visit(self, node: Node) -> bool:
        if not node.outputs:
            return False
        first = node.outputs[0]
        if node.op == self.dialect.identity and node.inputs and (source := node.inputs[0]) and source.tensor:
            return self.dialect.is_pure(node) and bool(self.replace(node, dict.fromkeys(node.outputs, source)))
        contents = first.contents
        if contents is not None and len(node.outputs) == 1 and Size not in map(type, contents.flat):
            constant = Value.of(contents.astype(numpy_type(first.dtype)))
            return self._may_fold(node) and bool(self.replace(node, {first: constant}))
        for value in node.canonical_inputs:
            if value is not None and value.tensor is None and value.producer not in self._deferred:
                return False
        if not self._may_fold(node):
            return False

        size = self._size(node)
        freed = sum(value.tensor.nbytes for value in set(node.reads()) if value.tensor and len(value.readers) == 1)
        if size is None or size <= max(_AT_ONCE, freed):
            return self._store(node)
        self._deferred[node] = None
        return False

    def finish(self) -> None:
        self._deferred = {node: None for node in self._deferred if node.graph}
        budget = self.editor.budget
        self._refused = {node: needed for node, needed in self._refused.items() if not budget.allows(needed)}
        wanted = [node for node in self._deferred if node not in self._refused and self._is_read_elsewhere(node)]
        for cost, group in sorted(((self._cost(group), group) for group in self._groups(wanted)), key=lambda p: p[0]):
            if budget.allows(cost):
                for node in group:
                    self._store(node, may_grow=True)
        for node in sorted(wanted, key=lambda node: self._size(node) or 0):
            self._store_chain(node)

    def _store_chain(self, end: Node) -> None:
        """Store the result of a chain of deferred nodes. Failing that, store those parts that cost next to nothing.

        A part that costs more would spend the budget and still leave the chain to run.
        """
        pending, seen, negligible = [end], set(), (self._size(end) or 0) // _NEGLIGIBLE_SHARE
        while pending:
            node = pending.pop()
            if node.graph is None or node in self._refused or node in seen:
                continue
            seen.add(node)
            cost = self._cost([node])
            if not self.editor.budget.allows(cost):
                self.decline(node, TooMuchGrowth(cost))
                self._refused[node] = cost
            elif node is end or cost <= negligible:
                if self._store(node):
                    continue
                self._refused[node] = inf
            pending += [value.producer for value in node.reads() if value.producer in self._deferred]

    def _may_fold(self, node: Node) -> bool:
        return self.dialect.is_pure(node) and self.dialect.is_worth_folding(node)

    def _is_read_elsewhere(self, node: Node) -> bool:
        return any(reader not in self._deferred for value in node.outputs for reader in value.readers)

    def _groups(self, nodes: list[Node]) -> list[list[Node]]:
        """Group the nodes that are computed from the same weights, since only folding them all frees those."""
        leaders: dict[Node | Value, Node] = {}
        groups = defaultdict(list)
        for node in nodes:
            pending: list[Node | Value] = [node]
            while pending:
                if (vertex := pending.pop()) not in leaders:
                    leaders[vertex] = node
                    pending += self._neighbours(vertex)
            groups[leaders[node]].append(node)
        return list(groups.values())

    def _neighbours(self, vertex: Node | Value) -> Sequence[Node | Value]:
        """What a deferred node reads and computes, but for small constants; or the deferred nodes around a value."""
        if isinstance(vertex, Node):
            return [v for v in (*vertex.reads(), *vertex.outputs) if v.tensor is None or v.tensor.nbytes > SMALL]
        return [node for node in (vertex.producer, *vertex.readers) if node and node in self._deferred]

    def _cost(self, nodes: list[Node]) -> int:
        outputs = [value for node in nodes for value in node.outputs]
        return sum(self._size(node) or 0 for node in nodes) - bytes_freed(outputs)

    def _size(self, node: Node) -> int | None:
        """The bytes of its results, if their types tell."""
        total = 0
        for value in node.outputs:
            if value.readers:
                if (size := value.static_bytes) is None:
                    return None
                total += size
        return total

    def _store(self, node: Node, may_grow: bool = False) -> bool:
        if node.graph is None:
            return False
        for upstream in topological_sort([node], lambda n: n in self._deferred and n.outputs[0] not in self._computed):
            self._compute(upstream, intermediate=upstream is not node)
        tensors = {value: self._computed.pop(value, None) for value in node.outputs}
        if any(tensor is None and value.readers for value, tensor in tensors.items()):
            return False
        constants = {value: Value.constant(tensor) for value, tensor in tensors.items() if tensor}
        return bool(self.replace(node, constants, may_grow=may_grow))

    def _compute(self, node: Node, intermediate: bool) -> None:
        if node.stale:
            self.dialect.fill_canonical_form(node)
        operands = [(value.tensor or self._computed.get(value)) if value else None for value in node.canonical_inputs]
        size, largest = self._size(node) or 0, max((tensor.nbytes for tensor in operands if tensor), default=0)
        self._work += size * intermediate
        affordable = size <= max(limits.FOLDED_BYTES, largest) and (
            self._work <= limits.FOLDING_WORK_BYTES or not intermediate
        )
        known = all(tensor or value is None for value, tensor in zip(node.canonical_inputs, operands))
        results = self.dialect.evaluate(node, operands) if affordable and known else None
        for value, tensor in zip(node.outputs, results or [None] * len(node.outputs)):
            self._computed[value] = tensor and tensor.spilled(self.model.spill)
