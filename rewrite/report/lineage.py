"""What became of each node that a firing removed, and which value of the result stands in for each old one."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.graph.snapshot import Snapshot
from rewrite.rewriting.log import Firing


class Fate(NamedTuple):
    """One step in a node's history.

    It was `rebuilt` as a new node of its operator, its results were `replaced` by other values, it was `absorbed` as
    an inner part of a pattern, or it was left `unread`.
    """

    firing: int
    how: Literal["rebuilt", "replaced", "absorbed", "unread"]
    successor: Node | None = None  # the rebuilt node, or the one that computes the replacement


def fates(firings: Sequence[Firing]) -> dict[Node, Fate]:
    found = {}
    for index, firing in enumerate(firings):
        roots = {old.producer: new.producer for old, new in reversed([*firing.replaced.items()]) if old.producer}
        covered = {*firing.matched, *roots}
        namesakes = _copies(firing.removed, firing.added) if any(node.bodies for node in firing.removed) else {}
        copies = set(namesakes.values())
        namesakes |= _namesakes(
            [node for node in firing.removed if node in covered and node not in namesakes],
            [node for node in firing.added if node not in copies],
        )
        for node in firing.removed:
            if node in namesakes:
                found[node] = Fate(index, "rebuilt", namesakes[node])
            elif node in roots:
                found[node] = Fate(index, "replaced", roots[node])
            else:
                found[node] = Fate(index, "absorbed" if node in covered else "unread")
    return found


def stand_ins(firings: Sequence[Firing], result: Snapshot) -> dict[Value, Value]:
    """For each replaced value, the value of the result that its readers read in the end, if it has the same type."""
    last: dict[Value, Value] = {}
    for firing in reversed(firings):
        for old, new in firing.replaced.items():
            last.setdefault(old, last.get(new, new))
    alive = result.values()
    return {old: new for old, new in last.items() if old not in alive and new in alive and _has_same_type(old, new)}


def _namesakes(old: Sequence[Node], new: Sequence[Node]) -> dict[Node, Node]:
    """Pair the nodes of each operator that occurs once on either side."""
    counts = Counter(node.op for node in old), Counter(node.op for node in new)
    by_op = {node.op: node for node in new}
    return {node: by_op[node.op] for node in old if counts[0][node.op] == counts[1][node.op] == 1}


def _copies(old: Sequence[Node], new: Sequence[Node]) -> dict[Node, Node]:
    """Pair each node of a body with its first copy, where a firing has inlined, unrolled or rebuilt that body."""

    def as_read(node: Node) -> Hashable:
        return node.op, id(node.source)

    def as_named(node: Node) -> Hashable:
        return node.op, id(node.source), *(value.name for value in node.outputs)

    pairs: dict[Node, Node] = {}
    for key in (as_read, as_named):
        counts, first = Counter(map(key, old)), {key(node): node for node in reversed(new)}
        pairs |= {node: first[key(node)] for node in old if counts[key(node)] == 1 and key(node) in first}
    return pairs


def _has_same_type(old: Value, new: Value) -> bool:
    is_reshaped = old.shape is not None and new.shape is not None and sizes.shapes_differ(old.shape, new.shape)
    return not is_reshaped and (old.dtype == new.dtype or None in (old.dtype, new.dtype))
