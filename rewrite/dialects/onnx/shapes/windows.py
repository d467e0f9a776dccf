"""Shape functions for operators that slide over, or resample, the spatial axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewrite.dialects.onnx.operand_queries import dims, numbers, operand, shape
from rewrite.dialects.onnx.shapes.registry import shape_of
from rewrite.errors import Unknown
from rewrite.graph import sizes
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import Dim, Shape, ceil_divide


@shape_of("Conv", "ConvInteger", "QLinearConv")
def _conv(node: Node) -> tuple:
    weights = shape(node, 3 if node.op == "QLinearConv" else 1)
    data = operand(node, 0).shape  # type: ignore[union-attr]
    if data is None:
        return (None, weights[0], *[None] * len(weights[2:]))
    return (data[0], weights[0], *_windows(node, data[2:], weights[2:]))


@shape_of("MaxPool", "AveragePool", "LpPool")
def _pool(node: Node) -> tuple:
    data = shape(node)
    return (*data[:2], *_windows(node, data[2:], node.canonical_attributes["kernel_shape"]))


@shape_of("MaxPool", "AveragePool", "LpPool", before=22)
def _older_pool(node: Node) -> tuple:
    data = shape(node)
    return (*data[:2], *_windows(node, data[2:], node.canonical_attributes["kernel_shape"], is_older=True))


def _windows(node: Node, lengths: Shape, kernel: Sequence[Dim], is_older: bool = False) -> list[Dim | None]:
    """How many windows fit along each axis. None where runtimes and the specification may disagree."""
    settings, counts = node.canonical_attributes, list["Dim | None"]()
    pads = settings["pads"] or (0,) * 2 * len(lengths)
    for axis, (length, stride, dilation) in enumerate(zip(lengths, settings["strides"], settings["dilations"])):
        if settings["auto_pad"].startswith("SAME"):
            agreed = dilation == 1 and not settings.get("ceil_mode")
            counts.append(ceil_divide(length, stride) if agreed else None)
            continue
        before, after, span = pads[axis], pads[axis + len(lengths)], (kernel[axis] - 1) * dilation + 1
        room = length + before + after - span
        if isinstance(room, int) and room < 0:
            counts.append(None)
        elif settings.get("ceil_mode"):
            # A window that would start in the padding at the end is dropped. Only older opsets count it.
            every, starting_inside = ceil_divide(room, stride) + 1, ceil_divide(length + before, stride)
            if sizes.at_most(after + stride, span) or sizes.at_most(every, starting_inside):
                counts.append(every)
            else:
                counts.append(None if is_older else sizes.minimum(every, starting_inside))
        elif node.op.endswith("Pool") and stride > 1 and not sizes.at_most(0, room):
            counts.append(None)  # ONNX Runtime rounds towards zero, and so pools an input that is too short
        else:
            counts.append(room // stride + 1)
    return counts


@shape_of("ConvTranspose")
def _conv_transpose(node: Node) -> tuple:
    data, weights, settings = shape(node), shape(node, 1), node.canonical_attributes
    count = len(data) - 2
    lengths = settings["output_shape"][-count:] if settings["output_shape"] else [None] * count
    if not settings["output_shape"] and (pads := settings["pads"]):
        lengths = [
            (length - 1) * stride + (kernel - 1) * dilation + 1 + extra - pads[axis] - pads[axis + count]
            for axis, (length, kernel, stride, dilation, extra) in enumerate(
                zip(data[2:], weights[2:], settings["strides"], settings["dilations"], settings["output_padding"])
            )
        ]
    return (data[0], weights[1] * settings["group"], *lengths)


@shape_of("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(node: Node) -> Shape:
    data = shape(node)
    return (*data[:2], *[1] * len(data[2:]))


@shape_of("DepthToSpace", "SpaceToDepth")
def _blocks(node: Node) -> Shape:
    (batch, depth, height, width), block = shape(node), node.canonical_attributes["blocksize"]
    if node.op == "DepthToSpace":
        return batch, depth // block**2, height * block, width * block
    return batch, depth * block**2, height // block, width // block


@shape_of("Resize", "Upsample")
def _resize(node: Node) -> tuple:
    result: list[Any] = list(shape(node))
    axes = node.canonical_attributes.get("axes") or range(len(result))
    cropped = node.canonical_attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    try:
        if operand(node, 3):
            lengths = dims(node, 3)
            if node.canonical_attributes["keep_aspect_ratio_policy"] != "stretch":
                raise Unknown
        elif cropped:
            raise Unknown
        else:
            scales = numbers(node, 1 if node.op == "Upsample" else 2)
            lengths = [_scaled(result[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    except Unknown:
        lengths = [None] * len(axes)  # type: ignore[list-item]
    for axis, length in zip(axes, lengths):
        result[axis] = length
    return tuple(result)


def _scaled(length: Dim, scale: float) -> Any:
    if isinstance(length, int):
        single = int(np.float32(length) * np.float32(scale))
        return single if single == int(length * scale) else None  # runtimes differ in precision
    return length * int(scale) if scale.is_integer() else None


@shape_of("STFT")
def _stft(node: Node) -> tuple:
    (batch, samples, *_), (hop,) = shape(node), numbers(node, 1)
    (frame,) = shape(node, 2) if operand(node, 2) else dims(node, 3)
    bins = frame // 2 + 1 if node.canonical_attributes["onesided"] else frame
    return batch, (samples - frame) // hop + 1, bins, 2


@shape_of("DFT")
def _dft(node: Node) -> tuple:
    result, settings = list(shape(node)), node.canonical_attributes
    (axis,) = numbers(node, 2) if operand(node, 2) else (-2,)
    gives_real = settings["onesided"] and settings["inverse"]
    (length,) = dims(node, 1) if operand(node, 1) else (2 * (result[axis] - 1) if gives_real else result[axis],)
    result[axis] = length // 2 + 1 if settings["onesided"] and not gives_real else length
    return (*result[:-1], 1 if gives_real else 2)


@shape_of("DeformConv")
def _deform_conv(node: Node) -> tuple:
    return (shape(node)[0], shape(node, 1)[0], *shape(node, 2)[2:])
