"""Initialization of the blobs that the caffemodel lacks, from each layer's fillers as in Caffe."""

from math import prod
from typing import Any

import numpy as np

from rewrite.dialects.caffe.dialect import Unfilled
from rewrite.dialects.caffe.layers import LAYERS, param_name
from rewrite.errors import InputError
from rewrite.frontends.blobs import filled
from rewrite.frontends.caffe.prototxt import Message
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Shape, is_static
from rewrite.graph.tensor import Tensor
from rewrite.rewriting.editor import Editor
from rewrite.support.text import some_of

_FIELDS = {
    **dict.fromkeys(["weights", "recurrent", "readout"], "weight_filler"),
    **dict.fromkeys(["bias", "readout_bias"], "bias_filler"),
}
_DEFAULTS = {"scale": 1.0, "slope": 0.25}
_LONGEST_BILINEAR = 1024


def filler_of(op: str, slot: int, layer: Message) -> Unfilled:
    """The filler that the layer gives for the operand in this slot."""
    operand = LAYERS[op].operand_name(slot)
    field = {"Bias": "filler", "Normalize": "scale_filler"}.get(op) or _FIELDS.get(operand, "filler")
    param = layer.message(param_name(op))
    if not param.all(field):
        # Caffe would take zeros for weights, which is never what a definition means.
        return Unfilled(None) if operand == "weights" else Unfilled("constant", _DEFAULTS.get(operand, 0.0))
    filler = param.message(field)
    return Unfilled(filler.text("type", "constant"), [0.0, *filler.numbers("value", float)][-1])


def unfilled(model: Model) -> list[tuple[Node, Value]]:
    """The blobs that have no data yet, each with the node that reads it."""
    reads = ((node, value) for node in model.graph.nodes for value in node.reads())
    return [(node, value) for node, value in reads if isinstance(value.source, Unfilled) and not value.tensor]


def fill(editor: Editor, caffemodel: str) -> None:
    """Give each missing blob of known shape its filler's data. Raises InputError if a filler is random or absent."""
    model = editor.model
    missing = unfilled(model)
    unshaped = [value for _, value in missing if value.source.stored]
    missing = [(node, value) for node, value in missing if not value.source.stored]
    for node, value in missing:
        if value.source.filler not in ("constant", "bilinear"):
            why = f"its {value.source.filler} filler is random" if value.source.filler else "it has no filler"
            raise InputError(f"{caffemodel} has no weights for layer {node.name}, and {why}; is it for another net?")
    if missing or unshaped:
        editor.infer_types()
    for value in unshaped:
        editor.set_tensor(value, tensor := _in_shape(value.source.stored, value.shape))
        editor.retype(value, value.dtype, tensor.shape)
    if missing:
        names = list(dict.fromkeys(node.name for node, _ in missing))
        model.note(f"Layers that the caffemodel lacks take their fillers: {some_of(names, 10)}.")
    for node, value in missing:
        if is_static(value.shape):
            shape: Any = value.shape
            editor.set_tensor(
                value, filled(_pattern(value.source, shape, node), shape, f"the filler of layer {node.name}")
            )


def _in_shape(stored: Tensor, shape: Shape | None) -> Tensor:
    """The stored numbers in the layer's shape, as far as that is known. Where they do not fit, they stay as stored."""
    wanted: Any = stored.shape if shape is None else shape if is_static(shape) else stored.shape[-len(shape) :]
    return stored.reshaped(wanted) if prod(wanted) == prod(stored.shape) else stored


def _pattern(source: Unfilled, shape: tuple[int, ...], node: Node) -> np.ndarray:
    if source.filler == "constant":
        with np.errstate(over="ignore"):
            return np.array(source.value, np.float32)
    if len(shape) != 4 or shape[2] != shape[3] or not 0 < shape[3] <= _LONGEST_BILINEAR:
        raise InputError(f"the bilinear filler of {node.name} needs a square kernel of at most {_LONGEST_BILINEAR}")
    radius = (shape[3] + 1) // 2
    centre = (2 * radius - 1 - radius % 2) / 2  # as in Caffe 1.0, which is off centre for some kernels
    ramp = 1 - np.abs(np.arange(shape[3]) - centre) / radius
    return np.outer(ramp, ramp).astype(np.float32)
