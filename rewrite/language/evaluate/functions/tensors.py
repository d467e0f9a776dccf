"""Constant tensors."""

import builtins
import math
from typing import Any

import numpy as np

from rewrite.graph import formulas
from rewrite.graph import tensor as tensors
from rewrite.graph.faithful import converted
from rewrite.graph.nodes import Value
from rewrite.language.evaluate import values
from rewrite.language.evaluate.functions.registry import CONSTANTS, builtin
from rewrite.language.evaluate.values import as_tensor, check_elements, check_length, is_large, items, stored
from rewrite.support import limits


def _sizes(wanted: Any) -> tuple[int, ...]:
    return tuple(stored(wanted).reshape(-1).tolist())


def _lazy(x: Any) -> tensors.Tensor | None:
    """x's tensor, if it can be rearranged without reading or computing it."""
    tensor = x.tensor if isinstance(x, Value) else x
    return tensor if isinstance(tensor, tensors.Tensor) and tensor.is_lazy else None


def _like(x: Any, tensor: tensors.Tensor) -> Any:
    """A tensor that was made from x, which keeps its type only if x does."""
    return Value.constant(tensor) if isinstance(x, Value) else tensor


@builtin
def cast(x: Any, element_type: str) -> Value:
    """A constant of exactly this type, where its reader would choose another."""
    if CONSTANTS.get(element_type) != element_type:
        raise ValueError(f"{values.describe(element_type)} is not an element type that constants can be cast to")
    return Value.constant(converted(as_tensor(x), element_type))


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
    if weight := _lazy(x):
        return _like(x, weight.reshaped(np.broadcast_to(0, weight.shape).reshape(_sizes(sizes)).shape))
    return stored(x).reshape(_sizes(sizes))


@builtin
def transpose(x: Any, order: Any = None) -> Any:
    """The axes in another order, by default reversed."""
    axes = None if order is None else _sizes(order)
    if weight := _lazy(x):
        return _like(x, weight.transposed(axes))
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
def pad(x: Any, amounts: Any) -> Any:
    """x with zeros around it: first the amounts before each axis, then those after."""
    source, (before, after) = as_tensor(x), np.reshape(_sizes(amounts), (2, -1)).tolist()
    check_elements(map(sum, zip(source.shape, before, after, strict=True)), source, source)
    if is_large(source) and min(*before, *after) >= 0:
        return formulas.padded(source, before, after)
    return np.pad(source.array(), list(zip(before, after)))


@builtin
def crop(x: Any, sizes: Any) -> Any:
    """The part of x that starts at its first element and has this shape."""
    source, wanted = as_tensor(x), _sizes(sizes)
    if not all(0 <= size <= most for size, most in zip(wanted, source.shape, strict=True)):
        raise ValueError(f"{source} has no part of the shape {list(wanted)}")
    return formulas.cropped(source, wanted) if is_large(source) else source.array()[tuple(map(slice, wanted))]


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
