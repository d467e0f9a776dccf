"""The last resort: the body that ONNX's schema gives for an operator."""

from collections.abc import Iterator
from typing import Any

from rewrite.conversion.legalization.remedies import Setback, Step
from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import schema
from rewrite.dialects.onnx.validity import objection
from rewrite.errors import InputError
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.read import Reader
from rewrite.frontends.onnx.tensors import Weights
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.graph.tensor import is_float, is_integer


class FunctionBodies:
    """The remedy of replacing a standard operator by its definition."""

    name = "expand_function"

    def __init__(self, model: Model, dialect: OnnxDialect) -> None:
        self._model, self._dialect = model, dialect

    def steps(self, node: Node, explaining: bool) -> Iterator[Step | Setback]:
        opset = self._dialect.opset
        found = schema(node.op, opset) if "." not in node.op and not node.bodies else None
        if found is None or not all(value.dtype in messages.TYPE_CODES for value in node.reads()):
            return
        message = onnx.NodeProto(op_type=node.op, attribute=messages.encode_attributes(node.attributes, found.kinds))
        message.input.extend(f"in{slot}" if value else "" for slot, value in enumerate(node.inputs))
        message.output.extend("" if value.is_omitted else f"out{slot}" for slot, value in enumerate(node.outputs))
        if function := _function(node, message, opset):
            call = Node(
                node.dialect, node.op, node.inputs, [Value() for _ in node.outputs], name=node.label, source=message
            )
            yield self._expanded(node, call, function)

    def _expanded(self, node: Node, call: Node, function: onnx.FunctionProto) -> Step | Setback:
        opset = self._dialect.opset
        reader = Reader(self._model, Weights(None), onnx.IR_VERSION, {"": opset}, ())
        try:
            results = functions.expand(call, function, reader)
        except (InputError, KeyError):
            return Setback(self.name, f"ONNX's definition does not fit opset {opset}")
        older = {value.producer for value in node.reads()}
        for inner in topological_sort(filter(None, (value.producer for value in results)), lambda n: n not in older):
            self._dialect.refresh(inner)
            if problem := _fault(inner) or objection(inner, opset):
                return Setback(self.name, f"ONNX's definition has an unfit {inner.op}: {problem}")
        return Step(self.name, dict(zip(node.outputs, results)), [node])


def _fault(inner: Node) -> str | None:
    if inner.bodies:
        return "it has a body"
    number = inner.reads()[0].tensor if inner.op == "CastLike" and is_integer(inner.outputs[0].dtype) else None
    if number and is_float(number.dtype) and (number.array() % 1).any():  # as Shrink's does to its bias
        return "it drops the fraction of an attribute"
    return None


def _function(node: Node, message: onnx.NodeProto, opset: int) -> onnx.FunctionProto | None:
    """The operator's body for this node and opset, with the defaults of its attributes."""
    definition: Any = onnx.defs.get_schema(node.op, opset)  # its stub lacks the members on functions
    if any(version <= opset for version in definition.context_dependent_function_opset_versions):
        types = [
            messages.tensor_type(value.dtype or "", value.shape, lambda _: "") if value else onnx.TypeProto()
            for value in node.inputs
        ]
        stored = definition.get_context_dependent_function_with_opset_version(
            opset, message.SerializeToString(), [each.SerializeToString() for each in types]
        )
    else:
        stored = definition.get_function_with_opset_version(opset) if definition.has_function else b""
    if not stored:
        return None
    function = onnx.FunctionProto.FromString(stored)
    function.attribute_proto.extend(
        each.default_value for each in definition.attributes.values() if each.default_value.name
    )
    return function
