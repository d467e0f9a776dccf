"""For each operator, the axes along which it treats every position alike, and where those go in its result."""

from collections.abc import Callable, Collection, Mapping

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.operand_queries import dims, numbers, operand, shape
from rewrite.errors import Unknown
from rewrite.graph.nodes import Node

AxisMap = Mapping[int, int]  # from an operand's axes to the result's. The operator works across those left out.
AxisMaps = Mapping[int, AxisMap]  # by slot

_TABLE: dict[str, Callable[[Node], AxisMaps]] = {}

RECURRENT = ("LSTM", "GRU", "RNN")
WINDOWED = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool", "LpPool", "STFT")
ELEMENTWISE = (*schemas.UNARY_ELEMENTWISE, *schemas.BINARY_ELEMENTWISE, *schemas.VARIADIC_ELEMENTWISE, "Where", "PRelu")
BROADCASTING = frozenset({*ELEMENTWISE, "MatMul", "MatMulInteger", "Gemm", "Einsum", "LayerNormalization", "Expand"})


def axis_maps(node: Node) -> AxisMaps:
    """The maps of a node's operands. Raises Unknown if a shape or an axis is not known.

    An operator that is not listed is taken to work on each item of its first operand's leading axis.
    """
    return _TABLE[node.op](node) if node.op in _TABLE else {0: {0: 0}}


def indexed_axes(node: Node) -> range:
    """The axes of the data that the indices of a GatherND or a ScatterND give positions on."""
    first, depth = node.canonical_attributes.get("batch_dims", 0), shape(node, 1)[-1]
    if not isinstance(depth, int):
        raise Unknown
    return range(first, first + depth)


def _maps_of(*ops: str) -> Callable[[Callable[[Node], AxisMaps]], None]:
    return lambda function: _TABLE.update(dict.fromkeys(ops, function))


def _slots(node: Node) -> list[int]:
    return [slot for slot, value in enumerate(node.canonical_inputs) if value]


def _rank(node: Node) -> int:
    return len(node.outputs[0].shape or ())


def _aligned(node: Node, slot: int = 0, without: Collection[int] = ()) -> dict[int, int]:
    """The map of an operand whose last axis is the result's last, without some axes of the result."""
    rank = _rank(node)
    left_out = {axis % rank for axis in without}
    axes = range(rank - len(shape(node, slot)), rank)
    return {own: axis for own, axis in enumerate(axes) if axis not in left_out}


@_maps_of(*ELEMENTWISE)
def _elementwise(node: Node) -> AxisMaps:
    return {slot: _aligned(node, slot) for slot in _slots(node)}


@_maps_of(
    *("Identity", "Clip", "CastLike", "Dropout", "Swish", "Expand", "DynamicQuantizeLinear"),
    *("RandomNormalLike", "RandomUniformLike", "Bernoulli"),
)
def _first_alone(node: Node) -> AxisMaps:
    return {0: _aligned(node)}


@_maps_of("QuantizeLinear", "DequantizeLinear")
def _quantize(node: Node) -> AxisMaps:
    return {0: _aligned(node, without=[] if shape(node, 1) in ((), (1,)) else [node.canonical_attributes["axis"]])}


