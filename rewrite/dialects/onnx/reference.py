"""Asking ONNX's own inference about one node."""

from collections.abc import Callable, Mapping

from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import split_name
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import Size
from rewrite.graph.tensor import SMALL


def has_typed_inputs(node: Node) -> bool:
    return all(value.dtype in messages.TYPE_CODES for value in node.inputs if value)


def output_types(
    node: Node, kinds: Mapping[str, int], opset: int, name_of: Callable[[Size], str]
) -> list[onnx.TypeProto | None]:
    """What ONNX infers for each output of a node with typed inputs. Raises ValueError if the node is invalid.

    `kinds` are those of the operator's attributes, and `name_of` spells a symbolic size.
    """
    domain, name = split_name(node.op)
    inputs = {f"in{slot}": value for slot, value in enumerate(node.inputs) if value}
    message = onnx.NodeProto(op_type=name, domain=domain)
    message.input.extend(f"in{slot}" if value else "" for slot, value in enumerate(node.inputs))
    message.output.extend(f"out{slot}" for slot in range(len(node.outputs)))
    message.attribute.extend(messages.encode_attributes(node.attributes, kinds))
    types = {key: messages.tensor_type(value.dtype or "", value.shape, name_of) for key, value in inputs.items()}
    small = {key: value.tensor for key, value in inputs.items() if value.tensor and value.tensor.nbytes <= SMALL}
    data = {key: messages.encode_tensor(tensor) for key, tensor in small.items()}
    try:
        definition, imports = onnx.defs.get_schema(name, opset, domain), [onnx.helper.make_opsetid("", opset)]
        results = onnx.shape_inference.infer_node_outputs(definition, message, types, data, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, onnx.defs.SchemaError) as error:
        raise ValueError(str(error)) from None
    return [results.get(key) for key in message.output]
