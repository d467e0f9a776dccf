"""Estimating how large each float32 value of a model gets, from its weights alone or with measurements.

A normalization bounds the length of its result, whatever the input. That length, times the length of a weight's longest
channel, bounds the next product. Such bounds hold the outliers of real transformers, but grow far too fast to be
followed for long. So away from a normalization, data is taken to be of ordinary size unless constants enlarge it.
"""

from collections.abc import Iterable, Mapping, Set
from enum import IntEnum
from functools import cache
from math import exp, inf, log, prod, sqrt
from typing import NamedTuple

import numpy as np

from rewrite.conversion.precision.half.operators import (
    ATTENTIONS,
    LINEAR,
    NORMALIZATIONS,
    SQUASHING,
    floats,
    is_product,
    mask_of,
)
from rewrite.conversion.precision.half.weights import Spread
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.errors import Unknown
from rewrite.graph.lookahead import readers_below
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import float_info, is_float

ORDINARY = 16.0  # what is assumed of data that nothing is known about
HEADROOM = 8  # how far other inputs may go beyond a measurement
_PIXELS = 2048.0  # what the bytes of an image weigh in a product, as they all have one sign
_SQUARED_INPUT = 64  # how many times ordinary data an input is taken to be, where it is multiplied by itself
_NO_LIMIT = 1e9  # a limit that is this far out says nothing of the data
_LEAST_MASK = 1000
_LONGEST_AXIS = 2.0**16
_LARGEST_INTEGER = 2.0**24  # that float32 holds with its neighbours
_HUGE = 1e39
_BOUNDED_PRODUCTS = 3  # how many products after a normalization its bound is followed
_USUAL_WIDTH = 1024
_LONGEST_LOOP = 256  # rounds for which a carried value is given room

_SCORING = frozenset({*MOVES, "Add", "Sub", "Mul", "Div", "Where", "Max", "Tanh"})  # on the way to a Softmax
_KEEPING_INTEGERS = frozenset({*MOVES, "Cast"} - {"Concat"})
_SUMS = frozenset({"ReduceSum", "ReduceL1", "CumSum"})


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
        return self.kind == Kind.DATA and self.products <= _BOUNDED_PRODUCTS


