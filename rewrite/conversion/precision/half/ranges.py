"""A table of how large the float32 values of a model get. It knows constants and inputs; `estimation` adds the rest."""

from collections.abc import Mapping, Set
from enum import IntEnum
from functools import cache
from math import inf
from typing import NamedTuple

from rewrite.conversion.precision.half.weights import Spread
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.errors import Unknown
from rewrite.graph.lookahead import readers_below
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import float_info

ORDINARY = 16.0  # what is assumed of data that nothing is known about
_HEADROOM = 8  # how far other inputs may go beyond a measurement
_LEAST_MASK = 1000
HUGE = 1e39
BOUNDED_PRODUCTS = 3  # how many products after a normalization its bound is followed

_SCORING = frozenset({*MOVES, "Add", "Sub", "Mul", "Div", "Where", "Max", "Tanh"})  # on the way to a Softmax


class Kind(IntEnum):
    """What a value's numbers stand for. Where two kinds meet in a sum or a choice, the later one wins."""

    DATA = 0
    COUNT = 1  # computed from integers and constants alone, as positions and sizes are
    MASK = 2  # may hold a constant that the half type does not


class Range(NamedTuple):
    peak: float  # the largest magnitude to expect
    kind: Kind = Kind.DATA
    products: float = inf  # how many lie between it and a normalization or a measurement
    inverts: float = 0  # if it is the reciprocal of a variable, that one's peak

    @property
    def is_bound(self) -> bool:
        """Whether the peak follows from a normalization or a measurement, and not from a guess."""
        return self.kind == Kind.DATA and self.products <= BOUNDED_PRODUCTS


class Ranges(dict[Value, Range]):
    """The range of each float32 value. `measured` holds the largest finite magnitudes that were seen in real runs."""

    def __init__(self, dtype: str, measured: Mapping[Value, float]) -> None:
        self.limit, self.tiny = float(float_info(dtype).max), float(float_info(dtype).tiny)
        self.carried: dict[Value, Value] = {}  # each input of a body, with the operand that it starts from
        self._spread, self._measured = cache(Spread.of), measured

    def is_wide(self, value: Value) -> bool:
        """Whether the half type may fail to hold a variable."""
        peak, kind, *_ = self[value]
        return kind != Kind.DATA or peak > self.limit or 0 < peak < ORDINARY * self.tiny

    def spread(self, constant: Value) -> Spread:
        """It is measured along the axis that a product would ask for, which saves reading it twice."""
        reader = next(iter(constant.readers), None)
        by_rows = reader and (reader.op.startswith("Conv") or reader.canonical_attributes.get("transB"))
        return self._spread(constant.tensor, 0 if by_rows else -1)

    def weights(self, node: Node) -> Spread | None:
        """Of a linear node's constant factor, by output channel."""
        left, right = node.reads()[:2]
        attributes = node.canonical_attributes
        by_rows = node.op in ("Conv", "ConvTranspose") or bool(attributes.get("transB"))
        if right.producer and right.producer.op == "Transpose" and len(right.shape or ()) == 2:
            right, by_rows = right.producer.reads()[0], not by_rows
        if right.tensor:
            return self._spread(right.tensor, 0 if by_rows else -1)
        return self._spread(left.tensor, -1 if attributes.get("transA") else 0) if left.tensor else None

    def __missing__(self, value: Value) -> Range:
        if value.tensor and value.dtype == "float32":
            peak = self.spread(value).peak
            is_mask = peak > self.limit or (peak >= _LEAST_MASK and reaches_softmax(value, {*_SCORING, "Gemm"}))
            found = Range(peak, Kind.MASK if is_mask else Kind.DATA, products=0)
        elif value in self.carried:
            found = self[self.carried[value]]
        elif reaches_softmax(value, {*MOVES, "Add", "Where"}):  # a mask that the caller has made
            found = Range(HUGE, Kind.MASK)
        else:
            found = self.with_measurement(value, Range(ORDINARY))
        self[value] = found
        return found

    def with_measurement(self, value: Value, estimate: Range) -> Range:
        """A sample says nothing of masks and positions, as it may be short and have no padding."""
        if not (peak := self._measured.get(value)) or estimate.kind != Kind.DATA:
            return estimate
        return Range(peak * _HEADROOM, products=0, inverts=estimate.inverts)


def reaches_softmax(value: Value, through: Set[str] = _SCORING) -> bool:
    """Whether it gets to a Softmax by these operators alone, or as the bias of a Gemm."""
    addends = [node.outputs[0] for node, slot in value.uses() if node.op == "Gemm" and slot == 2]
    try:
        return any(node.op == "Softmax" for start in (value, *addends) for node in readers_below(start, through))
    except Unknown:
        return False
