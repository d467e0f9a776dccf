"""Estimating how large each float32 value of a model gets, from its weights alone or with measurements.

A normalization bounds the length of its result, whatever the input. That length, times the length of a weight's longest
channel, bounds the next product. Such bounds hold the outliers of real transformers, but grow far too fast to be
followed for long. So away from a normalization, data is taken to be of ordinary size unless constants enlarge it.
"""

from collections.abc import Mapping, Sequence
from math import exp, inf, log, prod, sqrt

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
from rewrite.conversion.precision.half.ranges import (
    BOUNDED_PRODUCTS,
    HUGE,
    ORDINARY,
    Kind,
    Range,
    Ranges,
    reaches_softmax,
)
from rewrite.conversion.precision.half.sizes import inner_size, reduced_size, row_length
from rewrite.conversion.precision.half.weights import Spread
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float

_PIXELS = 2048.0  # what the bytes of an image weigh in a product, as they all have one sign
_SQUARED_INPUT = 64  # how many times ordinary data an input is taken to be, where it is multiplied by itself
_NO_LIMIT = 1e9  # a limit that is this far out says nothing of the data
_LARGEST_INTEGER = 2.0**24  # that float32 holds with its neighbours
_LONGEST_LOOP = 256  # rounds for which a carried value is given room

_KEEPING_INTEGERS = frozenset({*MOVES, "Cast"} - {"Concat"})
_SUMS = frozenset({"ReduceSum", "ReduceL1", "CumSum"})


def estimate(nodes: Sequence[Node], ranges: Ranges, raw: Mapping[Value, Value]) -> None:
    """Give each result of the nodes its range. They come in running order, and `raw` is what `raw_values` gives."""
    for node in nodes:
        for body in node.bodies.values():
            ranges.carried.update((inner, outer) for inner, outer in zip(body.inputs, node.inputs) if outer)
    estimator = _Estimator(ranges, raw)
    estimator.visit(nodes)
    for rounds in (1, _LONGEST_LOOP) if ranges.carried else ():  # much of what grows in the first round then stops
        estimator.widen_loops(nodes, rounds)


