"""Running ONNX in ONNX Runtime, which is imported only if it comes to that."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from rewrite.frontends.onnx.write import Writer
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor
from rewrite.ops.onnx import messages
from rewrite.ops.onnx.dialect import OnnxDialect


class CannotRun(Exception):
    """ONNX Runtime refused a model, or failed while running it."""

    def __init__(self, error: Exception) -> None:
        text = str(error)
        words = text.split(" : ", 3)[-1].split()  # without its codes and the paths of its own sources
        super().__init__(" ".join(word for word in words if not word.startswith("/onnxruntime_src"))[:300])
        self.lacks_kernel = any(mark in text for mark in _UNSUPPORTED)


_UNSUPPORTED = ("NOT_IMPLEMENTED", "not a registered", "No Op registered", "not supported", "not implemented", "Opset ")


class Runner:
    """A model exactly as it is written: the runtime's own optimizations are off."""

    def __init__(self, model: bytes | str, threads: int = 1) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.enable_cpu_mem_arena = False
        try:
            self._runtime = onnxruntime.InferenceSession(
                model, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its exceptions have no common base
            raise CannotRun(error) from None

    def run(self, feeds: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        try:
            return self._runtime.run(outputs, dict(feeds))
        except Exception as error:
            raise CannotRun(error) from None


def fragment(nodes: Iterable[Node], inputs: Sequence[Value], outputs: Sequence[Value], opset: int) -> bytes:
    """A model of these nodes, in this order. Its inputs are named by position; other constants are stored."""
    message = onnx.ModelProto()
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
        for value in (*node.reads(), *(value for value in node.outputs if value.name != "")):
            name(value)
        writer.write_node(node, graph.node.add())
        graph.node[-1].ClearField("name")
    for slot, value in enumerate(outputs):
        graph.node.add(op_type="Identity", input=[name(value)], output=[f"out{slot}"])
        graph.output.add(name=f"out{slot}")
    versions = {domain: 3 if domain == "ai.onnx.ml" else 1 for domain in writer.domains - {"ai.onnx"}} | {"": opset}
    message.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in versions.items())
    message.ir_version = max(onnx.helper.find_min_ir_version_for(message.opset_import, ignore_unknown=True), 8)
    return message.SerializeToString()


def evaluate(dialect: OnnxDialect, node: Node, operands: Sequence[Tensor | None]) -> list[Any] | None:
    """One node's results, with None for an output that it omits."""
    computed = {
        value: tensor for value, tensor in zip(node.operands, operands) if value and tensor and not value.tensor
    }
    outputs = [value for value in node.outputs if value.name != ""]
    try:
        runner = Runner(fragment([node], list(computed), outputs, dialect.opset))
        arrays = runner.run(
            {str(slot): np.array(tensor.array(), order="C") for slot, tensor in enumerate(computed.values())}
        )
    except CannotRun:
        return None
    results = {value: Tensor.of(array) for value, array in zip(outputs, arrays) if isinstance(array, np.ndarray)}
    if any(value.dtype not in (None, tensor.dtype) for value, tensor in results.items()):
        return None  # a type that numpy lacks comes back as its bits
    return [results.get(value) for value in node.outputs]
