"""Asks ONNX whether it accepts one node at an opset, as its checker would."""

from rewrite.dialects.onnx import reference
from rewrite.dialects.onnx.emit import check_types
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.schemas import schema
from rewrite.errors import Declined
from rewrite.graph.nodes import Node
from rewrite.graph.tensor import SMALL, Tensor
from rewrite.support.text import one_line


def objection(node: Node, opset: int) -> str | None:
    """What is wrong with a standard node at this opset, as far as its operands' types and shapes are known."""
    found = schema(node.op, opset)
    if found is None:
        return f"opset {opset} has no such operator"
    if found.input_variables and not node.bodies:  # the operands of a Loop share a variable but not a type
        try:
            check_types(node.op, found, node.inputs, f" at opset {opset}")
        except Declined as reason:
            return str(reason)
    has_weight = any(isinstance(value, Tensor) and value.nbytes > SMALL for value in node.attributes.values())
    if node.bodies or has_weight or not reference.has_typed_inputs(node):
        return None
    try:
        reference.output_types(node, found.kinds, opset, lambda size: "")
    except INVALID as error:
        return one_line(str(error).strip().partition("\n")[0])
    return None
