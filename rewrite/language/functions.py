"""The built-in lower-case functions. Each docstring is that function's entry in the manual."""

import builtins
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from rewrite import limits
from rewrite.errors import Unknown
from rewrite.graph import sizes
from rewrite.graph import tensor as tensors
from rewrite.graph.nodes import Value
from rewrite.graph.regions import count_exits, leads_to
from rewrite.graph.sizes import Size
from rewrite.language import values
from rewrite.language.values import INFIX, check_elements, check_length, is_tensor, items, plain, same, stored, wide
from rewrite.ops.dialect import Type

FUNCTIONS: dict[str, Callable[..., Any]] = {}

_TYPES = ("float16", "bfloat16", "float32", "float64", "bool", "string")
CONSTANTS: dict[str, Any] = {
    "true": True,
    "false": False,
    "none": None,
    "inf": math.inf,
    "pi": math.pi,
    **{name: name for name in (*_TYPES, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))},
}


def builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    FUNCTIONS[function.__name__.removesuffix("_")] = function
    return function


# What is known of a value


@builtin
def shape(x: Any) -> tuple:
    """The list of x's sizes, which may be symbolic."""
    found = x.shape if is_tensor(x) else stored(x).shape
    if found is None:
        raise Unknown(f"the rank of {x} is unknown")
    return found


@builtin
def rank(x: Any) -> int:
    """How many axes x has."""
    return len(shape(x))


@builtin
def size(x: Any) -> sizes.Dim:
    """How many elements x has."""
    return sizes.product(shape(x))


@builtin
def dtype(x: Any) -> str:
    """x's element type, such as `float32`."""
    found = x.dtype if isinstance(x, Value | tensors.Tensor) else tensors.type_name(stored(x).dtype)
    if found is None:
        raise Unknown(f"the element type of {x} is unknown")
    return found


@builtin
def is_float(x: Any) -> bool:
    """Whether a value or a type is floating-point."""
    return tensors.is_float(x if isinstance(x, str) else dtype(x))


@builtin
def is_integer(x: Any) -> bool:
    """Whether a value or a type is integral."""
    return tensors.is_integer(x if isinstance(x, str) else dtype(x))


@builtin
def holds(wider: str, narrower: str) -> bool:
    """Whether every number of the second type is exactly a number of the first."""
    if narrower == "bool" or wider == narrower:
        return wider in CONSTANTS and wider != "string"
    if not {wider, narrower} <= CONSTANTS.keys() - {"string", "bool"}:
        return False
    if is_float(wider):
        room = tensors.float_info(wider)
        if is_float(narrower):
            return bool(room.nmant >= (need := tensors.float_info(narrower)).nmant and room.nexp >= need.nexp)
        return np.iinfo(narrower).bits <= room.nmant + 1
    return is_integer(narrower) and bool(np.can_cast(narrower, wider))


@builtin
def is_const(x: Any) -> bool:
    """Whether x is a constant, or a number or list with no symbolic size in it."""
    if isinstance(x, tuple):
        return all(map(is_const, x))
    return x.tensor is not None if isinstance(x, Value) else x is not None and not isinstance(x, Size)


@builtin
def contents(x: Any) -> Any:
    """The elements of a constant, or of a small tensor that is computed from shapes, as numbers and sizes."""
    if isinstance(x, Value) and x.tensor is None and x.contents is not None:
        return values.nested_tuples(x.contents.tolist())
    return plain(x)


@builtin
def item(x: Any) -> Any:
    """The only element of x."""
    if not same(count := size(x), 1):
        raise Unknown(f"{values.describe(x)} has {count} elements, not one")
    found = contents(x)
    while isinstance(found, tuple):
        (found,) = found
    return found


@builtin
def readers(x: Value) -> tuple:
    """The operator of each node that reads x, with "output" if x is an output."""
    return tuple(reader.op for reader in _in_graph(x).readers)


@builtin
def inputs(x: Value) -> tuple:
    """The inputs of the graph that computes x; none if x is itself an input or a constant."""
    graph = x.producer.graph if isinstance(x, Value) and x.producer else None
    return tuple(graph.inputs) if graph else ()


@builtin
def exits(x: Value, through: tuple, boundary: str) -> int:
    """Of the region of `through` operators below x, how many values would leave it other than into `boundary`.

    A node joins the region only if all that it reads is constant or comes from a `boundary` node by such operators.
    """
    return count_exits(_in_graph(x), frozenset(through), boundary)


@builtin
def feeds(x: Value, targets: tuple, through: tuple) -> bool:
    """Whether one of the target operators reads x, directly or a short way downstream by `through` operators."""
    return leads_to(_in_graph(x), frozenset(targets), frozenset(through))


def _in_graph(x: Any) -> Value:
    if not isinstance(x, Value):
        raise TypeError("only a value of the graph has readers")
    return x


@builtin
def default(x: Any, otherwise: Any) -> Any:
    """x, unless it is absent."""
    return otherwise if x is None else x


@builtin
def like(x: Any) -> Type:
    """In an `op` declaration: a result of x's type and shape."""
    return Type(x.dtype, x.shape) if isinstance(x, Value) else Type()