class Ranges(dict[Value, Range]):
    """The range of each float32 value. `measured` holds the largest finite magnitudes that were seen in real runs."""

    def __init__(
        self, nodes: Iterable[Node], dtype: str, measured: Mapping[Value, float], raw: Mapping[Value, Value]
    ) -> None:
        """The nodes come in running order. The `raw` values are in the units of the model's inputs."""
        self.limit, self.tiny = float(float_info(dtype).max), float(float_info(dtype).tiny)
        self.spread, self._measured, self._raw = cache(Spread.of), measured, raw
        self._carried: dict[Value, Value] = {}  # each input of a body, with the operand that it starts from
        nodes = list(nodes)
        for node in nodes:
            for body in node.bodies.values():
                self._carried.update((inner, outer) for inner, outer in zip(body.inputs, node.inputs) if outer)
        self._estimate(nodes)
        for rounds in (1, _LONGEST_LOOP) if self._carried else ():  # much of what grows in the first round then stops
            self._widen_loops(nodes, rounds)

    def is_wide(self, value: Value) -> bool:
        """Whether the half type may fail to hold a variable."""
        peak, kind, *_ = self[value]
        return kind != Kind.DATA or peak > self.limit or 0 < peak < ORDINARY * self.tiny

    def weights(self, node: Node) -> Spread | None:
        """Of a linear node's constant factor, by output channel."""
        left, right = node.reads()[:2]
        attributes = node.canonical_attributes
        by_rows = node.op in ("Conv", "ConvTranspose") or bool(attributes.get("transB"))
        if right.producer and right.producer.op == "Transpose" and len(right.shape or ()) == 2:
            right, by_rows = right.producer.reads()[0], not by_rows
        if right.tensor:
            return self.spread(right.tensor, 0 if by_rows else -1)
        return self.spread(left.tensor, -1 if attributes.get("transA") else 0) if left.tensor else None

    def __missing__(self, value: Value) -> Range:
        if value.tensor and value.dtype == "float32":
            peak = self.spread(value.tensor, _usual_axis(value)).peak
            is_mask = peak > self.limit or (peak >= _LEAST_MASK and reaches_softmax(value, {*_SCORING, "Gemm"}))
            found = Range(peak, Kind.MASK if is_mask else Kind.DATA, products=0)
        elif value in self._carried:
            found = self[self._carried[value]]
        elif reaches_softmax(value, {*MOVES, "Add", "Where"}):  # a mask that the caller has made
            found = Range(_HUGE, Kind.MASK)
        else:
            found = self._with_measurement(value, Range(ORDINARY))
        self[value] = found
        return found

    def _estimate(self, nodes: list[Node]) -> None:
        for node in nodes:
            for slot, value in enumerate(node.outputs):
                if value.dtype == "float32":
                    found = self._of_result(node, slot)
                    found = found._replace(peak=min(found.peak, _HUGE))
                    self[value] = found if node.op in _SUMS else self._with_measurement(value, found)

    def _widen_loops(self, nodes: list[Node], rounds: int) -> None:
        """Let each carried value grow for some rounds as it did in the last, and estimate again."""
        for node in nodes:
            for body in node.bodies.values():
                first = 1 if node.op == "Loop" else 0  # a Loop's body takes the round's number, and does not return it
                for start, end in zip(body.inputs[first:], body.outputs):
                    if start.dtype == end.dtype == "float32" and (growth := self[end].peak - self[start].peak) > 0:
                        self[start] = self[end]._replace(peak=self[start].peak + growth * rounds)
        self._estimate(nodes)

    def _with_measurement(self, value: Value, estimate: Range) -> Range:
        """A sample says nothing of masks and positions, as it may be short and have no padding."""
        if not (peak := self._measured.get(value)) or estimate.kind != Kind.DATA:
            return estimate
        return Range(peak * HEADROOM, products=0, inverts=estimate.inverts)

    def _of_result(self, node: Node, slot: int) -> Range:
        op, operands = node.op, floats(node)
        if op in ("If", "Loop", "Scan"):
            return self._joined([body.outputs[slot + (op == "Loop")] for body in node.bodies.values()])
        if op in SQUASHING:
            return Range(1, products=0)
        if op in NORMALIZATIONS:
            return self._normalization(node) if slot < 3 else self._sum(operands[:2])
        if op in ATTENTIONS:
            return self._attention(node, slot)
        if op in LINEAR and is_product(node):
            return self._linear(node)
        if not operands:
            return self._source(node)
        if op == "Einsum" and len(operands) == 2 and any(value.tensor for value in operands):
            return self._contraction(node)
        if op in ("Mul", "MatMul", "Einsum") and len(operands) == 2:
            return self._product(*operands)
        if op == "Div":
            return self._quotient(*operands)
        if op in ("Add", "Sub", "Sum"):
            return self._sum(operands)
        if op == "Clip" and len(bounds := [v for v in node.canonical_inputs[1:] if v and v.tensor]) == 2:
            limits = self._joined(bounds)
            is_reached = operands[0] in self._raw and _PIXELS < limits.peak < _NO_LIMIT
            return Range(limits.peak) if is_reached else min(self[operands[0]], limits)
        if op in ("Clip", "Min", "Max"):  # a distant limit does nothing
            return self._joined([value for value in operands if not _is_idle_limit(node, value)] or operands)
        return self._function(node, self[operands[0]]) or self._joined(operands)

    def _source(self, node: Node) -> Range:
        """Of a result that is not computed from float32."""
        if node.op == "ConstantOfShape":
            fill = node.attributes.get("value")
            return self[Value.constant(fill)] if fill else Range(0, products=0)
        source = node.reads()[0].dtype if node.op == "Cast" else None
        if source == "bool":
            return Range(1, products=0)
        if source in ("int8", "uint8"):
            return Range(_PIXELS)
        if not source or is_float(source):
            return Range(ORDINARY)
        return Range(_largest_integer(node.reads()[0]), Kind.COUNT)

    def _function(self, node: Node, x: Range) -> Range | None:
        """Of the operators that change the size of their first operand."""
        match node.op:
            case "Exp" | "Sinh" | "Cosh":
                return Range(exp(min(x.peak, 89)))
            case "Log" | "ReduceLogSum":
                return x._replace(peak=ORDINARY) if x.kind == Kind.COUNT else Range(ORDINARY)
            case "PRelu" if (slope := node.reads()[1]).tensor:
                return x._replace(peak=x.peak * max(self[slope].peak, 1))
            case "LeakyRelu" | "Elu" | "Selu":
                return x._replace(peak=x.peak * prod(max(abs(gain), 1) for gain in node.canonical_attributes.values()))
            case "Sqrt":
                return x._replace(peak=sqrt(x.peak))
            case "Reciprocal":
                return Range(1, inverts=x.peak)
            case "Pow" if (exponent := node.reads()[1].tensor) and exponent.nbytes:
                power = float(exponent.array().max())
                base = x.peak * (_SQUARED_INPUT if power > 1 and node.reads()[0] in self._raw else 1)
                peak = exp(min(log(max(base, 1e-9)) * abs(power), 89))
                return x._replace(peak=peak) if power >= 0 else Range(1, inverts=peak)
            case "Pow" | "ReduceProd" | "Tan" | "Det" | "com.microsoft.MatMulNBits":
                return Range(_HUGE)
            case "ReduceSumSquare":
                return x._replace(peak=x.peak**2 * _terms(node))
            case "ReduceL2":
                return x._replace(peak=x.peak * sqrt(_terms(node)))
        return _added_up(x, _terms(node)) if node.op in _SUMS else None

    def _joined(self, values: list[Value]) -> Range:
        ranges = [self[value] for value in values]
        return max(ranges)._replace(kind=max(each.kind for each in ranges))

    def _sum(self, terms: list[Value]) -> Range:
        return self._joined(terms)._replace(peak=sum(self[term].peak for term in terms))

    def _product(self, left: Value, right: Value) -> Range:
        for factor, other in ((left, right), (right, left)):
            if factor.tensor:
                return self._scaled(self[other], factor)
        a, b = sorted((self[left], self[right]), key=lambda each: (each.kind, each.inverts))
        if b.kind == Kind.MASK or a.kind == Kind.COUNT:
            return b._replace(peak=a.peak * b.peak)
        if b.kind == Kind.COUNT:
            return b if a.peak <= 1 else a if b.peak <= ORDINARY else Range(a.peak * b.peak)
        if b.inverts:
            return self._ratio(a, b.inverts, left)
        if left in self._raw and self._raw[left] is self._raw.get(right):
            return Range(a.peak * b.peak * _SQUARED_INPUT**2)
        smaller = min(a.peak, b.peak)
        is_guess = left is not right and not (a.is_bound and b.is_bound) and smaller <= 4 * ORDINARY
        peak = a.peak * b.peak / (max(min(smaller, ORDINARY), 1) if is_guess else 1)  # or two guesses would compound
        return Range(peak, products=max(a.products, b.products))

    def _scaled(self, x: Range, factor: Value) -> Range:
        assert factor.tensor
        spread = self.spread(factor.tensor, _usual_axis(factor))
        gain = max(spread.root_mean_square, spread.peak / 4)
        return x._replace(peak=x.peak * gain, kind=max(x.kind, self[factor].kind))

    def _quotient(self, dividend: Value, divisor: Value) -> Range:
        x, d = self[dividend], self[divisor]
        if divisor.tensor:
            magnitudes = np.abs(divisor.tensor.array())
            return x._replace(peak=x.peak / float(magnitudes.min(initial=3e38, where=magnitudes > 0)))
        if d.kind == Kind.COUNT and (dividend.tensor or x.kind == Kind.COUNT):
            return Range(x.peak, Kind.COUNT)
        if 0 < d.peak < min(1, x.peak / ORDINARY):
            return Range(x.peak * ORDINARY / d.peak, x.kind)
        return x._replace(products=inf, inverts=d.peak) if dividend.tensor else self._ratio(x, d.peak, dividend)

    def _ratio(self, x: Range, divisor: float, like: Value) -> Range:
        """A divisor that can get as large as the dividend is taken for its norm."""
        return Range(_normalized(like), products=0) if x.kind != Kind.MASK and x.peak <= ORDINARY * divisor else x

    def _normalization(self, node: Node) -> Range:
        scale, offset, *_ = (*node.canonical_inputs[NORMALIZATIONS[node.op] :], None, None)
        found = Range(_normalized(node.outputs[0]), products=0)
        found = self._scaled(found, scale) if scale and scale.tensor else found
        return found._replace(peak=found.peak + (self[offset].peak if offset else 0))

    def _attention(self, node: Node, slot: int) -> Range:
        """Its result is an average of its values."""
        if slot == 3:  # the scores, with the masks added
            return Range(_HUGE, Kind.MASK)
        operands = [value for value in floats(node) if value is not mask_of(node)]
        if node.op == "com.microsoft.Attention" and (weights := self.weights(node)):
            return self._projected(self[operands[0]], weights)
        return self._joined(operands if slot else operands[2:3] if all(node.inputs[:3]) else operands[:1])

    def _linear(self, node: Node) -> Range:
        left, right, *bias = node.reads()
        if weights := self.weights(node):
            found = self._projected(self._operand(node, right if left.tensor and not right.tensor else left), weights)
        else:
            found = self._product(left, right)
            is_attention = min(self[left].peak, self[right].peak) <= 1 or reaches_softmax(node.outputs[0])
            found = found if is_attention else _added_up(found, _inner_size(node))
        alpha, beta = (abs(node.canonical_attributes.get(name, 1)) for name in ("alpha", "beta"))
        peak = alpha * found.peak + beta * sum(self[term].peak for term in bias)
        is_masked = any(self[term].kind == Kind.MASK for term in bias)
        return found._replace(peak=peak, kind=Kind.MASK if is_masked else found.kind, inverts=0)

    def _operand(self, node: Node, data: Value) -> Range:
        """An image or a table's row may come as bytes. A sequence of vectors is rather another model's result."""
        x, may_be_bytes = self[data], node.op.startswith("Conv") or len(data.shape or ()) <= 2
        return x._replace(peak=x.peak * _PIXELS / ORDINARY) if may_be_bytes and data in self._raw else x

    def _contraction(self, node: Node) -> Range:
        """Of an Einsum with a weight, whose channels are taken to be twice as long as their average."""
        slot = 1 if node.reads()[1].tensor else 0
        weight, x = node.reads()[slot].tensor, self[node.reads()[1 - slot]]
        assert weight
        terms, _, result = node.canonical_attributes["equation"].replace(" ", "").partition("->")
        summed = prod(size for label, size in zip(terms.split(",")[slot], weight.shape) if label not in result)
        spread = self.spread(weight, -1)
        return self._projected(x, spread._replace(lengths=np.array([2 * spread.root_mean_square * sqrt(summed)])))

    def _projected(self, x: Range, weights: Spread) -> Range:
        longest = float(weights.lengths.max())
        if x.kind == Kind.DATA and x.products < _BOUNDED_PRODUCTS:
            return Range(x.peak * longest, products=x.products + 1)
        return Range(max(ORDINARY * longest, x.peak * float(np.median(weights.lengths)) / 2))


