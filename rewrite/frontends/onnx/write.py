"""Converts a graph to ONNX's messages."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping
from typing import Any

from rewrite.dialects.onnx import messages
from rewrite.dialects.onnx.package import AttributeProto, onnx
from rewrite.dialects.onnx.schemas import schema, split_name
from rewrite.frontends.onnx import declarations
from rewrite.frontends.onnx.annotations import Annotations, is_stored
from rewrite.frontends.onnx.body_outputs import copying_operators
from rewrite.frontends.onnx.copying import copy_fields, copy_remarks
from rewrite.frontends.onnx.declarations import Renamings
from rewrite.frontends.onnx.inferred_types import InferredTypes, refine
from rewrite.graph.names import Names
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import reads_with_bodies, running_order
from rewrite.graph.tensor import Tensor

_GRAPH_CONTENTS = {
    "node",
    "initializer",
    "sparse_initializer",
    "input",
    "output",
    "value_info",
    "quantization_annotation",
}
_TENSOR_CONTENTS: set[Any] = {field.name for field in onnx.TensorProto.DESCRIPTOR.fields} - {
    "name",
    "doc_string",
    "metadata_props",
}


class Writer:
    """Writes graphs and nodes, with a unique name for each value.

    `store` fills in a TensorProto's type, shape and data. `taken` are names that the model uses outside its graph.
    Without `inferred`, `value_info` gets no more than the file had.
    """

    def __init__(
        self,
        store: Callable[[Tensor, onnx.TensorProto], None],
        opset: int,
        ir_version: int,
        constant_nodes: bool = False,
        taken: Iterable[str] = (),
        renamings: Renamings = Renamings(),  # noqa: B008 (it is immutable)
        inferred: InferredTypes | None = None,
    ) -> None:
        self.store, self.opset, self.ir_version = store, opset, ir_version
        self.constant_nodes = constant_nodes  # whether a constant read from a Constant node is written as one
        self.names: dict[Value | None, str] = {None: ""}
        self.domains: set[str] = set()
        self._taken, self._renamings, self._inferred = Names(taken), renamings, inferred
        self._annotations: dict[Value, tuple[onnx.TensorAnnotation, list[Value]]] = {}
        self._reserved: set[str | None] = set()
        self._self_contained: set[Node] = set()  # the nodes whose constants are written into their own body
        self._unwritten: set[Value] = set()  # their constants that no graph holds yet, whose names are still free
        self.is_resized = False  # whether the user changed a fixed size of an input, on which any other may rest

    def write_model_graph(
        self,
        graph: Graph,
        message: onnx.GraphProto,
        defaults: Mapping[Value, Value],
        kept: Collection[Value],
        annotations: Annotations,
    ) -> None:
        """Write the top-level graph. Constants go there, where every body can see them."""
        nodes = list(graph.walk())
        declared = [value for value in graph.inputs if isinstance(value.source, onnx.ValueInfoProto)]
        self.is_resized = any(declarations.is_resized(value.source, value) for value in declared)
        read = dict.fromkeys(value for node in (*graph.nodes, graph.sink) for value in reads_with_bodies(node))
        read.update(dict.fromkeys(kept))
        self._annotations = annotations.surviving(graph, [value for value in read if not value.producer])
        for _, parameters in self._annotations.values():
            read.update((value, None) for value in parameters if not value.producer)
        constants = [value for value in read if value.tensor]
        self._self_contained = {node for node in nodes if node.graph is not graph and _dequantizes_own_weight(node)}
        if self._self_contained and not self._annotations:
            self._unwritten = {v for v in constants if v not in kept and self._self_contained.issuperset(v.readers)}
            constants = [value for value in constants if value not in self._unwritten]
        self._reserved = {value.name for value in (*read, *(value for node in nodes for value in node.outputs))}
        for value in (*graph.inputs, *graph.outputs, *kept):
            self.name(value)
        for value, default in defaults.items():
            self._initializer(default, message, self.name(value))
        for value in constants:
            self._constant(value, message)
        stored = list(filter(is_stored, read))
        for value in stored:
            if isinstance(value.source, onnx.SparseTensorProto):
                message.sparse_initializer.append(value.source)
                message.sparse_initializer[-1].values.name = self.name(value)
            else:
                message.initializer.append(value.source)
                message.initializer[-1].name = self.name(value)
        if isinstance(graph.source, onnx.GraphProto):  # the defaults of inputs
            inputs = {value.source.name: value for value in declared}
            for sparse in (sparse for sparse in graph.source.sparse_initializer if sparse.values.name in inputs):
                message.sparse_initializer.append(sparse)
                message.sparse_initializer[-1].values.name = self.name(inputs[sparse.values.name])
        self._graph(graph, message)
        self._annotate([*constants, *stored], message)
        if self.ir_version < 4:
            for tensor in message.initializer:
                message.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))

    def name(self, value: Value | None) -> str:
        """The name under which a value is written: its own, unless another value has taken that."""
        name = self.names.get(value)
        if name is None:
            assert value
            if value.is_omitted and not value.readers:
                return ""
            name = self._taken.claim(value.name or "constant")
            while name != value.name and name in self._reserved:
                name = self._taken.claim(value.name or "constant")
            self.names[value] = name
        return name

    def _constant(self, value: Value, graph: onnx.GraphProto) -> None:
        assert value.tensor
        if self.constant_nodes and isinstance(value.source, onnx.NodeProto):
            node = graph.node.add(output=[self.name(value)])
            copy_fields(value.source, node, leaving={"input", "output", "attribute"})
            _rename_shards(value.source, node)
            original, attribute = (
                value.source.attribute[0],
                node.attribute.add(name="value", type=AttributeProto.TENSOR),
            )
            copy_remarks(original, attribute)
            copy_remarks(original.t, attribute.t)
            self.store(value.tensor, attribute.t)
        else:
            self._initializer(value, graph, self.name(value))

    def _initializer(self, value: Value, graph: onnx.GraphProto, name: str) -> None:
        assert value.tensor
        message = graph.initializer.add(name=name)
        if isinstance(value.source, onnx.TensorProto):
            copy_remarks(value.source, message)
        self.store(value.tensor, message)

    def _copy_constants(self, node: Node, message: onnx.NodeProto, body: onnx.GraphProto) -> None:
        for slot, value in enumerate(node.inputs):
            if value and value.tensor:
                message.input[slot] = self.name(value if value in self._unwritten else Value(value.name))
                self._unwritten.discard(value)
                self._initializer(value, body, message.input[slot])

    def _annotate(self, values: Iterable[Value], graph: onnx.GraphProto) -> None:
        for value in filter(self._annotations.__contains__, values):
            original, parameters = self._annotations[value]
            graph.quantization_annotation.append(original)
            message = graph.quantization_annotation[-1]
            message.tensor_name = self.name(value)
            for entry, parameter in zip(message.quant_parameter_tensor_names, parameters):
                entry.value = self.name(parameter)

    def _graph(self, graph: Graph, message: onnx.GraphProto) -> None:
        original = graph.source if isinstance(graph.source, onnx.GraphProto) else onnx.GraphProto(name="graph")
        copy_fields(original, message, leaving=_GRAPH_CONTENTS)
        if not message.name:
            message.name = "graph"
        is_public = graph.owner is None
        for value in graph.inputs:
            declared = message.input.add(name=self.name(value))
            self._declare(value, value.source, declared, is_public, update_sizes=is_public)
        node_names, outputs = Names(), set(graph.outputs)
        by_name = {declared.name: declared for declared in original.output}
        for node in running_order(graph):
            self.write_node(node, message.node.add())
            if node in self._self_contained:
                self._copy_constants(node, message.node[-1], message)
            if node.name:
                message.node[-1].name = node_names.claim(node.name)
            for value in node.outputs:
                if value not in outputs:
                    self._describe(value, message, by_name)
        if self._annotations:
            self._annotate([*graph.inputs, *(value for node in graph.nodes for value in node.outputs)], message)

        for slot, (value, operators) in enumerate(zip(graph.outputs, copying_operators(graph))):
            name = self.name(value)
            for op in operators:
                name = message.node.add(op_type=op, input=[name], output=[self.name(Value(name))]).output[0]
            namesake = by_name.get(self._renamings.file_names.get(name, name), value.source)
            declared = original.output[slot] if graph.owner and original.output else namesake
            self._declare(
                value, declared, message.output.add(name=name), is_public, is_public and self._renamings.fixes_sizes
            )

    def write_node(self, node: Node, message: onnx.NodeProto) -> None:
        if isinstance(node.source, onnx.NodeProto):
            message.CopyFrom(node.source)
            del message.input[:], message.output[:]
            for attribute in message.attribute:
                if attribute.type == AttributeProto.TENSOR:
                    for field in _TENSOR_CONTENTS:
                        attribute.t.ClearField(field)
                    self.store(node.attributes[attribute.name], attribute.t)
                elif node.bodies and attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                    self._bodies(node, attribute)
        else:
            domain, message.op_type = split_name(node.op)
            if domain:
                message.domain = domain
            kinds = found.kinds if (found := schema(node.op, self.opset)) else {}
            message.attribute.extend(messages.encode_attributes(node.attributes, kinds))
            for name in node.bodies:
                self._bodies(node, message.attribute.add(name=name, type=AttributeProto.GRAPH))
        self.domains.add(message.domain)
        message.input.extend(map(self.name, node.inputs))
        message.output.extend(map(self.name, node.outputs))
        if message.device_configurations:
            _rename_shards(node.source, message)

    def _bodies(self, node: Node, attribute: AttributeProto) -> None:
        if attribute.type == AttributeProto.GRAPHS:
            bodies = {f"{attribute.name}/{index}": body for index, body in enumerate(attribute.graphs)}
        else:
            bodies = {attribute.name: attribute.g}
        for name, message in bodies.items():
            message.Clear()
            self._graph(node.bodies[name], message)

    def _describe(self, value: Value, graph: onnx.GraphProto, old_outputs: Container[str]) -> None:
        """Give a node's result its `value_info`: the file's entry if that still holds, and what was inferred.

        What the file said of an output is no such entry. Runtimes forgive wrong sizes there, but not inside the model.
        """
        inferred = self._inferred.of(value) if self._inferred else None
        has_entry = declarations.is_from_file(value.source) and value.source.name not in old_outputs
        if has_entry and self._keeps_info(value):
            graph.value_info.append(value.source)
            message = graph.value_info[-1]
            message.name = self.name(value)
            self._renamings.rename_sizes(message, is_public=False)
            if inferred:
                refine(message, inferred)
        elif inferred:
            graph.value_info.add(name=self.name(value)).type.CopyFrom(inferred)

    def _keeps_info(self, value: Value) -> bool:
        if value.shape is None and not self.is_resized:
            return declarations.is_compatible(value.source, value)
        return declarations.is_borne_out(value.source, value)

    def _declare(
        self, value: Value, original: Any, message: onnx.ValueInfoProto, is_public: bool, update_sizes: bool
    ) -> None:
        """Declare a value's type, as the file did unless that is known to be wrong.

        With `update_sizes`, a declaration whose sizes are out of date is replaced too.
        """
        if isinstance(original, onnx.ValueInfoProto):
            copy_fields(original, message, leaving={"name"})
            self._renamings.rename_sizes(message, is_public)
            declarations.retype(value, message)
            holds = declarations.is_borne_out if self.is_resized else declarations.is_compatible
            is_outdated = update_sizes and declarations.is_outdated(message, value)
            if declarations.is_from_file(original) and holds(message, value) and not is_outdated:
                return
        declarations.redeclare(value, message)


def _rename_shards(original: onnx.NodeProto, node: onnx.NodeProto) -> None:
    """Make a node's sharding specs name its present inputs and outputs. Those of a slot that is gone go too."""
    names = dict.fromkeys([*original.input, *original.output], "")
    names.update([*zip(original.input, node.input), *zip(original.output, node.output)])
    for configuration in node.device_configurations:
        for index, spec in reversed(list(enumerate(configuration.sharding_spec))):
            if names.get(spec.tensor_name):
                spec.tensor_name = names[spec.tensor_name]
            elif spec.tensor_name in names:
                del configuration.sharding_spec[index]


def _dequantizes_own_weight(node: Node) -> bool:
    """ONNX Runtime fuses such a node into its product, and fails to load if the constants lie in another graph."""
    weight = node.inputs[0] if node.op == "DequantizeLinear" else None
    return bool(weight and weight.tensor and len(weight.readers) == 1)
