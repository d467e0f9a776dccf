"""Numbers, element by element."""

import builtins
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from rewrite.graph import faithful, formulas, sizes
from rewrite.graph import tensor as tensors
from rewrite.graph.sizes import Size
from rewrite.graph.tensor import float_info
from rewrite.language.evaluate import values
from rewrite.language.evaluate.functions.facts import dtype, is_float, rank
from rewrite.language.evaluate.functions.registry import builtin
from rewrite.language.evaluate.infix import INFIX
from rewrite.language.evaluate.values import elementwise, is_large, is_tensor, items, pieces, stored, wide


def _elementwise(name: str, function: Callable[[np.ndarray], Any], meaning: str) -> None:
    def on_array(array: np.ndarray) -> Any:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            return function(wide(array))

    def apply(x: Any) -> Any:
        return elementwise(on_array, x)

    apply.__name__, apply.__doc__ = name, meaning
    builtin(apply)


_elementwise("sqrt", np.sqrt, "The square root.")
_elementwise("exp", np.exp, "e to the power x.")
_elementwise("log", np.log, "The natural logarithm.")
_elementwise("sin", np.sin, "The sine.")
_elementwise("cos", np.cos, "The cosine.")
_elementwise("abs", np.abs, "The magnitude.")
_elementwise("floor", lambda x: np.floor(x).astype(np.int64), "Rounded down to an integer.")
_elementwise("ceil", lambda x: np.ceil(x).astype(np.int64), "Rounded up to an integer.")
_elementwise(
    "round", lambda x: np.rint(x).astype(np.int64), "Rounded to the nearest integer, and halves to the even one."
)
_elementwise("int", lambda x: x.astype(np.int64), "Rounded toward zero to an integer.")
_elementwise("float", lambda x: x.astype(np.float64), "As a floating-point number.")
_elementwise("finite", np.isfinite, "Whether x is neither infinite nor NaN.")


@builtin
def clip(x: Any, low: Any, high: Any) -> Any:
    """x, but no less than low and no more than high."""
    return elementwise(lambda *arrays: np.clip(*map(wide, arrays)), x, low, high)


@builtin
def near(x: Any, target: Any, tolerance: float = 1e-4) -> bool:
    """Whether x is within a relative tolerance of the target, or as near as its type allows. In a pattern, omit x."""
    array = stored(x)
    if is_float(name := tensors.type_name(array.dtype)):
        tolerance = builtins.max(tolerance, float(tensors.float_info(name).eps))
    return bool(np.allclose(wide(array), wide(target), rtol=tolerance, atol=0))


@builtin
def largest(x: Any) -> float:
    """The largest finite number of x's floating-point type."""
    return float(float_info(dtype(x)).max)


@builtin
def is_moderate(term: Any, x: Any) -> bool:
    """Whether a term can move across a sum or product in x's type and not cancel badly: up to 256, or 32 in 16 bits."""
    return term is None or not is_float(x) or faithful.is_moderate(wide(term), dtype(x))


def _reduced(join: np.ufunc, x: Any, axes: Any, keepdims: bool) -> Any:
    every_axis = range(rank(x))
    axes = tuple(every_axis if axes is None else (every_axis[axis] for axis in stored(axes).reshape(-1)))

    def on_array(array: np.ndarray) -> np.ndarray:
        return join.reduce(wide(array), axes, keepdims=True)

    result = formulas.reduced(on_array, values.as_tensor(x), axes) if is_large(x) else np.asarray(on_array(stored(x)))
    return values.simplified((result if keepdims else result.squeeze(axes))[()])


def _extreme(xs: tuple, axes: Any, keepdims: bool, of_sizes: Callable[[Any, Any], Any], of_arrays: np.ufunc) -> Any:
    if len(xs) == 1 and (is_tensor(xs[0]) or axes is not None or keepdims):
        return _reduced(of_arrays, xs[0], axes, keepdims)
    if axes is not None or keepdims:
        raise ValueError("only one tensor can be reduced over axes")
    candidates = items(xs[0]) if len(xs) == 1 else xs
    if all(isinstance(candidate, int | Size) for candidate in candidates):
        return reduce(of_sizes, candidates)
    return elementwise(lambda *arrays: reduce(of_arrays, map(wide, arrays)), *candidates)


@builtin
def min_(*xs: Any, axes: Any = None, keepdims: bool = False) -> Any:
    """The least element of one list or tensor, over the given axes; or the element-wise least of several values."""
    return _extreme(xs, axes, keepdims, sizes.minimum, np.minimum)


@builtin
def max_(*xs: Any, axes: Any = None, keepdims: bool = False) -> Any:
    """The greatest element of one list or tensor, over the given axes; or the element-wise greatest of several."""
    return _extreme(xs, axes, keepdims, sizes.maximum, np.maximum)


@builtin
def sum_(x: Any, axes: Any = None, keepdims: bool = False) -> Any:
    """The sum of a list's items, or of a tensor over the given axes (by default all), which `keepdims` keeps as 1."""
    if isinstance(x, tuple) and axes is None and not keepdims:
        return reduce(INFIX["+"], x) if x else 0
    return _reduced(np.add, x, axes, keepdims)


@builtin
def product(xs: Any) -> Any:
    """The product of a list's items."""
    return reduce(INFIX["*"], items(xs), 1)


@builtin
def all_(x: Any) -> bool:
    """Whether every item or element is true."""
    return all(map(values.truth, x)) if isinstance(x, tuple) else values.truth(x)


@builtin
def any_(x: Any) -> bool:
    """Whether some item or element is true."""
    return any(map(any_, x)) if isinstance(x, tuple) else any(piece.any() for piece in pieces(x))
