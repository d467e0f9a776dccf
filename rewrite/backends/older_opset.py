"""Declares a model at an older opset, for a runtime that is older than the installed onnx."""

from collections.abc import Iterator
from functools import cache
from itertools import chain

import onnx


def standard_opset(model: onnx.ModelProto) -> int:
    """Return the version of the standard operators that a model imports."""
    return max((entry.version for entry in model.opset_import if not entry.domain), default=0)


def at_older_opset(model: onnx.ModelProto, older: int) -> bytes | None:
    """Serialize the model as one of an older opset. Return None if that could change what an operator computes."""
    opset = standard_opset(model)
    used = chain(_standard_operators(model.graph), *map(_standard_operators, model.functions))
    if any(_definition(op, opset) != _definition(op, older) for op in used):
        return None
    relabelled = onnx.ModelProto()
    relabelled.CopyFrom(model)
    for imports in (relabelled.opset_import, *(function.opset_import for function in relabelled.functions)):
        for entry in (entry for entry in imports if not entry.domain):
            entry.version = older
    return relabelled.SerializeToString()


def _standard_operators(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[str]:
    """Yield the standard operator of each node, in bodies too."""
    for node in graph.node:
        if node.domain in ("", "ai.onnx"):
            yield node.op_type
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                yield from _standard_operators(body)


@cache
def _definition(op: str, opset: int) -> tuple | None:
    """Return what specifies an operator, except its element types, which are all that most new versions change."""
    if not op.isascii() or not onnx.defs.has(op, opset):
        return None
    schema = onnx.defs.get_schema(op, opset)
    slots = [(slot.name, slot.option, slot.description) for slot in (*schema.inputs, *schema.outputs)]
    attributes = {name: (found.default_value, found.description) for name, found in schema.attributes.items()}
    return schema.doc, slots, attributes
