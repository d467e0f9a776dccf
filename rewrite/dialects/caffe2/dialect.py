"""The Caffe2 dialect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rewrite.dialects.caffe.typed_dialect import Expected, TypedDialect, filter_channels, shape_of, size_of
from rewrite.dialects.caffe2 import operators
from rewrite.dialects.caffe2.operators import FILTERS, OPERATORS, TYPE_NAMES
from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import is_static, product

_INTEGER_OPERANDS = ("indices", "lengths", "target", "shape", "first", "last")


class Caffe2Dialect(TypedDialect):
    """Caffe2's operators, as inference nets use them."""

    name = "caffe2"
    identity = "Copy"
    table = OPERATORS
    groups = {  # noqa: RUF012
        "convolutions": operators.CONVOLUTIONS,
        "max_pools": operators.MAX_POOLS,
        "average_pools": operators.AVERAGE_POOLS,
        "copies": operators.COPIES,
        "transfers": operators.TRANSFERS,
        "plain_unary": operators.PLAIN_UNARY,
    }

    def is_pure(self, node: Node) -> bool:
        return super().is_pure(node) and node.attributes.get("is_test", 1) != 0

    def is_worth_folding(self, node: Node) -> bool:
        """False if no fill operator can hold the result, or if the result is on another device."""
        return node.op not in operators.TRANSFERS and node.outputs[0].dtype in operators.GIVEN_FILLS

    def attribute_value(self, op: str, name: str, written: Any) -> Any:
        if (op, name) in (("Cast", "to"), ("ConstantFill", "dtype")):
            return TYPE_NAMES.get(written, written)
        return super().attribute_value(op, name, written)

    def operand_type(self, op: str, slot: int, known: Sequence[str | None], natural: str) -> str:
        operand = OPERATORS[op].operand_name(slot) if op in OPERATORS else None
        if operand in _INTEGER_OPERANDS:
            return "int32" if operand == "lengths" else "int64"
        return super().operand_type(op, slot, [dtype or "float32" for dtype in known if dtype is not None], natural)

    def is_elementwise(self, node: Node) -> bool:
        if node.op in ("Add", "Sub", "Mul", "Div"):
            return node.canonical_attributes["broadcast"] == 1
        return node.op in ("SpatialBN", "AffineChannel", "Relu", "PRelu", "Sum")

    def derive(self, node: Node) -> dict[str, Any]:
        weights = shape_of(node, 1) if node.op in FILTERS else None
        if not weights or not is_static(weights):
            return {}
        return {"kernel": weights[1:-1] if node.attributes.get("order") == "NHWC" else weights[2:]}

    def weight_shapes(self, node: Node) -> Expected:
        settings, last = node.canonical_attributes, node.canonical_attributes.get("order") == "NHWC"
        channels = size_of(node, 0, -1 if last else 1)
        if node.op in FILTERS and settings["kernel"]:
            transposed, group = node.op == "ConvTranspose", settings["group"]
            outputs = size_of(node, 1, (-1 if last else 1) if transposed else 0)
            outputs = outputs and outputs * (group if transposed else 1)
            whole, part = filter_channels(channels, outputs, group, transposed)
            return {
                1: (whole, *settings["kernel"], part) if last else (whole, part, *settings["kernel"]),
                2: (outputs,),
            }
        if node.op in ("SpatialBN", "InstanceNorm", "GroupNorm"):
            return dict.fromkeys(range(1, 5), (channels,))
        return {}

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        node = super().build(op, operands, attributes, outputs)
        if op in ("FC", "FCTransposed") and len(node.inputs) == 2:  # Caffe2 insists on a bias
            weights, axis = shape_of(node, 1), node.canonical_attributes["axis_w"]
            if weights is None or not is_static(weights):
                raise Declined(f"{op} needs a bias, and its length is unknown")
            length: Any = product(weights[:axis] if op == "FC" else weights[axis:])
            node.inputs.append(Value.of(np.zeros(length, np.float32)))
        return node
