"""The Caffe dialect, in the TEST phase."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rewrite.dialects.base import Type, refine_type
from rewrite.dialects.caffe.layers import DEPTHWISE, FIRST_BLOB, LAYERS
from rewrite.dialects.caffe.typed_dialect import Expected, TypedDialect, filter_channels, shape_of, size_of
from rewrite.errors import Declined
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor


class Unfilled(NamedTuple):
    """The source of a blob that the caffemodel lacks, or has in a shape that may not be the layer's.

    Inference finds its shape.
    """

    filler: str | None  # None if the layer names none and has no useful default
    value: float = 0.0
    stored: Tensor | None = None  # its numbers, if only their shape is in doubt


def is_blob(value: Value | None) -> bool:
    return value is not None and (value.tensor is not None or isinstance(value.source, Unfilled))


class CaffeDialect(TypedDialect):
    """Caffe's layers. Every blob is float32."""

    name = "caffe"
    identity = "Split"
    table = LAYERS

    def amend(self, name: str, defaults: Mapping[str, Any]) -> None:
        """A declaration may take `nms_param` as a whole. Patterns then need not mention the fields in it."""
        super().amend(name, defaults)
        if "nms_param" in defaults:
            known = self.table[name]
            self.table = {**self.table, name: replace(known, derived=known.derived | {"nms_threshold", "top_k"})}

    def is_worth_folding(self, node: Node) -> bool:
        """Folding a Parameter layer gains nothing, since a constant bottom is written as one again."""
        return node.op != "Parameter"

    def operand_type(self, op: str, slot: int, known: Sequence[str | None], natural: str) -> str:
        return "float32"

    def is_elementwise(self, node: Node) -> bool:
        return node.op in ("BatchNorm", "Scale", "Bias", "ReLU", "PReLU", "Eltwise", "Dropout")

    def derive(self, node: Node) -> dict[str, Any]:
        if node.op not in FIRST_BLOB:
            return {}
        found: dict[str, Any] = {"bias_term": len(node.inputs) > 2}
        shape = shape_of(node, FIRST_BLOB[node.op])
        if shape is not None:
            found |= {"num_axes": len(shape), "channel_shared": not shape}
        if shape is not None and sizes.is_static(shape):
            found |= {"shape": shape, "kernel_size": shape[2:]}
            if len(shape) > 1:
                by_column = node.op in ("Deconvolution", "Embed") or node.attributes.get("transpose")
                outputs = shape[1] * node.attributes.get("group", 1) if by_column else shape[0]
                found |= {"num_output": outputs // 4 if node.op == "LSTM" else outputs, "input_dim": shape[0]}
        return {name: found[name] for name in LAYERS[node.op].derived if name in found}

    def weight_shapes(self, node: Node) -> Expected:
        if node.op not in FIRST_BLOB:
            return {}
        settings, data = node.canonical_attributes, shape_of(node, 0)
        outputs, axis = settings.get("num_output"), settings.get("axis", 1)
        channels = size_of(node, 0, axis)
        match node.op:
            case "Convolution" | "Deconvolution" if settings["kernel_size"] and axis == 1:
                ends = filter_channels(channels, outputs, settings["group"], node.op == "Deconvolution")
                return {1: (*ends, *settings["kernel_size"]), 2: (outputs,)}
            case op if op in DEPTHWISE and settings["kernel_size"] and axis == 1:  # `group` may be left out
                return {
                    1: (outputs, 1 if settings["group"] == channels else None, *settings["kernel_size"]),
                    2: (outputs,),
                }
            case "InnerProduct":
                inputs = None if data is None else sizes.product(data[axis:])
                return {1: (inputs, outputs) if settings["transpose"] else (outputs, inputs), 2: (outputs,)}
            case "LSTM" | "RNN" if outputs:
                gates = outputs * (4 if node.op == "LSTM" else 1)
                inputs = None if data is None else sizes.product(data[2:])
                return {2: (gates, inputs), 3: (gates,), 4: (gates, outputs), 5: (outputs, outputs), 6: (outputs,)}
            case "Embed":
                return {1: (settings["input_dim"], outputs), 2: (outputs,)}
            case "BatchNorm":
                return {1: (channels,), 2: (channels,), 3: (1,)}
            case "PReLU" | "Normalize":
                return {1: () if settings["channel_shared"] else (channels,)}
            case "Scale" | "Bias" if data is not None and ("num_axes" in node.attributes or shape_of(node, 1)):
                covered = data[axis:] if settings["num_axes"] < 0 else data[axis : axis + settings["num_axes"]]
                return {1: covered, 2: covered}
            case "Parameter":
                return {0: settings["shape"]}
        return {}

    def infer(self, node: Node) -> Sequence[Type]:
        unfilled = {slot: v for slot, v in enumerate(node.inputs) if v and isinstance(v.source, Unfilled)}
        if unfilled and self.is_understood(node):
            for slot, shape in self.weight_shapes(node).items():
                if slot in unfilled and not unfilled[slot].tensor:
                    refine_type(unfilled[slot], None, shape)
        types = super().infer(node) or [Type()] * len(node.outputs)
        return [found._replace(dtype="float32") for found in types]  # as every blob is

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        node = super().build(op, operands, attributes, outputs)
        if op in FIRST_BLOB and not all(map(is_blob, node.inputs[2 if op in ("Scale", "Bias") else FIRST_BLOB[op] :])):
            raise Declined(f"the blobs of {op} must be constants")
        if op == "Eltwise":
            shapes = [value.shape for value in node.reads() if value.shape is not None]
            if len(node.inputs) < 2 or any(sizes.shapes_differ(shape, shapes[0]) for shape in shapes):
                raise Declined("Eltwise takes two or more bottoms of one shape; Scale and Bias broadcast")
        if (
            op == "Pooling"
            and bool(node.canonical_attributes["kernel_size"]) == node.canonical_attributes["global_pooling"]
        ):
            raise Declined("Pooling needs either kernel_size or global_pooling")
        return node
