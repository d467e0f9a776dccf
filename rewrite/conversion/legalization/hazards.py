"""Finding the nodes that would give wrong values in the nearest types, such as a hash that overflows int32."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from rewrite.conversion.legalization.magnitudes import Magnitudes
from rewrite.conversion.legalization.target import Limits, values_of
from rewrite.dialects.intervals import IntervalAnalysis
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import float_info, is_float, is_integer

Hazards = Iterator[tuple[Node, str]]

_TESTS = frozenset({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Cast"})  # if they give a bool
_HALVES = ("float16", "bfloat16")
_LEAST_MASK = 1e30  # a term of this size is meant to swamp the other


def hazards(nodes: Sequence[Node], limits: Limits) -> dict[Node, str]:
    """Those of the nodes that must keep their types, each with the reason. The nodes come in running order."""
    nodes = [node for node in nodes if node.outputs]
    return {
        **dict(_overflows(nodes, limits, Magnitudes(nodes))),
        **dict(_tests_of_nan(nodes, limits)),
        **dict(_roundings(nodes, limits)),
        **dict(_large_offsets(nodes, limits)),
    }


def largest_safe_input(nodes: Sequence[Node], limits: Limits) -> int | None:
    """A power of 2 up to which integer inputs cause no overflow. None if all that fit the types are safe."""
    room = [_room(value, limits) for node in nodes for value in values_of(node) if is_integer(value.dtype)]
    if not (least := min(filter(None, room), default=None)):
        return None

    def overflows(bound: float) -> bool:
        return any(_overflows(nodes, limits, Magnitudes(nodes, bound, strict=True)))

    if not overflows(least):
        return None
    bounds = [2**bits for bits in range(least.bit_length())]
    return bounds[max(bisect_left(bounds, True, key=overflows) - 1, 0)]


def _overflows(nodes: Sequence[Node], limits: Limits, magnitudes: Magnitudes) -> Hazards:
    for node in nodes:
        for result in node.outputs[:1]:
            is_whole = is_integer(result.dtype) or (node.op == "Cast" and is_integer(node.reads()[0].dtype))
            if is_whole and (room := _room(result, limits)) and (magnitude := magnitudes.of(result)) > room:
                stand_in = limits.nearest_type(result.dtype)
                yield node, f"its results may reach {magnitude:.0e}, which {stand_in} does not hold"


def _room(value: Value, limits: Limits) -> int | None:
    """The largest whole number of the type that stands in for the value's, if that is narrower."""
    stand_in = limits.nearest_type(value.dtype) if limits.lacks_type_of(value) else None
    if not stand_in or not value.dtype or value.dtype == "bool":
        return None
    room = _largest_whole_number(stand_in)
    return room if room < _largest_whole_number(value.dtype) else None


def _largest_whole_number(dtype: str) -> int:
    return 2 ** int(float_info(dtype).nmant + 1) if is_float(dtype) else int(np.iinfo(dtype).max)


def _tests_of_nan(nodes: Sequence[Node], limits: Limits) -> Hazards:
    """The tests whose boolean becomes a float, if the model looks for a NaN or may itself compute one."""
    intervals = IntervalAnalysis()
    for node in nodes:
        if node.outputs[0].dtype != "bool" or not limits.lacks_type_of(node.outputs[0]):
            continue
        floats = [value for value in node.reads() if is_float(value.dtype)]
        if node.op in ("IsNaN", "IsInf") or (node.op == "Equal" and len(set(floats)) < len(floats)):
            reason = "no arithmetic on floats can tell a NaN"
        elif node.op in _TESTS and any("nan" in intervals.of(value).non_finite for value in floats):
            reason = "it may be given a NaN, and no arithmetic on floats can tell a NaN"
        else:
            continue
        yield node, reason
        # A rule for a reader may take the test along.
        yield from ((reader, reason) for reader in node.outputs[0].readers if reader.op in ("Cast", "Where"))


def _roundings(nodes: Sequence[Node], limits: Limits) -> Hazards:
    """The Casts to 16 bits that are there to round: they are cast back, and the model computes nothing in that type."""
    computed = {
        value.dtype for node in nodes if node.op != "Cast" and node.op not in MOVES for value in values_of(node)
    }
    rounded_by: dict[Value, list[Node]] = {}
    for node in nodes:
        result = node.outputs[0]
        casts = list(dict.fromkeys(cast for value in node.reads() for cast in rounded_by.get(value, ())))
        if node.op in MOVES:
            rounded_by[result] = casts
        elif node.op == "Cast":
            yield from ((cast, f"the model counts on its rounding to {cast.outputs[0].dtype}") for cast in casts)
            may_round = result.dtype in _HALVES and node.reads()[0].dtype not in ("bool", "int8", "uint8", result.dtype)
            if may_round and result.dtype not in computed and limits.lacks_type_of(result):
                rounded_by[result] = [node]


def _large_offsets(nodes: Sequence[Node], limits: Limits) -> Hazards:
    """The sums of doubles in which float32 would lose even whole numbers, as when an epoch is taken from a time."""
    for node in nodes:
        result = node.outputs[0]
        if node.op in ("Add", "Sub", "Sum") and is_float(result.dtype) and (room := _room(result, limits)):
            for terms in (np.abs(value.tensor.array()) for value in node.reads() if value.tensor):
                if largest := terms.max(initial=0, where=(room < terms) & (terms < _LEAST_MASK)):
                    yield node, f"beside its constant of {largest:.0e}, float32 loses even whole numbers"
