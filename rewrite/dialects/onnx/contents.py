"""Symbolic evaluation of the small integer tensors that are computed from shapes."""

from collections.abc import Callable
from functools import reduce
from operator import add, mul, neg, sub
from typing import Any

import numpy as np

from rewrite.dialects.onnx import operand_queries
from rewrite.dialects.onnx.kernels import MOVES, result_shape
from rewrite.errors import Unknown
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim, Size

TRACKED_TYPES = frozenset({"int64", "int32", "bool"})
LONGEST = 64
_EXACT = 2**53  # above it, runtimes round or overflow in a reduction


def contents_of(node: Node) -> list[np.ndarray]:
    """The symbolic elements of each output. Their shapes must have been inferred. Raises Unknown."""
    op = node.op
    if op == "Shape":
        start, end = node.canonical_attributes["start"], node.canonical_attributes["end"]
        return [np.array(operand_queries.shape(node)[start:end], object)]
    if op == "Size":
        return [np.array(sizes.product(operand_queries.shape(node)), object)]
    if op == "ConstantOfShape":
        result = np.full(result_shape(node), node.canonical_attributes["value"].array().item(), object)
    elif op in _ELEMENTWISE:
        operands = [_tracked(value) for value in node.canonical_inputs]
        function = _floored_modulo if op == "Mod" and not node.canonical_attributes["fmod"] else _ELEMENTWISE[op]
        result = np.frompyfunc(function, len(operands), 1)(*operands)
        if any(type(size) is int and abs(size) > sizes.LARGEST for size in np.asarray(result, object).flat):
            raise Unknown  # it may have wrapped around
        if op == "Mul" and any(_is_huge(size, node.outputs[0].dtype) for part in operands for size in part.flat):
            raise Unknown  # a product with data, or a hash of a size, may wrap around too
    elif op == "Concat":
        result = MOVES[op](node, *map(_tracked_or_opaque, node.canonical_inputs))
    elif op in MOVES:
        result = MOVES[op](node, _tracked(node.canonical_inputs[0]), *map(_numbers, node.canonical_inputs[1:]))
    elif op in ("Cast", "CastLike"):
        result = np.frompyfunc(_CASTS[node.outputs[0].dtype], 1, 1)(_tracked(node.canonical_inputs[0]))
    elif op in ("ReduceProd", "ReduceSum") and node.significant_inputs == 1:
        result = _total(node, _tracked(node.canonical_inputs[0]))
    else:
        raise Unknown
    return [np.asarray(part, object) for part in (result if op == "Split" else [result])]


def _total(node: Node, elements: np.ndarray) -> np.ndarray:
    """The result of a ReduceSum or a ReduceProd that names all axes, or none."""
    if node.canonical_attributes.get("noop_with_empty_axes"):
        return elements
    if any(isinstance(size, Size) and _comes_from_data(size) for size in elements.flat):
        raise Unknown  # it may overflow
    total = reduce(mul if node.op == "ReduceProd" else add, elements.flat)
    if type(total) is int and abs(total) > (sizes.LARGEST if node.outputs[0].dtype == "int32" else _EXACT):
        raise Unknown
    return np.full(result_shape(node), total, object)


def _tracked(value: Value | None) -> np.ndarray:
    if value is None or value.dtype not in TRACKED_TYPES:
        raise Unknown
    return operand_queries.elements(value).astype(object, copy=False)


def _numbers(value: Value | None) -> np.ndarray:
    """The elements as integers. It raises an exception if one is a symbolic size."""
    return operand_queries.elements(value).astype(np.int64, copy=False)


def _tracked_or_opaque(value: Value | None) -> np.ndarray:
    """The elements. A single one that comes from data becomes an unknown, so a Concat keeps its other sizes."""
    if value and value.tensor is None and value.contents is None and value.dtype == "int64" and value.shape == (1,):
        value.contents = np.array([sizes.unknown(low=-(2**63), high=2**63)], object)
    return _tracked(value)


def _is_huge(size: Dim, dtype: str | None) -> bool:
    return _comes_from_data(size) if isinstance(size, Size) else dtype == "int32" and abs(size) >= 2**20


def _comes_from_data(size: Size) -> bool:
    return sizes.bounds(size)[0] < -(2**62)


def _decided(answer: bool | None) -> bool:
    if answer is None:
        raise Unknown
    return answer


def _divide(a: Dim, b: Dim) -> Dim:
    """ONNX's integer division. It truncates while sizes round down, so the signs must be known."""
    if b == 0:
        raise Unknown
    (low, high), positive = sizes.bounds(a), sizes.bounds(b)[0] >= 0
    if (low >= 0 and positive) or a % b == 0:
        return a // b
    if high <= 0 and positive:
        return -(-a // b)
    raise Unknown


def _modulo(a: Dim, b: Dim) -> Dim:
    if sizes.bounds(a)[0] < 0:
        raise Unknown
    return _floored_modulo(a, b)


def _floored_modulo(a: Dim, b: Dim) -> Dim:
    if b == 0 or sizes.bounds(b)[0] < 0:
        raise Unknown
    return a % b


def _to_int32(size: Dim) -> Dim:
    """Cast a size to int32. Symbolic sizes are assumed to fit; data and large numbers may wrap, so they are unknown."""
    if _comes_from_data(size) if isinstance(size, Size) else not -(2**31) <= size < 2**31:
        raise Unknown
    return size + 0


_CASTS: dict[Any, Callable[[Dim], Any]] = {
    "int64": lambda size: size + 0,
    "int32": _to_int32,
    "bool": lambda size: not _decided(sizes.equal(size, 0)),
}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": add,
    "Sub": sub,
    "Mul": mul,
    "Neg": neg,
    "Div": _divide,
    "Mod": _modulo,
    "Abs": lambda a: sizes.maximum(a, -a),
    "Max": lambda *operands: reduce(sizes.maximum, operands),
    "Min": lambda *operands: reduce(sizes.minimum, operands),
    "Equal": lambda a, b: _decided(sizes.equal(a, b)),
    "LessOrEqual": lambda a, b: _decided(sizes.at_most(a, b)),
    "GreaterOrEqual": lambda a, b: _decided(sizes.at_most(b, a)),
    "Less": lambda a, b: not _decided(sizes.at_most(b, a)),
    "Greater": lambda a, b: not _decided(sizes.at_most(a, b)),
    "Not": lambda a: not a,
    "And": lambda a, b: a and b,
    "Or": lambda a, b: a or b,
    "Where": lambda condition, a, b: a if condition else b,
}
TRACKED_OPS = frozenset(
    {*_ELEMENTWISE, *MOVES, "Shape", "Size", "ConstantOfShape", "Cast", "CastLike", "ReduceProd", "ReduceSum"}
)
