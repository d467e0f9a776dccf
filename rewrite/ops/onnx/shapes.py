"""The shape of each operator's results, in symbolic sizes. None in a shape is a size that is not known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewrite.errors import Unknown
from rewrite.graph import sizes
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import LARGEST, Dim, Shape, broadcast_shapes, product
from rewrite.ops.onnx import schemas
from rewrite.ops.onnx.known import dims, dims_or_gaps, numbers, operand, shape

# A function gives the shape of every output as one tuple, or of each output as a list of tuples.
SHAPES: dict[str, Callable[[Node], Any]] = {}


def shape_of(*ops: str) -> Callable[[Callable[[Node], Any]], None]:
    return lambda function: SHAPES.update(dict.fromkeys(ops, function))


shape_of(
    *schemas.UNARY_ELEMENTWISE,
    *("Identity", "Clip", "CastLike", "Dropout", "Softmax", "LogSoftmax", "Hardmax", "CumSum", "Trilu", "PRelu"),
    *("InstanceNormalization", "GroupNormalization", "RMSNormalization", "LpNormalization", "LRN", "Swish"),
    *("ScatterND", "ScatterElements", "Scatter", "QuantizeLinear", "DequantizeLinear", "RotaryEmbedding"),
    *("RandomNormalLike", "RandomUniformLike", "Bernoulli", "ReverseSequence", "EyeLike"),
)(shape)


@shape_of("BatchNormalization", "LayerNormalization")
def _first_output_alone(node: Node) -> list[Shape]:
    return [shape(node)]


@shape_of("DynamicQuantizeLinear")
def _dynamic_quantize(node: Node) -> list[Shape | None]:
    return [operand(node, 0).shape, (), ()]  # type: ignore[union-attr]


@shape_of(*schemas.BINARY_ELEMENTWISE, *schemas.VARIADIC_ELEMENTWISE, "Where")
def _broadcast(node: Node) -> Shape:
    return broadcast_shapes([shape(node, slot) for slot in range(len(node.operands))])


@shape_of("Shape")
def _shape(node: Node) -> tuple:
    return (
        (None,) if node.settings["end"] is None else (len(shape(node)[node.settings["start"] : node.settings["end"]]),)
    )


@shape_of("Size")
def _scalar(node: Node) -> Shape:
    return ()


@shape_of("ConstantOfShape")
def _constant_of_shape(node: Node) -> tuple:
    return tuple(dims_or_gaps(node, 0))


@shape_of("Expand")
def _expand(node: Node) -> tuple:
    data, target = shape(node), dims_or_gaps(node, 1)
    if None not in target:
        return broadcast_shapes([data, tuple(target)])
    kept = [size if isinstance(size, int) and size != 1 else None for size in data]
    extra = len(data) - len(target)
    return (*data[:extra], *kept[extra:]) if extra > 0 else (*[None] * -extra, *kept)


@shape_of("Tile")
def _tile(node: Node) -> tuple:
    return tuple(None if times is None else size * times for size, times in zip(shape(node), dims_or_gaps(node, 1)))


@shape_of("Range")
def _range(node: Node) -> tuple:
    try:
        (start,), (limit,), (step,) = dims(node, 0), dims(node, 1), numbers(node, 2)
    except Unknown:
        return (None,)
    if isinstance(step, float):
        count = (limit - start) / step  # type: ignore[operator]
        return (max(int(count), 0),) if count.is_integer() else (None,)
    return (sizes.maximum(_ceil_divide((limit - start) * (1 if step > 0 else -1), abs(step)), 0),)


@shape_of("Transpose")
def _transpose(node: Node) -> tuple:
    data, perm = operand(node, 0).shape, node.settings["perm"]  # type: ignore[union-attr]
    return tuple(None if data is None else data[axis] for axis in perm)


@shape_of("Flatten")
def _flatten(node: Node) -> tuple:
    data, axis = operand(node, 0).shape, node.settings["axis"]  # type: ignore[union-attr]
    return (None, None) if data is None else (product(data[:axis]), product(data[axis:]))


@shape_of("Squeeze")
def _squeeze(node: Node) -> Shape:
    axes, data = numbers(node, 1), shape(node)
    if not axes and operand(node, 1) in node.inputs and any(sizes.equal(size, 1) is not False for size in data):
        raise Unknown  # runtimes differ on an empty list
    return tuple(size for axis, size in enumerate(data) if axis not in axes)


@shape_of("Unsqueeze")
def _unsqueeze(node: Node) -> Shape:
    result = list(shape(node))
    for axis in sorted(numbers(node, 1)):
        result.insert(axis, 1)
    return tuple(result)


@shape_of("Reshape")
def _reshape(node: Node) -> tuple:
    data, target = operand(node, 0).shape, dims_or_gaps(node, 1)  # type: ignore[union-attr]
    copies = not node.settings["allowzero"]
    if data is None:
        return tuple(size if size is not None and sizes.bounds(size)[0] >= copies else None for size in target)
    target = [data[axis] if size == 0 and copies else size for axis, size in enumerate(target)]
    total = product(data)
    if None not in target and -1 not in target and product(target) == total:
        return tuple(target)
    result = [size if size is not None and _is_taken_literally(size, data, axis, copies) else None
              for axis, size in enumerate(target)]  # fmt: skip
    if result.count(None) == 1:
        gap, rest = result.index(None), product(size for size in result if size is not None)
        if rest != 0 and (target[gap] == -1 or isinstance(rest, int)):
            result[gap] = total // rest
    return tuple(result)


def _is_taken_literally(size: Dim, data: Shape, axis: int, copies: bool) -> bool:
    """A computed size may turn out to be -1, or a 0 that copies the input's."""
    if sizes.bounds(size)[0] < 0 and size not in data:
        return False
    return not copies or axis >= len(data) or sizes.zero_implies_zero(size, data[axis])


