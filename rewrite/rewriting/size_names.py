"""Learns what the sizes of the inputs must be for the model to run: which are equal, and how long a sum may be.

Exporters give unrelated axes one name, and runtimes do not check it. So each axis starts with a size of its own, and
two with one name become one size only when a node needs them equal or broadcasts them.

A branch may never run. What it needs counts only if every branch needs it, or for inputs that nothing else reads.
"""

from collections import defaultdict
from itertools import product

from rewrite.dialects.base import SizeConstraint
from rewrite.graph import sizes
from rewrite.graph.nodes import Graph, Value
from rewrite.graph.sizes import Atom, Dim, Shape, Size, atom_of

_MOST_CEILINGS = 8  # for one unknown; each new one has the types below it inferred again


class SizeNames:
    def __init__(self, inputs: list[Value]) -> None:
        self._holders: dict[Atom, list[Value]] = defaultdict(list)  # the inputs that have each unknown
        for value in inputs:
            for atom in filter(None, map(atom_of, value.shape or ())):
                self._holders[atom].append(value)
        # Sums of lengths can have limits. The first of several axes is a batch, which is seldom part of a sum.
        lengths = {atom_of(size) for value in inputs if (shape := value.shape) for size in shape[1:] or shape}
        self._has_sums = len({atom.name or atom for atom in lengths if atom}) > 1
        self._unmerged = len(self._holders) - len({atom.name or atom for atom in self._holders})
        # For a graph, a size and the names in a sum: the latest such sum that was broadcast with that size.
        self._sums: dict[tuple[Graph, Dim, frozenset[str]], Dim] = {}
        self._equated_in: dict[frozenset[Atom], set[Graph]] = defaultdict(set)  # the branches that need a pair equal

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left to learn."""
        return not self._unmerged and not self._has_sums

    def learn(self, constraint: SizeConstraint, graph: Graph) -> dict[Value, Shape]:
        """Learn from a constraint of the top level or of a branch there, and return the input shapes that change."""
        left, right, _ = constraint
        if changed := self._merge(left, right, graph):
            return changed
        for a, b in product(sizes.broadcast_parts(left), sizes.broadcast_parts(right)):
            if changed := self._relate(a, b, graph) or self._relate(b, a, graph):
                return changed
        return {}

    def _relate(self, size: Dim, other: Dim, graph: Graph) -> dict[Value, Shape]:
        """Learn from a sum of unknowns, such as past + sequence, that must agree with another size."""
        parts = sizes.summands(size)
        if len(parts) < 2 or not self._holders.keys() >= set(parts):
            return {}
        if limit := sizes.clamp_limit(other, size):
            return {} if graph.owner else self._limit(size, limit)
        key = graph, other, frozenset(atom.name for atom in parts)
        changed = self._merge(size, other, graph) or self._merge(size, self._sums.get(key, size), graph)
        if not changed:
            self._sums[key] = size
        return changed

    def _merge(self, left: Dim, right: Dim, graph: Graph) -> dict[Value, Shape]:
        """Make two unknowns of one name one, if that is what it takes for these sizes to be equal."""
        pair = _unknowns_equated(left, right)
        if not pair or not pair[0].name or pair[0].name != pair[1].name or not self._holders.keys() >= set(pair):
            return {}
        kept, merged = sorted(pair, key=lambda atom: (not atom.ceilings, -len(self._holders[atom]), atom.serial))
        if graph.owner and not self._is_private(merged, graph):
            self._equated_in[frozenset(pair)].add(graph)
            if self._is_private(kept, graph):
                kept, merged = merged, kept
            elif not self._equated_in[frozenset(pair)].issuperset(graph.owner.bodies.values()):
                return {}
        self._unmerged -= 1
        return self._replace(merged, kept)

    def _is_private(self, atom: Atom, branch: Graph) -> bool:
        """Whether only this branch reads the inputs that have the unknown."""
        return all(reader.graph is branch for value in self._holders[atom] for reader in value.readers)

    def _limit(self, total: Dim, limit: int) -> dict[Value, Shape]:
        """Replace one unknown of a sum with one that has a ceiling, to keep the sum within `limit`.

        The last to be replaced gets a ceiling that depends on the others. Those before it get a plain number.
        """
        ceilings = {atom: limit - total + Size.of(atom) for atom in sizes.summands(total)}
        loose = [atom for atom, ceiling in ceilings.items() if atom.high > sizes.bounds(ceiling)[1]]
        atom = loose[0] if loose else max(ceilings, key=lambda atom: atom.serial)
        if len(atom.ceilings) >= _MOST_CEILINGS:
            return {}
        return self._replace(atom, atom.below(sizes.bounds(ceilings[atom])[1] if loose[1:] else ceilings[atom]))

    def _replace(self, old: Atom, new: Atom) -> dict[Value, Shape]:
        changed = self._holders.pop(old)
        self._holders[new] += changed
        return {
            value: tuple(Size.of(new) if atom_of(size) is old else size for size in value.shape or ())
            for value in changed
        }


def _unknowns_equated(left: Dim, right: Dim) -> tuple[Atom, Atom] | None:
    """The unknowns a and b, if the two sides differ by a multiple of a - b."""
    difference = left - right
    match list(difference.terms.items()) if isinstance(difference, Size) else []:
        case [((a,), m), ((b,), n)] if m == -n:
            return a, b
    return None
