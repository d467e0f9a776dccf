"""Loading and saving a Caffe model."""

from collections.abc import Hashable
from itertools import takewhile
from pathlib import Path
from typing import Any

from rewrite.errors import InputError
from rewrite.frontends import wire
from rewrite.frontends.blobs import BlobFormat, save_with_weights
from rewrite.frontends.caffe import fillers, prototxt
from rewrite.frontends.caffe.prototxt import COMMENT, Message
from rewrite.frontends.caffe.read import INPUT_FIELDS, Declaration, Layer, Reader
from rewrite.frontends.caffe.weights import Weights, caffemodel
from rewrite.frontends.caffe.write import Writer
from rewrite.graph.model import Model
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support import files
from rewrite.support.text import some_of

_NO_WEIGHTS = "the weights are missing; give the .caffemodel after the .prototxt"


class CaffeFormat(BlobFormat):
    """A loaded Caffe model's definition and weights, kept for writing it back."""

    dialect = "caffe"

    def __init__(self, definition: Message, weights: Weights | None) -> None:
        self.definition, self.weights = definition, weights
        self.declarations: list[Declaration] = []
        self.left_out: list[str] = []
        self.for_training: list[str] = []  # the names of the graph's layers that have a loss, or depend on the phase

    def fingerprint(self, model: Model) -> Hashable:
        return super().fingerprint(model), *(value.shape for value in model.graph.inputs)

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        super().set_interface(editor, interface)
        if self.weights:
            fillers.fill(editor, str(self.weights.path))

    def prepare_lowering(self, editor: Editor) -> None:
        model = editor.model
        if missing := fillers.unfilled(model):
            unsized = f"the size of the filler of layer {missing[0][0].name} is unknown; --input-shape can fix it"
            raise InputError(unsized if self.weights else _NO_WEIGHTS)
        for layer in (layer for part in self.declarations for layer in part.fields.messages("layer")):
            if layer.all("transform_param"):
                model.note(f"The input is what layer {layer.text('name')} gave, after its transform_param.")

    def to_proto(self, model: Model) -> Any:
        raise InputError('a Caffe model is a pair of files, not one message; save it, or lower it with to="onnx"')

    def save(self, model: Model, path: Path) -> None:
        if path.suffix.lower() != ".prototxt":
            raise InputError(f"cannot write {path.name}: a Caffe model is saved as .prototxt, or lowered to .onnx")
        if self.is_untouched(model):
            definition, pieces = self.definition, self.weights.whole() if self.weights else None
        else:
            definition, pieces = self._rewritten(model)
        save_with_weights(model, path, [prototxt.render(definition).encode()], ".caffemodel", pieces)

    def _rewritten(self, model: Model) -> tuple[Message, list[bytes | wire.Payload] | None]:
        if reason := self.reason_to_stay_whole(model):
            raise InputError(reason)
        if others := self._layers_of_other_nets():
            model.note(f"This is the TEST net alone, without what other phases, stages or levels do at {others}.")
        writer = Writer(model, self.declarations)
        if writer.blobs and not self.weights and fillers.unfilled(model):
            raise InputError(f"the rules made new blobs, but {_NO_WEIGHTS}")
        heading = Message(takewhile(lambda field: field[0] == COMMENT, self.definition))
        settings = self.definition.without("layer", "layers", COMMENT, *INPUT_FIELDS)
        definition = Message([*heading, *settings, *writer.fields])
        return definition, caffemodel(settings.text("name"), writer.blobs) if self.weights or writer.blobs else None

    def reason_to_stay_whole(self, model: Model) -> str | None:
        """The TEST net may not take the place of a definition that holds other nets too, unless the user cut it out.

        The other nets' layers cannot just be put back. They share layers with this one, and what is right for testing,
        such as dropping a Dropout or folding a BatchNorm, is wrong for them.
        """
        if self.is_cut or not (others := self._layers_of_other_nets()):
            return None
        return (
            "the definition also describes a net for TRAIN or for another stage or level, which the rewritten TEST"
            f" net would lose (see {others}); give a deploy definition, lower it to"
            f" .onnx, or ask for the TEST net alone with --outputs {','.join(map(str, model.graph.outputs))}"
        )

    def _layers_of_other_nets(self) -> str:
        return some_of(list(dict.fromkeys([*self.left_out, *self.for_training])), 5)


def _is_for_training(layer: Layer) -> bool:
    kind = layer.fields.text("type")
    if kind.endswith("DetectionOutput"):  # SSD's deploy definitions mark it for TEST too
        return False
    return kind.lower().endswith("loss") or any(map(layer.fields.all, ("include", "exclude", "loss_weight")))


def load(path: Path, weights: Path | None) -> Model:
    text, stored = files.read_text(path), Weights(weights) if weights else None
    try:
        format = CaffeFormat(prototxt.parse(text), stored)
        model = Model(format)
        reader = Reader(model, stored)
        reader.read(format.definition)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    format.declarations, format.left_out = reader.declarations, reader.left_out
    layers = (node.source for node in model.graph.nodes)
    format.for_training = [layer.fields.text("name") for layer in layers if _is_for_training(layer)]
    format.stored_bytes = len(text) + (stored.file.size if stored else 0)
    format.remember(model)
    return model
