"""Estimating how large a model's numbers get, to tell whether its integers fit a narrower type."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import log2, prod

import numpy as np

from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.dialects.onnx.operand_queries import einsum_sizes
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim
from rewrite.graph.tensor import SMALL, is_float, is_integer

USUAL = 2.0**16  # what is assumed of an integer that nothing is known about, such as a token or a length
_HUGE = 2.0**64

# No element of their results is larger than all those of the operands in these slots.
_PICKING = {
    **dict.fromkeys((*MOVES, "Abs", "Neg", "Relu", "Floor", "Ceil", "Round", "Cast", "Trilu", "Compress"), slice(1)),
    **dict.fromkeys(("Slice", "Split", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth"), slice(1)),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "ReduceMean", "TopK"), slice(1)),
    **dict.fromkeys(("Pad", "OneHot", "ScatterElements", "ScatterND"), slice(0, 3, 2)),
    **dict.fromkeys(("Concat", "Where", "Range"), slice(None)),
    "Mod": slice(1, 2),
}


class Magnitudes:
    """The magnitude of each result of some nodes, which come in running order, if integer inputs reach `of_inputs`.

    A float is taken to be about 1, but for what constants do to it. Unless `strict`, an input may be a mask, so that
    its sum, or its product with another variable, is no larger than usual.
    """

    def __init__(self, nodes: Iterable[Node], of_inputs: float = USUAL, strict: bool = False) -> None:
        self._of_inputs, self._strict = of_inputs, strict
        self._known: dict[Value, float] = {}
        for node in nodes:
            if node.outputs and (is_integer(node.outputs[0].dtype) or is_float(node.outputs[0].dtype)):
                self._known[node.outputs[0]] = magnitude = min(self._of_result(node), _HUGE)
                self._known.update(dict.fromkeys(node.outputs if node.op == "Split" else (), magnitude))

    def of(self, value: Value) -> float:
        if value not in self._known:
            self._known[value] = self._assumed(value)
        return self._known[value]

    def _assumed(self, value: Value) -> float:
        if value.tensor and (is_integer(value.dtype) or (is_float(value.dtype) and value.tensor.nbytes <= SMALL)):
            return _largest(value.tensor.array())
        if not is_integer(value.dtype):
            return 1
        return min(USUAL if value.producer else self._of_inputs, 2.0 ** (8 * np.dtype(value.dtype).itemsize))

    def _of_result(self, node: Node) -> float:
        result, operands = node.outputs[0], node.reads()
        if node.op in ("Add", "Sub", "Sum"):
            return sum(map(self.of, operands))
        if node.op == "Mul":
            return self._product(operands)
        if node.op == "Div":
            return self.of(operands[0]) / _least_divisor(operands[1])
        if node.op == "Pow":
            return _power(self.of(operands[0]), self.of(operands[1]))
        if node.op in ("Max", "Min", "Clip"):
            return self._bounded(node)
        if node.op == "ConstantOfShape" and (fill := node.attributes.get("value")):
            return _largest(fill.array())
        reduction = node.canonical_attributes.get("reduction") if node.op.startswith("Scatter") else None
        if is_integer(result.dtype) and reduction in ("add", "mul"):
            return self._accumulated(operands[0], operands[2], reduction)
        if node.op in _PICKING:
            picked = max(map(self.of, filter(None, node.canonical_inputs[_PICKING[node.op]])))
            is_truncation = is_integer(result.dtype) and is_float(operands[0].dtype)
            return max(picked, USUAL) if is_truncation else picked
        if is_integer(result.dtype) and result.contents is None:  # sizes fit
            return self._of_integer_arithmetic(node)
        return self._assumed(result)

    def _of_integer_arithmetic(self, node: Node) -> float:
        operands = node.reads()
        if node.op in ("MatMul", "Gemm"):
            return self._sum(self._product(operands[:2]), _terms(node))
        if node.op == "Einsum":
            return self._sum(self._product(operands), _terms(node))
        if node.op in ("ReduceSum", "ReduceL1", "ReduceL2", "CumSum"):
            return self._sum(self.of(operands[0]), _terms(node))
        if node.op == "ReduceSumSquare":
            return self._sum(self.of(operands[0]) ** 2, _terms(node))
        if node.op == "ReduceProd":
            return _power(self.of(operands[0]), _terms(node) or USUAL)
        if node.op.startswith("Bitwise"):
            masks = [value for value in operands if value.tensor and (value.tensor.array() >= 0).all()]
            return min(map(self.of, masks)) if masks and node.op == "BitwiseAnd" else sum(map(self.of, operands))
        return 1 if node.op == "Sign" else USUAL

    def _accumulated(self, data: Value, updates: Value, reduction: str) -> float:
        """Of a scatter, all of whose updates may hit one element."""
        count = _count(updates.shape)
        if reduction == "add":
            return self.of(data) + self._sum(self.of(updates), count)
        return self.of(data) * _power(self.of(updates), count or USUAL)

    def _product(self, factors: Sequence[Value]) -> float:
        magnitudes = list(map(self.of, factors))
        is_repeated = len(set(factors)) < len(factors)
        if self._strict or is_repeated or any(value.tensor or is_float(value.dtype) for value in factors):
            return prod(magnitudes)
        return max(*magnitudes, prod(magnitudes) / USUAL)

    def _sum(self, term: float, count: int | None) -> float:
        total = term * (USUAL if count is None else count)
        return total if self._strict or term > USUAL else min(total, USUAL)

    def _bounded(self, node: Node) -> float:
        """Of a Max, a Min or a Clip. A constant counts only on the side to which it pushes."""
        operands = node.canonical_inputs
        signs = {"Max": [1] * len(operands), "Min": [-1] * len(operands), "Clip": [0, 1, -1]}[node.op]
        pushed = max(
            _largest(np.maximum(sign * value.tensor.array().astype(float), 0))
            if sign and value.tensor
            else self.of(value)
            for sign, value in zip(signs, operands)
            if value
        )
        limits = [value for value in operands[1:] if value and value.tensor] if node.op == "Clip" else []
        return min(pushed, max(map(self.of, limits))) if len(limits) == 2 else pushed


def _largest(array: np.ndarray) -> float:
    finite = np.isfinite(array)
    return max(float(array.max(initial=0, where=finite)), -float(array.min(initial=0, where=finite)))


def _least_divisor(value: Value) -> float:
    """Dividing by a variable is taken to make nothing larger."""
    if value.tensor is None or value.tensor.nbytes > SMALL:
        return 1
    magnitudes = np.abs(value.tensor.array().astype(float))
    return float(magnitudes.min(initial=_HUGE, where=magnitudes > 0))


def _power(base: float, exponent: float) -> float:
    return 1 if base <= 1 else 2 ** min(log2(base) * exponent, log2(_HUGE))


def _terms(node: Node) -> int | None:
    """How many elements of the first operand go into one of the result, if that is known."""
    shape = node.reads()[0].shape
    if shape is None:
        return None
    if node.op == "Einsum":
        return _count(_summed_sizes(node))
    if node.op == "MatMul":
        axes = [-1]
    elif node.op == "Gemm":
        axes = [0 if node.canonical_attributes["transA"] else 1]
    elif (given := (*node.canonical_inputs, None)[1]) and given.tensor:
        axes = given.tensor.array().ravel().tolist()
    else:
        axes = list(range(len(shape)))
    return _count([shape[axis] for axis in axes if -len(shape) <= axis < len(shape)])


def _summed_sizes(einsum: Node) -> list[Dim] | None:
    _, arrow, kept = einsum.canonical_attributes["equation"].partition("->")
    with suppress(*INVALID):
        letters = einsum_sizes(einsum)
        summed = [letter for letter in letters if (letter not in kept if arrow else len(letters[letter]) > 1)]
        return [size for letter in summed for size in letters[letter][0]]
    return None


def _count(sizes: Sequence[Dim] | None) -> int | None:
    fixed = [size for size in sizes or () if isinstance(size, int)]
    return prod(fixed) if sizes is not None and len(fixed) == len(sizes) else None
