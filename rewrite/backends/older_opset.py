"""Declares a model at an older opset, for a runtime that is older than the installed onnx."""

from functools import cache

from rewrite.dialects.onnx.package import onnx
from rewrite.frontends.onnx.functions import all_nodes


def standard_opset(model: onnx.ModelProto) -> int:
    """Return the version of the standard operators that a model imports."""
    return max((entry.version for entry in model.opset_import if not entry.domain), default=0)


def at_older_opset(model: onnx.ModelProto, older: int) -> bytes | None:
    """Serialize the model as one of an older opset. Return None if that could change what an operator computes."""
    opset = standard_opset(model)
    nodes = all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)])
    used = {node.op_type for node in nodes if node.domain in ("", "ai.onnx")}
    if any(_definition(op, opset) != _definition(op, older) for op in used):
        return None
    relabelled = onnx.ModelProto()
    relabelled.CopyFrom(model)
    for imports in (relabelled.opset_import, *(function.opset_import for function in relabelled.functions)):
        for entry in (entry for entry in imports if not entry.domain):
            entry.version = older
    return relabelled.SerializeToString()


@cache
def _definition(op: str, opset: int) -> tuple | None:
    """Return what specifies an operator, except its element types, which are all that most new versions change."""
    if not op.isascii() or not onnx.defs.has(op, opset):
        return None
    schema = onnx.defs.get_schema(op, opset)
    slots = [(slot.name, slot.option, slot.description) for slot in (*schema.inputs, *schema.outputs)]
    attributes = {name: (found.default_value, found.description) for name, found in schema.attributes.items()}
    return schema.doc, slots, attributes
