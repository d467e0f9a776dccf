"""Common subexpression elimination."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from rewrite.graph.dataflow import depends_on
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import SMALL, Tensor
from rewrite.rewriting.rewriter import Pass

_SAMPLE = 64


class CommonSubexpressions(Pass):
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
        if not (self.dialect.is_pure(node) and node.outputs and self.dialect.is_worth_merging(node)):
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
        equal = self._nodes.setdefault(key, node)
        if equal is node:
            return False
        if equal.graph is node.graph and not equal.stale and self._key(equal) == key:
            self._merge(node, equal)
        self._nodes[key] = node if node.graph else equal
        return node.graph is None

    def _merge(self, node: Node, equal: Node) -> bool:
        """Replace the later of two equal nodes by the earlier, which every reader of either comes after."""
        kept, going = (equal, node) if equal.order <= node.order else (node, equal)
        if depends_on(kept.outputs, {going}):
            kept, going = going, kept
        if any(value.is_omitted for value in kept.outputs):
            return False  # it omits an output
        if self._outputs_constant(going):
            return False  # folding would bring it back, without end
        return bool(self.replace(going, dict(zip(going.outputs, kept.outputs))))

    def _outputs_constant(self, node: Node) -> bool:
        """Whether the node only copies a constant to an output of its graph."""
        source = node.inputs[0] if node.op == self.dialect.identity and node.inputs else None
        return bool(source and source.tensor and node.graph and node.graph.sink in node.outputs[0].readers)

    def _key(self, node: Node) -> Hashable:
        operands: Any = [
            value.tensor.key if value and value.tensor and value.tensor.nbytes <= SMALL else value
            for value in node.canonical_inputs
        ]
        if len(operands) == 2 and (operator := self.dialect.operator(node.op)) and operator.commutative:
            operands = [frozenset(operands)]
        settings = (
            frozenset((name, setting_key(value)) for name, value in node.nondefault_attributes.items())
            if node.nondefault_attributes
            else None
        )
        return node.graph, node.op, len(node.outputs), settings, *operands

    def _merge_constants(self, large: bool) -> None:
        """Merge equal constants. Weights are compared by type and shape, then by samples, and only then in full."""
        constants = [
            value
            for value in self.model.flow.constants()
            if value.tensor and (value.tensor.nbytes > SMALL) == large and not self.model.is_named(value)
        ]
        groups = [constants]
        if large:
            groups = [[value for value in constants if value.tensor and not value.tensor.recipe]]
            groups = _split(groups, lambda tensor: (tensor.dtype, tensor.shape))
            groups = _split([group for group in groups if not self._compared.issuperset(group)], _samples)
            self._compared.update(constants)
        for kept, *others in _split(groups, lambda tensor: tensor.key):
            for other in others:
                if large:
                    self.rewriter.merge_constant(self.name, other, kept)
                else:  # patterns compare small constants by content, so this is no news to rules or to users
                    self.editor.merge_constant(other, kept)


def _split(groups: Iterable[list[Value]], key: Callable[[Tensor], Hashable]) -> list[list[Value]]:
    """Split each group by a key, and return the parts that have more than one member."""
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


def setting_key(setting: Any) -> Hashable:
    """Equal for two attributes that mean the same."""
    if isinstance(setting, Tensor):
        return setting.key
    return setting if isinstance(setting, int | str) else repr(setting)  # repr tells 0.0 from -0.0
