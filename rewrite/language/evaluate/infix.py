"""What the infix operators do, on numbers, symbolic sizes, lists and tensors."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from rewrite.errors import UnknownSize
from rewrite.graph import sizes
from rewrite.graph.sizes import Size
from rewrite.language.evaluate.values import (
    Axis,
    LimitExceeded,
    all_of,
    check_length,
    decided,
    elementwise,
    in_type_of,
    is_tensor,
    items,
    plain,
    same,
    wide,
    wide_type,
)
from rewrite.support import limits

_NUMBERS = (int, float, Size)


def _equal(a: Any, b: Any) -> Any:
    """The `==` operator. It compares a tensor with a number element by element, and anything else as a whole."""
    if type(a) is type(b):
        return same(a, b)
    for tensor, number in ((a, b), (b, a)):
        if type(number) in (int, float, bool) and is_tensor(tensor):
            return elementwise(partial(_equals_literal, literal=np.array(number)), tensor)
    return same(a, b)


def _equals_literal(array: np.ndarray, literal: np.ndarray) -> Any:
    return array == in_type_of(array, literal)


def _unequal(a: Any, b: Any) -> Any:
    equal = _equal(a, b)
    return not equal if type(equal) is bool else elementwise(np.invert, equal)


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    strict, flipped = not compare(0, 0), compare(1, 0)

    def apply(a: Any, b: Any) -> Any:
        if type(a) is int and type(b) is int:
            return compare(a, b)
        if isinstance(a, Size) or isinstance(b, Size):
            low, high = (plain(b), plain(a)) if flipped else (plain(a), plain(b))
            least = low + 1 if strict else low
            return decided(sizes.at_most(least, high), low, "is below" if strict else "is at most", high)
        return elementwise(lambda a, b: compare(wide(a), wide(b)), a, b)

    return apply


def _arithmetic(scalar: Callable[[Any, Any], Any], of_elements: np.ufunc) -> Callable[[Any, Any], Any]:
    def on_arrays(a: np.ndarray, b: np.ndarray) -> Any:
        dtype = _computed_type(a.dtype, b.dtype, scalar is operator.truediv)
        with np.errstate(divide="raise", invalid="raise", over="raise", under="ignore"):
            return of_elements(a, b, dtype=dtype, casting="unsafe")

    def apply(a: Any, b: Any) -> Any:
        if isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS):
            return _on_numbers(scalar, a, b)
        if isinstance(a, tuple | str) and scalar is operator.add and isinstance(b, tuple | str):
            check_length(len(a) + len(b))
            return a + b  # type: ignore[operator]
        if scalar is operator.mul and {type(a), type(b)} in ({tuple, int}, {tuple, Axis}):
            check_length(len(a) * b if type(a) is tuple else a * len(b))
            return a * b
        if isinstance(a, Size) or isinstance(b, Size):
            return _on_numbers(scalar, plain(a), plain(b))
        return elementwise(on_arrays, a, b)

    return apply


@cache
def _computed_type(a: np.dtype, b: np.dtype, divides: bool) -> np.dtype:
    if {a.kind, b.kind} & {"O", "U"}:
        raise TypeError("strings can only be joined")
    if divides:
        return np.dtype(np.float64)
    common = np.result_type(wide_type(a), wide_type(b), np.int8)
    # numpy takes float64 for uint64 beside a signed integer, which loses all but 53 bits.
    return np.dtype(np.uint64) if common.kind == "f" and {a.kind, b.kind} <= set("biu") else common


def _on_numbers(scalar: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if Size in (type(a), type(b)) and (float in (type(a), type(b)) or scalar in (operator.truediv, operator.pow)):
        raise UnknownSize(f"the size {a if isinstance(a, Size) else b} is not a known number")
    if scalar is operator.pow and isinstance(a, int) and isinstance(b, int) and abs(a) > 1 and b > limits.INTEGER_BITS:
        b = limits.INTEGER_BITS + 1
    result = scalar(a, b)
    if isinstance(result, int) and result.bit_length() > limits.INTEGER_BITS:
        raise LimitExceeded(f"an integer may have at most {limits.INTEGER_BITS} bits")
    if isinstance(result, complex):
        raise ValueError(f"{a} has no real power {b}")
    return result


def _member(item: Any, collection: Any) -> bool:
    if isinstance(collection, str):
        return item in collection
    if type(item) in (int, str) and type(collection) is tuple and {*map(type, collection)} <= {type(item)}:
        return item in collection
    return all_of((partial(same, item, other) for other in items(collection)), decisive=True)


INFIX: dict[str, Callable[[Any, Any], Any]] = {
    "+": _arithmetic(operator.add, np.add),
    "-": _arithmetic(operator.sub, np.subtract),
    "*": _arithmetic(operator.mul, np.multiply),
    "/": _arithmetic(operator.truediv, np.true_divide),
    "//": _arithmetic(operator.floordiv, np.floor_divide),
    "%": _arithmetic(operator.mod, np.mod),
    "**": _arithmetic(operator.pow, np.power),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "==": _equal,
    "!=": _unequal,
    "in": _member,
    "not in": lambda item, collection: not _member(item, collection),
}
