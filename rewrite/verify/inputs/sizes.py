"""Chooses numbers for the sizes that a model's inputs leave open, so that the model accepts them and stays small."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from math import prod
from typing import NamedTuple

from rewrite.dialects.base import SizeConstraint
from rewrite.dialects.onnx.constraints import size_constraints
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Atom, Dim, atom_of, is_static, substitute
from rewrite.verify.running.executable import InputShapes

Sizes = dict[Atom, int]

_NEARBY = sorted(range(-64, 65), key=lambda offset: (abs(offset), offset < 0))


class _Preset(NamedTuple):
    """The numbers to start from, by the role of the axis. The axes of one role take its numbers in turn."""

    batch: int
    lengths: tuple[int, ...]
    sides: tuple[int, ...]  # of an image


_PRESETS = (  # those most likely to expose a bug come first
    _Preset(2, (7, 9, 11, 13), (32, 64)),
    _Preset(1, (16, 12, 20, 24), (64, 32)),
    _Preset(3, (8,), (32,)),
    _Preset(2, (12,), (64,)),
    _Preset(2, (5, 3), (8, 16)),
    _Preset(1, (6,), (16, 8)),
    _Preset(1, (32,), (224,)),
    _Preset(2, (128,), (256,)),
    _Preset(2, (60,), (96,)),
    _Preset(4, (4,), (4,)),
    _Preset(1, (1024,), (128,)),
    _Preset(2, (4000,), (320,)),
    _Preset(1, (1,), (16,)),
)


class Cost(NamedTuple):
    """Why not to run a model at some sizes, the weightiest reason first."""

    is_refused: bool  # the graph shows that it would fail
    has_empty_value: bool
    largest: int  # how many elements the largest value has


class FreeSizes:
    """The open sizes of a model's inputs, and what its nodes need of them."""

    def __init__(self, model: Model) -> None:
        """The model's types must be inferred, and its inputs' ranks known."""
        self._inputs = [value for value in model.graph.inputs if value not in model.defaults]
        # Axes with one name start equal, since the model may need that in ways that the graph does not show.
        self.named: dict[str, list[Atom]] = defaultdict(list)
        self._names: dict[Atom, str] = {}
        for value in self._inputs:
            for axis, atom in _open_axes(value):
                if atom not in self._names:
                    self._names[atom] = atom.name or f"axis {axis} of {value}"
                    self.named[self._names[atom]].append(atom)

        nodes = [node for node in model.graph.nodes if self._names and node.dialect == "onnx"]
        self._unknowns = {
            constraint: unknowns
            for constraint in dict.fromkeys(constraint for node in nodes for constraint in size_constraints(node))
            if (unknowns := _unknowns(constraint.left, constraint.right)) and self._names.keys() >= set(unknowns)
        }
        self._constraints: defaultdict[Atom, list[SizeConstraint]] = defaultdict(list)
        for constraint, unknowns in self._unknowns.items():
            for atom in unknowns:
                self._constraints[atom].append(constraint)
        values = [*self._inputs, *(value for node in nodes for value in node.outputs)]
        self._shapes = {value.shape for value in values if value.shape and not is_static(value.shape)}

    def presets(self) -> list[Sizes]:
        return [self._solved(self._start(preset)) for preset in _PRESETS]

    def variations(self, sizes: Sizes, name: str) -> list[Sizes]:
        """Sizes like these, with another number for one name. None are left if the graph fixes that number."""
        atoms = self.named[name]
        now = sizes[atoms[0]]
        numbers = [n for n in dict.fromkeys([2 * now, now + 1, now - 1, now // 2, now + 32, 1]) if 0 < n != now]
        found = (self._solved(sizes | dict.fromkeys(atoms, number), held=atoms) for number in numbers)
        return [other for other in found if not self.cost(other).is_refused]

    def shapes(self, sizes: Sizes) -> InputShapes:
        return {str(v.name): tuple(substitute(size, sizes.__getitem__) for size in v.shape or ()) for v in self._inputs}

    def cost(self, sizes: Sizes) -> Cost:
        counts = []
        for shape in self._shapes:
            with suppress(ArithmeticError):  # a size that depends on the data counts as 8
                counts.append(prod(max(substitute(size, lambda atom: sizes.get(atom, 8)), 0) for size in shape))
        return Cost(_violations(self._unknowns, sizes)[0] > 0, 0 in counts, max(counts, default=0))

    def _start(self, preset: _Preset) -> Sizes:
        chosen: dict[str, int] = {}
        lengths, sides = cycle(preset.lengths), cycle(preset.sides)
        holders: dict[str, list[Value]] = defaultdict(list)  # of each size other than a batch
        for value in self._inputs:
            axes = _open_axes(value)
            is_image = len(value.shape or ()) >= 4 and sum(axis > 0 for axis, _ in axes) >= 2 and not is_mask(value)
            for axis, atom in axes:
                name = self._names[atom]
                if name not in chosen:
                    chosen[name] = next(sides if is_image else lengths) if axis else preset.batch
                if axis:
                    holders[name].append(value)
        # A mask with a length of its own covers the past and the new tokens. Fused attention hides that from the graph.
        totals = [name for name, inputs in holders.items() if all(map(is_mask, inputs))]
        if len(totals) == 1 and len(holders) == 3:
            chosen[totals[0]] = sum(chosen[name] for name in holders if name not in totals)
        return {atom: max(chosen[name], atom.low) for atom, name in self._names.items()}

    def _solved(self, sizes: Sizes, held: Collection[Atom] = ()) -> Sizes:
        """Mend the violated constraints one by one, each by the change that leaves the fewest others violated."""
        for constraint in [*self._unknowns] * 2:
            if not any(_violations([constraint], sizes)):
                continue
            free = [atom for atom in self._unknowns[constraint] if atom not in held]
            moves = dict.fromkeys([*(tuple(self.named[self._names[atom]]) for atom in free), *zip(free)])
            changes = [change for atoms in moves if (change := _solution(constraint, sizes, atoms))]
            gains = [(self._gain(sizes, change), 1 not in change.values()) for change in changes]
            if changes and max(gains)[0] > (0, 0):
                sizes = sizes | changes[gains.index(max(gains))]
        return sizes

    def _gain(self, sizes: Sizes, change: Sizes) -> tuple[int, ...]:
        affected = {constraint for atom in change for constraint in self._constraints[atom]}
        return tuple(old - new for old, new in zip(_violations(affected, sizes), _violations(affected, sizes | change)))


def is_mask(value: Value) -> bool:
    return "mask" in str(value.name).lower()


def numbers_by_name(model: Model, feeds: Sequence[Mapping[str, tuple[int, ...]]]) -> dict[str, set[int]]:
    """For each open size of the model's inputs, the numbers that it has in these input shapes."""
    numbers = defaultdict(set)
    for value in model.graph.inputs:
        for shape in (shapes[str(value.name)] for shapes in feeds if value.name in shapes):
            for axis, atom in _open_axes(value) if len(shape) == len(value.shape or ()) else ():
                numbers[atom.name or f"axis {axis} of {value}"].add(shape[axis])
    return numbers


def _open_axes(value: Value) -> list[tuple[int, Atom]]:
    return [(axis, atom) for axis, size in enumerate(value.shape or ()) if (atom := atom_of(size))]


def _unknowns(*sizes: Dim) -> list[Atom]:
    """The unknowns that the sizes depend on, oldest first."""
    found: set[Atom] = set()
    pending = list(sizes)
    while pending:
        size = pending.pop()
        atoms = set() if isinstance(size, int) else {atom for monomial in size.terms for atom in monomial} - found
        found |= atoms
        pending += [argument for atom in atoms for argument in atom.arguments]
    return sorted((atom for atom in found if not atom.arguments), key=lambda atom: atom.serial)


def _sides(constraint: SizeConstraint, sizes: Sizes) -> tuple[int, int]:
    try:
        return substitute(constraint.left, sizes.__getitem__), substitute(constraint.right, sizes.__getitem__)
    except ArithmeticError:
        return 0, -1


def _violations(constraints: Collection[SizeConstraint], sizes: Sizes) -> tuple[int, int]:
    """How many constraints fail, and how many hold only by broadcasting, which is seldom what the model means."""
    unequal = [(each, sides) for each in constraints if len(set(sides := _sides(each, sizes))) > 1]
    broadcast = sum(each.may_broadcast and 1 in sides for each, sides in unequal)
    return len(unequal) - broadcast, broadcast


def _solution(constraint: SizeConstraint, sizes: Sizes, atoms: Sequence[Atom]) -> Sizes | None:
    """A number for these atoms that makes the two sides equal: a nearby one, or one where a secant crosses zero."""

    def gap(number: int) -> int:
        left, right = _sides(constraint, sizes | dict.fromkeys(atoms, number))
        return left - right

    def candidates() -> Iterator[int]:
        now = sizes[atoms[0]]
        yield from (now + offset for offset in _NEARBY)
        if rise := gap(now + 256) - gap(now):
            yield from (now - gap(now) * 256 // rise + offset for offset in _NEARBY)

    return next((dict.fromkeys(atoms, number) for number in candidates() if number > 0 and not gap(number)), None)