def reaches_softmax(value: Value, through: Set[str] = _SCORING) -> bool:
    """Whether it gets to a Softmax by these operators alone, or as the bias of a Gemm."""
    addends = [node.outputs[0] for node, slot in value.uses() if node.op == "Gemm" and slot == 2]
    try:
        return any(node.op == "Softmax" for start in (value, *addends) for node in readers_below(start, through))
    except Unknown:
        return False


def _largest_integer(value: Value) -> float:
    """Integers may be large, unless they come from booleans or from an input that is called a mask."""
    while value.producer and value.producer.op in _KEEPING_INTEGERS and value.dtype != "bool":
        value = value.producer.reads()[0]
    if value.producer and value.producer.op in ("OneHot", "MatMulInteger", "ConvInteger"):
        return 1  # the last two are about to be scaled back to ordinary data
    if value.dtype == "bool" or (not value.producer and "mask" in (value.name or "").lower()):
        return 1
    return _LARGEST_INTEGER if value.dtype not in ("int16", "uint16") else 2**16


def _usual_axis(constant: Value) -> int:
    """The axis by which a product would measure it. Asking for the same one saves reading it twice."""
    reader = next(iter(constant.readers), None)
    return 0 if reader and (reader.op.startswith("Conv") or reader.canonical_attributes.get("transB")) else -1


