"""Loading and saving an ONNX model."""

from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from functools import partial
from io import BytesIO
from pathlib import Path

from google.protobuf.message import DecodeError

from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import NEWEST
from rewrite.errors import InputError
from rewrite.frontends import encoding, wire
from rewrite.frontends.base import FileFormat
from rewrite.frontends.onnx import arity, declarations, functions, training
from rewrite.frontends.onnx.annotations import Annotations
from rewrite.frontends.onnx.copying import copy_fields, copy_remarks
from rewrite.frontends.onnx.declarations import Renamings
from rewrite.frontends.onnx.external import ExternalData
from rewrite.frontends.onnx.inferred_types import InferredTypes
from rewrite.frontends.onnx.opsets import versions
from rewrite.frontends.onnx.read import Reader, require_text
from rewrite.frontends.onnx.tensors import LAYOUT, Place, Weights, tensors_in
from rewrite.frontends.onnx.text import parse_text, render_text
from rewrite.frontends.onnx.write import Writer
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import name_of
from rewrite.graph.storage import File
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support import files, limits, wildcards

PROTOBUF_LIMIT = 2**31 - 1


class OnnxFormat(FileFormat):
    """A loaded ONNX model's header, opsets, functions and weights, kept for writing it back."""

    dialect = "onnx"

    def __init__(self, header: onnx.ModelProto, weights: Weights | None = None) -> None:
        self.header = header
        self.weights = weights or Weights(None)
        self.imports = versions(header.opset_import)
        self.annotations = Annotations()
        self.renamings = Renamings()
        self.writes_inferred_types = False
        self.ir_version = header.ir_version
        self.functions = {functions.key_of(function): function for function in header.functions}
        self._drops_uncalled_functions = self._reshaped = False

    @classmethod
    def blank(cls, opset: int) -> "OnnxFormat":
        """A format with an empty header, for a graph that did not come from an ONNX file."""
        format = cls(onnx.ModelProto(producer_name="rewrite", ir_version=4))
        format.opset = opset
        return format

    @property
    def declared_opset(self) -> int | None:
        """None if nothing in the model imports the standard operators, as in a model of `ai.onnx.ml` alone."""
        in_functions = (versions(function.opset_import).get("") for function in self.functions.values())
        return self.imports.get("") or max(filter(None, in_functions), default=None)

    @property
    def opset(self) -> int:
        """The model's own opset, else that of its functions, else the newest that its IR version allows."""
        return self.declared_opset or newest_opset_of(self.ir_version)

    @opset.setter
    def opset(self, opset: int) -> None:
        """Functions that nothing calls are then left out, as they are written for the old opset."""
        self._drops_uncalled_functions |= opset != self.opset
        self.imports[""] = opset
        needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], ignore_unknown=True)
        self.ir_version = max(self.ir_version, needed)

    def __copy__(self) -> "OnnxFormat":
        clone = OnnxFormat(self.header, self.weights)
        vars(clone).update(vars(self), imports=dict(self.imports))
        return clone

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        model = editor.model
        for value in model.graph.outputs:
            if value.source is None and value.producer and value.shape is not None:  # an earlier run made it
                declarations.remember_type(value)
        starts = self.find(model, interface.inputs) if interface.inputs else []
        names = self.size_names(model) if interface.sizes else []
        super().set_interface(editor, interface)
        for start, value in zip(starts, model.graph.inputs):
            if value.shape is None and declarations.is_from_file(start.source):
                value.source = start.source
        if interface.input_shapes:  # the file's value_info describes the old input shapes
            editor.forget_sources(value for node in model.graph.walk() for value in node.outputs)
            self._reshaped = True
        self.resize({name: n for pattern, n in interface.sizes.items() for name in wildcards.matching(pattern, names)})

    def resize(self, sizes: Mapping[str, str | int]) -> None:
        """Give each of these sizes its new name or its number, wherever the file declares it."""
        self.renamings = self.renamings.with_sizes(sizes)

    def size_names(self, model: Model) -> list[str]:
        """The names of the inputs' and outputs' sizes. Inference may not know all that the file declares."""
        graph = self.header.graph
        present = {old: new for old, new in self.renamings.size_names.items() if isinstance(new, str)}
        declared = declarations.size_names([*graph.input, *graph.output, *(v.source for v in model.graph.outputs)])
        inferred = (name_of(size) for value in model.graph.inputs for size in value.shape or ())
        return [*dict.fromkeys(filter(None, [*inferred, *(present.get(name, name) for name in declared)]))]

    def adopt_declaration(self, output: Value, other: "OnnxFormat", original: Value) -> None:
        """Declare an output that was cloned from another model as that model did."""
        if isinstance(original.source, onnx.ValueInfoProto):
            output.source = deepcopy(original.source)
            other.renamings.rename_sizes(output.source)
        self.forget_output(str(output.name))

    def forget_output(self, name: str) -> None:
        self.renamings = self.renamings._replace(file_names={**self.renamings.file_names, name: ""})

    def expand_call(self, model: Model, node: Node) -> list[Value] | None:
        function = self.functions.get(functions.callee(node.source)) if self.functions and node.source else None
        if function is None or node.bodies or not functions.means_the_same(function, self.opset):
            return None
        for domain, version in versions(function.opset_import).items():
            self.imports.setdefault(domain, version)
        self._drops_uncalled_functions = True
        try:
            return functions.expand(node, function, self._reader(model))
        except KeyError as error:
            raise InputError(f"function {function.name} never defines its output {error}") from None

    def read(self) -> Model:
        if not self.header.HasField("graph"):
            raise InputError("this is not an ONNX model: it has no graph")
        if self.opset > NEWEST:
            raise InputError(f"the model has opset {self.opset}; the installed onnx knows {NEWEST}, so upgrade that")
        require_text(list(self.imports))
        if self.functions:
            sizes, nodes = functions.expanded_sizes(self.functions), functions.all_nodes(self.header.graph.node)
            if sum(sizes.get(functions.callee(node), 0) for node in nodes) > limits.INLINED_NODES:
                raise InputError(f"the model's functions expand to more than {limits.INLINED_NODES:,} nodes")
            self._check_functions()
        for carried in (*self.header.functions, *self.header.training_info):
            self.weights.carry(carried)
        model = Model(self)
        reader = self._reader(model, training.variables(self.header))
        reader.read_graph(self.header.graph, model.graph)
        self.annotations = reader.annotations
        model.flow.insert_graph(model.graph)
        model.flow.rewire(model.kept.sink, [reader.top_level[name] for name in sorted(training.needed(self.header))])
        return model

    def called_functions(self, nodes: Iterable[onnx.NodeProto]) -> dict[functions.Key, onnx.FunctionProto]:
        called = functions.reachable(map(functions.callee, nodes), self.functions) if self.functions else ()
        return {key: function for key, function in self.functions.items() if key in called}

    def _reader(self, model: Model, variables: Collection[str] = ()) -> Reader:
        return Reader(model, self.weights, self.ir_version, self.imports | {"": self.opset}, self.functions, variables)

    def _check_functions(self) -> None:
        """Check the nodes of the functions that are called. A runtime does not look at the others."""
        for function in self.called_functions(functions.all_nodes(self.header.graph.node)).values():
            opsets = versions(function.opset_import)
            for node in functions.all_nodes(function.node):
                if functions.callee(node) not in self.functions and node.op_type != "Constant":
                    arity.check(node, node.input[:], node.output[:], opsets)

    def to_proto(self, model: Model, place: Place | None = None) -> onnx.ModelProto:
        """The model as a message. It holds the data of large tensors too, unless `place` stores that elsewhere."""

        def embed(payload: wire.Payload, message: onnx.TensorProto) -> None:
            whole = BytesIO()
            whole.writelines(payload.chunks())
            message.raw_data = whole.getvalue()

        return self._message(model, place or embed, embed)

    def save(self, model: Model, path: Path) -> None:
        if path.suffix.lower() == ".onnxtxt":
            with files.replacing(path) as (stream,):
                stream.write(render_text(self.to_proto(model)).encode())
            return
        if path.suffix.lower() != ".onnx":
            raise InputError(f"cannot write {path.name}: an ONNX model is saved as .onnx or .onnxtxt")
        tickets = wire.Tickets()

        def embed(payload: wire.Payload, message: onnx.TensorProto) -> None:
            message.raw_data = tickets.issue(payload)

        if not self.weights.external_files:
            pieces = tickets.pieces(self._message(model, embed, embed).SerializeToString(), LAYOUT)
            if wire.length_of(pieces) <= PROTOBUF_LIMIT:
                with files.replacing(path) as (stream,):
                    wire.write(pieces, stream)
                return
        data = ExternalData()
        message = self._message(model, data.refer, embed)
        if name := data.save(lambda: tickets.pieces(message.SerializeToString(), LAYOUT), path):
            model.note(f"The weights are in {name}, which must stay beside {path.name}.")

    def _message(self, model: Model, place: Place, embed: Place) -> onnx.ModelProto:
        """Build the ModelProto. `place` stores the data of large tensors.

        `embed` does so for the carried ones that were inside the file, as `onnx.load` looks for few of those outside.
        """

        for value in model.graph.inputs:
            if value.dtype is None and value.source is None:
                raise InputError(
                    f"the type of the input {value} is unknown; if it is a tensor, --input-type can give it"
                )
        message = onnx.ModelProto()
        copy_fields(self.header, message, leaving={"graph", "functions", "opset_import"})
        message.ir_version = self.ir_version
        taken = set[str]().union(*(training.defined_names(info.algorithm) for info in message.training_info))
        if taken:
            taken -= training.defined_names(self.header.graph)
        inferred = InferredTypes(model) if self.writes_inferred_types else None
        store = partial(self.weights.store, place=place)
        writer = Writer(store, self.opset, self.ir_version, not model.folded, taken, self.renamings, inferred)
        writer.write_model_graph(model.graph, message.graph, model.defaults, model.kept.outputs, self.annotations)
        if message.training_info and (reason := training.why_unfit(self.header, model.kept.outputs, self.opset)):
            model.note(f"The model's training_info is left out, as {reason}.")
            message.ClearField("training_info")
        if self._reshaped:
            for declared, value in zip(message.graph.output, model.graph.outputs):
                declarations.redeclare(value, declared)
                if writer.is_resized:
                    declarations.name_open_sizes(value, declared)

        nodes = functions.all_nodes(node for graph in (message.graph, *training.graphs(message)) for node in graph.node)
        called = self.called_functions(nodes) if self._drops_uncalled_functions else self.functions
        message.functions.extend(called.values())
        for stored in tensors_in(message) if self.weights.carries else ():
            if span := self.weights.tickets.span(stored.raw_data):
                stored.ClearField("raw_data")
                stored.ClearField("data_location")
                was_external = span.file in self.weights.external_files.values()
                (place if was_external else embed)(wire.Payload(span.length, span.chunks), stored)
        imports = dict.fromkeys(sorted(writer.domains - {"ai.onnx"}), 1) | self.imports
        if "" in writer.domains:
            imports[""] = self.opset
        for domain, version in imports.items():
            message.opset_import.add(domain=domain, version=version)
        unknown = {entry.domain: encoding.unknown_fields(entry) for entry in self.header.opset_import}
        for entry in message.opset_import:
            entry.MergeFromString(unknown.get(entry.domain, b""))
        return message


