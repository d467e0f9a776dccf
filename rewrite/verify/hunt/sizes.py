"""The sizes to try, where a fragment leaves them open."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from math import prod
from typing import NamedTuple, cast

import numpy as np

from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Atom, substitute
from rewrite.verify.samples import SIGNED

_MOST_ELEMENTS = 1 << 25
_MOST_ELEMENTS_IN_VARIANTS = 1 << 23
_LONG = 100
_OTHER_RANKS = ((5,), (2, 3, 4), (2, 3, 4, 5, 6))  # shapes of the ranks that the first guesses leave out


class Guess(NamedTuple):
    """One choice for all that is unknown about a fragment's inputs. A fragment may accept only some choices."""

    sizes: tuple[int, ...]  # for the unknown sizes in turn, repeating if necessary
    shape: tuple[int, ...]  # of a value of unknown rank
    integers: tuple[int, int]  # from the first up to, but not including, the second


class Sizing(NamedTuple):
    """A guess, applied to a fragment's leaves."""

    guess: Guess
    chosen: Mapping[Atom, int]
    stand_ins: Mapping[Value, Value]  # for each leaf, one with a static type

    @property
    def elements(self) -> int:
        """How many numbers must be made up."""
        return sum(prod(static_shape(value)) for value in self.stand_ins.values() if not value.tensor)

    @property
    def weights(self) -> int:
        """How many numbers the largest constant has."""
        return max((prod(value.tensor.shape) for value in self.stand_ins.values() if value.tensor), default=0)

    @property
    def lengths(self) -> list[int]:
        """The first few distinct lengths of the leaves' axes."""
        return [*dict.fromkeys(size for value in self.stand_ins.values() for size in static_shape(value) if size)][:6]


def static_shape(stand_in: Value) -> tuple[int, ...]:
    return cast(tuple[int, ...], stand_in.shape)


def first_sizings(leaves: Sequence[Value]) -> Iterator[Sizing]:
    """The sizings to start from. The first has unequal sizes and integers of both signs. Later ones suit windows."""
    return filter(None, (_apply(guess, leaves, {}) for guess in _guesses(leaves)))


def _guesses(leaves: Sequence[Value]) -> Iterator[Guess]:
    known = dict.fromkeys(size for leaf in leaves for size in leaf.shape or () if isinstance(size, int))
    for integers in (SIGNED, (0, 2), (1, 2), (0, 1)):
        yield Guess((3, 5, 2, 7, 4, 6), (2, 3, 4, 5), integers)
        yield Guess((1,), (3, 4), integers)
        yield Guess((4,), (4, 4, 4, 4), integers)
        yield Guess((2, 32, 24, 32, 24, 32), (4, 4), integers)
        yield Guess((1, 64, 64, 64, 64, 64), (4,), integers)
        for channels in list(known)[:6]:  # an unknown size may have to fit a weight
            for shape in ((2, 9, 8, channels), (2, channels, 9, 8), (2, 3, channels), (channels,)):
                yield Guess(shape, shape, integers)


def variants(base: Sizing, sizes: Sequence[int]) -> Iterator[Sizing]:
    """The sizings in which one unknown, or all of them, is changed: to 1, by a step or two, or to a given size."""
    unknowns, leaves = base.chosen, list(base.stand_ins)
    changes = [{atom: size} for atom, old in unknowns.items() for size in (1, old + 1, old + 2)]
    for size in sizes:
        changes += [*({atom: size} for atom in unknowns), dict.fromkeys(unknowns, size)]
    most = max(2 * base.elements, _MOST_ELEMENTS_IN_VARIANTS)
    for change in changes:
        # Beside a long axis, the others keep their sizes only while the inputs stay small.
        choices = [dict.fromkeys(unknowns, 1), unknowns] if max(change.values(), default=0) > _LONG else [unknowns]
        for others in choices:
            sizing = _apply(base.guess, leaves, {**others, **change})
            if sizing and sizing.elements <= (most if others is choices[0] else most // 8):
                yield sizing


def other_ranks(base: Sizing) -> Iterator[Sizing | None]:
    """The sizings in which the values of unknown rank have another."""
    return (_apply(base.guess._replace(shape=shape), list(base.stand_ins), base.chosen) for shape in _OTHER_RANKS)


def emptied(base: Sizing) -> Iterator[Sizing | None]:
    """The sizings in which one unknown is 0."""
    return (_apply(base.guess, list(base.stand_ins), {**base.chosen, atom: 0}) for atom in base.chosen)


def _apply(guess: Guess, leaves: Sequence[Value], wanted: Mapping[Atom, int]) -> Sizing | None:
    """Make the stand-ins, unless the sizes are unusable. A tensor of sizes becomes a constant."""
    chosen: dict[Atom, int] = {}
    sizes = cycle(guess.sizes)

    def choose(atom: Atom) -> int:
        if atom not in chosen:
            chosen[atom] = min(max(wanted.get(atom, next(sizes)), atom.low), atom.high)
        return chosen[atom]

    stand_ins = {}
    try:
        for leaf in leaves:
            if leaf.tensor:
                stand_ins[leaf] = Value.constant(leaf.tensor)
            elif leaf.contents is not None:
                numbers = [substitute(size, choose) for size in leaf.contents.flat]
                stand_ins[leaf] = Value.of(np.array(numbers, leaf.dtype).reshape(leaf.contents.shape))
            else:
                shape = guess.shape if leaf.shape is None else tuple(substitute(size, choose) for size in leaf.shape)
                if min(shape, default=0) < 0 or prod(shape) > _MOST_ELEMENTS:
                    return None
                stand_ins[leaf] = Value(leaf.name, leaf.dtype or "float32", shape)
    except ArithmeticError:
        return None
    return Sizing(guess, chosen, stand_ins)