class _Estimator:
    """Works out the range of each operator's results from those of its operands."""

    def __init__(self, ranges: Ranges, raw: Mapping[Value, Value]) -> None:
        self._ranges, self._raw = ranges, raw

    def visit(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            for slot, value in enumerate(node.outputs):
                if value.dtype == "float32":
                    found = self._of_result(node, slot)
                    found = found._replace(peak=min(found.peak, HUGE))
                    self._ranges[value] = found if node.op in _SUMS else self._ranges.with_measurement(value, found)

    def widen_loops(self, nodes: Sequence[Node], rounds: int) -> None:
        """Let each carried value grow for some rounds as it did in the last, and estimate again."""
        for node in nodes:
            for body in node.bodies.values():
                first = 1 if node.op == "Loop" else 0  # a Loop's body takes the round's number, and does not return it
                for start, end in zip(body.inputs[first:], body.outputs):
                    if (
                        start.dtype == end.dtype == "float32"
                        and (growth := self._ranges[end].peak - self._ranges[start].peak) > 0
                    ):
                        self._ranges[start] = self._ranges[end]._replace(
                            peak=self._ranges[start].peak + growth * rounds
                        )
        self.visit(nodes)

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
            return Range(limits.peak) if is_reached else min(self._ranges[operands[0]], limits)
        if op in ("Clip", "Min", "Max"):  # a distant limit does nothing
            return self._joined([value for value in operands if not _is_idle_limit(node, value)] or operands)
        return self._function(node, self._ranges[operands[0]]) or self._joined(operands)

    def _source(self, node: Node) -> Range:
        """Of a result that is not computed from float32."""
        if node.op == "ConstantOfShape":
            fill = node.attributes.get("value")
            return self._ranges[Value.constant(fill)] if fill else Range(0, products=0)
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
                return x._replace(peak=x.peak * max(self._ranges[slope].peak, 1))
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
                return Range(HUGE)
            case "ReduceSumSquare":
                return x._replace(peak=x.peak**2 * reduced_size(node))
            case "ReduceL2":
                return x._replace(peak=x.peak * sqrt(reduced_size(node)))
        return _added_up(x, reduced_size(node)) if node.op in _SUMS else None

    def _joined(self, values: list[Value]) -> Range:
        ranges = [self._ranges[value] for value in values]
        return max(ranges)._replace(kind=max(each.kind for each in ranges))

    def _sum(self, terms: list[Value]) -> Range:
        return self._joined(terms)._replace(peak=sum(self._ranges[term].peak for term in terms))

    def _product(self, left: Value, right: Value) -> Range:
        for factor, other in ((left, right), (right, left)):
            if factor.tensor:
                return self._scaled(self._ranges[other], factor)
        a, b = sorted((self._ranges[left], self._ranges[right]), key=lambda each: (each.kind, each.inverts))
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
        spread = self._ranges.spread(factor)
        gain = max(spread.root_mean_square, spread.peak / 4)
        return x._replace(peak=x.peak * gain, kind=max(x.kind, self._ranges[factor].kind))

    def _quotient(self, dividend: Value, divisor: Value) -> Range:
        x, d = self._ranges[dividend], self._ranges[divisor]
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
        return Range(row_length(like), products=0) if x.kind != Kind.MASK and x.peak <= ORDINARY * divisor else x

    def _normalization(self, node: Node) -> Range:
        scale, offset, *_ = (*node.canonical_inputs[NORMALIZATIONS[node.op] :], None, None)
        found = Range(row_length(node.outputs[0]), products=0)
        found = self._scaled(found, scale) if scale and scale.tensor else found
        return found._replace(peak=found.peak + (self._ranges[offset].peak if offset else 0))

    def _attention(self, node: Node, slot: int) -> Range:
        """Its result is an average of its values."""
        if slot == 3:  # the scores, with the masks added
            return Range(HUGE, Kind.MASK)
        operands = [value for value in floats(node) if value is not mask_of(node)]
        if node.op == "com.microsoft.Attention" and (weights := self._ranges.weights(node)):
            return self._projected(self._ranges[operands[0]], weights)
        return self._joined(operands if slot else operands[2:3] if all(node.inputs[:3]) else operands[:1])

    def _linear(self, node: Node) -> Range:
        left, right, *bias = node.reads()
        if weights := self._ranges.weights(node):
            found = self._projected(self._operand(node, right if left.tensor and not right.tensor else left), weights)
        else:
            found = self._product(left, right)
            is_attention = min(self._ranges[left].peak, self._ranges[right].peak) <= 1 or reaches_softmax(
                node.outputs[0]
            )
            found = found if is_attention else _added_up(found, inner_size(node))
        alpha, beta = (abs(node.canonical_attributes.get(name, 1)) for name in ("alpha", "beta"))
        peak = alpha * found.peak + beta * sum(self._ranges[term].peak for term in bias)
        is_masked = any(self._ranges[term].kind == Kind.MASK for term in bias)
        return found._replace(peak=peak, kind=Kind.MASK if is_masked else found.kind, inverts=0)

    def _operand(self, node: Node, data: Value) -> Range:
        """An image or a table's row may come as bytes. A sequence of vectors is rather another model's result."""
        x, may_be_bytes = self._ranges[data], node.op.startswith("Conv") or len(data.shape or ()) <= 2
        return x._replace(peak=x.peak * _PIXELS / ORDINARY) if may_be_bytes and data in self._raw else x

    def _contraction(self, node: Node) -> Range:
        """Of an Einsum with a weight, whose channels are taken to be twice as long as their average."""
        slot = 1 if node.reads()[1].tensor else 0
        weight, x = node.reads()[slot].tensor, self._ranges[node.reads()[1 - slot]]
        assert weight
        terms, _, result = node.canonical_attributes["equation"].replace(" ", "").partition("->")
        summed = prod(size for label, size in zip(terms.split(",")[slot], weight.shape) if label not in result)
        spread = self._ranges.spread(node.reads()[slot])
        return self._projected(x, spread._replace(lengths=np.array([2 * spread.root_mean_square * sqrt(summed)])))

    def _projected(self, x: Range, weights: Spread) -> Range:
        longest = float(weights.lengths.max())
        if x.kind == Kind.DATA and x.products < BOUNDED_PRODUCTS:
            return Range(x.peak * longest, products=x.products + 1)
        return Range(max(ORDINARY * longest, x.peak * float(np.median(weights.lengths)) / 2))


def _largest_integer(value: Value) -> float:
    """Integers may be large, unless they come from booleans or from an input that is called a mask."""
    while value.producer and value.producer.op in _KEEPING_INTEGERS and value.dtype != "bool":
        value = value.producer.reads()[0]
    if value.producer and value.producer.op in ("OneHot", "MatMulInteger", "ConvInteger"):
        return 1  # the last two are about to be scaled back to ordinary data
    if value.dtype == "bool" or (not value.producer and "mask" in (value.name or "").lower()):
        return 1
    return _LARGEST_INTEGER if value.dtype not in ("int16", "uint16") else 2**16


def _added_up(x: Range, terms: float) -> Range:
    """Most terms are far below the peak, unless that is small, as after a Sigmoid."""
    usual = max(x.peak / ORDINARY, min(x.peak, sqrt(ORDINARY)))
    return x._replace(peak=max(x.peak, usual * terms))


def _is_idle_limit(node: Node, value: Value) -> bool:
    """Whether it is an upper limit above zero or a lower one below, which can only make numbers smaller."""
    tensor = value.tensor
    is_upper = node.op == "Min" or value in node.canonical_inputs[2:3]
    return tensor is not None and bool((tensor.array() >= 0).all() if is_upper else (tensor.array() <= 0).all())