def newest_opset_of(ir_version: int) -> int:
    """The newest opset that ONNX released with this version of the file format."""
    return max(row[2] for row in onnx.helper.VERSION_TABLE if row[1] <= max(ir_version, 3))


def load(path: Path) -> Model:
    weights = Weights(path)
    if path.suffix.lower() == ".onnxtxt":
        header = parse_text(path)
        stored_bytes = header.ByteSize()
    else:
        file = File(path)
        stored_bytes = file.size
        try:
            header = onnx.ModelProto.FromString(weights.tickets.skeleton(file, LAYOUT))
        except DecodeError:
            raise InputError(f"{path} is cut off, damaged, or not an ONNX model") from None
    model = OnnxFormat(header, weights).read()
    model.format.stored_bytes = stored_bytes + sum(file.size for file in weights.external_files.values())
    return model


def from_proto(message: onnx.ModelProto) -> Model:
    """Read a model from a message in memory, which is not modified."""
    header, weights = onnx.ModelProto(), Weights(None)
    copy_fields(message, header, leaving={"graph"})
    copy_fields(message.graph, header.graph, leaving={"initializer"})
    variables = training.variables(message)
    for stored in message.graph.initializer:
        if stored.name in variables:
            header.graph.initializer.append(stored)
        else:  # so that the weights are copied once, not twice
            weights.taken_out[stored.name] = weights.tensor(stored)
            copy_remarks(stored, header.graph.initializer.add(name=stored.name))
    model = OnnxFormat(header, weights).read()
    tensors = [value.tensor for value in (*model.flow.constants(), *model.defaults.values())]
    model.format.stored_bytes = sum(tensor.nbytes for tensor in tensors if tensor)
    return model