@builtin
def typed(element_type: str, sizes: tuple | None = None) -> Type:
    """In an `op` declaration: a result of this type and shape."""
    if element_type not in CONSTANTS or not all(isinstance(size, int | Size | None) for size in sizes or ()):
        raise TypeError("typed takes an element type and a list of sizes")
    return Type(element_type, sizes)


@builtin
def broadcast(*shapes: tuple) -> tuple:
    """The shape that these shapes broadcast to."""
    return sizes.broadcast_shapes(map(tuple, map(items, shapes)))


# Numbers, element by element


def _elementwise(name: str, function: Callable[[np.ndarray], Any], meaning: str) -> None:
    def apply(x: Any) -> Any:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            return values.simplified(function(wide(x)))

    apply.__name__, apply.__doc__ = name, meaning
    builtin(apply)


_elementwise("sqrt", np.sqrt, "The square root.")
_elementwise("exp", np.exp, "e to the power x.")
_elementwise("log", np.log, "The natural logarithm.")
_elementwise("abs", np.abs, "The magnitude.")
_elementwise("floor", lambda x: np.floor(x).astype(np.int64), "Rounded down to an integer.")
_elementwise("ceil", lambda x: np.ceil(x).astype(np.int64), "Rounded up to an integer.")
_elementwise("int", lambda x: x.astype(np.int64), "Rounded toward zero to an integer.")
_elementwise("float", lambda x: x.astype(np.float64), "As a floating-point number.")
_elementwise("finite", np.isfinite, "Whether x is neither infinite nor NaN.")


@builtin
def near(x: Any, target: Any, tolerance: float = 1e-4) -> bool:
    """Whether x is within a relative tolerance of the target, or as near as its type allows. In a pattern, omit x."""
    array = stored(x)
    if is_float(name := tensors.type_name(array.dtype)):
        tolerance = builtins.max(tolerance, float(tensors.float_info(name).eps))
    return bool(np.allclose(wide(array), wide(target), rtol=tolerance, atol=0))


def _extreme(arguments: tuple, of_sizes: Callable[[Any, Any], Any], of_arrays: np.ufunc) -> Any:
    if len(arguments) == 1 and is_tensor(arguments[0]):
        return values.simplified(of_arrays.reduce(wide(arguments[0]), axis=None))
    candidates = items(arguments[0]) if len(arguments) == 1 else arguments
    if all(isinstance(candidate, int | Size) for candidate in candidates):
        return reduce(of_sizes, candidates)
    arrays = list(map(wide, candidates))
    check_elements(np.broadcast_shapes(*(array.shape for array in arrays)), *arrays)
    return values.simplified(reduce(of_arrays, arrays))


@builtin
def min_(*xs: Any) -> Any:
    """The least element of one list or tensor, or the element-wise least of several values."""
    return _extreme(xs, sizes.minimum, np.minimum)


@builtin
def max_(*xs: Any) -> Any:
    """The greatest element of one list or tensor, or the element-wise greatest of several values."""
    return _extreme(xs, sizes.maximum, np.maximum)


@builtin
def sum_(x: Any, axes: Any = None) -> Any:
    """The sum of a list's items, or of a tensor over the given axes (by default all)."""
    if isinstance(x, tuple) and axes is None:
        return reduce(INFIX["+"], x) if x else 0
    return values.simplified(wide(x).sum(axis=plain(axes)))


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
    return any(map(any_, x)) if isinstance(x, tuple) else bool(stored(x).any())


# Lists and strings


@builtin
def len_(xs: Any) -> Any:
    """The length of a list, a string, or a tensor's first axis."""
    return shape(xs)[0] if is_tensor(xs) else len(items(xs))


@builtin
def list_(xs: Any) -> tuple:
    """A tensor's rows or a string's letters, as a list."""
    return tuple(items(xs))


@builtin
def range_(*bounds: Any) -> tuple:
    """`range(stop)`, `range(start, stop)` or `range(start, stop, step)`, as in Python."""
    numbers = range(*(plain(stored(bound)) for bound in bounds))
    check_length(len(numbers))
    return tuple(numbers)


@builtin
def zip_(*lists: Any) -> tuple:
    """The lists' first items, their second items, and so on."""
    return tuple(zip(*map(items, lists)))


@builtin
def enumerate_(xs: Any) -> tuple:
    """Each position with its item."""
    return tuple(enumerate(items(xs)))


@builtin
def sorted_(xs: Any) -> tuple:
    """The items in rising order."""
    return tuple(sorted(items(xs)))


@builtin
def reversed_(xs: Any) -> tuple:
    """The items, last first."""
    return tuple(items(xs))[::-1]


@builtin
def unique(xs: Any) -> tuple:
    """The items without repeats."""
    return tuple(dict.fromkeys(items(xs)))


@builtin
def index(xs: Any, x: Any) -> int:
    """The first position of x in the list."""
    for position, other in enumerate(items(xs)):
        if same(other, x):
            return position
    raise Unknown(f"{values.describe(x)} is not in {values.describe(xs)}")


