"""Writes a few nodes as a model of their own, for a backend to run."""

from collections.abc import Iterable, Sequence

from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.package import onnx
from rewrite.frontends.onnx.write import Writer
from rewrite.graph.nodes import Node, Value

# A runtime refuses an IR version that is newer than itself, but takes any opset and element type under an old one.
_IR_VERSION = 8


def fragment(nodes: Iterable[Node], inputs: Sequence[Value], outputs: Sequence[Value], opset: int) -> bytes:
    """Serialize these nodes, in this order, as a model. Inputs are named by position; other constants are stored."""
    message = onnx.ModelProto(ir_version=_IR_VERSION)
    graph = message.graph
    writer = Writer(lambda tensor, into: into.MergeFrom(messages.encode_tensor(tensor)), opset, ir_version=4)
    for slot, value in enumerate(inputs):
        graph.input.append(onnx.helper.make_tensor_value_info(str(slot), messages.TYPE_CODES[value.dtype or ""], None))
        writer.names[value] = str(slot)

    def name(value: Value) -> str:
        if value not in writer.names:
            writer.names[value] = f"v{len(writer.names)}"
            if value.tensor:
                writer.store(value.tensor, graph.initializer.add(name=writer.names[value]))
        return writer.names[value]

    for node in nodes:
        for value in (*node.reads(), *(value for value in node.outputs if not value.is_omitted)):
            name(value)
        writer.write_node(node, graph.node.add())
        graph.node[-1].ClearField("name")
    for slot, value in enumerate(outputs):
        graph.node.add(op_type="Identity", input=[name(value)], output=[f"out{slot}"])
        graph.output.add(name=f"out{slot}")
    versions = {domain: 3 if domain == "ai.onnx.ml" else 1 for domain in writer.domains - {"ai.onnx"}} | {"": opset}
    message.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in versions.items())
    return message.SerializeToString()
