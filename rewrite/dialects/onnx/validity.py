"""Asks ONNX whether it accepts one node at an opset, as its checker would."""

import onnx

from rewrite.dialects.onnx import messages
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
    inputs = {f"in{slot}": value for slot, value in enumerate(node.inputs) if value}
    has_weight = any(isinstance(value, Tensor) and value.nbytes > SMALL for value in node.attributes.values())
    if node.bodies or has_weight or not all(value.dtype in messages.TYPE_CODES for value in inputs.values()):
        return None
    message = onnx.NodeProto(op_type=node.op)
    message.input.extend(f"in{slot}" if value else "" for slot, value in enumerate(node.inputs))
    message.output.extend("" if value.is_omitted else f"out{slot}" for slot, value in enumerate(node.outputs))
    types = {key: messages.tensor_type(value.dtype or "", value.shape, lambda _: "") for key, value in inputs.items()}
    small = {key: value.tensor for key, value in inputs.items() if value.tensor and value.tensor.nbytes <= SMALL}
    try:
        message.attribute.extend(messages.encode_attributes(node.attributes, found.kinds))
        data = {key: messages.encode_tensor(tensor) for key, tensor in small.items()}
        imports = [onnx.helper.make_opsetid("", opset)]
        onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op, opset), message, types, data, opset_imports=imports
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, *INVALID) as error:
        return one_line(str(error).strip().partition("\n")[0])
    return None
