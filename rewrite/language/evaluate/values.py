"""What expressions compute on, and when two such values are equal.

A value is a number, a symbolic size, a string, a tuple (the language's list), an array, a graph Value,
an operator's name, or None (an absent operand). A constant Value acts as its array. So does a Tensor, which is what
arithmetic on large constants gives.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from rewrite.errors import InputError, Unknown, UnknownSize
from rewrite.graph import formulas, sizes
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Size
from rewrite.graph.tensor import SMALL, Tensor, is_float, is_integer, type_name
from rewrite.support import limits

# What a computation on the wrong kind of value raises. The rule then misses, and `why` reports the error.
MISTAKES = (TypeError, ValueError, LookupError, ArithmeticError)

_ARRAYS = (Tensor, np.ndarray)
_TENSORS = (Value, *_ARRAYS)
_EXACT_LITERALS = frozenset({-1, 0, 0.5, 1, 2, 3, 6})  # common literals that every floating-point type holds


class LimitExceeded(InputError):
    """A rule has exceeded a limit on computation."""


class OperatorName(str):
    """An operator as a value, as in `reduce(Op, xs)`."""


class Axis(int):
    """A non-negative axis that also equals its negative spelling."""

    rank: int

    @classmethod
    def of(cls, axis: Any, rank: int) -> Any:
        if type(axis) is not int:
            return tuple(cls.of(item, rank) for item in axis) if type(axis) is tuple else axis
        result = cls(axis)
        result.rank = rank
        return result


def is_tensor(value: Any) -> bool:
    return isinstance(value, _TENSORS)


def stored(value: Any) -> np.ndarray:
    """The value as an array, in its own element type. Raises Unknown unless it is constant."""
    if isinstance(value, Value):
        if value.tensor is None:
            raise Unknown(f"{value} is not a constant")
        value = value.tensor
    if isinstance(value, Tensor):
        return value.array()
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, tuple):
        check_length(_count(value))
        value = [stored(item) if isinstance(item, tuple) or is_tensor(item) else _number(item) for item in value]
        return np.array(value, None if value else np.int64)
    return np.array(_number(value))


def as_tensor(value: Any) -> Tensor:
    """The value as a Tensor. One that is on disk, or yet to be computed, stays so."""
    if isinstance(value, Value) and value.tensor:
        return value.tensor
    return value if isinstance(value, Tensor) else Tensor.of(stored(value))


def is_large(value: Any) -> bool:
    """Whether the value is a constant to compute on in pieces."""
    tensor = value.tensor if type(value) is Value else value
    return isinstance(tensor, _ARRAYS) and tensor.size > formulas.LARGE


def pieces(value: Any) -> Iterable[np.ndarray]:
    """A constant's elements, in one array or in several."""
    return as_tensor(value).pieces() if is_large(value) else [stored(value)]


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function of arrays to operands that broadcast. If one is large, the result is a formula."""
    is_put_off = any(map(is_large, operands))
    parts: list[Any] = list(map(as_tensor if is_put_off else stored, operands))
    if len(parts) > 1 and len({part.shape for part in parts} - {()}) > 1:
        check_elements(np.broadcast_shapes(*(part.shape for part in parts)), *parts)
    return formulas.mapped(function, parts) if is_put_off else simplified(function(*parts))


def _count(value: Any, depth: int = 0) -> int:
    """The size of the array that a regular nested list would give."""
    if isinstance(value, tuple) and value and depth < limits.RANK:
        return len(value) * _count(value[0], depth + 1)
    return prod(value.shape) if is_tensor(value) and sizes.is_static(value.shape) else 1


def _number(value: Any) -> Any:
    if isinstance(value, Size):
        raise UnknownSize(f"the size {value} is not a known number")
    if value is None:
        raise Unknown("a value is absent")
    if not isinstance(value, int | float | str | np.generic):
        raise TypeError(f"{value!r} is not a number")
    return value


@cache
def wide_type(dtype: np.dtype) -> np.dtype:
    name = type_name(dtype)
    return np.dtype(np.float64 if is_float(name) else np.int64 if is_integer(name) and name != "uint64" else dtype)


def wide(value: Any) -> np.ndarray:
    """The value as an array, with floats and integers widened to 64 bits."""
    array = stored(value)
    return array.astype(wide_type(array.dtype), copy=False)


def plain(value: Any) -> Any:
    """A tensor as a number or as nested lists; anything else as it is."""
    if is_tensor(value):
        array = stored(value)
        check_length(array.size)
        return nested_tuples(wide(array).tolist())
    return value.item() if isinstance(value, np.generic) else value


def nested_tuples(value: Any) -> Any:
    return tuple(map(nested_tuples, value)) if type(value) is list else value


def simplified(result: Any) -> Any:
    """A numpy scalar as a Python number; anything else as it is."""
    return result.item() if isinstance(result, np.generic) else result


def items(value: Any) -> Sequence[Any]:
    """What a loop or a splat runs over."""
    if isinstance(value, tuple | str):
        return value
    if value is None:
        raise Unknown("a list is absent")
    if not is_tensor(value):
        raise TypeError(f"{value!r} is not a list")
    array = stored(value)
    return plain(array.reshape(-1)) if array.ndim <= 1 else tuple(array)


def names_of(value: Value) -> list[str]:
    """The names by which a rule may know a value: its own, also without a final `:0`, and that of its node."""
    own, node = value.name or "", value.producer.name if value.producer else ""
    return [name for name in dict.fromkeys([own, own.removesuffix(":0"), node]) if name]


def name_text(value: Any) -> str:
    """What a value stands for inside a quoted name."""
    if not isinstance(value, str | int):
        raise TypeError(f"a name may hold a string or a whole number, not {describe(value)}")
    return str(value)


def truth(value: Any) -> bool:
    """The value as a condition. A tensor is true if all of its elements are."""
    if value is True or value is False:
        return value
    if type(value) is np.ndarray:
        return bool(np.count_nonzero(value) == value.size)
    if isinstance(value, Size):
        return not same(value, 0)
    return all(piece.all() for piece in pieces(value)) if is_tensor(value) else bool(value)


def all_of(tests: Iterable[Callable[[], bool]], decisive: bool = False) -> bool:
    """Three-valued `all`, or `any` if `decisive` is True.

    One decisive answer settles the result even if other tests raise Unknown.
    """
    undecided: list[Unknown] = []
    try:
        for test in tests:
            try:
                if test() is decisive:
                    return decisive
            except Unknown as unknown:
                undecided.append(unknown)
        if undecided:
            raise undecided[0]
    finally:
        undecided.clear()  # an exception refers to this frame, and during a run no collector would free that cycle
    return not decisive


def same(a: Any, b: Any) -> bool:
    """Whether two whole values are equal. Raises Unknown if that depends on the input."""
    if a is b:
        return True
    kind = type(a)
    if kind is type(b):
        if kind is int or kind is str:
            return a == b
        if kind is tuple:
            return len(a) == len(b) and _same_items(a, b)
    if a is None or b is None:
        return False
    if is_tensor(a) or is_tensor(b):
        return _same_tensor(a, b) if is_tensor(a) else _same_tensor(b, a)
    if isinstance(a, Size) or isinstance(b, Size):
        return isinstance(a, int | Size) and isinstance(b, int | Size) and decided(sizes.equal(a, b), a, "equals", b)
    if isinstance(a, Axis) != isinstance(b, Axis):
        axis, other = (a, b) if isinstance(a, Axis) else (b, a)
        return other in (axis, axis - axis.rank)
    if type(a) is float and type(b) is float and a != b:  # attributes are stored in single precision
        with np.errstate(over="ignore"):
            return a == float(np.float32(b)) or b == float(np.float32(a))
    return bool(a == b)


def _same_items(a: tuple, b: tuple) -> bool:
    unsettled = []
    for m, n in zip(a, b):
        if type(m) is int and type(n) is int:
            if m != n:
                return False
        elif m is not n:
            unsettled.append(partial(same, m, n))
    return not unsettled or all_of(unsettled)


def _same_tensor(tensor: Any, other: Any) -> bool:
    if (type(tensor) is Value and not tensor.tensor) or (type(other) is Value and not other.tensor):
        if isinstance(tensor, Value) and isinstance(other, Value):
            return False  # two different values of the graph
        raise Unknown(f"{tensor if isinstance(tensor, Value) else other} is not a constant")
    if isinstance(tensor, Value) and isinstance(other, Value) and tensor.dtype == other.dtype:
        return tensor.shape == other.shape and tensor.tensor.key == other.tensor.key  # type: ignore[union-attr]
    if isinstance(other, tuple) and any(isinstance(item, Size | Axis) for item in other):
        return same(plain(tensor), other)
    if isinstance(other, Size | Axis):
        return same(plain(tensor), other)
    if type(other) in (int, float) and tensor.shape != ():
        return False
    expected = stored(other)
    if tuple(tensor.shape) != expected.shape:
        return False
    array = stored(tensor)
    return bool(np.all(array == (expected if is_tensor(other) else in_type_of(array, expected))))


def in_type_of(array: np.ndarray, literal: np.ndarray) -> np.ndarray:
    """Round a literal to the tensor's type, unless that changes it much: 0.1 is rounded, but 1e-60 never becomes 0."""
    if not literal.ndim and literal.item() in _EXACT_LITERALS:
        return literal
    if not is_float(type_name(array.dtype)) or literal.dtype.kind not in "if":
        return literal
    with np.errstate(all="ignore"):
        rounded = literal.astype(array.dtype)
        return rounded if (abs(rounded.astype(float) - literal) <= 1e-2 * abs(literal)).all() else literal