@builtin
def inverse(order: Any) -> tuple:
    """The permutation that undoes this one."""
    return tuple(np.argsort(stored(order)).tolist())


@builtin
def split(text: str, separator: str) -> tuple:
    """The pieces of a string between separators."""
    return tuple(str.split(text, separator))


@builtin
def replace(text: str, old: str, new: str) -> str:
    """The string with each `old` turned into `new`."""
    check_length(len(text) + str.count(text, old) * len(new))
    return text.replace(old, new)


# Constant tensors


def _sizes(wanted: Any) -> tuple[int, ...]:
    return tuple(stored(wanted).reshape(-1).tolist())


@builtin
def cast(x: Any, element_type: str) -> Value:
    """A constant of exactly this type, where its reader would choose another."""
    if CONSTANTS.get(element_type) != element_type:
        raise ValueError(f"{values.describe(element_type)} is not an element type that constants can be cast to")
    return Value.of(tensors.convert(stored(x), element_type))


@builtin
def along(x: Any, axis: int, rank: int) -> np.ndarray:
    """x's elements laid along one axis of a tensor of this rank, ready to broadcast."""
    if rank > limits.RANK:
        raise ValueError(f"a tensor may have at most {limits.RANK} axes")
    target = [1] * rank
    target[axis] = -1
    return stored(x).reshape(target)


@builtin
def reshape(x: Any, sizes: Any) -> Any:
    """The same elements in another shape. One size may be -1."""
    if isinstance(x, Value) and x.tensor and x.tensor.is_lazy:  # a weight stays on disk
        target = np.broadcast_to(0, x.tensor.shape).reshape(_sizes(sizes)).shape
        return Value.constant(x.tensor.reshaped(target))
    return stored(x).reshape(_sizes(sizes))


@builtin
def transpose(x: Any, order: Any = None) -> Any:
    """The axes in another order, by default reversed."""
    axes = None if order is None else _sizes(order)
    if isinstance(x, Value) and (weight := x.tensor) and weight.is_lazy:  # a weight stays on disk
        return Value.constant(weight.transposed(axes))
    return stored(x).transpose(axes)


@builtin
def expand(x: Any, sizes: Any) -> np.ndarray:
    """x broadcast to a shape."""
    check_elements(_sizes(sizes))
    return np.broadcast_to(stored(x), _sizes(sizes))


@builtin
def zeros(sizes: Any) -> np.ndarray:
    """A tensor of zeros."""
    return expand(0, sizes)


@builtin
def ones(sizes: Any) -> np.ndarray:
    """A tensor of ones."""
    return expand(1, sizes)


@builtin
def eye(n: int) -> np.ndarray:
    """The n by n identity matrix."""
    check_elements(_sizes((n, n)))
    return np.eye(n, dtype=np.int8)


@builtin
def concat(parts: tuple, axis: int | None = None) -> Any:
    """Tensors joined along an axis. Without an axis, lists joined into one list."""
    if axis is None:
        lists = list(map(items, items(parts)))
        check_length(sum(map(len, lists)))
        return tuple(entry for part in lists for entry in part)
    weights = [part.tensor for part in parts if isinstance(part, Value) and part.tensor and part.tensor.is_lazy]
    if len(weights) == len(parts) and len({weight.dtype for weight in weights}) == 1:
        return Value.constant(tensors.joined(weights, axis))
    distinct = {id(part): stored(part) for part in parts}
    check_elements([sum(distinct[id(part)].size for part in parts)], *distinct.values())
    return np.concatenate([distinct[id(part)] for part in parts], axis)


@builtin
def pad(x: Any, amounts: Any) -> np.ndarray:
    """x with zeros around it: first the amounts before each axis, then those after."""
    array, (before, after) = stored(x), np.reshape(_sizes(amounts), (2, -1)).tolist()
    check_elements(map(sum, zip(array.shape, before, after, strict=True)), array)
    return np.pad(array, list(zip(before, after)))


@builtin
def repeat(x: Any, times: int, axis: int = 0) -> np.ndarray:
    """Each slice along the axis, this many times in a row."""
    array = stored(x)
    check_elements([array.size, times], array)
    return np.repeat(array, times, axis)


@builtin
def take(x: Any, positions: Any, axis: int = 0) -> Any:
    """The slices at these positions along the axis."""
    array, indices = stored(x), stored(positions)
    check_elements([indices.size, array.size // builtins.max(array.shape[axis], 1)], array)
    return values.simplified(array.take(indices, axis))


@builtin
def matmul(a: Any, b: Any) -> Any:
    """The product of two matrices or vectors."""
    left, right = stored(a).astype(np.float64), stored(b).astype(np.float64)
    if left.ndim > 2 or right.ndim > 2:
        raise ValueError("matmul takes matrices or vectors")
    check_elements([*left.shape[:-1], *right.shape[1:]], left, right)
    if left.size * math.prod(right.shape[1:]) > limits.MULTIPLICATIONS:
        raise values.LimitExceeded(f"matmul may make at most {limits.MULTIPLICATIONS:,} multiplications")
    return values.simplified(left @ right)