@shape_of("Concat")
def _concat(node: Node) -> tuple:
    axis, parts = node.settings["axis"], [shape(node, slot) for slot in range(len(node.operands))]
    result = [next((size for size in column if isinstance(size, int)), column[0]) for column in zip(*parts)]
    result[axis] = sum(part[axis] for part in parts)
    return tuple(result)


@shape_of("Split")
def _split(node: Node) -> list[tuple]:
    data, axis, count = shape(node), node.settings["axis"], len(node.outputs)
    if operand(node, 1):
        lengths = dims_or_gaps(node, 1)
    else:
        part = _ceil_divide(data[axis], count)
        lengths = [part] * (count - 1) + [data[axis] - part * (count - 1)]
    return [(*data[:axis], length, *data[axis + 1 :]) for length in lengths]


@shape_of("Slice")
def _slice(node: Node) -> tuple:
    result: list[Any] = list(shape(node))
    try:
        cuts = zip(numbers(node, 3), dims_or_gaps(node, 1), dims_or_gaps(node, 2), dims_or_gaps(node, 4))
    except Unknown:
        return (None,) * len(result)
    for axis, start, end, step in cuts:
        result[axis] = _slice_length(result[axis], start, end, step)
    return tuple(result)


def slice_bounds(length: int, start: int, end: int, step: int) -> slice:
    """As Python's, except that going backwards ONNX clamps the start to the first element."""
    if step < 0 and end >= LARGEST:
        raise Unknown  # ONNX Runtime runs to the front, and the specification takes nothing
    return slice(start if step > 0 else max(start, -length), end, step)


