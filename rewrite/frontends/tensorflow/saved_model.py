"""A SavedModel, read as the frozen graph of one signature."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rewrite.dialects.tensorflow.dialect import TensorFlowDialect
from rewrite.dialects.tensorflow.signatures import TABLES
from rewrite.errors import InputError
from rewrite.frontends import wire
from rewrite.frontends.tensorflow import SAVED_MODEL_NAMES, messages
from rewrite.frontends.tensorflow.bundle import Bundle
from rewrite.frontends.tensorflow.defaults import use_defaults
from rewrite.frontends.tensorflow.format import GraphDefFormat
from rewrite.frontends.tensorflow.freeze import Freezer, Inliner
from rewrite.frontends.tensorflow.library import Reference
from rewrite.frontends.tensorflow.messages import Message, NodeDef
from rewrite.frontends.tensorflow.node_order import by_name
from rewrite.frontends.tensorflow.read import Reader, Use, value_of
from rewrite.frontends.tensorflow.tensors import Weights
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import Tensor
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support.text import suggestion

_DEFAULT = "serving_default"


class SavedModelFormat(GraphDefFormat):
    """A GraphDef format that reads one signature's graph, with the checkpoint's variables as constants."""

    def __init__(self, path: Path, meta: Message, weights: Weights) -> None:
        super().__init__(meta.graph_def, weights, meta.meta_info_def.stripped_op_list.op)
        self.path, self.meta = path, meta
        self.signatures = sorted(name for name in meta.signature_def if not name.startswith("__"))
        self.default = next((name for name in self.signatures if name == _DEFAULT or not self.signatures[1:]), None)
        self._nodes = by_name(self.header.node)
        self._keys: dict[Reference, str] = {}  # what the signature calls its tensors
        self._states: dict[str, str] = {}  # the input for each variable that the signature changes, with its output
        self._chosen = False

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        if interface.signature or interface.inputs or interface.outputs or not self.default:
            if not self._chosen:
                editor.clear()
                self.read_signature(editor, interface)
            elif interface.signature:
                raise InputError("the model has been rewritten for one signature; load it again for another")
        self._chosen = True
        super().set_interface(editor, replace(interface, signature=None))
        inputs = {Reference.parse(value.name or "").node for value in editor.model.graph.inputs}
        for before, after in self._states.items():
            editor.model.note(
                f"The variable {before} changes in each call, so it is an input. Feed it {after} of the call before."
                if before in inputs
                else f"The variable {before} changes in each call, but keeps its saved value as --inputs leaves it out."
            )

    def find(self, model: Model, names: Iterable[str]) -> list[Value]:
        """Look up values by name. A tensor of the signature can be named by its key or by its own name."""
        present = {Reference.parse(value.name or "") for value in (*model.graph.inputs, *model.graph.outputs)}
        keys = {reference: key for reference, key in self._keys.items() if reference not in present}
        return super().find(model, [keys.get(Reference.parse(name), name) for name in names])

    def _pieces(self, model: Model) -> list[bytes | wire.Payload]:
        if not self._chosen:
            self._signature(None, required=True)
        for node in model.graph.walk():
            # A mutable table left empty would silently return its default for every key.
            if "HashTable" in node.op and not node.inputs:
                raise InputError(
                    f"the contents of the lookup table {node.name} are unknown or may change, so it cannot be frozen;"
                    " cut after the lookup with --inputs"
                )
        return super()._pieces(model)

    def read_signature(self, editor: Editor, interface: Interface) -> None:
        """Fill the model's empty graph with what the signature, or the user's choice of outputs, needs."""
        model, graph = editor.model, editor.model.graph
        inputs, outputs = self._signature(interface.signature, required=not interface.outputs)
        nodes = dict(self._nodes)
        if not interface.inputs:
            nodes |= {fed.name: fed for fed in map(self._placeholder, inputs.values())}
        fed = {key: Reference.parse(info.name) for key, info in inputs.items()}
        fetched = {key: Reference.parse(info.name) for key, info in outputs.items()}
        cut, ends = _resolve(interface.inputs, fed), _resolve(interface.outputs, fed | fetched)
        ends = [end for end in ends if end.node in nodes or not self._is_variable(end.node.removesuffix("_out"))]
        if missing := [reference.node for reference in ends if reference.node not in nodes]:
            raise InputError(f"the model has no tensor named {missing[0]}{suggestion(missing[0], [*nodes, *fetched])}")
        fetched = {key: end for key, end in fetched.items() if end in ends or not ends}

        reader = Freezer(self._variable, model, self.weights, self.library, self.header.versions.producer)
        results = reader.read_graph(nodes, [end.node for end in (*fed.values(), *fetched.values(), *cut, *ends)])
        self._fill_tables(reader)
        named = {key: value_of(reference, results) for key, reference in fed.items()}
        graph.inputs.sort(key=lambda value: [*named.values(), value].index(value))
        returned = self._name_by_keys(reader, named, {key: value_of(end, results) for key, end in fetched.items()})
        self._keys = {end: value.name or "" for end, value in zip(fetched.values(), returned)}
        self._keys |= {reference: key for key, reference in fed.items()}
        others = [value_of(end, results) for end in ends if end not in fetched.values()]
        states = self._add_states(reader, returned + others)
        reader.fill(
            graph,
            [*returned, *others, *states.values()],
            [value_of(end, results) for end in cut if end.node in results],
        )
        model.flow.insert_graph(graph)
        editor.set_outputs(graph.outputs)
        if not interface.inputs:
            use_defaults(editor, [*named.values(), *states])

    def _add_states(self, reader: Freezer, outputs: list[Value]) -> dict[Value, Value]:
        """Add an input for each variable that the signature changes. Return the output that goes with each."""
        model, pairs = reader.model, {}
        names = Names(value.name for value in (*model.graph.inputs, *outputs))
        for before, after, saved in reader.states(outputs):
            before.name = names.claim(Reference.parse(saved.name or "").node)
            saved.name, name = f"{before.name}/saved", names.claim(f"{before.name}_out")
            (pairs[before],) = reader.make("Identity", Use(None, name, [after], [], 1), {"T": before.dtype}).outputs
            pairs[before].name = name
            model.graph.inputs.append(before)
            model.defaults[before] = saved
        self._states = {str(before.name): str(after.name) for before, after in pairs.items()}
        return pairs

    def _fill_tables(self, reader: Reader) -> None:
        if any(node.op in TABLES for node in reader.nodes):
            from rewrite.frontends.tensorflow.saved_tables import SavedTables

            tables = SavedTables(self.path, self.meta, lambda *key: self._bundle.tensor(*key))
            reader.prepend(tables.fill(reader.nodes, self._inliner(), self._nodes))

    def _inliner(self) -> Inliner:
        return Inliner(Model(self), self.weights, self.library, self.header.versions.producer)

    def _name_by_keys(self, reader: Reader, inputs: dict[str, Value], outputs: dict[str, Value]) -> list[Value]:
        """Name inputs and outputs by their keys. Return the outputs, copied where two keys name one tensor."""
        for key, value in inputs.items():
            value.name = key
        names, returned = Names(inputs), []
        for key, value in outputs.items():
            if value in returned or value in inputs.values():
                (value,) = reader.make("Identity", Use(None, key, [value], [], 1), {"T": value.dtype}).outputs
            value.name = names.claim(f"{key}_out" if key in inputs else key)
            if value.name != key:
                reader.model.note(f"The output {key} is named {value.name}, as it cannot share an input's name.")
            returned.append(value)
        return returned

    def _signature(self, name: str | None, required: bool) -> tuple[dict[str, Message], dict[str, Message]]:
        """The inputs and outputs of the chosen signature, by key."""
        chosen = name or self.default
        if chosen is None and not required:
            return {}, {}
        if chosen not in self.signatures:
            if not self.signatures:
                raise InputError(f"{self.path} has no signatures; name its tensors with --inputs and --outputs")
            problem = f"has no signature {name or _DEFAULT}"
            raise InputError(f"{self.path} {problem}; --signature takes one of {', '.join(self.signatures)}")
        found = self.meta.signature_def[chosen]
        inputs, outputs = ({key: side[key] for key in sorted(side)} for side in (found.inputs, found.outputs))
        for key, info in (*inputs.items(), *outputs.items()):
            if Reference.parse(info.name).node not in self._nodes:
                raise InputError(f"{self.path}: {key} of signature {chosen} is not a dense tensor of the graph")
        return inputs, outputs

    def _placeholder(self, info: Message) -> Message:
        """A Placeholder for an input of the signature, which may feed any tensor of the graph."""
        name, slot = Reference.parse(info.name)
        if self._nodes[name].op.startswith("Placeholder"):
            return self._nodes[name]
        if slot:
            raise InputError(f"the signature feeds {info.name}, inside the graph; name it in --inputs")
        node = NodeDef(name=name, op="PlaceholderV2")
        node.attr["dtype"].type = info.dtype
        node.attr["shape"].shape.CopyFrom(info.tensor_shape)
        return node

    def _is_variable(self, name: str) -> bool:
        return name in self._nodes and self._nodes[name].op == "VarHandleOp"

    def _variable(self, name: str) -> Tensor:
        if name not in self._checkpoint_keys:
            raise InputError(f"{self.path}: the variable {name} is not restored from the checkpoint")
        return self._bundle.tensor(*self._checkpoint_keys[name])

    @cached_property
    def _checkpoint_keys(self) -> dict[str, tuple[bytes, bytes]]:
        return self._inliner().checkpoint_keys(self._nodes, self.meta.saver_def.restore_op_name)

    @cached_property
    def _bundle(self) -> Bundle:
        return Bundle(self.path)


def _resolve(names: Iterable[str], keys: dict[str, Reference]) -> list[Reference]:
    """The tensors that a user means, by a signature's keys or by their own names."""
    known = {Reference.parse(key): reference for key, reference in keys.items()}
    return [known.get(reference, reference) for reference in map(Reference.parse, names)]


def load(path: Path) -> Model:
    if path.is_dir():
        candidates = [path / name for name in SAVED_MODEL_NAMES if (path / name).is_file()]
        if not candidates:
            raise InputError(f"{path} is a folder without a saved_model.pb, so it is not a SavedModel")
        path = candidates[0]
    weights = Weights()
    graphs = messages.parse(path, messages.SavedModel, messages.SAVED_MODEL_LAYOUT, weights.tickets).meta_graphs
    if not graphs:
        raise InputError(f"{path} holds no graph")
    meta = min(graphs, key=lambda graph: ("serve" not in graph.meta_info_def.tags, len(graph.meta_info_def.tags)))
    format = SavedModelFormat(path, meta, weights)
    format.stored_bytes = sum(file.stat().st_size for file in (path, *path.parent.glob("variables/variables.data-*")))
    model = Model(format)
    if format.default:
        format.read_signature(Editor(model, {"tf": TensorFlowDialect()}), Interface())
    else:
        model.flow.insert_graph(model.graph)
    return model
