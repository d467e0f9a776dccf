"""Which nodes are due for a visit, upstream ones first."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush

from rewrite.graph.dataflow import successors
from rewrite.graph.nodes import Node


class Worklist:
    """A queue of nodes. A node is dirty if its surroundings changed, so that any rule may match it anew."""

    def __init__(self) -> None:
        self.history: list[Node] = []  # every node that a change touched, in order
        self._heap: list[tuple[int, int, Node]] = []
        self._is_dirty: dict[Node, bool] = {}  # of the queued nodes
        self._propagated = 0  # how much of the history `propagate` has seen

    def __len__(self) -> int:
        return len(self._heap)

    def sweep(self, nodes: Iterable[Node], dirty: bool) -> None:
        """Queue nodes at the start of a phase, when their orders may have changed."""
        self._is_dirty = dict.fromkeys(nodes, dirty) | dict.fromkeys(self._is_dirty, True)
        self._heap = sorted((node.order, node.serial, node) for node in self._is_dirty)
        if dirty:
            self._propagated = len(self.history)

    def pop(self) -> tuple[Node, bool]:
        """The earliest node, and whether it is dirty."""
        node = heappop(self._heap)[2]
        return node, self._is_dirty.pop(node)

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
        """Queue the nodes whose patterns reach up to a touched node. Doing many at once keeps it linear."""
        touched, self._propagated = self.history[self._propagated :], len(self.history)
        for node in roots_below(touched, depths):
            self._push(node)

    def _push(self, node: Node) -> None:
        if node not in self._is_dirty:
            heappush(self._heap, (node.order, node.serial, node))
        self._is_dirty[node] = True


def roots_below(touched: Iterable[Node], depths: Mapping[str, int]) -> Iterator[Node]:
    """The nodes downstream of these from which a pattern could reach them. `depths` is by root operator."""
    level = dict.fromkeys(node for node in touched if node.graph)
    seen = set(level)
    for distance in range(1, max(depths.values(), default=0)):
        level = dict.fromkeys(later for node in level for later in successors(node) if later not in seen)
        seen.update(level)
        yield from (node for node in level if depths.get(node.op, 0) > distance)
