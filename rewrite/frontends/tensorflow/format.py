"""Loading and saving a GraphDef."""

import re
from collections.abc import Iterable
from io import BytesIO
from itertools import chain
from pathlib import Path

from rewrite.dialects.tensorflow.signatures import is_rare, signature
from rewrite.errors import InputError
from rewrite.frontends import wire
from rewrite.frontends.base import FileFormat
from rewrite.frontends.tensorflow import messages
from rewrite.frontends.tensorflow.defaults import use_defaults
from rewrite.frontends.tensorflow.library import Library, Reference
from rewrite.frontends.tensorflow.messages import GRAPH_LAYOUT, GraphDef, Message
from rewrite.frontends.tensorflow.node_order import by_name
from rewrite.frontends.tensorflow.read import Reader, Use
from rewrite.frontends.tensorflow.tables import fill_tables, listed_contents, settled_tables
from rewrite.frontends.tensorflow.tensors import Weights
from rewrite.frontends.tensorflow.write import Writer
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Node, Value
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support import files
from rewrite.support.text import suggestion

_LOOP_OPERATORS = re.compile("Merge|If|Case|While|TensorList|TensorArray|Block")
_PROTOBUF_LIMIT = 2**31 - 1
# Operators that take their first operand in one rank only.
_RANKS = {
    "MatMul": 2,
    **dict.fromkeys(("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "LRN", "FusedBatchNorm"), 4),
    **dict.fromkeys(("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "DepthToSpace", "SpaceToDepth"), 4),
    **dict.fromkeys(("CropAndResize", "ResizeArea", "MaxPoolWithArgmax"), 4),
    **dict.fromkeys(("Conv3D", "MaxPool3D", "AvgPool3D"), 5),
}


class GraphDefFormat(FileFormat):
    """A loaded GraphDef's header, function library and weights, kept for writing it back."""

    dialect = "tf"

    def __init__(self, header: Message, weights: Weights, operators: Iterable[Message] = ()) -> None:
        self.header, self.weights = header, weights
        self.library = Library(header.library.function, operators)
        self.uncalled_functions: set[str] = set()  # no node called these, but they are written back anyway
        self._reshaped = False
        self._unread: set[str | None] = set()  # Placeholders that need no feed; by name, which holds for a clone too

    def read(self, model: Model) -> None:
        """Read the GraphDef into the model. The outputs are the nodes that nothing reads."""
        nodes = by_name(self.header.node)
        if not nodes:
            raise InputError("the graph has no nodes")
        self.uncalled_functions = self.library.functions.keys() - self.library.reachable(self.header.node)
        reader = self._reader(model)
        results = reader.read_graph(nodes)
        if tables := settled_tables(reader.nodes):
            reader.prepend(fill_tables(tables, reader.nodes, listed_contents))
        read = {Reference.parse(text).node for node in self.header.node for text in node.input}
        outputs, targets, inputs = [], [], set(model.graph.inputs)
        for name, node in nodes.items():
            if name not in read and results[name][0] not in inputs:
                if signature(node.op) and results[name][0].dtype is None:
                    targets += results[name]
                else:
                    outputs += results[name][: 1 if node.op.startswith(("FusedBatchNorm", "Merge")) else None]
        reader.fill(model.graph, outputs, targets)
        model.flow.insert_graph(model.graph)
        for node in reader.nodes:  # a loop that leads to no Exit
            if node.graph is None:
                model.flow.insert(node, model.graph)
        self._unread = {value.name for value in inputs if not value.readers}

    def find(self, model: Model, names: Iterable[str]) -> list[Value]:
        """Look up values by name. `x` and `x:0` are the same tensor."""
        known, found = _by_reference(model) if names else {}, []
        for name in names:
            reference = Reference.parse(name)
            if reference not in known:
                hint = suggestion(reference.node, (node for node, _ in known))
                raise InputError(f"the model has no tensor named {name}{hint}")
            found.append(known[reference])
        return found

    def prepare_names(self, editor: Editor, names: list[str]) -> None:
        """Add the outputs that the user named to unknown operators, whose output count the file does not give."""
        known = _by_reference(editor.model) if names else {}
        for reference in map(Reference.parse, names):
            first = known.get(reference._replace(slot=0))
            if first and (node := first.producer) and signature(node.op) is None:
                for slot in range(len(node.outputs), reference.slot + 1):
                    editor.add_output(node, Value(f"{node.name}:{slot}"))

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        model = editor.model
        self.prepare_names(editor, [*interface.inputs, *interface.outputs])
        if interface.inputs:
            use_defaults(editor, self.find(model, interface.inputs))
        if interface.outputs:
            editor.set_outputs(model.graph.outputs)  # this drops the graph's control inputs
        super().set_interface(editor, interface)
        self._reshaped |= bool(interface.input_shapes or interface.sizes)
        if interface.inputs:
            self._unread = set()

    def ignores_input(self, value: Value) -> bool:
        return not value.readers and value.name in self._unread

    def expand_call(self, model: Model, node: Node) -> list[Value] | None:
        function = self.library.callee(node.source) if node.source and self.library.functions else None
        if function is None:
            return None
        use = Use(node.source, node.name, node.inputs, list(node.control_inputs), len(node.outputs))
        results = self._reader(model).inline(function, use)
        if len(results) < len(node.outputs):
            raise InputError(f"{node.name} has more outputs than its function has results")
        return results

    def unneeded_rules(self, model: Model) -> list[str]:
        called = (node for function in self.library.functions.values() for node in function.node_def)
        present = {node.op for node in chain(model.graph.walk(), self.header.node, called)}
        needed = {"rare": any(map(is_rare, present)), "loops": any(map(_LOOP_OPERATORS.search, present))}
        return [f"tf/lower/{name}.rules" for name in needed if not needed[name]]

    def prepare_lowering(self, editor: Editor) -> None:
        model = editor.model
        editor.set_inputs([value for value in model.graph.inputs if not self.ignores_input(value)])
        for value in model.graph.inputs:
            ranks = [_RANKS[node.op] for node in value.readers if node.op in _RANKS and node.inputs[0] is value]
            if value.shape is None and ranks:
                editor.set_input_shapes({value: messages.symbolic([-1] * ranks[0])})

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
        callers += [node for name in self.uncalled_functions for node in functions[name].node_def]
        kept, bodies = self.uncalled_functions | self.library.reachable(callers), list[Message]()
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


def _by_reference(model: Model) -> dict[Reference, Value]:
    values = [*model.defaults.values(), *model.values(), *model.graph.inputs, *model.graph.outputs]
    return {Reference.parse(value.name): value for value in values if value.name}


def load(path: Path) -> Model:
    weights = Weights()
    format = GraphDefFormat(messages.parse(path, GraphDef, GRAPH_LAYOUT, weights.tickets), weights)
    format.stored_bytes = path.stat().st_size
    model = Model(format)
    format.read(model)
    return model
