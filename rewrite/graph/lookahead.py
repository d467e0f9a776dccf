"""Bounded searches around a value, for guards that ask whether a rewrite is safe or will pay."""

from collections.abc import Callable, Iterator, Sequence, Set

from rewrite.errors import Unknown
from rewrite.graph.nodes import Node, Value
from rewrite.support import limits


def readers_below(start: Value, through: Set[str]) -> Iterator[Node]:
    """The nodes that read the value, directly or by way of `through` operators and of bodies. Raises Unknown."""

    def onward(node: Node) -> Sequence[Value]:
        owner = node.graph.owner if node.graph and node is node.graph.sink else node
        if owner and owner.bodies:
            return [*owner.outputs, *(value for body in owner.bodies.values() for value in body.inputs)]
        return node.outputs if node.op in through else ()

    return (reader for _, reader in _uses(start, onward))


def sources_above(start: Value, passes_through: Callable[[Node], bool]) -> Iterator[Value]:
    """The values at which a walk upstream ends, as it may not pass through their producers. Raises Unknown."""
    values, seen = [start], set[Node]()
    for value in values:
        if (producer := value.producer) is None or not passes_through(producer):
            yield value
        elif producer not in seen:
            seen.add(producer)
            _require_within_limit(len(seen), start)
            values += producer.reads()


def count_exits(start: Value, through: Set[str], boundary: str) -> int:
    """Count the values that leave the region below `start` other than into a `boundary` node. Raises Unknown.

    A node is in the region if its operator is in `through` and each of its inputs is a constant, or comes from the
    region or from a `boundary` node.
    """
    members: dict[Node, bool] = {}

    def is_member(node: Node) -> bool:
        if node not in members:
            members[node] = False
            _require_within_limit(len(members), start)
            members[node] = node.op in through and node.op != boundary and all(map(is_inside, node.reads()))
        return members[node]

    def is_inside(value: Value) -> bool:
        producer = value.producer
        return value.tensor is not None or (producer is not None and (producer.op == boundary or is_member(producer)))

    uses = _uses(start, lambda node: node.outputs if is_member(node) else ())
    return len({value for value, reader in uses if reader.op != boundary and not is_member(reader)})


def _uses(start: Value, onward: Callable[[Node], Sequence[Value]]) -> Iterator[tuple[Value, Node]]:
    """Yield each value with each of its readers, breadth first. It runs inside matching, so it is written by hand."""
    values, seen = [start], set[Node]()
    for value in values:
        for reader in value.readers:
            yield value, reader
            if reader not in seen:
                seen.add(reader)
                _require_within_limit(len(seen), start)
                values += onward(reader)


def _require_within_limit(count: int, start: Value) -> None:
    if count > limits.LOOKAHEAD_NODES:
        raise Unknown(f"the answer lies more than {limits.LOOKAHEAD_NODES} nodes away from {start}")
