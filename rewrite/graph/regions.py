"""Looking a short way downstream, to tell whether a rewrite will pay or is safe."""

from collections.abc import Set
from itertools import islice

from rewrite.graph.nodes import Node, Value

_REACH = 48  # nodes; what lies beyond counts as an exit


def count_exits(start: Value, through: Set[str], boundary: str) -> int:
    members: dict[Node, bool] = {}

    def is_member(node: Node) -> bool:
        if node not in members:
            members[node] = False
            members[node] = len(members) < _REACH and node.op in through and all(map(is_inside, node.reads()))
        return members[node]

    def is_inside(value: Value) -> bool:
        producer = value.producer
        return value.tensor is not None or (producer is not None and (producer.op == boundary or is_member(producer)))

    exits, pending, seen = 0, [start], set()
    while pending:
        leaves = False
        readers = pending.pop(0).readers
        if len(readers) > _REACH:
            return len(readers)
        for reader in readers:
            if reader.op == boundary or reader in seen:
                continue
            if not is_member(reader):
                leaves = True
            else:
                seen.add(reader)
                pending += reader.outputs
        exits += leaves
    return exits


def leads_to(start: Value, targets: Set[str], through: Set[str]) -> bool:
    pending, seen = [start], set[Node]()
    while pending and len(seen) < _REACH:
        for reader in islice(pending.pop(0).readers, _REACH):
            if reader.op in targets:
                return True
            if reader.op in through and reader not in seen:
                seen.add(reader)
                pending += reader.outputs
    return False
