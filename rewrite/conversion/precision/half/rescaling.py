"""Keeping a product in half precision though its numbers are too large, by scaling them with powers of two."""

from math import ceil, log2, prod

import numpy as np

from rewrite.conversion.precision.half.ranges import Range, Ranges
from rewrite.conversion.precision.half.weights import Converted
from rewrite.dialects.base import Dialect
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.rewriting.edit import plan_replacement
from rewrite.rewriting.rewriter import Rewriter

NAME = "rescale"

_MOST = 2**16  # beyond this, the ordinary numbers beside the outliers would vanish
_SUBNORMAL = 4  # how far below the least normal number a typical weight may sink, at a bit for each doubling


def rescale(node: Node, ranges: Ranges, rewriter: Rewriter, dialect: Dialect) -> None:
    """Turn `Op(x, w, b)` into `Op(x / s, w / t, b / (s t)) * (s t)`, if it overflows and that is a cure."""
    if not (divisors := _divisors(node, ranges)):
        return

    def times(value: Value, factor: float, found: Range) -> Value:
        if factor == 1:
            return value
        if value.tensor:
            result = Value.constant(Converted(value.tensor, "float32", factor))
        else:
            product = dialect.build("Mul", [value, Value.of(np.array(factor, np.float32))], {}, 1)
            dialect.refresh(product)
            result = product.outputs[0]
        ranges[result] = found._replace(peak=found.peak * factor)
        return result

    (old,), total = node.outputs, prod(divisors)
    scaled = Cloner(blank=True).node(node)
    scaled.inputs[:] = [v and times(v, 1 / d, ranges[v]) for v, d in zip(node.inputs, (*divisors, total))]
    dialect.refresh(scaled)
    inner = scaled.outputs[0]
    inner.shape, ranges[inner] = old.shape, ranges[old]._replace(peak=ranges[old].peak / total)
    if edit := plan_replacement(rewriter.model, dialect, node, {old: times(inner, total, ranges[inner])}):
        rewriter.commit(NAME, edit)


def _divisors(node: Node, ranges: Ranges) -> list[int] | None:
    """What to divide the two factors by. None if the node needs no scaling, or if none would be safe."""

    def excess(peak: float) -> int:
        return 2 ** ceil(log2(peak / ranges.limit)) if peak > ranges.limit else 1

    factors, result = node.reads()[:2], ranges[node.outputs[0]]
    divisors = [excess(ranges[value].peak) for value in factors]
    rest = excess(result.peak / prod(divisors))
    if not 1 < prod(divisors) * rest <= _MOST or not all(ranges[v].is_bound for v in (*factors, *node.outputs)):
        return None
    # Scaling a weight costs nothing when the model runs, and nor does more of a scaling that is there anyway.
    weights = ranges.weights(node) if factors[1].tensor and divisors[0] == 1 else None
    has_room = weights and weights.root_mean_square / rest >= ranges.tiny / _SUBNORMAL
    divisors[1 if has_room or factors[0].tensor else 0] *= rest
    return divisors
