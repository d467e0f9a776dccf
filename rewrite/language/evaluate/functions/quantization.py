"""Storing numbers in few bits."""

from functools import partial
from typing import Any

import numpy as np

from rewrite.graph import formulas
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import float_info, is_float
from rewrite.language.evaluate.functions.facts import shape
from rewrite.language.evaluate.functions.registry import builtin
from rewrite.language.evaluate.functions.tensors import cast, pad, reshape
from rewrite.language.evaluate.values import as_tensor, elementwise

_SHORT_AXIS = 64  # numpy reduces a last axis of up to this length slowly
# How many steps further out than the last level the search puts the largest element. Beyond 0, that one is clipped.
_OVERSHOOTS = (0, -0.85, 0.5)


@builtin
def blocks(x: Any, length: int, axis: int = -1) -> Any:
    """x with one axis split in two: its blocks, and the elements of each. Zeros fill up the last block."""
    sizes = shape(x)
    axis = range(len(sizes))[axis]
    if length < 1:
        raise ValueError("a block has at least one element")
    if missing := -sizes[axis] % length:
        x = pad(x, tuple(missing * (place == len(sizes) + axis) for place in range(2 * len(sizes))))
    return reshape(x, (*sizes[:axis], (sizes[axis] + missing) // length, length, *sizes[axis + 1 :]))


@builtin
def best_scale(x: Any, low: int, high: int, axis: int = -1, signed: bool = False) -> Any:
    """For each line of x along the axis, the scale at which integers from low to high give it with the least error.

    The axis keeps size 1. The scales are of x's type, not finite where x is not, and negative only if `signed`.
    """
    source = as_tensor(x)
    axis = range(len(source.shape))[axis]
    if not is_float(source.dtype) or not low < 0 < high or not source.size:
        raise ValueError("best_scale takes floating-point numbers, and integers on both sides of 0")
    if axis == 0:  # a piece must hold whole lines
        columns = source.reshaped((source.shape[0], source.size // source.shape[0])).transposed(None)
        return best_scale(columns, low, high, 1, signed).reshape(1, *source.shape[1:])
    return formulas.reduced(partial(_search, low=low, high=high, axis=axis, signed=signed), source, [axis])


@np.errstate(all="ignore")
def _search(piece: np.ndarray, low: int, high: int, axis: int, signed: bool) -> np.ndarray:
    """Round at a few scales, fit a scale to each set of integers by least squares, and take the best fit."""
    lines = np.moveaxis(piece.astype(np.float32), axis, 0)
    if len(lines) <= _SHORT_AXIS:
        lines = np.ascontiguousarray(lines)
    most, least = lines.max(0), lines.min(0)
    if signed:  # the largest magnitude gets the end that has more levels
        reach = max(high, -low)
        plain = np.where(most > -least, most, least) / np.float32(high if high >= -low else low)
    else:
        reach, plain = high, np.maximum(most / high, least / low)
    smallest = np.float32(max(float_info(piece.dtype.name).smallest_subnormal, float_info("float32").tiny))
    plain = np.where(np.abs(plain) < smallest, smallest, plain)
    lines /= plain
    best, least_error = np.ones_like(plain), np.full_like(plain, np.inf)
    levels, errors, power = np.empty_like(lines), np.empty_like(lines), _dot(lines, lines)
    for overshoot in _OVERSHOOTS:
        stretch = 1 + overshoot / reach
        np.multiply(lines, stretch, out=errors)
        errors -= np.rint(errors, out=levels).clip(low, high, out=levels)
        shared = _dot(errors, levels) / stretch**2
        correction = shared / power
        error = _dot(errors, errors) / stretch**2 - correction * shared
        best = np.where(error < least_error, (1 + correction) / stretch, best)
        least_error = np.fmin(error, least_error)
    scale = plain * best
    return np.expand_dims(np.where(np.abs(scale) < smallest, plain, scale).astype(piece.dtype), axis)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", a, b)


@builtin
def quantize(x: Any, scale: Any, low: int, high: int, zero: Any = 0) -> Any:
    """`clip(round(x / scale) + zero, low, high)`, but faster: in single precision, to integers of at most 16 bits."""
    narrowest = np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
    if low > high or narrowest.kind not in "iu" or narrowest.itemsize > 2:
        raise ValueError("quantize gives integers of at most 16 bits, from low up to high")

    @np.errstate(divide="raise", invalid="raise", over="ignore")
    def levels(array: np.ndarray, step: np.ndarray, offset: np.ndarray) -> np.ndarray:
        result = np.rint(np.divide(array, step, dtype=np.float32))
        return (result + offset.astype(np.float32) if offset.any() else result).clip(low, high).astype(narrowest)

    return elementwise(levels, x, scale, zero)


@builtin
def pack(x: Any, bits: int) -> Value:
    """Unsigned integers of 1, 2, 4 or 8 bits as `uint8`: neighbours on the last axis share a byte, the first lowest."""
    if bits not in (1, 2, 4, 8):
        raise ValueError("pack takes integers of 1, 2, 4 or 8 bits")

    def packed(digits: np.ndarray) -> np.ndarray:
        if digits.max(initial=0) >= 1 << bits:
            raise ValueError(f"{digits.max()} does not fit in {bits} bits")
        result = digits[..., 0]
        for place in range(1, 8 // bits):
            result = result | digits[..., place] * np.uint8(1 << place * bits)
        return result

    groups = as_tensor(blocks(cast(x, "uint8"), 8 // bits))
    return Value.constant(formulas.by_rows(packed, groups, "uint8", groups.shape[:-1]))
