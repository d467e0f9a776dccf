"""Conversion between a node's attributes and the fields of its layer."""

from collections.abc import Iterator
from typing import Any

from rewrite.dialects.caffe.layers import LAYERS, param_name
from rewrite.errors import InputError
from rewrite.frontends.caffe.layers import is_training
from rewrite.frontends.caffe.prototxt import COMMENT, Message, Word, render
from rewrite.graph.nodes import Node

# Fields that do not affect a layer's results: first in the layer itself, then in its param message.
_BOOKKEEPING = {
    *(COMMENT, "name", "type", "bottom", "top", "param", "include", "exclude", "loss_weight", "propagate_down"),
    *("phase", "transform_param", "loss_param"),
}
_IGNORED = {
    *(COMMENT, "engine", "force_nd_im2col", "stable_prod_grad", "moving_average_fraction", "debug_info"),
    *("save_output_param", "visualize", "visualize_threshold", "save_file"),
}
_SUPPRESSION = ("nms_threshold", "top_k", "eta")  # the attributes that DetectionOutput keeps in its nms_param
_KNOWN_PARAMS = set(map(param_name, LAYERS))
_OLD_NAMES = {"concat_dim": "axis", "slice_dim": "axis"}
_BY_AXIS = {"kernel_size": "kernel", "stride": "stride", "pad": "pad"}


def read_attributes(op: str, layer: Message) -> dict[str, Any]:
    """The attributes of a layer. An unknown field becomes an attribute too, so that no rule matches the layer."""
    own = [param_name(op)] if op in LAYERS else [name for name, _ in layer if name.endswith("_param")]
    fields = Message(field for name in dict.fromkeys(own) if name not in _BOOKKEEPING for field in layer.message(name))
    fields += layer.without(*_BOOKKEEPING, *_KNOWN_PARAMS, *own)
    if op == "DetectionOutput":
        fields = Message([*fields.without("nms_param"), *fields.message("nms_param")])
    found: dict[str, list[Any]] = {}
    for name, value in fields:
        if name not in _IGNORED and not name.endswith("filler"):
            found.setdefault(name, []).append(_decode(name, value))
    attributes = {name: values[0] if len(values) == 1 else tuple(values) for name, values in found.items()}
    if op not in LAYERS:
        return attributes

    if is_training(layer) and op == "BatchNorm":
        attributes.setdefault("use_global_stats", False)
    elif is_training(layer) and op == "Dropout":
        attributes["phase"] = "TRAIN"
    if op in ("LSTM", "RNN") and len(layer.all("bottom")) > 2:  # it then has other blobs than the table lists
        attributes["static_input"] = not attributes.get("expose_hidden")
    elif op in ("LSTM", "RNN"):
        attributes.pop("expose_hidden", None)
    kinds = LAYERS[op].kinds
    for old, name in _OLD_NAMES.items():
        if old in attributes and name not in attributes and name in kinds:
            attributes[name] = attributes.pop(old)
    for name, stem in _BY_AXIS.items():
        pair = [f"{stem}_h", f"{stem}_w"]
        needed = 1 if name == "pad" else 2  # pad_h may be given without pad_w, and the reverse
        if name in kinds and name not in attributes and sum(key in attributes for key in pair) >= needed:
            attributes[name] = tuple(attributes.pop(key, 0) for key in pair)
    for name in sorted(attributes.keys() & kinds.keys()):
        try:
            attributes[name] = kinds[name].fit(attributes[name])
        except ValueError as error:
            raise InputError(f"{name} {error}") from None
    if op == "Eltwise" and set(attributes.get("coeff", ())) == {1}:
        del attributes["coeff"]
    return attributes


def _decode(name: str, value: Any) -> Any:
    if isinstance(value, Message):
        return tuple(value.numbers("dim")) if name == "shape" else " ".join(render(value).split())
    return value.meaning() if isinstance(value, Word) else value


def param_of(node: Node) -> Message:
    """The param message of a node that a rule built."""
    layer = LAYERS.get(node.op)
    if layer is None:
        return Message(field for name, value in node.attributes.items() for field in _fields(name, value))
    message = Message()
    for name, value in node.canonical_attributes.items():
        if name not in node.nondefault_attributes and (name not in layer.derived or value == layer.attributes[name]):
            continue
        if layer.kinds[name].per_axis and len(set(value)) == 1:
            message += _fields(name, value[0])
        elif name in _BY_AXIS and len(value) == 2:
            message += [*_fields(f"{_BY_AXIS[name]}_h", value[0]), *_fields(f"{_BY_AXIS[name]}_w", value[1])]
        else:
            message += _fields(name, value)
    if node.op == "DetectionOutput":
        nested = Message(field for field in message if field[0] in _SUPPRESSION)
        return Message([*message.without(*_SUPPRESSION), ("nms_param", nested)])
    return message


def shape_field(shape: tuple[Any, ...]) -> tuple[str, Message]:
    return "shape", Message(_fields("dim", shape))


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if name == "shape" and isinstance(value, tuple):
        yield shape_field(value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _fields(name, item)
    elif isinstance(value, str):  # enum values are in capitals, and are written without quotes
        yield name, Word(value) if value.isascii() and value.isidentifier() and value.isupper() else value
    else:
        yield name, Word(str(value).lower())
