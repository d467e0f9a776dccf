"""Heuristics for what a net does not declare: which blobs are its inputs, and their types and ranks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import networkx as nx

from rewrite.dialects.caffe.typed_dialect import shape_of
from rewrite.dialects.caffe2 import operators
from rewrite.dialects.caffe2.operators import AVERAGE_POOLS, BINARY, FILTERS, MAX_POOLS, OPERATORS, WEIGHTED
from rewrite.graph import sizes
from rewrite.graph.dataflow import Dataflow
from rewrite.graph.nodes import Node, Value

_POOLS = (*MAX_POOLS, *AVERAGE_POOLS)
_ON_IMAGES = ("LRN", "PadImage", "ResizeNearest", "UpsampleBilinear", "RoIAlign")
# Operators whose first result has the rank of the first operand (_KEEP_FIRST_RANK) or of all (_KEEP_EVERY_RANK).
_KEEP_FIRST_RANK = {
    *(*operators.PLAIN_UNARY, *operators.COPIES, *operators.TRANSFERS, *_POOLS, "NCHW2NHWC", "NHWC2NCHW", "Scale"),
    *("SpatialBN", "AffineChannel", "InstanceNorm", "GroupNorm", "PRelu", "LeakyRelu", "Elu", "Selu", "Clip", "Cast"),
    *("Dropout", "Softmax", "Negative", "Sqr", "Swish", "Slice", "Tile", "Split", "Normalize", "ChannelShuffle"),
}
_KEEP_EVERY_RANK = ("Sum", "Max", "Min", "Mean", "Concat")
_TYPES = {"indices": "int32", "lengths": "int32", "target": "int64", "shape": "int64", "condition": "bool"}


def _uses(value: Value) -> Iterable[tuple[Node, int]]:
    return ((node, slot) for node, slot in value.uses() if node.op != "output")


def is_weight(value: Value) -> bool:
    return any(node.op.removeprefix("Int8") in WEIGHTED and slot > 0 for node, slot in _uses(value))


def placeholders(filled: Sequence[Value], has_other_inputs: bool) -> list[Value]:
    """The constants that are only dummy fills of an input. Published init nets often have these."""
    data = [value for value in filled if _could_be_data(value)]
    found = [value for value in data if _is_placeholder(value)]
    if found or has_other_inputs:
        return found
    # Every net has an input. Take the fills without a value, or else the constant that is read first.
    firsts = {node.order: value for value in data for node, slot in _uses(value) if slot == 0}
    return [value for value in data if _has_no_fill_value(value)] or [firsts[order] for order in sorted(firsts)[:1]]


def _could_be_data(value: Value) -> bool:
    uses = list(_uses(value))
    is_used_otherwise = any(node.source.initializes or _is_coefficient(node, slot) for node, slot in uses)
    return bool(uses) and not is_weight(value) and not is_used_otherwise


def _has_no_fill_value(value: Value) -> bool:
    return value.source.type == "ConstantFill" and not any(arg.name == "value" for arg in value.source.arg)


def _is_placeholder(value: Value) -> bool:
    assert value.tensor
    lone_zero = value.dtype == "float32" and value.tensor.nbytes == 4 and not value.tensor.array().any()
    if any(slot == 0 and node.op in (*WEIGHTED, *_POOLS, *_ON_IMAGES) for node, slot in _uses(value)):
        return lone_zero or _has_no_fill_value(value)
    return lone_zero and (_has_no_fill_value(value) or value.shape == (1, 1))


def _is_coefficient(node: Node, slot: int) -> bool:
    return slot % 2 == 1 and (node.op == "WeightedSum" or bool(node.attributes.get("broadcast")))


def guess_type(value: Value, flow: Dataflow) -> tuple[str, sizes.Shape | None]:
    """Guess an input's type: float32 unless a reader needs another, with the rank that some reader needs."""
    operands = [OPERATORS[node.op].operand_name(slot) for node, slot in _uses(value) if node.op in OPERATORS]
    dtype = value.dtype or next((_TYPES[name] for name in operands if name in _TYPES), "float32")
    if value.shape is not None:
        return dtype, value.shape
    of_same_rank = chain([value], (later for _, later in nx.generic_bfs_edges(flow.digraph, value, _same_rank)))
    rank = next(filter(None, (_rank_needed(*use) for each in of_same_rank for use in _uses(each))), None)
    return dtype, None if rank is None else tuple(sizes.unknown() for _ in range(rank))


def _same_rank(value: Value) -> Iterator[Value]:
    return (node.outputs[0] for node, slot in _uses(value) if _keeps_rank(node, slot) and node.outputs)


def _rank_needed(node: Node, slot: int) -> int | None:
    attributes = node.attributes
    if slot > 0:
        return 2 if node.op == "RoIAlign" else None
    if node.op in FILTERS and (weights := shape_of(node, 1)):
        return len(weights)
    if node.op in (*FILTERS, *_POOLS) and "kernel" in attributes:
        return 2 + len(attributes["kernel"])
    if node.op == "Transpose":
        return len(attributes.get("axes", ()))
    return 4 if node.op in _ON_IMAGES else None


def _keeps_rank(node: Node, slot: int) -> bool:
    if node.attributes.get("add_axis"):
        return False
    legacy = node.op in BINARY and node.attributes.get("broadcast")
    return node.op in _KEEP_EVERY_RANK or (slot == 0 and (node.op in _KEEP_FIRST_RANK or bool(legacy)))
