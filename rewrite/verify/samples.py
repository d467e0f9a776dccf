"""Random inputs for a fragment."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from math import prod
from typing import NamedTuple

import numpy as np

from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Atom, Shape, substitute
from rewrite.graph.tensor import is_float, numpy_type

MOST_ELEMENTS = 1 << 25
_SIGNED = (-20, 21)

Range = tuple[float, float]  # from the first up to, but not including, the second


class Guess(NamedTuple):
    """What to take for all that is unknown. A fragment may accept only some guesses."""

    sizes: tuple[int, ...]  # for the unknown ones in turn, starting over if need be
    shape: tuple[int, ...]  # of a value of unknown rank
    integers: Range


def guesses(leaves: Sequence[Value]) -> Iterator[Guess]:
    """The most telling first: unequal sizes, and integers of both signs. Later ones suit windows and indices."""
    known = dict.fromkeys(size for leaf in leaves for size in leaf.shape or () if isinstance(size, int))
    for integers in (_SIGNED, (0, 2), (1, 2), (0, 1)):
        yield Guess((3, 5, 2, 7, 4, 6), (2, 3, 4, 5), integers)
        yield Guess((1,), (3, 4), integers)
        yield Guess((4,), (4, 4, 4, 4), integers)
        yield Guess((2, 32, 24, 32, 24, 32), (4, 4), integers)
        yield Guess((1, 64, 64, 64, 64, 64), (4,), integers)
        for channels in list(known)[:6]:  # an unknown size may have to fit a weight
            for shape in ((2, 9, 8, channels), (2, channels, 9, 8), (2, 3, channels), (channels,)):
                yield Guess(shape, shape, integers)


def concrete(leaves: Sequence[Value], guess: Guess) -> list[Value] | None:
    """Stand-ins with known types. Constants stay, and a tensor of sizes becomes one. None if the guess is no use."""
    chosen: dict[Atom, int] = {}
    sizes = cycle(guess.sizes)

    def choose(atom: Atom) -> int:
        if atom not in chosen:
            chosen[atom] = min(max(next(sizes), atom.low), atom.high)
        return chosen[atom]

    stand_ins = []
    try:
        for leaf in leaves:
            if leaf.tensor:
                stand_ins.append(Value.constant(leaf.tensor))
            elif leaf.contents is not None:
                numbers = [substitute(size, choose) for size in leaf.contents.flat]
                stand_ins.append(Value.of(np.array(numbers, leaf.dtype).reshape(leaf.contents.shape)))
            else:
                shape = guess.shape if leaf.shape is None else tuple(substitute(size, choose) for size in leaf.shape)
                if min(shape, default=0) < 0 or prod(shape) > MOST_ELEMENTS:
                    return None
                stand_ins.append(Value(leaf.name, leaf.dtype or "float32", shape))
    except ArithmeticError:
        return None
    return stand_ins


class Blank(NamedTuple):
    """What to draw for a value. Equal blanks can share their numbers."""

    dtype: str | None
    shape: Shape | None
    within: Range | None


class Sampler:
    """The same numbers in every run."""

    def __init__(self, integers: Range = _SIGNED, seed: int = 0) -> None:
        self.integers = integers
        self.random = np.random.default_rng(seed)

    def draw(self, value: Value | Blank, wide: bool = False, within: Range | None = None) -> np.ndarray:
        """Signed numbers at unit scale or, if wide, with magnitudes mixed from 1e-3 to 1e2."""
        dtype, shape, random = value.dtype or "", _sizes(value), self.random
        numbers: np.ndarray
        if dtype == "string":
            return np.asarray(random.choice(["a", "b", "ab", ""], shape), object)
        if dtype == "bool":
            numbers = random.random(shape) < 0.5
        elif not is_float(dtype):
            low, high = map(int, within or self.integers)
            numbers = random.integers(max(low, 0) if dtype.startswith("u") else low, high, shape)
        elif within:
            numbers = random.uniform(*within, shape)
        else:
            numbers = random.standard_normal(shape, np.float32)
            if wide:
                numbers = np.copysign(10 ** (5 * random.random(shape, np.float32) - 3), numbers)
        with np.errstate(over="ignore"):  # an example's range may be too wide for float16
            return np.asarray(numbers).astype(numpy_type(dtype))


def rounds(blanks: Sequence[Blank], integers: Range) -> list[list[np.ndarray]]:
    """Sets of inputs, at unit scale and wide by turns."""
    sampler = Sampler(integers)
    few = 0 < sum(prod(_sizes(blank)) for blank in blanks) < 16  # these could agree by luck
    return [[sampler.draw(blank, wide, blank.within) for blank in blanks] for wide in (False, True) * (4 if few else 1)]


def _sizes(value: Value | Blank) -> list[int]:
    return np.array(value.shape, np.int64).tolist()
