"""The inputs to try. A round gives an array to each input, in a style that brings out one kind of fault."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod

import numpy as np
from ml_dtypes import iinfo

from rewrite.dialects.intervals import UNBOUNDED, Interval
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import float_info, is_float, is_integer, numpy_type
from rewrite.verify.hunt import landmarks
from rewrite.verify.hunt.sizes import static_shape
from rewrite.verify.samples import Sampler

Arrays = dict[Value, np.ndarray]
Shape = tuple[int, ...]
Style = Callable[[Shape], np.ndarray]

_PERIOD = 8191  # a larger array repeats its numbers; a prime keeps them from lining up with an axis
_LARGEST_LANDMARK = 1e12  # so that the product of three fits float32
_ENOUGH = 32  # numbers: fewer could agree by chance, so their round is repeated
_MOST_REPEATS = 100
_MIXED_ROUNDS = 4
_WIDE_RANGE = 1 << 25  # an integer drawn from all of a wider range would overflow in any arithmetic
# Each is just past what a narrower type holds.
_LARGE_INTEGERS = (129, 257, 2049, 32769, 70001, 2**24 + 1, 2**32 + 1)
_ODD_STRINGS = ("", " ", "A", "aB", " a b ", "a,b.", "0", "-1.5", "é")


class Rounds:
    """Draws the same rounds in every run. `intervals` has the inputs, with the numbers that each can hold."""

    def __init__(self, intervals: Mapping[Value, Interval], integers: tuple[int, int]) -> None:
        self.intervals, self._sampler = intervals, Sampler(integers)
        self.random = self._sampler.random
        self._floats = [value for value in intervals if is_float(value.dtype)]
        self._integers = [value for value in intervals if is_integer(value.dtype)]
        self._flags = [value for value in intervals if value.dtype == "bool"]
        self._strings = [value for value in intervals if value.dtype == "string"]
        self._elements = sum(prod(static_shape(value)) for value in intervals)
        # These stop short of where the product of two numbers would leave the type.
        bits = min((float_info(value.dtype or "").bits for value in self._floats), default=32)
        self._smallest, self._largest = {16: (1e-3, 1e2), 32: (1e-6, 1e3)}.get(bits, (1e-6, 1e2))
        self._past_exp = 800.0 if bits == 64 else 100.0  # Exp overflows here
        self._limit = min((float(float_info(value.dtype or "").max) for value in self._floats), default=0.0)
        self._largest_landmark = min(self._limit / 4, _LARGEST_LANDMARK)

    def ordinary(self) -> Iterator[Arrays]:
        """Numbers of both signs at unit scale."""
        return self._repeated({}, _ENOUGH)

    def at_landmarks(self, numbers: Sequence[float]) -> Iterator[Arrays]:
        """The numbers of the rewrite and their neighbours, with zeros and halves."""
        if self._floats:
            pool = landmarks.floats_around(numbers, 1e-15, self._largest_landmark)
            yield from self._repeated(dict.fromkeys(self._floats, self._among(pool)), 2 * len(pool))
            for epsilon in [number for number in numbers if 1e-15 < number < 1e-2][:2]:  # it matters at a like variance
                yield self._round(dict.fromkeys(self._floats, self._scaled(epsilon**0.5)))
        if self._integers:
            wholes = landmarks.integers_around(numbers)
            for part in (wholes, [whole for whole in wholes if whole > 0]):  # a divisor or an index may need the second
                yield from self._repeated(dict.fromkeys(self._integers, self._among(part)), 2 * len(part))

    def past_bounds(self, bounds: Iterable[float]) -> Iterator[Arrays]:
        """Numbers beyond each bound that is too near its type's limit to serve as a landmark."""
        for bound in sorted(bound for bound in bounds if self._largest_landmark / 2 < bound < self._limit):
            beyond = min(2 * bound, self._limit)
            yield from self._repeated(dict.fromkeys(self._floats, self._among([beyond, -beyond, 0, 1])), _ENOUGH)

    def with_strings(self, own: Sequence[str]) -> Iterator[Arrays]:
        """The strings of the rewrite, and some with capitals, spaces, digits and accents."""
        if self._strings:
            pool = [*own, *_ODD_STRINGS]
            yield from self._repeated(dict.fromkeys(self._strings, self._among(pool)), 4 * len(pool))

    def non_finite(self) -> Iterator[Arrays]:
        """Each infinity or NaN that an input can hold: here and there, and then everywhere."""
        beside_zeros = dict.fromkeys(self._floats, self._among([-1, 0, 1]))
        for value in self._floats:
            for text in sorted(self.intervals[value].non_finite):
                for share, styles in ((0.3, {}), (0.3, beside_zeros), (1, {})):
                    for arrays in self._repeated(styles, _ENOUGH):
                        arrays[value][self.random.random(static_shape(value)) < share] = float(text)
                        yield arrays

    def corners(self, lengths: Sequence[int], may_be_large: bool) -> Iterator[Arrays]:
        """Ties, constant rows, tiny and large magnitudes, and negative indices into axes of these lengths."""
        groups: list[tuple[list[Value], list[Style]]] = [
            (self._floats, self._float_styles(may_be_large)),
            (self._integers, self._integer_styles(lengths, may_be_large)),
            (self._flags, [np.zeros, np.ones, _last_alone]),
        ]
        for values, styles in groups:
            for style in styles if values else ():
                yield from self._repeated(dict.fromkeys(values, style), _ENOUGH // 4)
        if len(self.intervals) > 1:
            for value in list(self.intervals)[:_MIXED_ROUNDS]:
                yield self._round({value: np.zeros})
            for _ in range(_MIXED_ROUNDS):
                picks = {v: styles[self.random.integers(len(styles))] for values, styles in groups for v in values}
                yield self._round(picks)

    def _float_styles(self, may_be_large: bool) -> list[Style]:
        normal, small, large = self._normal, self._smallest, self._largest
        modest: list[Style] = [
            self._among([-1, 0, 1]),
            np.zeros,
            lambda shape: -np.abs(normal(shape)),
            lambda shape: np.abs(normal(shape)),
            lambda shape: np.round(6 * normal(shape)) / 2,
            lambda shape: np.broadcast_to(normal((*shape[:-1], 1)[: len(shape)]), shape),
            np.ones,
            self._scaled(small),
            self._scaled(small**0.5),
            lambda shape: normal(shape) + 9 * _last_alone(shape),
        ]
        wild: list[Style] = [
            lambda shape: np.copysign(10 ** self._drawn(shape, lambda n: self.random.uniform(-3, 2, n)), normal(shape)),
            lambda shape: np.round(50 * normal(shape)),
            self._scaled(large),
            lambda shape: large + normal(shape),
            lambda shape: np.full(shape, self._past_exp),
            lambda shape: np.full(shape, -self._past_exp),
        ]
        return [*wild[:1], *modest, *wild[1:]] if may_be_large else modest

    def _integer_styles(self, lengths: Sequence[int], may_be_large: bool) -> list[Style]:
        pools = [[-1, 0], [0, 1], [n for n in range(-20, 21) if n], [*range(1, 21)]]
        pools += [[-n, -1, 0, n // 2, n - 1] for n in lengths]
        if may_be_large:
            pools += [[*_LARGE_INTEGERS], [-n for n in _LARGE_INTEGERS], [*_LARGE_INTEGERS[:2], 200, 100, 7]]
            narrow = [iinfo(numpy_type(value.dtype or "")) for value in self._integers]
            pools += [[ends.min, ends.max, 1] for ends in narrow[:2] if ends.bits <= 16]
        return [np.zeros, _last_alone, *map(self._among, pools)]

    def _repeated(self, styles: Mapping[Value, Style], wanted: int) -> Iterator[Arrays]:
        """Yield rounds in these styles until about so many numbers have been tried."""
        repeats = -(-wanted // self._elements) if self._elements else 1
        return (self._round(styles) for _ in range(min(repeats, _MOST_REPEATS)))

    def _round(self, styles: Mapping[Value, Style]) -> Arrays:
        return {value: self.draw(value, styles.get(value)) for value in self.intervals}

    def draw(self, value: Value, style: Style | None = None) -> np.ndarray:
        """An array for the value, within its type and its interval. Without a style it is an ordinary one."""
        dtype, shape, interval = value.dtype or "", static_shape(value), self.intervals[value]
        numbers = style(shape) if style else self._within(interval, shape, dtype)
        if dtype == "string":
            return np.asarray(numbers, object)
        with np.errstate(over="ignore"):
            return np.array(self._folded(np.asarray(numbers), interval, dtype), numpy_type(dtype), order="C")

    def _folded(self, numbers: np.ndarray, interval: Interval, dtype: str) -> np.ndarray:
        """Bring numbers into an interval and a type: by a change of sign, or else by a new draw or a reflection."""
        if is_integer(dtype):
            limits = iinfo(numpy_type(dtype))
            interval = Interval(max(interval.low, limits.min), min(interval.high, limits.max))
        if interval[:2] == (-UNBOUNDED, UNBOUNDED) or (fits := interval.holds(numbers)).all():
            return numbers
        if interval.is_bounded and (is_float(dtype) or interval.high - interval.low < _WIDE_RANGE):
            others = self._within(interval, numbers.shape, dtype)
        else:
            nearest = np.clip(numbers.astype(float), interval.low, interval.high)
            others = np.clip(2 * nearest - numbers, interval.low, interval.high)
        return np.where(fits, numbers, np.where(interval.holds(-numbers), -numbers, others))

    def _within(self, interval: Interval, shape: Shape, dtype: str) -> np.ndarray:
        """Ordinary numbers, spread over the interval if it has two bounds."""
        within = (interval.low, interval.high + is_integer(dtype)) if interval.is_bounded else None
        return self._drawn(shape, lambda count: self._sampler.numbers(dtype, [count], within))

    def _normal(self, shape: Shape) -> np.ndarray:
        return self._drawn(shape, self.random.standard_normal)

    def _scaled(self, factor: float) -> Style:
        return lambda shape: factor * self._normal(shape)

    def _among(self, pool: Sequence[float | str]) -> Style:
        """A style that uses each of these numbers about equally often."""

        def shuffled(count: int) -> np.ndarray:
            return self.random.permutation(np.resize(np.array(pool), max(count, len(pool))))[:count]

        return lambda shape: self._drawn(shape, shuffled)

    def _drawn(self, shape: Shape, draw: Callable[[int], np.ndarray]) -> np.ndarray:
        count = prod(shape)
        return draw(count).reshape(shape) if count <= _PERIOD else np.resize(draw(_PERIOD), shape)


def _last_alone(shape: Shape) -> np.ndarray:
    return (np.arange(prod(shape)) == prod(shape) - 1).reshape(shape).astype(int)
