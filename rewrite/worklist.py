"""Which nodes are due for a visit, upstream ones first."""

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush

from rewrite.graph.dataflow import followers
from rewrite.graph.nodes import Node


class Worklist:
    """It starts with a sweep over every node. A node is `woken` if it may match a rule that it did not before."""

    def __init__(self, sweep: list[Node], all_woken: bool) -> None:
        self._heap = sorted((node.order, node.serial, node) for node in sweep)
        self._woken = dict.fromkeys(sweep, all_woken)
        self._disturbed: list[Node] = []

    def __len__(self) -> int:
        return len(self._heap)

    def pop(self) -> tuple[Node, bool]:
        node = heappop(self._heap)[2]
        return node, self._woken.pop(node)

    def wake(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if not self._woken.get(node):
                graph = node.graph
                if graph and node is graph.sink:
                    if graph.owner:
                        graph.owner.stale = True
                        self.wake([graph.owner])
                else:
                    self._push(node)
                    self._disturbed.append(node)

    def spread(self, depths: Mapping[str, int]) -> None:
        """Wake the nodes whose patterns, this deep, reach up to a disturbed node. Done in bulk, it stays linear."""
        level = seen = dict.fromkeys(node for node in self._disturbed if node.graph)
        self._disturbed = []
        for distance in range(1, max(depths.values(), default=0)):
            level = dict.fromkeys(later for node in level for later in followers(node) if later not in seen)
            seen = seen | level
            for node in level:
                if depths.get(node.op, 0) > distance:
                    self._push(node)

    def _push(self, node: Node) -> None:
        if node not in self._woken:
            heappush(self._heap, (node.order, node.serial, node))
        self._woken[node] = True
