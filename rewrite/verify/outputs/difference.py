"""Compares one output of two models."""

from collections.abc import Callable, Iterable
from math import log10, sqrt
from typing import NamedTuple

import numpy as np

from rewrite.graph.tensor import type_name
from rewrite.verify.outputs.allowance import Allowance

_MOST_DECIBELS = 400


class Accuracy(NamedTuple):
    largest_difference: float
    snr: float | None  # the signal-to-noise ratio in decibels; None if there is no noise

    @classmethod
    def of(cls, expected: np.ndarray, actual: np.ndarray) -> "Accuracy":
        """Measure two results that agree, where both are finite."""
        if expected.dtype.kind not in "fiub" or np.array_equal(expected, actual):
            return cls(0.0, None)
        with np.errstate(all="ignore"):
            error = np.abs(np.subtract(actual, expected, dtype=_working_type(expected)))
        finite = np.isfinite(error)
        if not (noise := _amplitude(error[finite])):
            return cls(0.0, None)
        signal = _amplitude(expected[finite])
        decibels = 20 * (log10(signal) - log10(noise)) if signal else -_MOST_DECIBELS
        return cls(float(error[finite].max()), round(decibels, 1))

    @classmethod
    def worst(cls, measures: "list[Accuracy]") -> "Accuracy":
        ratios = [each.snr for each in measures if each.snr is not None]
        return cls(max(each.largest_difference for each in measures), min(ratios, default=None))


def difference(
    expected: np.ndarray,
    actual: np.ndarray,
    allowance: Allowance,
    perturbed: Callable[[], Iterable[np.ndarray]] = tuple,
) -> str | None:
    """Describe how two results differ, or return None if they agree.

    `perturbed` gives the expected result again for inputs that are slightly off. How far that moves it shows how much
    the model magnifies rounding. It is called only when needed.
    """
    if expected.dtype != actual.dtype:
        return f"the type was {type_name(expected.dtype)} and is {type_name(actual.dtype)}"
    if expected.shape != actual.shape:
        return f"the shape was {list(expected.shape)} and is {list(actual.shape)}"
    wrong = np.asarray(expected != actual)
    if not wrong.any():
        return None
    if expected.dtype.kind not in "fiub":
        return f"{wrong.sum():,} of {wrong.size:,} values differ"

    with np.errstate(all="ignore"):
        wanted = expected.astype(_working_type(expected), copy=False)
        error = np.abs(actual - wanted)
        allowed = _bound(wanted, allowance, is_exact=expected.dtype.kind != "f")
        wrong &= ~(np.isnan(wanted) & np.isnan(actual)) & ~((error <= allowed) & (allowed > 0))
        if not allowance.is_unchecked:  # a right rule may avoid a NaN or an overflow, as LogSoftmax does
            wrong &= ~np.isnan(wanted) & ~(np.isinf(wanted) & (actual * np.sign(wanted) > 1))
        if wrong.any():
            moved = _movement(wanted, perturbed())
            # An element may be unmoved by chance, so the typical movement of the others counts too.
            finite = moved[np.isfinite(moved) & np.isfinite(wanted)]
            typical = np.quantile(finite, 0.9) if expected.dtype.kind == "f" and finite.size else 0
            slack = (moved + typical) * (2 if allowance.is_half_precision else 8)
            wrong &= ~((error <= allowed + slack) & (slack > 0))
            jumps = moved[np.isfinite(moved) & (moved > allowed)]
            if not allowance.is_unchecked and _are_like_jumps((error - allowed)[wrong], jumps):
                return None
    if not wrong.any():
        return None
    worst = np.argmax(np.where(wrong, np.nan_to_num(error, nan=np.inf), -1))
    return (
        f"{wrong.sum():,} of {wrong.size:,} values differ, by up to {error.flat[worst]:.3g}"
        f" ({wanted.flat[worst]:.6g} became {float(actual.flat[worst]):.6g})"
    )


def _bound(expected: np.ndarray, allowance: Allowance, is_exact: bool) -> np.ndarray:
    """The error that each element may have. Small results, such as probabilities, are judged on their own scale."""
    magnitudes = np.where(np.isfinite(expected), np.abs(expected), 0)
    scale = min(float(magnitudes.max()), 1) or allowance.rounding
    rounding = 0 if is_exact else allowance.rounding
    noise = allowance.noise and allowance.peak_noise * (_amplitude(magnitudes) + magnitudes / 2)
    return rounding * (scale + magnitudes) + allowance.tolerance * (1 + magnitudes) + noise


def _movement(expected: np.ndarray, perturbed: Iterable[np.ndarray]) -> np.ndarray:
    """How far the perturbations moved each element."""
    moved = np.zeros(expected.shape)
    for other in perturbed:
        if other.shape == expected.shape:
            distance = np.nan_to_num(np.abs(other - expected), nan=np.inf, posinf=np.inf)
            moved = np.maximum(moved, np.where(other == expected, 0, distance))
    return moved


def _are_like_jumps(errors: np.ndarray, jumps: np.ndarray) -> bool:
    """Whether each error has a jump of its own that is as large, in whichever element.

    Rounding makes a few elements of a quantized result jump by a whole step. Which ones do is a matter of chance.
    """
    largest = np.sort(jumps)[::-1][: errors.size]
    return largest.size == errors.size and bool((np.sort(errors)[::-1] <= largest).all())


def _working_type(array: np.ndarray) -> np.dtype:
    return np.promote_types(array.dtype, np.float32) if array.dtype.kind == "f" else np.dtype(np.float64)


def _amplitude(array: np.ndarray) -> float:
    """The root mean square of finite numbers, without overflow."""
    magnitudes = np.abs(array, dtype=np.float64)
    largest = float(magnitudes.max(initial=0))
    return largest and largest * sqrt(np.mean(np.square(magnitudes / largest)))
