"""Remembering where rules do not match. Networks repeat their layers, so one miss tells of many others."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import SMALL
from rewrite.language.rule import Rule


class KnownMisses:
    """The misses of local rules, by all that such a rule can see of a node."""

    def __init__(self) -> None:
        self._rules: defaultdict[Hashable, set[Rule]] = defaultdict(set)

    def at(self, node: Node, opset: int | None) -> set[Rule]:
        """The rules that have missed at nodes just like this one. The caller adds to the set."""
        inputs = node.canonical_inputs
        repeats = len(inputs) > 1 and len(set(inputs)) < len(inputs) and _first_slots(inputs)
        form = node.op, opset, node.opaque, not node.bodies, node.significant_inputs, len(inputs), repeats
        key = form, *node.canonical_attributes.items(), *map(_facts, inputs), *map(_facts, node.outputs)
        try:
            return self._rules[key]
        except TypeError:  # an attribute that stayed a protobuf message has no hash
            return set()


def _first_slots(inputs: Sequence[Value | None]) -> Hashable:
    """Which operands are the same value."""
    firsts: dict[Value | None, int] = {}
    return tuple(firsts.setdefault(value, slot) for slot, value in enumerate(inputs))


def _facts(value: Value | None) -> Hashable:
    if value is None:
        return None
    if tensor := value.tensor:
        return tensor.key if tensor.nbytes <= SMALL else tensor
    return value.dtype, value.shape, value.contents is None or tuple(value.contents.flat)
