"""Loading and saving a GraphDef."""

from collections.abc import Callable, Iterable
from io import BytesIO
from pathlib import Path

from rewrite import files
from rewrite.errors import InputError, suggestion
from rewrite.frontends import wire
from rewrite.frontends.detect import SAVED_MODEL_NAMES
from rewrite.frontends.tensorflow import messages
from rewrite.frontends.tensorflow.library import Library, Reference
from rewrite.frontends.tensorflow.messages import GRAPH_LAYOUT, GraphDef, Message
from rewrite.frontends.tensorflow.read import Reader, Use
from rewrite.frontends.tensorflow.sequence import by_name
from rewrite.frontends.tensorflow.tensors import Weights
from rewrite.frontends.tensorflow.write import Writer
from rewrite.graph.interface import Interface
from rewrite.graph.model import Format, Model, Names
from rewrite.graph.nodes import Node, Value
from rewrite.ops.dialect import forget_types
from rewrite.ops.tensorflow.signatures import signature

_PROTOBUF_LIMIT = 2**31 - 1
# Operators that take their first operand in one rank only.
_RANKS = {
    "MatMul": 2,
    **dict.fromkeys(("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "LRN", "FusedBatchNorm"), 4),
    **dict.fromkeys(("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "DepthToSpace", "SpaceToDepth"), 4),
    **dict.fromkeys(("Conv3D", "MaxPool3D", "AvgPool3D"), 5),
}


class GraphDefFormat(Format):
    dialect = "tf"

    def __init__(self, header: Message, weights: Weights, operators: Iterable[Message] = ()) -> None:
        self.header, self.weights = header, weights
        self.library = Library(header.library.function, operators)
        self.spare_functions: set[str] = set()  # those that no node called, which are written back all the same
        self._reshaped = False

    def read(self, model: Model) -> None:
        """The outputs are the nodes that nothing reads."""
        nodes = by_name(self.header.node)
        if not nodes:
            raise InputError("the graph has no nodes")
        self.spare_functions = self.library.functions.keys() - self.library.reachable(self.header.node)
        reader = self._reader(model)
        results = reader.read_graph(nodes)
        read = {Reference.parse(text).node for node in self.header.node for text in node.input}
        outputs, targets, inputs = [], [], set(model.graph.inputs)
        for name, node in nodes.items():
            if name not in read and results[name][0] not in inputs:
                if signature(node.op) and results[name][0].dtype is None:
                    targets += results[name]
                else:
                    outputs += results[name][: 1 if node.op.startswith(("FusedBatchNorm", "Merge")) else None]
        reader.fill(model.graph, outputs, targets)
        for node in reader.nodes:  # a loop that leads to no Exit
            if node.graph is None:
                model.flow.insert(node, model.graph)

    def find(self, model: Model, names: Iterable[str]) -> list[Value]:
        """`x` and `x:0` are one tensor."""
        values = [*model.defaults.values(), *model.values(), *model.graph.inputs, *model.graph.outputs]
        known = {Reference.parse(value.name): value for value in values if value.name} if names else {}
        found = []
        for name in names:
            reference = Reference.parse(name)
            value = known.get(reference) or _later_output(model, known.get(reference._replace(slot=0)), reference.slot)
            if value is None:
                hint = suggestion(reference.node, (node for node, _ in known))
                raise InputError(f"the model has no tensor named {name}{hint}")
            found.append(value)
        return found

    def set_interface(self, model: Model, interface: Interface, infer: Callable[[], None]) -> None:
        if interface.inputs:
            use_defaults(model, self.find(model, interface.inputs))
        if interface.outputs:
            model.flow.rewire(model.graph.sink, model.graph.outputs)
        super().set_interface(model, interface, infer)
        self._reshaped |= bool(interface.input_shapes)

    def expand_call(self, model: Model, node: Node) -> list[Value] | None:
        function = self.library.callee(node.source) if node.source and self.library.functions else None
        if function is None:
            return None
        use = Use(node.source, node.name, node.inputs, list(node.after), len(node.outputs))
        results = self._reader(model).inline(function, use)
        if len(results) < len(node.outputs):
            raise InputError(f"{node.name} has more outputs than its function has results")
        return results

    def prepare_lowering(self, model: Model) -> None:
        for value in model.graph.inputs:
            ranks = [_RANKS[node.op] for node in value.readers if node.op in _RANKS and node.inputs[0] is value]
            if value.shape is None and ranks:
                value.shape = messages.symbolic([-1] * ranks[0])
                forget_types(model.graph.walk())

    def to_proto(self, model: Model) -> Message:
        stream = BytesIO()
        wire.write(self._pieces(model), stream)
        return GraphDef.FromString(stream.getvalue())

    def save(self, model: Model, path: Path) -> None:
        if path.suffix.lower() == ".pbtxt":
            from google.protobuf import text_format

            pieces: list[bytes | wire.Payload] = [text_format.MessageToBytes(self.to_proto(model))]
        elif path.suffix.lower() == ".pb" and path.name != "saved_model.pb":
            pieces = self._pieces(model)
        else:
            raise InputError(
                f"cannot write {path.name}: a TensorFlow model is saved as a frozen graph, "
                "named as in frozen.pb or frozen.pbtxt, or lowered to .onnx"
            )
        with files.replacing(path) as (stream,):
            wire.write(pieces, stream)

    def _reader(self, model: Model) -> Reader:
        return Reader(model, self.weights, self.library, self.header.versions.producer)

    def _pieces(self, model: Model) -> list[bytes | wire.Payload]:
        message, functions = GraphDef(), self.library.functions
        message.CopyFrom(self.header)
        del message.node[:], message.library.function[:]
        callers = [node.source or messages.NodeDef(op=node.op) for node in model.graph.walk() if not node.bodies]
        callers += [node for name in self.spare_functions for node in functions[name].node_def]
        kept, bodies = self.spare_functions | self.library.reachable(callers), list[Message]()
        try:
            Writer(self.weights, bodies, Names(kept)).write_model(model, message)
        except ValueError as error:
            raise InputError(f"cannot write the model: {error}") from None
        library = message.library
        library.function.extend([*(function for name, function in functions.items() if name in kept), *bodies])
        for index, entry in reversed(list(enumerate(library.gradient))):
            if not {entry.function_name, entry.gradient_func} <= kept:
                del library.gradient[index]
        if self._reshaped:
            for node in (*message.node, *(node for body in bodies for node in body.node_def)):
                node.attr.pop("_output_shapes", None)
        pieces = self.weights.tickets.pieces(message.SerializeToString(deterministic=True), GRAPH_LAYOUT)
        if wire.length_of(pieces) > _PROTOBUF_LIMIT:
            raise InputError("a GraphDef holds at most 2 GB; lower the model to .onnx instead")
        return pieces


def use_defaults(model: Model, fed: list[Value]) -> None:
    """A PlaceholderWithDefault that is not fed is its default."""
    for value in [value for value in model.defaults if value not in fed]:
        default = model.defaults.pop(value)
        copy = Node("tf", "Identity", [default], [Value(value.name, default.dtype, default.shape)])
        model.flow.insert(copy, model.graph)
        model.flow.redirect(value, copy.outputs[0])
        model.graph.inputs.remove(value)
    for node in model.graph.nodes:
        if node.op == "PlaceholderWithDefault" and node.outputs[0] not in fed:
            node.op, node.attributes, node.source, node.stale = "Identity", {}, None, True


def _later_output(model: Model, first: Value | None, slot: int) -> Value | None:
    """An unknown operator has as many outputs as are asked for."""
    node = first.producer if first else None
    if node is None or signature(node.op) or slot < len(node.outputs):
        return None
    for index in range(len(node.outputs), slot + 1):
        node.outputs.append(Value(f"{node.name}:{index}"))
        node.outputs[-1].producer = node
    model.flow.rewire(node, node.inputs, node.after)
    return node.outputs[slot]


def load(path: Path) -> Model:
    if path.is_dir() or path.name in SAVED_MODEL_NAMES:
        from rewrite.frontends.tensorflow import saved_model

        return saved_model.load(path)
    weights = Weights()
    format = GraphDefFormat(messages.parse(path, GraphDef, GRAPH_LAYOUT, weights.tickets), weights)
    format.stored_bytes = path.stat().st_size
    model = Model(format)
    format.read(model)
    return model