@_maps_of("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "TopK", "Split")
def _along_axis(node: Node) -> AxisMaps:
    return {0: _aligned(node, without=[node.canonical_attributes["axis"]])}


@_maps_of("Concat", "GatherElements", "ScatterElements", "Scatter")
def _all_along_axis(node: Node) -> AxisMaps:
    return {slot: _aligned(node, slot, [node.canonical_attributes["axis"]]) for slot in _slots(node)}


@_maps_of("LayerNormalization", "RMSNormalization")
def _from_axis_on(node: Node) -> AxisMaps:
    return {0: _aligned(node, without=range(node.canonical_attributes["axis"], _rank(node)))}


@_maps_of("CumSum")
def _running_total(node: Node) -> AxisMaps:
    return {0: _aligned(node, without=numbers(node, 1))}


@_maps_of("Trilu")
def _triangle(node: Node) -> AxisMaps:
    return {0: _aligned(node, without=[-2, -1])}


@_maps_of("Slice")
def _slice(node: Node) -> AxisMaps:
    return {0: _aligned(node, without=numbers(node, 3))}


@_maps_of("Pad")
def _pad(node: Node) -> AxisMaps:
    pads = dims(node, 1)
    axes = numbers(node, 3) if operand(node, 3) else range(_rank(node))
    padded = [axis for axis, *amounts in zip(axes, pads, pads[len(axes) :]) if amounts != [0, 0]]
    return {0: _aligned(node, without=padded)}


@_maps_of("Resize", "Upsample", "Tile")
def _where_unchanged(node: Node) -> AxisMaps:
    pairs = enumerate(zip(shape(node), node.outputs[0].shape or ()))
    return {0: {axis: axis for axis, (before, after) in pairs if before == after}}


@_maps_of("Transpose")
def _transpose(node: Node) -> AxisMaps:
    return {0: {own: axis for axis, own in enumerate(node.canonical_attributes["perm"])}}


@_maps_of(*schemas.REDUCTIONS, "ArgMax", "ArgMin")
def _reduce(node: Node) -> AxisMaps:
    settings = node.canonical_attributes
    reduced = [settings["axis"]] if "axis" in settings else numbers(node, 1) if operand(node, 1) else []
    kept = [axis for axis in range(len(shape(node))) if axis not in reduced]
    return {0: {own: own if settings["keepdims"] else axis for axis, own in enumerate(kept)}}


@_maps_of("OneHot")
def _one_hot(node: Node) -> AxisMaps:
    new = node.canonical_attributes["axis"] % _rank(node)
    return {0: {axis: axis + (axis >= new) for axis in range(len(shape(node)))}}


@_maps_of("Gather")
def _gather(node: Node) -> AxisMaps:
    axis, count = node.canonical_attributes["axis"], len(shape(node, 1))
    data = {own: own if own < axis else own + count - 1 for own in range(len(shape(node))) if own != axis}
    return {0: data, 1: {own: axis + own for own in range(count)}}


@_maps_of("GatherND")
def _gather_nd(node: Node) -> AxisMaps:
    indexed, leading = indexed_axes(node), range(len(shape(node, 1)) - 1)
    whole = {own: axis for own, axis in _aligned(node).items() if own >= indexed.stop}
    return {0: {axis: axis for axis in range(indexed.start)} | whole, 1: {axis: axis for axis in leading}}


@_maps_of("ScatterND")
def _scatter_nd(node: Node) -> AxisMaps:
    whole = range(indexed_axes(node).stop, _rank(node))
    return {0: {axis: axis for axis in whole}, 2: dict(enumerate(whole, len(shape(node, 1)) - 1))}


@_maps_of("MatMul", "MatMulInteger")
def _matmul(node: Node) -> AxisMaps:
    left, right = len(shape(node, 0)), len(shape(node, 1))
    stacked = max(left, right, 2) - 2
    rows = {own: own + stacked - (left - 2) for own in range(left - 1)}
    columns = {own: own + stacked - (right - 2) for own in range(right - 2)}
    return {0: rows, 1: columns | ({right - 1: _rank(node) - 1} if right > 1 else {})}


@_maps_of("Gemm")
def _gemm(node: Node) -> AxisMaps:
    settings = node.canonical_attributes
    factors = {0: {int(settings["transA"] != 0): 0}, 1: {int(settings["transB"] == 0): 1}}
    return factors | ({2: _aligned(node, 2)} if operand(node, 2) else {})


@_maps_of("Einsum")
def _einsum(node: Node) -> AxisMaps:
    left, arrow, result = node.canonical_attributes["equation"].replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        result = "".join(sorted(letter for letter in set(left) - {","} if letter == "." or left.count(letter) == 1))

    def labels(term: str, rank: int) -> list[str | int]:
        before, dots, after = term.partition(".")
        return [*before, *(range(len(term) - 1 - rank, 0) if dots else ()), *after]

    axes = {label: axis for axis, label in enumerate(labels(result, _rank(node)))}
    return {
        slot: {own: axes[label] for own, label in enumerate(labels(term, len(shape(node, slot)))) if label in axes}
        for slot, term in enumerate(left.split(","))
    }


@_maps_of(*RECURRENT)
def _recurrent(node: Node) -> AxisMaps:
    own, axis = (0, 0) if node.canonical_attributes.get("layout") else (1, 2)
    return {slot: {0 if slot == 4 else own: axis} for slot in _slots(node) if slot in (0, 4, 5, 6)}


@_maps_of("GridSample")
def _grid_sample(node: Node) -> AxisMaps:
    return {0: {0: 0}, 1: {0: 0}}


@_maps_of("DeformConv")
def _deform_conv(node: Node) -> AxisMaps:
    return {slot: {0: 0} for slot in _slots(node) if slot % 2 == 0}


@_maps_of("Attention")
def _attention(node: Node) -> AxisMaps:
    return {slot: {0: 0} for slot in _slots(node) if slot != 3 or len(shape(node, slot)) == 4}


@_maps_of("RotaryEmbedding")
def _rotary(node: Node) -> AxisMaps:
    return {slot: {0: 0} for slot in ((0, 3) if operand(node, 3) else (0, 1, 2))}
