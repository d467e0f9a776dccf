"""Compares two results, allowing for rounding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import sqrt

import numpy as np

from rewrite.graph.tensor import float_info, is_float, type_name

# Attributes are single precision whatever the tensors are, so no comparison is stricter than this.
_MIN_EPSILON = 2.0**-26
_TOO_MANY_WRONG = 1000  # elements: further perturbations would not explain so many


def precision(dtypes: Sequence[str | None]) -> float:
    """The relative rounding error of the coarsest of these types."""
    return max([_MIN_EPSILON, *(float(float_info(dtype).eps) for dtype in dtypes if dtype and is_float(dtype))])


def perturb(array: np.ndarray, epsilon: float, random: np.random.Generator) -> np.ndarray:
    """Move each number by a rounding error or two. Small whole numbers in a short array, such as exponents, stay."""
    if not is_float(type_name(array.dtype)):
        return array
    with np.errstate(all="ignore"):
        moved = np.asarray(array * (1 + epsilon * random.uniform(-3, 3, array.shape))).astype(array.dtype)
        exact = (np.abs(array) <= 16) & (np.round(array) == array) & (array.size <= 8)
    return np.where(np.isfinite(moved) & ~exact, moved, array)


def summing_error(result: np.ndarray, inputs: Iterable[np.ndarray]) -> float:
    """The relative error that a long sum of same-signed terms may have, which perturbing the terms would not show."""
    if not isinstance(result, np.ndarray) or result.dtype not in (np.float16, np.float32):
        return 0
    terms = max((array.size for array in inputs), default=0) / max(result.size, 1)
    return 2 * sqrt(terms) * float(np.finfo(np.float32).eps) if terms > 64 else 0


def difference(
    expected: np.ndarray,
    actual: np.ndarray,
    epsilon: float,
    tolerance: float | None,
    perturbed: Callable[[], Iterable[np.ndarray]],
) -> str | None:
    """Describe how two results differ, or return None if they agree.

    `perturbed` gives the expected result again for inputs that are off by a rounding error. How far that moves it shows
    how much a sum, a division or a threshold magnifies rounding. It is called only when needed.
    """
    if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
        return None if type(expected) is type(actual) else "one result is a tensor and the other is not"
    if expected.dtype != actual.dtype:
        return f"the type was {type_name(expected.dtype)} and is {type_name(actual.dtype)}"
    if expected.shape != actual.shape:
        return f"the shape was {list(expected.shape)} and is {list(actual.shape)}"
    wrong = np.asarray(expected != actual)
    if not wrong.any():
        return None
    if expected.dtype.kind == "O":
        return "the strings differ"

    with np.errstate(all="ignore"):
        floats = expected.dtype.kind == "f"
        wanted = expected.astype(np.promote_types(expected.dtype, np.float32) if floats else np.float64, copy=False)
        error = np.abs(actual - wanted)
        rounding = epsilon * (4 if epsilon > 1e-5 else 16) if floats else 0
        allowed = ((tolerance or 0) + rounding) * (1 + np.abs(wanted))
        wrong &= np.isfinite(wanted) & ~(error <= allowed) if floats or tolerance else True
        if wrong.any():
            for tries, slack in enumerate(_sensitivity(wanted, floats, perturbed())):
                wrong &= ~((error <= allowed + (2 if epsilon > 1e-5 else 8) * slack) & (slack > 0))
                if not wrong.any() or (tries >= 3 and wrong.sum() > _TOO_MANY_WRONG):
                    break
    if not wrong.any():
        return None
    worst = np.argmax(np.where(wrong, np.nan_to_num(error, nan=np.inf), -1))
    return (
        f"{wrong.sum():,} of {wrong.size:,} values differ, by up to {error.flat[worst]:.3g}"
        f" ({wanted.flat[worst]:.6g} became {float(actual.flat[worst]):.6g})"
    )


def _sensitivity(expected: np.ndarray, floats: bool, perturbed: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Ever better estimates of how far rounding can move each element."""
    moved = np.zeros(expected.shape)
    for other in perturbed:
        if other.shape == expected.shape:
            moved = np.maximum(moved, np.nan_to_num(np.abs(other - expected), nan=np.inf, posinf=np.inf))
            finite = moved[np.isfinite(moved)]
            # An element may be unmoved by chance, so the typical movement of the others counts too.
            yield moved + (np.quantile(finite, 0.9) if floats and finite.size else 0)
