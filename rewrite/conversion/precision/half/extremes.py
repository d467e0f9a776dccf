"""Values that are far larger or smaller than ordinary data, as the constants that later meet them show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set

import numpy as np

from rewrite.conversion.precision.half.ends import after_last_product
from rewrite.conversion.precision.half.operators import LINEAR, NORMALIZATIONS, floats, is_product, keeps_units
from rewrite.conversion.precision.half.ranges import ORDINARY, Ranges, reaches_softmax
from rewrite.graph.nodes import Node, Value

_FIRST_PRODUCTS = 3  # how many products after an input still show its units
_LARGE_RESULT = 64  # a node that brings the half type's largest number down to this expects larger ones
_SMALL_RESULT = 8  # and one that brings its least normal number up to this expects smaller ones
_MAGNIFYING = 1024  # from this gain on, what underflow has lost shows in the result
_LARGEST_FACTOR = 1 << 20  # bytes
_BY_CHANNEL = ("BatchNormalization", "InstanceNormalization")

Gains = Mapping[Node, tuple[float, float]]  # the least and the greatest factor that a node gives a channel


def extreme_values(nodes: Sequence[Node], ranges: Ranges, raw: Set[Value]) -> set[Value]:
    """The variables that the half type would not hold. The `raw` ones are in the units of the model's inputs."""
    nodes, gains = [node for node in nodes if floats(node)], {}
    for node in nodes:
        if (factors := _factors(node, ranges)) is not None and (factors := factors[factors > 0]).size:
            gains[node] = float(factors.min()), float(factors.max())
    return {*_in_other_units(nodes, gains, ranges, raw), *_faint(nodes, gains, ranges, raw)}


def _in_other_units(nodes: Sequence[Node], gains: Gains, ranges: Ranges, raw: Set[Value]) -> set[Value]:
    """All that lies between the inputs and an early node that takes their units away."""
    products = dict.fromkeys(raw, 0)  # how many lie between an input and each value that keeps its units
    for node in nodes:
        before = [products[value] for value in floats(node) if value in products]
        if before and keeps_units(node) and (count := max(before) + is_product(node)) <= _FIRST_PRODUCTS:
            products.update(dict.fromkeys(node.outputs, count))
    found: set[Value] = set()
    last = after_last_product(nodes)  # these bring results into the user's units
    for node in reversed(nodes):
        if not (operands := [value for value in floats(node) if value in products]):
            continue
        least, most = gains.get(node, (1, 1))
        is_rescaling = most * ranges.limit < _LARGE_RESULT or least * ranges.tiny > _SMALL_RESULT
        if (node not in last and (is_rescaling or _shifts_far(node, ranges))) or not found.isdisjoint(node.outputs):
            found.update(operands)
    return found


def _shifts_far(node: Node, ranges: Ranges) -> bool:
    """Whether it adds a constant in the thousands, as a mean that is taken off is. A mask does not count."""
    terms = (value for value in floats(node) if value.tensor and node.op in ("Add", "Sub"))
    return any(ranges[term].peak > ranges.limit / ORDINARY for term in terms) and not reaches_softmax(node.outputs[0])


def _faint(nodes: Sequence[Node], gains: Gains, ranges: Ranges, raw: Set[Value]) -> Iterator[Value]:
    """The values with a channel that may underflow, and that constants then magnify. A dead channel does no harm."""
    faintest = dict.fromkeys(raw, 0.0)  # the size of each value's faintest channel, where ordinary data has 1
    for node in nodes:
        given = [faintest.get(value, 1) for value in floats(node) if not value.tensor]
        size = 1 if _mixes_channels(node) else (max if node.op in ("Add", "Sub", "Sum") else min)(given, default=1)
        faintest.update(dict.fromkeys(node.outputs, size * gains.get(node, (1, 1))[0]))
    later: dict[Value, float] = defaultdict(lambda: 1)  # the most that each is magnified before its channels mix
    for node in reversed(nodes):
        if not _mixes_channels(node):
            gain = gains.get(node, (1, 1))[1] * max((later[value] for value in node.outputs), default=1)
        else:
            gain = weights.peak if node.op in LINEAR and (weights := ranges.weights(node)) else 1
        for value in floats(node):
            later[value] = max(later[value], gain)
    return (value for value, size in faintest.items() if size < ranges.tiny and later[value] > _MAGNIFYING)


def _factors(node: Node, ranges: Ranges) -> np.ndarray | None:
    """The magnitudes by which its constants multiply the channels of its result."""
    if node.op in LINEAR:
        return weights.lengths if (weights := ranges.weights(node)) else None
    if node.op not in ("Mul", "Div", *NORMALIZATIONS):
        return None
    constants = {
        slot: np.abs(value.tensor.array().astype(np.float64).ravel())
        for slot, value in enumerate(node.inputs)
        if value and value.dtype == "float32" and value.tensor and value.tensor.nbytes <= _LARGEST_FACTOR
    }
    if node.op == "Mul":
        return next(iter(constants.values()), None)
    if (factors := constants.get(NORMALIZATIONS.get(node.op, 1))) is None:
        return None
    with np.errstate(all="ignore"):
        if node.op in _BY_CHANNEL:  # a faint channel has next to no variance
            return factors / np.sqrt(constants.get(4, 0) + node.canonical_attributes["epsilon"])
        return 1 / factors if node.op == "Div" else factors


def _mixes_channels(node: Node) -> bool:
    """Whether each result comes from several channels, so that a faint one is lost among them."""
    if node.op == "Conv":
        return node.canonical_attributes["group"] == 1 or (node.reads()[1].shape or ())[1:2] != (1,)
    return is_product(node) or (node.op in NORMALIZATIONS and node.op not in _BY_CHANNEL)
