"""Declares a model at an older opset, for a runtime that is older than the installed onnx."""

from collections.abc import Iterator
from functools import cache

import onnx


def standard_opset(model: onnx.ModelProto) -> int:
    """Return the version of the standard operators that a model imports."""
    return max((entry.version for entry in model.opset_import if not entry.domain), default=0)


def at_older_opset(model: onnx.ModelProto, older: int) -> bytes | None:
    """Serialize the model as one of an older opset. Return None if that could change what an operator computes."""
    opset = standard_opset(model)
    if any(_definition(op, opset) != _definition(op, older) for op in _standard_operators(model.graph)):
        return None
    imports = [onnx.helper.make_opsetid(e.domain, e.version if e.domain else older) for e in model.opset_import]
    return onnx.ModelProto(ir_version=model.ir_version, graph=model.graph, opset_import=imports).SerializeToString()


def _standard_operators(graph: onnx.GraphProto) -> Iterator[str]:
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
