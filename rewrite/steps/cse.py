from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from rewrite.engine import Step
from rewrite.graph.dataflow import depends_on
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import SMALL, Tensor

_SAMPLE = 64


class MergeEqual(Step):
    """Merges equal nodes, equal constants, and chains that compute the same sizes."""

    name = "cse"

    def start(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self._sizes: dict[Hashable, Value] = {}
        self._compared: set[Value] = set()
        self._merge_constants(large=True)

    def finish(self) -> None:
        self._merge_constants(large=True)
        self._merge_constants(large=False)

    def visit(self, node: Node) -> bool:
        if not self.dialect.is_pure(node) or not node.outputs:
            return False
        first = node.outputs[0]
        if first.contents is not None and len(node.outputs) == 1:
            key: Hashable = (node.graph, first.dtype, first.shape, *first.contents.flat)
            other = self._sizes.setdefault(key, first)
            if other is not first:
                if other.producer and other.producer.graph is node.graph and self._merge(node, other.producer):
                    self._sizes[key] = other if other.producer.graph else first
                    return node.graph is None
                self._sizes[key] = first

        key = self._key(node)
        twin = self._nodes.setdefault(key, node)
        if twin is node:
            return False
        if twin.graph is node.graph and not twin.stale and self._key(twin) == key:
            self._merge(node, twin)
        self._nodes[key] = node if node.graph else twin
        return node.graph is None

    def _merge(self, node: Node, twin: Node) -> bool:
        """The earlier stays, so that every reader still comes after it."""
        kept, going = (twin, node) if twin.order <= node.order else (node, twin)
        if depends_on(kept.outputs, {going}):
            kept, going = going, kept
        if any(value.name == "" for value in kept.outputs):
            return False  # it omits an output
        return self.engine.replace(self.name, going, dict(zip(going.outputs, kept.outputs)))

    def _key(self, node: Node) -> Hashable:
        operands: Any = [
            value.tensor.key if value and value.tensor and value.tensor.nbytes <= SMALL else value
            for value in node.operands
        ]
        operator = self.dialect.operator(node.op)
        if len(operands) == 2 and operator and operator.commutative:
            operands = [frozenset(operands)]
        settings = frozenset((name, _hashable(value)) for name, value in node.stated.items()) if node.stated else None
        return node.graph, node.op, len(node.outputs), settings, *operands

    def _merge_constants(self, large: bool) -> None:
        """Weights are told apart by type and shape, then by samples, and only then read whole."""
        editor = self.engine.editor
        constants = [
            value
            for value in self.model.flow.constants()
            if value.tensor and (value.tensor.nbytes > SMALL) == large and not editor.is_named(value)
        ]
        groups = [constants]
        if large:
            groups = [[value for value in constants if value.tensor and not value.tensor.recipe]]
            groups = _split(groups, lambda tensor: (tensor.dtype, tensor.shape))
            groups = _split([group for group in groups if not self._compared.issuperset(group)], _samples)
            self._compared.update(constants)
        for kept, *others in _split(groups, lambda tensor: tensor.key):
            for other in others:
                readers = self.model.flow.redirect(other, kept)
                if large and kept.tensor:
                    editor.allowance += kept.tensor.nbytes
                    editor.touched += readers
                    self.engine.record(self.name, str(other), replaced={other: kept})


def _split(groups: Iterable[list[Value]], key: Callable[[Tensor], Hashable]) -> list[list[Value]]:
    """Those finer groups that still have two members."""
    finer = defaultdict(list)
    for index, group in enumerate(groups):
        for value in group:
            assert value.tensor
            finer[index, key(value.tensor)].append(value)
    return [group for group in finer.values() if len(group) > 1]


def _samples(tensor: Tensor) -> Hashable:
    if tensor.dtype == "string":
        return None
    starts = (0, tensor.nbytes // 2, tensor.nbytes - _SAMPLE)
    if span := tensor.span:
        return tuple(span._replace(offset=span.offset + start).read(_SAMPLE) for start in starts)
    data = tensor.array().tobytes()
    return tuple(data[start : start + _SAMPLE] for start in starts)


def _hashable(setting: Any) -> Hashable:
    if isinstance(setting, Tensor):
        return setting.key
    return setting if isinstance(setting, int | str) else repr(setting)  # repr tells 0.0 from -0.0
