"""Loading and saving a Caffe2 model."""

from pathlib import Path
from typing import Any

from rewrite.errors import InputError
from rewrite.frontends.blobs import BlobFormat, save_with_weights
from rewrite.frontends.caffe2 import inputs
from rewrite.frontends.caffe2.nets import NetDef, Nets, all_operators, emptied
from rewrite.frontends.caffe2.read import Reader, Unused
from rewrite.frontends.caffe2.write import Writer
from rewrite.graph.clone import clone_value
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import is_static
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support.text import some_of


class Caffe2Format(BlobFormat):
    """A loaded Caffe2 model's predict net and init net, kept for writing it back."""

    dialect = "caffe2"

    def __init__(self, nets: Nets, predict: Any, init: Any | None) -> None:
        self.nets, self.predict, self.init = nets, predict, init
        self.placeholders: dict[str | None, Value] = {}  # the init net's dummy fill of each input, by name
        self.unused = Unused()

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        model, graph = editor.model, editor.model.graph
        self._resolve_placeholders(editor, interface)
        for value in graph.inputs:
            if value.name in interface.input_shapes and not is_static(value.shape):
                editor.retype(value, value.dtype, None)  # its rank was a guess
        super().set_interface(editor, interface)
        for value in graph.inputs:
            editor.retype(value, *inputs.guess_type(value, model.flow))
        if taken := [str(value) for value in graph.inputs if value.name in self.placeholders and not interface.inputs]:
            model.note(
                f"The init net's fill of {', '.join(taken)} is taken for a placeholder; --inputs can say otherwise."
            )
        missing = [value for value in _missing_weights(model) if value.name not in interface.inputs]
        if self.init is not None and missing:
            mentioned = {name for op in (*all_operators(self.predict), *self.init.op) for name in op.input}
            mentioned.update(self.predict.external_input)
            if any(name not in mentioned for op in self.init.op for name in op.output):
                raise InputError(
                    f"{_unfilled_message(missing)}, and fills blobs that are not in the net; is it for another?"
                )
            model.note(f"These are inputs: {_unfilled_message(missing)}.")

    def _resolve_placeholders(self, editor: Editor, interface: Interface) -> None:
        """Let the user's options decide which of the init net's fills stand in for inputs."""
        model, named = editor.model, {*interface.inputs, *interface.input_shapes}
        if interface.inputs:
            unfed = [value for value in model.graph.inputs if value.name in self.placeholders.keys() - named]
            editor.bind_inputs({value: clone_value(self.placeholders[value.name]) for value in unfed})
        for constant in model.flow.constants():
            if constant.name in named and not inputs.is_weight(constant):
                editor.cut_at(constant, Value(constant.name))

    def prepare_lowering(self, editor: Editor) -> None:
        model = editor.model
        graph, missing = model.graph, _missing_weights(model)
        if missing and self.init is None:
            raise InputError("the weights are missing; give the init net after the predict net")
        if unsized := [value for value in missing if value.shape is None]:
            raise InputError(f"{_unfilled_message(unsized)}; if callers feed them, give each input's --input-shape")
        predicting = [node for node in graph.nodes if not (node.source and node.source.initializes)]
        editor.delete_all_but_ancestors([graph.sink, model.kept.sink, *predicting])  # such as a queue for training

    def to_proto(self, model: Model) -> Any:
        """The model as a single net that starts with the operators of the init net."""
        predict, init = map(self.nets.whole, self._nets(model))
        return _joined(predict, init, model)

    def save(self, model: Model, path: Path) -> None:
        if path.suffix.lower() not in (".pb", ".pbtxt"):
            raise InputError(f"cannot write {path.name}: a Caffe2 model is saved as .pb or .pbtxt, or lowered to .onnx")
        predict, init = self._nets(model)
        if self.init is None:
            predict = _joined(predict, init, model)
        pieces = self.nets.pieces(predict) if path.suffix.lower() == ".pb" else [self.nets.text(predict)]
        save_with_weights(model, path, pieces, ".init.pb", None if self.init is None else self.nets.pieces(init))

    def _nets(self, model: Model) -> tuple[Any, Any]:
        init = NetDef() if self.init is None else self.init
        if self.is_untouched(model):
            return self.predict, init
        writer = Writer(
            model, self.predict, init, self.placeholders, self.nets, Unused() if self.is_cut else self.unused
        )
        return writer.predict, writer.init


def _joined(predict: Any, init: Any, model: Model) -> Any:
    """The predict net with the init net's operators in front, except those that fill an input."""
    filled = {name for op in init.op for name in op.output} - {value.name for value in model.graph.inputs}
    net = emptied(predict)
    net.op.extend([*(op for op in init.op if filled.issuperset(op.output)), *predict.op])
    net.external_input.extend(name for name in predict.external_input if name not in filled)
    net.external_output.extend(predict.external_output)
    return net


def _unfilled_message(weights: list[Value]) -> str:
    return f"the init net does not fill the weights {some_of(list(map(str, weights)), 5)}"


def _missing_weights(model: Model) -> list[Value]:
    return [value for value in model.graph.inputs if inputs.is_weight(value)]


def load(path: Path, weights: Path | None) -> Model:
    nets = Nets()
    predict, init = nets.read(path), nets.read(weights) if weights else None
    if not predict.op:
        raise InputError(f"{path} is cut off, or not a model: it has no operators")
    if _count_fills(predict) == len(predict.op) or (
        init is not None and _count_fills(predict) > len(predict.op) / 2 and _count_fills(init) < len(init.op) / 2
    ):
        raise InputError(f"{path} is an init net; give the predict net first and the init net second")
    format = Caffe2Format(nets, predict, init)
    model = Model(format)
    reader = Reader(model, nets)
    try:
        reader.read(predict, NetDef() if init is None else init)
    except InputError as error:
        raise InputError(f"{' with '.join(str(file) for file in (path, weights) if file)}: {error}") from None
    format.placeholders, format.unused = reader.placeholders, reader.unused
    format.stored_bytes = sum(file.stat().st_size for file in (path, weights) if file)
    format.remember(model)
    return model


def _count_fills(net: Any) -> int:
    return sum("Fill" in op.type and not op.input for op in net.op)