def _slice_length(length: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> Dim | None:
    if start is None or end is None or not isinstance(step, int):
        return None
    if isinstance(length, int) and isinstance(start, int) and isinstance(end, int):
        return len(range(length)[slice_bounds(length, start, end, step)])
    if step < 0:
        whole = start == -1 and sizes.at_most(end, -LARGEST)
        return _ceil_divide(length, -step) if whole else None
    first, last = _position(start, length), _position(end, length)
    if first is None or last is None:
        return None
    return _ceil_divide(
        last - first if first == 0 or sizes.at_most(first, last) else sizes.maximum(last - first, 0), step
    )


def _position(index: Dim, length: Dim) -> Dim | None:
    low, high = sizes.bounds(index)
    if low >= LARGEST or index == length:
        return length
    if low >= 0 or sizes.at_most(length, 2 * index + 1):  # no length is negative
        return sizes.minimum(index, length)
    if high < 0 or (high == 0 and sizes.zero_implies_zero(-index, length)):
        return 0 if high <= -LARGEST else sizes.maximum(length + index, 0)
    return None


@shape_of("Pad")
def _pad(node: Node) -> tuple:
    result: list[Any] = list(shape(node))
    try:
        axes = numbers(node, 3) if operand(node, 3) else range(len(result))
        pads = dims(node, 1)
    except Unknown:
        return (None,) * len(result)
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        result[axis] += before + after
    return tuple(result)


@shape_of("Gather")
def _gather(node: Node) -> Shape:
    data, axis = shape(node), node.settings["axis"]
    return (*data[:axis], *shape(node, 1), *data[axis + 1 :])


@shape_of("GatherElements")
def _gather_elements(node: Node) -> Shape:
    return shape(node, 1)


@shape_of("GatherND")
def _gather_nd(node: Node) -> Shape:
    *leading, depth = shape(node, 1)
    return (*leading, *shape(node)[node.settings["batch_dims"] + depth :])


@shape_of(*schemas.REDUCTIONS, "ArgMax", "ArgMin")
def _reduce(node: Node) -> tuple:
    data, keep = shape(node), node.settings["keepdims"]
    if node.op.startswith("Arg"):
        axes = [node.settings["axis"]]
    else:
        try:
            axes = numbers(node, 1) if operand(node, 1) else []
        except Unknown:
            if keep:
                return (None,) * len(data)
            raise
    return tuple(1 if axis in axes else size for axis, size in enumerate(data) if keep or axis not in axes)


@shape_of("MatMul", "MatMulInteger")
def _matmul(node: Node) -> Shape:
    left, right = shape(node, 0), shape(node, 1)
    return (*broadcast_shapes([left[:-2], right[:-2]]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@shape_of("Gemm")
def _gemm(node: Node) -> tuple:
    left, right = (value.shape or (None, None) for value in node.operands[:2] if value)
    return left[bool(node.settings["transA"])], right[not node.settings["transB"]]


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
    return (*data[:2], *_windows(node, data[2:], node.settings["kernel_shape"]))


def _windows(node: Node, lengths: Shape, kernel: Sequence[Dim]) -> list[Dim | None]:
    settings, counts = node.settings, list["Dim | None"]()
    pads = settings["pads"] or (0,) * 2 * len(lengths)
    for axis, (length, stride, dilation) in enumerate(zip(lengths, settings["strides"], settings["dilations"])):
        if settings["auto_pad"].startswith("SAME"):
            agreed = dilation == 1 and not settings.get("ceil_mode")
            counts.append(_ceil_divide(length, stride) if agreed else None)
            continue
        room = length + pads[axis] + pads[axis + len(lengths)] - (kernel[axis] - 1) * dilation - 1
        if isinstance(room, int) and room < 0:
            counts.append(None)
        elif settings.get("ceil_mode"):  # but no window starts in the padding at the end
            counts.append(sizes.minimum(_ceil_divide(room, stride) + 1, _ceil_divide(length + pads[axis], stride)))
        else:
            counts.append(room // stride + 1)
    return counts


@shape_of("ConvTranspose")
def _conv_transpose(node: Node) -> tuple:
    data, weights, settings = shape(node), shape(node, 1), node.settings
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
    (batch, depth, height, width), block = shape(node), node.settings["blocksize"]
    if node.op == "DepthToSpace":
        return batch, depth // block**2, height * block, width * block
    return batch, depth * block**2, height // block, width // block


@shape_of("Resize", "Upsample")
def _resize(node: Node) -> tuple:
    result: list[Any] = list(shape(node))
    axes = node.settings.get("axes") or range(len(result))
    cropped = node.settings.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    try:
        if operand(node, 3):
            lengths = dims(node, 3)
            if node.settings["keep_aspect_ratio_policy"] != "stretch":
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


@shape_of("Attention")
def _attention(node: Node) -> list[Shape]:
    query, value = shape(node), shape(node, 2)
    width = value[-1] if len(query) == 4 else value[-1] // node.settings["kv_num_heads"] * node.settings["q_num_heads"]
    return [(*query[:-1], width)]


@shape_of("If")
def _if(node: Node) -> list[tuple | None]:
    pairs = zip(node.bodies["then_branch"].outputs, node.bodies["else_branch"].outputs)
    return [
        tuple(m if m == n else None for m, n in zip(a.shape, b.shape))
        if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape)
        else None
        for a, b in pairs
    ]


def _ceil_divide(size: Dim, divisor: int) -> Dim:
    return (size + divisor - 1) // divisor
