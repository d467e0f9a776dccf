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


class InputConfig(NamedTuple):
    """One choice for all that is unknown about a fragment's inputs. A fragment may accept only some choices."""

    sizes: tuple[int, ...]  # for the unknown sizes in turn, repeating if necessary
    shape: tuple[int, ...]  # of a value of unknown rank
    integers: Range


def input_configs(leaves: Sequence[Value]) -> Iterator[InputConfig]:
    """The configurations to try, those most likely to expose a bug first.

    The first has unequal sizes and integers of both signs. Later ones suit windows and indices.
    """
    known = dict.fromkeys(size for leaf in leaves for size in leaf.shape or () if isinstance(size, int))
    for integers in (_SIGNED, (0, 2), (1, 2), (0, 1)):
        yield InputConfig((3, 5, 2, 7, 4, 6), (2, 3, 4, 5), integers)
        yield InputConfig((1,), (3, 4), integers)
        yield InputConfig((4,), (4, 4, 4, 4), integers)
        yield InputConfig((2, 32, 24, 32, 24, 32), (4, 4), integers)
        yield InputConfig((1, 64, 64, 64, 64, 64), (4,), integers)
        for channels in list(known)[:6]:  # an unknown size may have to fit a weight
            for shape in ((2, 9, 8, channels), (2, channels, 9, 8), (2, 3, channels), (channels,)):
                yield InputConfig(shape, shape, integers)


def concrete(leaves: Sequence[Value], config: InputConfig) -> list[Value] | None:
    """Stand-ins for the leaves, with static types, or None if the configuration gives unusable sizes.

    Constants stay as they are, and a tensor of sizes becomes a constant.
    """
    chosen: dict[Atom, int] = {}
    sizes = cycle(config.sizes)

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
                shape = config.shape if leaf.shape is None else tuple(substitute(size, choose) for size in leaf.shape)
                if min(shape, default=0) < 0 or prod(shape) > MOST_ELEMENTS:
                    return None
                stand_ins.append(Value(leaf.name, leaf.dtype or "float32", shape))
    except ArithmeticError:
        return None
    return stand_ins


class TensorSpec(NamedTuple):
    """The type, shape and range of an array to draw. Equal specs can share their arrays."""

    dtype: str | None
    shape: Shape | None
    within: Range | None


class Sampler:
    """Draws random arrays, the same ones in every run."""

    def __init__(self, integers: Range = _SIGNED, seed: int = 0) -> None:
        self.integers = integers
        self.random = np.random.default_rng(seed)

    def draw(self, value: Value | TensorSpec, wide: bool = False, within: Range | None = None) -> np.ndarray:
        """Draw signed numbers at unit scale or, if `wide`, with mixed magnitudes from 1e-3 to 1e2."""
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


def rounds(specs: Sequence[TensorSpec], integers: Range) -> list[list[np.ndarray]]:
    """Several sets of inputs, alternating between unit scale and mixed magnitudes."""
    sampler = Sampler(integers)
    few = 0 < sum(prod(_sizes(spec)) for spec in specs) < 16  # so few numbers could agree by chance
    return [[sampler.draw(spec, wide, spec.within) for spec in specs] for wide in (False, True) * (4 if few else 1)]


def _sizes(value: Value | TensorSpec) -> list[int]:
    return np.array(value.shape, np.int64).tolist()
