"""Which nodes are due for a visit, upstream ones first."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush

from rewrite.graph.dataflow import successors
from rewrite.graph.nodes import Node


class Worklist:
    """A queue of nodes. A node is dirty if its surroundings changed, so that any rule may match it anew.

    Time is counted in entries of `history`.
    """

    def __init__(self) -> None:
        self.history: list[Node] = []  # every node that a change touched, in order
        self._heap: list[tuple[int, int, Node]] = []
        self._is_dirty: dict[Node, bool] = {}  # of the queued nodes
        self._visited_at: dict[Node, int] = {}  # when each node was last taken while dirty
        self._propagated = 0  # how much of the history `propagate` has seen

    def __len__(self) -> int:
        return len(self._heap)

    def sweep(self, nodes: Iterable[Node], dirty: bool) -> None:
        """Queue nodes at the start of a phase, when their orders may have changed."""
        self._is_dirty = dict.fromkeys(nodes, dirty) | dict.fromkeys(self._is_dirty, True)
        self._heap = sorted([(node.order, node.serial, node) for node in self._is_dirty])
        self._visited_at.clear()
        if dirty:
            self._propagated = len(self.history)

    def drain(self) -> Iterator[tuple[Node, bool]]:
        """Take the earliest node, with whether it is dirty, until none is left. Deleted nodes are passed over."""
        while self._heap:
            node = heappop(self._heap)[2]
            is_dirty = self._is_dirty.pop(node)
            if node.graph:
                if is_dirty:
                    self._visited_at[node] = len(self.history)
                yield node, is_dirty

    def mark_dirty(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            graph = node.graph
            if graph and node is graph.sink:
                if graph.owner:
                    graph.owner.stale = True
                    self.mark_dirty([graph.owner])
            else:
                self._push(node)
                self.history.append(node)

    def propagate(self, depths: Mapping[str, int]) -> None:
        """Queue the nodes whose patterns reach up to one that was touched after their visit.

        Doing many at once keeps it linear.
        """
        start, self._propagated = self._propagated, len(self.history)
        for node, touched_at in self.roots_below(start, depths):
            if self._visited_at.get(node, 0) <= touched_at:
                self._push(node)

    def roots_below(self, start: int, depths: Mapping[str, int]) -> Iterator[tuple[Node, int]]:
        """The nodes from which a pattern could reach one that was touched since `start`, each with when that was.

        `depths` is by root operator.
        """
        level = {node: time for time, node in enumerate(self.history[start:], start) if node.graph}
        latest = dict(level)
        for distance in range(1, max(depths.values(), default=0)):
            level, above = {}, level
            for node, time in above.items():
                for later in successors(node):
                    if latest.get(later, -1) < time:
                        level[later] = latest[later] = time
            yield from ((node, time) for node, time in level.items() if depths.get(node.op, 0) > distance)

    def _push(self, node: Node) -> None:
        if node not in self._is_dirty:
            heappush(self._heap, (node.order, node.serial, node))
        self._is_dirty[node] = True
