"""When a constant that a rule computes is faithful: it may differ from the exact numbers by rounding alone.

Every such constant is computed in 64 bits and then passes through `convert`. A rule that moves a constant across a sum
or a product must also ask `is_moderate`, since exact constants can still cancel badly when the model runs.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from rewrite.errors import Declined
from rewrite.graph import formulas
from rewrite.graph.tensor import Tensor, float_info, is_float, numpy_type, type_name

_UNDERFLOW_ERROR = 2.0**-9  # of a channel's largest magnitude: four roundings of float16


def convert(array: np.ndarray, dtype: str) -> np.ndarray:
    """Convert an array to another type. Raises Declined if an integer changes, or a float overflows or underflows."""
    return _convert(array, dtype, lambda: _underflows(Tensor.of(np.atleast_1d(array)), dtype))


def converted(tensor: Tensor, dtype: str) -> Tensor:
    """Convert a tensor. For a large one the result is a formula, which raises Declined when it is computed."""
    if tensor.size <= formulas.LARGE or "string" in (dtype, tensor.dtype):
        return Tensor.of(convert(tensor.array(), dtype))
    if tensor.dtype == dtype:
        return tensor
    underflows = cache(partial(_underflows, tensor, dtype))
    return formulas.mapped(lambda piece: _convert(piece, dtype, underflows), [tensor])


def _convert(array: np.ndarray, dtype: str, underflows: Callable[[], bool]) -> np.ndarray:
    if type_name(array.dtype) == dtype:
        return array
    if "string" in (dtype, type_name(array.dtype)):
        raise Declined(f"a computed {type_name(array.dtype)} cannot become {dtype}")
    with np.errstate(all="ignore"):
        if not is_float(dtype):
            result = array.astype(numpy_type(dtype))
            fits = np.array_equal(result, array)
        else:
            result, may_be_out_of_range = _cast(array, numpy_type(dtype))
            fits = not (array.size and may_be_out_of_range and (_overflows(array, result) or underflows()))
    if not fits:
        raise Declined(f"a computed constant does not fit {dtype}")
    return result


def is_moderate(term: np.ndarray, dtype: str) -> bool:
    """Whether a term is small enough that its rounding error stays negligible if it cancels against the data."""
    limit = 32 if float_info(dtype).bits <= 16 else 256
    return bool((np.abs(term) <= limit).all())


def _cast(array: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bool]:
    """Cast, and say whether a number may have left the type's range. For its own types, numpy tells that for free."""
    signals: list[str] = []
    with np.errstate(over="call", under="call", call=lambda kind, _: signals.append(kind)):
        result = array.astype(dtype)
    return result, bool(signals) or dtype.isbuiltin != 1 or array.dtype.kind != "f"


def _overflows(exact: np.ndarray, rounded: np.ndarray) -> bool:
    return not np.array_equal(np.isfinite(rounded), np.isfinite(exact))


def _underflows(exact: Tensor, dtype: str) -> bool:
    """Whether some channel is so small that it lost digits. A channel is a slice along any one axis.

    Tiny weights beside normal ones in both their row and their column do no harm, and real layers have many.
    """
    exact = exact.reshaped(tuple(size for size in exact.shape if size != 1) or (1,))
    axes = range(len(exact.shape))
    peaks = [np.zeros((2, size)) for size in exact.shape]  # of each channel: its largest error, and magnitude
    start = 0
    for piece in exact.pieces():
        piece = piece.astype(np.float64, copy=False)
        magnitudes, errors = np.abs(piece), np.abs(piece.astype(numpy_type(dtype)).astype(np.float64) - piece)
        both = np.stack([np.where(magnitudes < float_info(dtype).tiny, errors, 0), magnitudes])
        for axis in axes:
            channels = peaks[axis] if axis else peaks[0][:, start : start + len(piece)]
            np.maximum(channels, both.max(tuple(1 + other for other in axes if other != axis)), out=channels)
        start += len(piece)
    return any((errors > _UNDERFLOW_ERROR * magnitudes).any() for errors, magnitudes in peaks)
