"""The budget for how much larger a model's constants may become."""

from collections.abc import Collection, Iterable

from rewrite.errors import TooMuchGrowth
from rewrite.graph.nodes import Value
from rewrite.rewriting.edit import Edit

_FREE_BYTES = 64  # a constant this small takes no more room than a node


class GrowthBudget:
    def __init__(self, remaining: float) -> None:
        self.remaining = remaining  # bytes; it rises as constants go

    def allows(self, added_bytes: float) -> bool:
        return added_bytes <= max(self.remaining, 0)

    def check(self, edit: Edit) -> None:
        """Raise TooMuchGrowth if the edit's new constants, net of those that it frees, do not fit."""
        reads = list(edit.replaced.values())
        for node in edit.built:
            reads += node.reads()
        added = bytes_in({value for value in reads if not value.readers})
        if added and not self.allows(added) and not self.allows(net := added - bytes_freed(edit.replaced, reads)):
            raise TooMuchGrowth(net)


def bytes_in(values: Iterable[Value]) -> int:
    """The size of the constants among these values, as the budget counts it."""
    total = 0
    for value in values:
        if value.tensor and value.tensor.nbytes > _FREE_BYTES:
            total += value.tensor.nbytes
    return total


def bytes_freed(replaced: Collection[Value], still_read: Iterable[Value] = ()) -> int:
    """The size of the constants that would become dead if nothing read the `replaced` values any more."""
    dead_values, live = set(replaced), set(still_read)
    readers_left: dict[Value, int] = {}
    pending, dead_nodes = [value.producer for value in replaced], set()
    while pending:
        node = pending.pop()
        if node is None or node in dead_nodes:
            continue
        if any(value in live or (value.readers and value not in dead_values) for value in node.outputs):
            continue
        dead_nodes.add(node)
        for value in set(node.reads()):
            readers_left[value] = readers_left.get(value, len(value.readers)) - 1
            if not readers_left[value]:
                dead_values.add(value)
                pending.append(value.producer)
    return bytes_in(dead_values - live)
