"""Builds a graph from ONNX's messages."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, MutableMapping
from typing import Any

import numpy as np

from rewrite.dialects.onnx.messages import TYPE_NAMES, decode_attribute
from rewrite.dialects.onnx.package import AttributeProto, onnx
from rewrite.errors import InputError
from rewrite.frontends.onnx import arity
from rewrite.frontends.onnx.annotations import Annotations
from rewrite.frontends.onnx.tensors import Weights
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import NOTHING, Graph, Node, Value
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

Scope = MutableMapping[str, Value]

_CONSTANT_TYPES = {
    f"value_{kind}{plural}": dtype
    for kind, dtype in (("float", np.float32), ("int", np.int64), ("string", object))
    for plural in ("", "s")
}


class Reader:
    """Reads the graphs and nodes of one model."""

    def __init__(
        self,
        model: Model,
        weights: Weights,
        ir_version: int,
        opsets: Mapping[str, int],
        functions: Iterable[tuple[str, ...]],
        variables: Collection[str] = (),
    ) -> None:
        """`variables` names the top-level initializers that are not constants."""
        self.model, self.weights, self.ir_version, self.opsets = model, weights, ir_version, opsets
        self.functions, self.variables = set(functions), variables
        self.annotations = Annotations()
        self.top_level: Scope = {}

    def read_graph(self, message: onnx.GraphProto, graph: Graph, outer: Scope | None = None, depth: int = 0) -> Graph:
        if depth > limits.GRAPH_NESTING:
            raise InputError(f"graphs nest more than {limits.GRAPH_NESTING} deep")
        local: dict[str, Value] = {}
        scope = local if outer is None else ChainMap(local, outer)
        if outer is None:
            self.top_level = local
        for stored in message.initializer:
            local[stored.name] = value = Value.constant(self.weights.tensor(stored), stored.name)
            value.source = stored
        for sparse in message.sparse_initializer:
            self.weights.carry(sparse)
            local[sparse.values.name] = value = Value(sparse.values.name)
            value.source = sparse
        for declared in message.input:
            default = local.get(declared.name)
            if default and default.tensor and (self.ir_version < 4 or outer is not None):
                continue  # listed as an input only because the format demands it
            local[declared.name] = value = self._input(declared, trust_shape=outer is None)
            graph.inputs.append(value)
            if default and default.tensor:
                self.model.defaults[value] = default
        for name in self.variables if outer is None else ():
            if (constant := local.get(name)) and constant.tensor:
                self.weights.carry(constant.source)
                local[name] = value = Value(name, constant.dtype, constant.shape)
                value.source = constant.source

        nodes = self.read_nodes(message.node, scope, local, depth)
        require_text([*local])
        for declared in (*message.value_info, *message.output):
            # A runtime would refuse a model with a wrong element type, so that part of value_info can be trusted.
            if (result := local.get(declared.name)) and result.producer:
                result.dtype, result.source = TYPE_NAMES.get(declared.type.tensor_type.elem_type), declared
        self.annotations.read(message, scope)
        graph.source = message
        graph.fill(nodes, [_look_up(scope, declared.name, "an output") for declared in message.output])
        return graph

    def read_nodes(self, messages: Iterable[onnx.NodeProto], scope: Scope, local: Scope, depth: int) -> list[Node]:
        """Read a list of nodes. All outputs are defined before any input is resolved, as nodes may be out of order."""
        pending = []
        for message in messages:
            op, names = self._operator(message), message.output[:]
            if op == "Constant" and len(names) == 1 and (tensor := self._constant(message)):
                outputs = [Value.constant(tensor, names[0])]
                outputs[0].source = message
            else:
                operands = message.input[:]
                if not self.functions or (message.domain, message.op_type, message.overload) not in self.functions:
                    arity.check(message, operands, names, self.opsets)
                outputs = [Value(name) for name in names]
                pending.append((message, op, operands, outputs))
            for name, value in zip(names, outputs):
                if name and local.setdefault(name, value) is not value:
                    raise InputError(f"the value {name!r} is defined twice")

        nodes = []
        for message, op, operands, outputs in pending:
            inputs = [_look_up(scope, name, message.name or op) if name else None for name in operands]
            while outputs and not outputs[-1].name and op != "Split":
                outputs.pop()
            node = Node("onnx", op, inputs, outputs, NOTHING, message.name, message)
            if message.attribute:
                node.attributes, node.bodies = self._attributes(message, scope, depth)
            nodes.append(node)
        require_text([text for node in nodes for text in (node.op, node.name, *node.attributes, *node.bodies)])
        return nodes

    def _operator(self, message: onnx.NodeProto) -> str:
        domain, name = message.domain, message.op_type
        if self.functions and (domain, name, message.overload) in self.functions:
            return f"{domain or 'function'}.{name}"
        return f"{domain}.{name}" if domain and domain != "ai.onnx" else name

    def _attributes(self, node: onnx.NodeProto, scope: Scope, depth: int) -> tuple[dict[str, Any], Mapping[str, Graph]]:
        attributes, bodies = {}, {}
        for message in node.attribute:
            if message.type == AttributeProto.GRAPH:
                bodies[message.name] = self.read_graph(message.g, Graph(), scope, depth + 1)
            elif message.type == AttributeProto.GRAPHS:
                for index, body in enumerate(message.graphs):
                    bodies[f"{message.name}/{index}"] = self.read_graph(body, Graph(), scope, depth + 1)
            else:
                attributes[message.name] = content = decode_attribute(message, self.weights.tensor)
                if content is message:
                    self.weights.carry(message)
        return attributes, bodies or NOTHING

    def _constant(self, node: onnx.NodeProto) -> Tensor | None:
        if len(node.attribute) != 1:
            return None
        message = node.attribute[0]
        if message.name == "value" and message.type == AttributeProto.TENSOR:
            return self.weights.tensor(message.t)
        dtype = _CONSTANT_TYPES.get(message.name)
        try:
            return Tensor.of(np.array(decode_attribute(message), dtype)) if dtype else None
        except (TypeError, ValueError):
            return None

    def _input(self, message: onnx.ValueInfoProto, trust_shape: bool) -> Value:
        declared = message.type.tensor_type
        value = Value(message.name, TYPE_NAMES.get(declared.elem_type))
        value.source = message
        if len(declared.shape.dim) > limits.RANK:
            raise InputError(f"{message.name} has more than {limits.RANK} axes")
        if declared.HasField("shape") and trust_shape:  # a loop's state may change shape, whatever it declares
            value.shape = tuple(map(self._size, declared.shape.dim))
        return value

    def _size(self, dim: onnx.TensorShapeProto.Dimension) -> sizes.Dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        if dim.dim_param in ("", "?", "None", "-1"):  # exporters' words for "no name"
            return sizes.unknown()
        require_text([dim.dim_param])
        return sizes.unknown(dim.dim_param)


def require_text(names: list[Any]) -> None:
    """Raise InputError if a name is not UTF-8. Protobuf returns such a name as bytes."""
    if bytes in map(type, names):
        raise InputError(f"the name {next(name for name in names if type(name) is bytes)!r} is not UTF-8 text")


def _look_up(scope: Scope, name: str, reader: str) -> Value:
    try:
        return scope[name]
    except KeyError:
        raise InputError(f"{reader} reads {name!r}, which nothing defines") from None