class _Undecided(UnknownSize):
    """A comparison of symbolic sizes that cannot be decided. It is raised often, so its message is built lazily."""

    def __str__(self) -> str:
        return "whether {} {} {} depends on the input".format(*self.args)


def decided(answer: bool | None, a: Any, verb: str, b: Any) -> bool:
    if answer is None:
        raise _Undecided(a, verb, b)
    return answer


def check_length(length: int) -> None:
    if length > limits.LIST_LENGTH:
        raise LimitExceeded(f"a list may have at most {limits.LIST_LENGTH:,} items")


def check_elements(shape: Iterable[int], *operands: np.ndarray | Tensor) -> None:
    """Raise LimitExceeded if an array of this shape, computed from these operands, would be too large."""
    if prod(map(int, shape)) > max(limits.COMPUTED_ELEMENTS, min(sum(array.size for array in operands), 1 << 31)):
        raise LimitExceeded(f"a computed tensor may have at most {limits.COMPUTED_ELEMENTS:,} elements")


def describe(value: Any) -> str:
    """A short description of a value, for messages."""
    if isinstance(value, Value) and value.tensor and value.tensor.nbytes <= SMALL // 8:
        value = plain(value)
    if isinstance(value, tuple):
        more = ", ..." if len(value) > 8 else ""
        return f"[{', '.join(map(describe, value[:8]))}{more}]"
    if isinstance(value, np.ndarray) or (isinstance(value, Tensor) and is_large(value)):
        return describe(plain(value)) if value.size <= 8 else f"a tensor of shape {list(value.shape)}"
    if isinstance(value, bool | None):
        return {True: "true", False: "false", None: "absent"}[value]
    return f'"{value}"' if type(value) is str else f"{value:.7g}" if isinstance(value, float) else str(value)
