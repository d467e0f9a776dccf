"""What a net does not say about its inputs: which blobs they are, and their types and ranks."""

from collections.abc import Iterable, Sequence
from typing import Any

from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.ops.caffe2 import operators
from rewrite.ops.caffe2.operators import AVERAGE_POOLS, BINARY, FILTERS, MAX_POOLS, OPERATORS, WEIGHTED

_POOLS = (*MAX_POOLS, *AVERAGE_POOLS)
_ON_IMAGES = ("LRN", "PadImage", "ResizeNearest", "UpsampleBilinear", "ChannelShuffle", "RoIAlign")
# Their first result has the rank of their first operand, or of every operand.
_KEEP_FIRST_RANK = {
    *(*operators.PLAIN_UNARY, *operators.COPIES, *operators.TRANSFERS, *_POOLS, "NCHW2NHWC", "NHWC2NCHW", "Scale"),
    *("SpatialBN", "AffineChannel", "InstanceNorm", "GroupNorm", "PRelu", "LeakyRelu", "Elu", "Selu", "Clip", "Cast"),
    *("Dropout", "Softmax", "Negative", "Sqr", "Swish", "Slice", "Tile", "Split", "Normalize"),
}
_KEEP_EVERY_RANK = ("Sum", "Max", "Min", "Mean", "Concat")
_TYPES = {"indices": "int32", "lengths": "int32", "target": "int64", "shape": "int64", "condition": "bool"}


def _uses(value: Value) -> Iterable[tuple[Node, int]]:
    return ((node, slot) for node, slots in value.readers.items() for slot in slots if node.op != "output")


def is_weight(value: Value) -> bool:
    return any(node.op in WEIGHTED and slot > 0 for node, slot in _uses(value))


def placeholders(filled: Sequence[Value], has_other_inputs: bool) -> list[Value]:
    """Those constants that only stand in for an input, as published init nets have them."""
    found = [value for value in filled if _is_placeholder(value)]
    if found or has_other_inputs:
        return found
    firsts = [(node.order, value) for value in filled for node, slot in _uses(value) if _takes_data(node, slot)]
    return [min(firsts, key=lambda first: first[0])[1]] if firsts else []


def _takes_data(node: Node, slot: int) -> bool:
    return slot == 0 and not node.source.initializes


def _is_placeholder(value: Value) -> bool:
    uses = list(_uses(value))
    if not uses or is_weight(value) or any(node.source.initializes for node, _ in uses):
        return False
    fill: Any = value.source
    unspecified = fill.type == "ConstantFill" and not any(arg.name == "value" for arg in fill.arg)
    assert value.tensor
    lone_zero = value.dtype == "float32" and value.tensor.nbytes == 4 and not value.tensor.array().any()
    if any(slot == 0 and node.op in (*WEIGHTED, *_POOLS, *_ON_IMAGES) for node, slot in uses):
        return unspecified or lone_zero
    is_stub = lone_zero and (unspecified or value.shape == (1, 1))
    return is_stub and not any(_is_coefficient(node, slot) for node, slot in uses)


def _is_coefficient(node: Node, slot: int) -> bool:
    return slot % 2 == 1 and (node.op == "WeightedSum" or bool(node.attributes.get("broadcast")))


def guess_type(value: Value) -> None:
    """An input is float32 unless its reader needs another type, and has the rank that some reader needs."""
    operands = [OPERATORS[node.op].operand_name(slot) for node, slot in _uses(value) if node.op in OPERATORS]
    value.dtype = next((_TYPES[name] for name in operands if name in _TYPES), "float32")
    pending, seen = [value], {value}
    while pending:
        for node, slot in _uses(pending.pop()):
            if rank := _rank_needed(node, slot):
                value.shape = tuple(sizes.unknown() for _ in range(rank))
                return
            if _keeps_rank(node, slot) and node.outputs and node.outputs[0] not in seen:
                seen.add(node.outputs[0])
                pending.append(node.outputs[0])


def _rank_needed(node: Node, slot: int) -> int | None:
    attributes = node.attributes
    if slot > 0:
        return 2 if node.op == "RoIAlign" else None
    if node.op in FILTERS and (weights := node.inputs[-1] and node.reads()[1:2]) and weights[0].shape:
        return len(weights[0].shape)
    if node.op in (*FILTERS, *_POOLS) and "kernel" in attributes:
        return 2 + (len(attributes["kernel"]) if node.op.endswith("1D") else max(len(attributes["kernel"]), 2))
    if node.op == "Transpose":
        return len(attributes.get("axes", ()))
    return 4 if node.op in _ON_IMAGES else None


def _keeps_rank(node: Node, slot: int) -> bool:
    if node.attributes.get("add_axis"):
        return False
    legacy = node.op in BINARY and node.attributes.get("broadcast")
    return node.op in _KEEP_EVERY_RANK or (slot == 0 and (node.op in _KEEP_FIRST_RANK or bool(legacy)))
