"""When a constant that a rule computes is faithful: it may differ from the exact numbers by rounding alone.

Every such constant is computed in 64 bits and then passes through `convert`. A rule that moves a constant across a sum
or a product must also ask `is_moderate`, since exact constants can still cancel badly when the model runs.
"""

import numpy as np

from rewrite.errors import Declined
from rewrite.graph.tensor import float_info, is_float, numpy_type, type_name

_UNDERFLOW_ERROR = 2.0**-9  # of a channel's largest magnitude: four roundings of float16


def convert(array: np.ndarray, dtype: str) -> np.ndarray:
    """Convert an array to another type. Raises Declined if an integer changes, or a float overflows or underflows."""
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
            fits = not may_be_out_of_range or not (_overflows(array, result) or _underflows(array, result, dtype))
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


def _underflows(exact: np.ndarray, rounded: np.ndarray, dtype: str) -> bool:
    """Whether some channel is so small that it lost digits. A channel is a slice along any one axis.

    Tiny weights beside normal ones in both their row and their column do no harm, and real layers have many.
    """
    magnitudes = np.abs(np.squeeze(exact).astype(np.float64, copy=False))
    errors = np.where(magnitudes < float_info(dtype).tiny, np.abs(np.squeeze(rounded.astype(np.float64) - exact)), 0)
    axes = range(magnitudes.ndim)
    return any(
        (errors.max(others, initial=0) > _UNDERFLOW_ERROR * magnitudes.max(others, initial=0)).any()
        for others in [tuple(other for other in axes if other != axis) for axis in axes] or [()]
    )
