"""A minimum cut, found by augmenting paths.

Paths here are short, as few Casts saturate them. So each search starts at one vertex and stays near it, which takes far
less time and memory than networkx's general algorithms.
"""

from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise


class Network:
    """A flow network. In place of edges from the source and to the sink, each vertex has a supply or a demand."""

    def __init__(self) -> None:
        self.supply: dict[Hashable, float] = defaultdict(float)  # a demand is negative
        self._room: dict[Hashable, dict[Hashable, float]] = defaultdict(dict)  # what is left of each edge, by its head

    def connect(self, tail: Hashable, head: Hashable, capacity: float) -> None:
        self._room[head][tail] = self._room[head].get(tail, 0) + capacity

    def sink_side(self) -> set[Hashable]:
        """The fewest vertices that a minimum cut leaves with the sink. It uses the network up."""
        starved: set[Hashable] = set()
        for vertex in list(self.supply):
            while self.supply[vertex] < 0 and vertex not in starved:
                self._serve(vertex, starved)
        return starved

    def _serve(self, needy: Hashable, starved: set[Hashable]) -> None:
        """Send flow from the nearest supply. If there is none, all that could have passed it on is starved for good."""
        onward, queue = {needy: needy}, [needy]
        for head in queue:
            for tail, room in self._room[head].items():
                if room and tail not in onward and tail not in starved:
                    onward[tail] = head
                    if self.supply[tail] > 0:
                        return self._send(tail, onward)
                    queue.append(tail)
        return starved.update(queue)

    def _send(self, start: Hashable, onward: dict[Hashable, Hashable]) -> None:
        path = [start]
        while onward[path[-1]] is not path[-1]:
            path.append(onward[path[-1]])
        flow = min(self.supply[start], -self.supply[path[-1]], *(self._room[b][a] for a, b in pairwise(path)))
        self.supply[start] -= flow
        self.supply[path[-1]] += flow
        for tail, head in pairwise(path):
            self.connect(tail, head, -flow)
            self.connect(head, tail, flow)
