"""Numpy kernels for the operators that exporters leave most often. ONNX Runtime evaluates the rest.

A kernel takes the node and its canonical inputs as arrays. It raises Unknown where numpy and a runtime may disagree.
Kernels that only move elements also work on tensors of symbolic sizes.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from rewrite.dialects.onnx.shapes.moves import slice_bounds
from rewrite.errors import Unknown
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import numpy_type

Array = np.ndarray
Kernel = Callable[..., Any]

RESHAPES = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})


def result_shape(node: Node) -> Any:
    if not is_static(node.outputs[0].shape):
        raise Unknown
    return node.outputs[0].shape


def _slice(node: Node, data: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Array:
    cuts = [slice(None)] * data.ndim
    for axis, *cut in zip(axes.tolist(), starts.tolist(), ends.tolist(), steps.tolist()):
        cuts[axis] = slice_bounds(data.shape[axis], *cut)
    return data[tuple(cuts)]


def _split(node: Node, data: Array, lengths: Array) -> list[Array]:
    if lengths.sum() != data.shape[node.canonical_attributes["axis"]]:
        raise Unknown
    return np.split(data, np.cumsum(lengths[:-1], dtype=np.int64), node.canonical_attributes["axis"])


MOVES: dict[str, Kernel] = {
    **dict.fromkeys(RESHAPES, lambda node, data, *_: data.reshape(result_shape(node))),
    "Transpose": lambda node, data: data.transpose(node.canonical_attributes["perm"]),
    "Concat": lambda node, *parts: np.concatenate(parts, node.canonical_attributes["axis"]),
    "Gather": lambda node, data, indices: data.take(indices, node.canonical_attributes["axis"]),
    "Expand": lambda node, data, _: np.broadcast_to(data, result_shape(node)),
    "Tile": lambda node, data, times: np.tile(data, times),
    "Slice": _slice,
    "Split": _split,
}


def _divide(node: Node, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    if not b.all():
        raise ZeroDivisionError
    return (a - np.fmod(a, b)) // b


def _modulo(node: Node, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        raise Unknown
    if not b.all():
        raise ZeroDivisionError
    return np.fmod(a, b) if node.canonical_attributes["fmod"] else a % b


def _power(node: Node, base: Array, exponent: Array) -> Array:
    """Only exact powers, such as the root of 64, are sure to round as a runtime's do."""
    precise = np.power(base.astype(np.float64), exponent.astype(np.float64))
    result = precise.astype(base.dtype)
    if base.dtype not in (np.float16, np.float32) or not np.array_equal(result, precise):
        raise Unknown
    return result


def _cast(node: Node, data: Array, like: Array | None = None) -> Array:
    target = numpy_type(node.canonical_attributes["to"]) if like is None else like.dtype
    if not is_native(target):
        raise Unknown
    result = data.astype(target)
    if data.dtype.kind == "f" and target.kind in "iu" and not np.array_equal(result, np.trunc(data)):
        raise OverflowError  # the result depends on the processor
    return result


def _fill(node: Node, shape: Array) -> Array:
    value = node.canonical_attributes["value"]
    return np.broadcast_to(value.array().reshape(()) if value else np.float32(0), shape.tolist())


def _range(node: Node, start: Array, limit: Array, step: Array) -> Array:
    if start.dtype.kind == "f":
        raise Unknown
    return np.arange(start.item(), limit.item(), step.item(), dtype=start.dtype)


def _scatter_nd(node: Node, data: Array, indices: Array, updates: Array) -> Array:
    if node.canonical_attributes["reduction"] != "none":
        raise Unknown
    result = data.copy()
    result[tuple(np.moveaxis(indices, -1, 0))] = updates
    return result


def _elementwise(function: Callable[..., Array]) -> Kernel:
    return lambda node, *operands: function(*operands)


_UFUNCS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Where": np.where,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
}
ARITHMETIC: dict[str, Kernel] = {
    **{op: _elementwise(function) for op, function in _UFUNCS.items()},
    "Max": lambda node, *operands: reduce(np.maximum, operands),
    "Min": lambda node, *operands: reduce(np.minimum, operands),
    "Div": _divide,
    "Mod": _modulo,
    "Pow": _power,
    "Cast": _cast,
    "CastLike": _cast,
    "ConstantOfShape": _fill,
    "Range": _range,
    "ScatterND": _scatter_nd,
}


def is_native(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.isbuiltin == 1
