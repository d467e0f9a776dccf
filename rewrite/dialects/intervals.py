"""Which numbers a value of the model can hold: an interval, and perhaps infinities or NaN."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float, is_integer

UNBOUNDED = float(np.finfo(np.float32).max)
_AS_GOOD_AS_UNBOUNDED = 1e9
_NEXT_TO_ZERO = 1e-30
_DEPTH = 12  # how many nodes upstream to look


class Interval(NamedTuple):
    """The finite numbers from `low` to `high`, both included, and the others that can occur."""

    low: float = -UNBOUNDED
    high: float = UNBOUNDED
    non_finite: frozenset[str] = frozenset()  # of "inf", "-inf" and "nan"

    @classmethod
    def around(cls, numbers: np.ndarray) -> "Interval":
        """The least interval that holds these numbers."""
        numbers = numbers.astype(np.float64)
        non_finite = frozenset(map(str, np.unique(numbers[~np.isfinite(numbers)]).tolist()))
        ordered = numbers[~np.isnan(numbers)]
        if not ordered.size:
            return cls(non_finite=non_finite)
        low, high = np.clip([ordered.min(), ordered.max()], -UNBOUNDED, UNBOUNDED).tolist()
        far = _AS_GOOD_AS_UNBOUNDED
        return cls(-UNBOUNDED if low < -far else low, UNBOUNDED if high > far else high, non_finite)

    @property
    def is_bounded(self) -> bool:
        return self.low > -UNBOUNDED and self.high < UNBOUNDED

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        return (self.low <= numbers) & (numbers <= self.high)

    def turning_points(self) -> list[float]:
        """The numbers at which a function that is monotonic on each side of zero takes its extremes."""
        inner = [point for point in (-_NEXT_TO_ZERO, 0, _NEXT_TO_ZERO) if self.low < point < self.high]
        return [self.low, self.high, *inner, *map(float, self.non_finite)]


# Each is monotonic in each operand on either side of zero.
_ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Log": np.log,
    "Reciprocal": np.reciprocal,
    "Tanh": np.tanh,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Min": lambda *xs: reduce(np.minimum, xs),
}
# Each element of their results is among the first operand's, or between them.
_KEEPING = frozenset({
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice", "Split"),
    *("Gather", "GatherElements", "GatherND", "ReduceMax", "ReduceMin", "ReduceMean", "GlobalAveragePool", "Cast"),
    *("MaxPool", "GlobalMaxPool", "DepthToSpace", "SpaceToDepth"),
})  # fmt: skip
_FIXED = {
    **dict.fromkeys(("Hardmax", "HardSigmoid"), Interval(0, 1)),
    **dict.fromkeys(("Sin", "Cos", "Erf", "Softsign"), Interval(-1, 1)),
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceSumSquare", "ArgMax", "ArgMin", "NonZero"), Interval(low=0)),
}
# The operators of TensorFlow that are like one of ONNX's.
_FROM_TENSORFLOW = {
    **{op: op for op in (*_ELEMENTWISE.keys() - {"Max", "Min"}, "Identity", "Reshape", "Transpose", "Softmax")},
    "AddV2": "Add",
    "RealDiv": "Div",
    "Maximum": "Max",
    "Minimum": "Min",
    "SelectV2": "Where",
}


class IntervalAnalysis:
    """Works intervals out from the nodes upstream. An input of the model holds any finite number."""

    def __init__(self) -> None:
        self._known: dict[Value, Interval] = {}

    def of(self, value: Value, depth: int = _DEPTH) -> Interval:
        if value not in self._known:
            self._known[value] = self._compute(value, depth)
        return self._known[value]

    def _compute(self, value: Value, depth: int) -> Interval:
        node = value.producer
        if value.dtype == "bool":
            return Interval(0, 1)
        if not is_float(value.dtype) and not is_integer(value.dtype):
            return Interval()
        if value.tensor:
            return Interval.around(value.tensor.array())
        if node is None or not depth or node.opaque or (value is not node.outputs[0] and node.op != "Split"):
            return Interval()
        op = {"onnx": node.op, "tf": _FROM_TENSORFLOW.get(node.op)}.get(node.dialect)
        if op is None or op in _FIXED:
            return _FIXED.get(op or "", Interval())
        if not is_float(value.dtype):  # integer arithmetic truncates and wraps around
            keeps = op in _KEEPING - {"Cast", "ReduceMean"} and node.inputs[0]
            return self.of(keeps, depth - 1) if keeps else Interval()
        with np.errstate(all="ignore"):
            return _transfer(op, node, lambda operand: self.of(operand, depth - 1) if operand else Interval())


def _transfer(op: str, node: Node, interval_of: Callable[[Value | None], Interval]) -> Interval:
    """The interval of a node's floating-point result."""
    operands = node.canonical_inputs
    if op in _KEEPING:
        return interval_of(operands[0])
    if op in ("Concat", "Where"):
        return _union([interval_of(choice) for choice in operands[op == "Where" :]])
    if op in ("Pad", "Trilu", "AveragePool"):
        fill = operands[2] if op == "Pad" and operands[2:] else None
        return _union([interval_of(operands[0]), interval_of(fill) if fill else Interval(0, 0)])
    if op == "Resize" and node.canonical_attributes["mode"] != "cubic":  # that one overshoots
        extrapolated = node.canonical_attributes["extrapolation_value"]
        return _union([interval_of(operands[0]), Interval(extrapolated, extrapolated)])
    if op in ("Softmax", "LogSoftmax"):  # a row that is masked throughout gives NaN
        masks = interval_of(operands[0]).non_finite
        nan = frozenset(["nan"] if masks else [])
        return Interval(0, 1, nan) if op == "Softmax" else Interval(high=0, non_finite=nan | (masks & {"-inf"}))
    if op == "ReduceSum":
        return _image(np.multiply, [interval_of(operands[0]), Interval(0, UNBOUNDED)])
    if op == "Mul" and operands[0] is operands[1]:
        return _image(np.square, [interval_of(operands[0])])
    if op == "Clip":
        x, low, high = (*operands, None, None)[:3]
        floor = interval_of(low) if low else Interval(high=-UNBOUNDED)
        ceiling = interval_of(high) if high else Interval(low=UNBOUNDED)
        return _image(np.clip, [interval_of(x), floor, ceiling])
    if op in _ELEMENTWISE and len(operands) <= 3:
        return _image(_ELEMENTWISE[op], list(map(interval_of, operands)))
    return Interval()


def _union(intervals: Sequence[Interval]) -> Interval:
    return Interval.around(np.array([point for interval in intervals for point in interval.turning_points()]))


def _image(function: Callable[..., np.ndarray], operands: Sequence[Interval]) -> Interval:
    corners = np.array(list(product(*(interval.turning_points() for interval in operands))))
    return Interval.around(function(*corners.T))
