"""Spelling one ONNX node for a newer opset, where a node of the same operator can mean the same."""

from collections.abc import Mapping
from typing import Any

from rewrite.dialects.onnx import history, messages
from rewrite.dialects.onnx.emit import emit
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import schema
from rewrite.errors import Declined
from rewrite.frontends.onnx.copying import copy_fields
from rewrite.graph.nodes import Node, Value
from rewrite.rewriting.edit import Update

# Experimental operators that ONNX dropped without a trace. ONNX Runtime refuses them from opset 10.
RETIRED = frozenset(
    {"Affine", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"}
    | {"ConstantFill", "GivenTensorFill", "GRUUnit"}
)
_RETIRED_AT = 10
# Why a node with each flag is stuck, if no rule takes it.
_FLAG_REASONS = {
    "from_axis": "it broadcasts from an axis, and its operands' ranks are unknown or do not fit",
    "per_channel": "its slopes run along the channels, and its operands' ranks are unknown",
    "blank_mask": "its mask has changed, and its element type is unknown",
    "broadcast_mask": "its mask is broadcast over the keys, and their number is unknown",
}


def is_retired(node: Node, opset: int) -> bool:
    return node.op in RETIRED and opset >= _RETIRED_AT and schema(node.op, opset) is None


def has_new_schema(node: Node, old: int, new: int) -> bool:
    """Whether the node is of a standard operator that got a new version between the opsets."""
    return "." not in node.op and schema(node.op, old) is not schema(node.op, new)


def raising_flags(node: Node, old: int, new: int) -> dict[str, int]:
    """The flags that ask for a rule where an old meaning matters only once the opset is raised."""
    if node.op == "Dropout" and len(node.outputs) > 1 and (old < 10 <= new or old < 12 <= new):
        return {"blank_mask": old}
    if node.op == "Attention" and old < 24 <= new and len(node.inputs) > 3:
        mask = node.inputs[3]
        if mask and mask.shape and mask.shape[-1] == 1:
            return {"broadcast_mask": 1}
    return {}


def refusal(node: Node, old: int, new: int) -> str | None:
    """Why neither a new spelling nor a rule may raise the node, if that is so."""
    after = schema(node.op, new)
    if after and after.since > history.REVIEWED:
        return f"{node.op} changed at opset {after.since}, and only the changes up to {history.REVIEWED} are known"
    if node.op in ("BatchNormalization", "Dropout") and old < 7 and not node.attributes.get("is_test"):
        return "without is_test=1 it is in training mode"
    if node.op == "Attention" and old < 25 <= new and node.attributes.keys() & {"q_num_heads", "kv_num_heads"}:
        ranked = any(value and value.shape is not None for value in node.inputs[:3])
        return None if ranked else "its inputs' rank is unknown, and from opset 25 only rank 3 takes head counts"
    return None


def respelt(node: Node, old: int, new: int) -> Update | None:
    """What the node must have at the new opset. None if it can stay as it is; raises Declined if it cannot stay."""
    after = schema(node.op, new)
    assert after
    crosses_change = any(old < since <= new for since in history.changes(node.op))
    if not (crosses_change or after.deprecated or node.attributes.keys() - after.kinds.keys()):
        return None
    if node.bodies:
        raise Declined(f"{node.op} has changed its operands and attributes")
    operands, attributes = list(node.inputs), dict(node.attributes)
    try:
        history.modernize(node.op, old, operands, attributes)
    except INVALID:
        raise Declined("it is malformed") from None
    for flag in attributes.keys() & _FLAG_REASONS.keys():
        raise Declined(_FLAG_REASONS[flag])
    if node.op == "BatchNormalization" and len(node.outputs) > 1 and new >= 14:  # the outputs used to say this
        attributes["training_mode"] = 1
    inputs, attributes = emit(Node("onnx", node.op, operands, [Value() for _ in node.outputs], attributes), new)
    return Update(inputs, attributes=attributes, source=annotated(node.op, attributes, new, like=node.source))


def written_attributes(node: Node) -> dict[str, Any]:
    """The canonical attributes that a new node needs to mean the same, and those that the file wrote anyway."""
    return {
        name: value
        for name, value in node.canonical_attributes.items()
        if value is not None and (name in node.attributes or name in node.nondefault_attributes)
    }


def annotated(op: str, attributes: Mapping[str, Any], opset: int, like: Any) -> onnx.NodeProto | None:
    """A record of a node with the doc string and metadata of an older record. None if that has neither."""
    found = schema(op, opset)
    if not (found and isinstance(like, onnx.NodeProto) and (like.doc_string or like.metadata_props)):
        return None
    record = onnx.NodeProto(op_type=op, attribute=messages.encode_attributes(attributes, found.kinds))
    copy_fields(like, record, leaving={"name", "op_type", "domain", "attribute", "input", "output"})
    return record
