"""Decides which of the inputs' axes that share a name are equal.

Exporters give unrelated axes one name, and runtimes do not check it. So each axis starts with a size of its own, and
two with one name become one size only when a node needs them equal or broadcasts them.
"""

from collections import defaultdict

from rewrite.dialects.base import SizeConstraint
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Atom, Shape, Size, atom_of


class SizeNames:
    def __init__(self, inputs: list[Value]) -> None:
        by_name: dict[str, dict[Atom, list[Value]]] = defaultdict(lambda: defaultdict(list))
        for value in inputs:
            for atom in map(atom_of, value.shape or ()):
                if atom and atom.name:
                    by_name[atom.name][atom].append(value)
        # For each size that still shares its name with another: the inputs that have it.
        self._holders = {name: holders for name, holders in by_name.items() if len(holders) > 1}

    @property
    def are_all_tied(self) -> bool:
        return not self._holders

    def tie(self, constraint: SizeConstraint) -> dict[Value, Shape]:
        """If the constraint makes two sizes of one name equal, merge them. Return the input shapes that change."""
        pair = _unknowns_equated(constraint)
        holders = self._holders.get(pair[0].name, {}) if pair else {}
        if not pair or not all(atom in holders for atom in pair):
            return {}
        kept, merged = sorted(pair, key=lambda atom: (-len(holders[atom]), atom.serial))
        changed = holders.pop(merged)
        holders[kept] += changed
        if len(holders) == 1:
            del self._holders[kept.name]
        return {
            value: tuple(Size.of(kept) if atom_of(size) is merged else size for size in value.shape or ())
            for value in changed
        }


def _unknowns_equated(constraint: SizeConstraint) -> tuple[Atom, Atom] | None:
    """The unknowns a and b, if the two sides differ by a multiple of a - b."""
    left, right, _ = constraint
    difference = left - right
    match list(difference.terms.items()) if isinstance(difference, Size) else []:
        case [((a,), m), ((b,), n)] if m == -n:
            return a, b
    return None