def _normalized(value: Value) -> float:
    """The length of a normalized row."""
    width = value.shape[-1] if value.shape else None
    return max(sqrt(width if isinstance(width, int) else _USUAL_WIDTH), ORDINARY)


def _added_up(x: Range, terms: float) -> Range:
    """Most terms are far below the peak, unless that is small, as after a Sigmoid."""
    usual = max(x.peak / ORDINARY, min(x.peak, sqrt(ORDINARY)))
    return x._replace(peak=max(x.peak, usual * terms))


def _inner_size(node: Node) -> float:
    """How many elements go into one result of a product of two variables."""
    left, right = node.reads()[:2]
    if node.op.startswith("Conv"):
        sizes = right.shape and right.shape[1:]
    else:
        sizes = left.shape and (left.shape[-2:-1] if node.canonical_attributes.get("transA") else left.shape[-1:])
    return prod(size if isinstance(size, int) else _USUAL_WIDTH for size in sizes or [None])


def _terms(node: Node) -> float:
    """How many elements go into one result of a reduction."""
    whole, left = node.reads()[0].shape, node.outputs[0].shape
    if whole is None or left is None:
        return _LONGEST_AXIS
    sizes = list(whole)
    for size in left if node.op != "CumSum" else ():
        if size in sizes:
            sizes.remove(size)
    return prod(size if isinstance(size, int) else _LONGEST_AXIS for size in sizes)


def _is_idle_limit(node: Node, value: Value) -> bool:
    """Whether it is an upper limit above zero or a lower one below, which can only make numbers smaller."""
    tensor = value.tensor
    is_upper = node.op == "Min" or value in node.canonical_inputs[2:3]
    return tensor is not None and bool((tensor.array() >= 0).all() if is_upper else (tensor.array() <= 0).all())
