"""Which elements of two results differ by more than rounding explains.

Elements that are close agree. For the others, both sides run again in float64, which settles two questions: whether
they compute the same function, and whether the replacement rounds much worse than the original.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rewrite.backends.base import CannotRun
from rewrite.graph.nodes import Value
from rewrite.language.rule import Rule
from rewrite.verify.hunt.rounds import Arrays
from rewrite.verify.hunt.sides import Runner, Side
from rewrite.verify.hunt.widen import Widened, widen
from rewrite.verify.precision import precision

_FLOAT32, _FLOAT64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
_DISTURBANCES = 8
_BY_CHANCE = 0.002  # this share of the elements may lie on a step, such as Round's, without being aimed at it
_WORSE = 4  # a replacement rounds clearly worse if its error is this many times the original's
_PATTERN, _REPLACEMENT = 0, 1


class _Margins(NamedTuple):
    """Relative errors that are normal in a type. Half precision gets few roundings, as it has few digits to spare."""

    close: float  # two results this near need no second look
    noise: float  # what careful code may be off by
    disturbance: float  # how far to move the inputs, to see how much the result magnifies rounding
    underflow: float  # an absolute error

    @classmethod
    def of(cls, epsilon: float) -> "_Margins":
        if epsilon > _FLOAT32:
            return cls(2 * epsilon, 4 * epsilon, 2 * epsilon, 4 * float(np.finfo(np.float16).smallest_subnormal))
        disturbance = 16 * (_FLOAT64 if epsilon == _FLOAT64 else _FLOAT32)
        return cls(32 * epsilon, 128 * epsilon, disturbance, 4 * float(np.finfo(np.float32).smallest_subnormal))


class StatedAccuracy(NamedTuple):
    """How far a rule says that its results may be off."""

    tolerance: float | None = None
    snr: float | None = None

    @classmethod
    def of(cls, rule: Rule) -> "StatedAccuracy":
        return cls(rule.tags.get("tolerance"), rule.tags.get("snr"))


class Yardstick:
    """What the rounds of one experiment are measured against."""

    def __init__(self, before: Side, after: Side, accuracy: StatedAccuracy, runner: Runner) -> None:
        self.before, self.after, self.accuracy, self._runner = before, after, accuracy, runner
        self.epsilon = _precision_of(before)
        if self.epsilon < _FLOAT32 <= _precision_of(after):  # the slack for float32 attributes is not for float32 data
            self.epsilon = _FLOAT64
        self.margins = _Margins.of(self.epsilon)
        self.ordinary: dict[int, np.ndarray] = {}  # each result in the first round, which gives its usual scale

    @cached_property
    def widened(self) -> tuple[Widened, Widened]:
        return widen(self.before, self._runner), widen(self.after, self._runner)


class Comparison:
    """One result of one round, in which some elements are not equal."""

    def __init__(self, yardstick: Yardstick, slot: int, old: np.ndarray, new: np.ndarray, arrays: Arrays) -> None:
        self.yardstick, self.slot, self.old, self.new, self.arrays = yardstick, slot, old, new, arrays
        self.is_float = old.dtype.kind == "f"
        self.rounding = yardstick.margins.close if self.is_float else 0

    def snr(self) -> float:
        """The signal-to-noise ratio in decibels. A weak signal counts as one of the usual strength."""
        finite, ordinary = np.isfinite(self.old) & np.isfinite(self.new), self.yardstick.ordinary[self.slot]
        signal = max(_power(self.old[finite]), _power(ordinary[np.isfinite(ordinary)]))
        return float(10 * np.log10(signal / _power(distance(self.old, self.new)[finite])))

    def wrong(self) -> np.ndarray:
        """Which elements differ by more than rounding and the rule's accuracy explain. NaN may become anything."""
        old, new = self.old, self.new
        differs = (old != new) & np.isfinite(old)
        close = self.rounding * (np.abs(old, dtype=float) + _typical(old[differs])) + self._tolerated
        suspect = differs & ~(distance(old, new) <= close)
        lost_infinity = np.isinf(old) & (old != new)
        if lost_infinity.any():
            lost_infinity &= self._is_true_infinity()
        return (self._unexplained(suspect) if suspect.any() else suspect) | lost_infinity

    @cached_property
    def _tolerated(self) -> np.ndarray | float:
        tolerance, snr = self.yardstick.accuracy
        if snr is not None:
            return np.finfo(float).max
        if not tolerance:
            return 0
        growth = max(_typical(self.old) - _typical(self.yardstick.ordinary[self.slot]), 0)
        return tolerance * (1 + np.abs(self.old, dtype=float) + growth)

    def _is_true_infinity(self) -> np.ndarray:
        """Where the replacement must keep an infinity. One that comes of overflow goes when the inputs shrink."""
        shrunk = {
            value: array * np.float64(2**-24) if array.dtype.kind == "f" and not value.tensor else array
            for value, array in self.arrays.items()
        }
        stays = np.isinf(self._exact(_PATTERN, self.arrays, self.old)) & np.isinf(
            self._exact(_PATTERN, shrunk, self.old)
        )
        was_given = any(np.isinf(array).any() for array in self.arrays.values() if array.dtype.kind == "f")
        return stays & (was_given | np.isfinite(self.new))  # dividing by zero may give either sign, or NaN

    def _unexplained(self, suspect: np.ndarray) -> np.ndarray:
        """Those of the suspect elements at which the function differs, or the replacement rounds clearly worse."""
        exact, exact_new = (
            self._exact(_PATTERN, self.arrays, self.old),
            self._exact(_REPLACEMENT, self.arrays, self.new),
        )
        is_all_float64 = exact is not self.old and all(side.is_all_float64 for side in self.yardstick.widened)
        if self.is_float:  # a result near the type's limit may overflow on the way
            suspect = suspect & ((np.abs(exact) < np.finfo(self.old.dtype).max / 4) | np.isfinite(self.new))
        own_error = self._error(self.old, exact)
        # What is left of each difference, beyond what is allowed whatever the inputs.
        in_function = self._error(exact_new, exact) - own_error - self._tolerated
        in_function -= self.rounding * np.abs(exact) + self._noise(exact, _FLOAT64 if is_all_float64 else _FLOAT32)
        in_rounding = self._error(self.new, exact) - _WORSE * own_error - self._tolerated
        in_rounding -= self._noise(exact, self.yardstick.epsilon)
        if self.is_float:  # the pattern may round well at one element by chance, so its errors elsewhere count too
            in_rounding -= _WORSE * np.quantile(np.nan_to_num(own_error, posinf=0), 0.9)

        wrong = suspect & ((in_function > 0) | (in_rounding > 0))
        for moved, on_step in self._sensitivity(exact, is_all_float64) if wrong.any() else ():
            # An element may be unmoved by chance, so the movement of the others counts too.
            common = np.quantile(moved, 0.9) if self.is_float else 0
            excused = in_function <= 2 * (moved + (0 if is_all_float64 else common))
            at_step = suspect & (in_function > 0) & excused & on_step
            wrong = suspect & (~excused | (in_rounding > _WORSE * (moved + common)))
            wrong |= at_step & (at_step.mean() > _BY_CHANCE)
            if not wrong.any():
                break
        return wrong

    def _error(self, result: np.ndarray, exact: np.ndarray) -> np.ndarray:
        """The distance from the exact result. An integer, such as an index, is either right or wrong."""
        if self.is_float or self.yardstick.accuracy.tolerance:
            return np.nan_to_num(distance(result, exact), nan=np.inf, posinf=np.inf)
        return np.asarray(result != exact, float)

    def _noise(self, exact: np.ndarray, epsilon: float) -> np.ndarray | float:
        """The error that careful code may make in a type: a share of the result's usual size, or of a long sum."""
        if not self.is_float:
            return 0
        inputs = [array for value, array in self.arrays.items() if array.dtype.kind == "f" and not value.tensor]
        largest = max((float(np.abs(array[np.isfinite(array)]).max(initial=0)) for array in inputs), default=1)
        reach = 0 if largest == 0 and epsilon == _FLOAT64 else max(largest, 1)
        usual = min(_typical(self.yardstick.ordinary[self.slot]), 1) * reach
        terms = max((array.size for array in inputs), default=0) / exact.size
        summing = min(terms * min(epsilon, _FLOAT32) / 2, 1e-2) * np.abs(exact)
        return _Margins.of(epsilon).noise * (np.abs(exact) + usual) + summing + self.yardstick.margins.underflow

    def _sensitivity(self, exact: np.ndarray, is_all_float64: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Ever better estimates of how far each element moves when the inputs are off by a few roundings.

        With each comes where the element lies right on a step: a far smaller disturbance moves it just as much.
        """
        random = np.random.default_rng(0)
        amounts = self.yardstick.margins.disturbance, 2**-40 if is_all_float64 else 2 * _FLOAT32
        moved = np.zeros((2, *exact.shape))
        for attempt in range(_DISTURBANCES):
            # Every other attempt spares the constants, since an exponent or a scale may have to be exact.
            directions = {
                value: np.copysign(random.uniform(0.5, 1, array.shape), random.random(array.shape) - 0.5)
                for value, array in self.arrays.items()
                if array.dtype.kind == "f"
                and value in self.yardstick.before.inputs
                and not (value.tensor and attempt % 2)
            }
            steps = {value: way * self._magnitudes(value, is_all_float64) for value, way in directions.items()}
            for row, amount in enumerate(amounts):
                for signed in (amount, -amount):
                    disturbed = {value: self.arrays[value] + signed * step for value, step in steps.items()}
                    error = self._error(self._exact(_PATTERN, self.arrays | disturbed, exact), exact)
                    moved[row] = np.maximum(moved[row], np.where(np.isfinite(error), error, 0))
            yield moved[0], moved[1] > moved[0] / 2

    def _magnitudes(self, value: Value, is_all_float64: bool) -> np.ndarray:
        """What a disturbance is relative to. Without float64 the inner rounding is unknown, so an input counts as 1."""
        magnitudes = np.nan_to_num(np.abs(self.arrays[value], dtype=float), posinf=0)
        return magnitudes if is_all_float64 or value.tensor else np.maximum(magnitudes, 1)

    def _exact(self, side: int, arrays: Arrays, otherwise: np.ndarray) -> np.ndarray:
        """One side's result in float64, if it runs and has the same shape."""
        with suppress(CannotRun):
            result = self.yardstick.widened[side].side.run(arrays)[self.slot]
            if result.shape == otherwise.shape:
                return result
        return otherwise


def _precision_of(side: Side) -> float:
    return precision([value.dtype for value in (*side.outputs, *(v for node in side.nodes for v in node.reads()))])


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    gap = np.abs(np.subtract(a, b, dtype=float))
    return np.asarray(gap if a.dtype.kind == "f" else np.maximum(gap, a != b))  # large integers may round to one float


def _typical(numbers: np.ndarray) -> float:
    """The median magnitude of a sample of the finite numbers other than zero."""
    sample = np.abs(numbers.ravel()[:: numbers.size // 509 | 1], dtype=float)
    sample = np.sort(sample[(sample > 0) & (sample < np.inf)])
    return float(sample[(sample.size - 1) // 2]) if sample.size else 0


def _power(numbers: np.ndarray) -> np.float64:
    return np.square(numbers, dtype=float).sum() / max(numbers.size, 1)
