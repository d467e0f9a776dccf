"""Shape functions for operators that rearrange elements."""

from typing import Any

from rewrite.dialects.onnx.operand_queries import dims, dims_or_unknown, numbers, operand, shape
from rewrite.dialects.onnx.shapes.registry import shape_of
from rewrite.errors import Unknown
from rewrite.graph import sizes
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import LARGEST, Dim, Shape, ceil_divide, product


@shape_of("Transpose")
def _transpose(node: Node) -> tuple:
    data, perm = operand(node, 0).shape, node.canonical_attributes["perm"]  # type: ignore[union-attr]
    return tuple(None if data is None else data[axis] for axis in perm)


@shape_of("Flatten")
def _flatten(node: Node) -> tuple:
    data, axis = operand(node, 0).shape, node.canonical_attributes["axis"]  # type: ignore[union-attr]
    return (None, None) if data is None else (product(data[:axis]), product(data[axis:]))


@shape_of("Squeeze")
def _squeeze(node: Node) -> Shape:
    axes, data = numbers(node, 1), shape(node)
    if not axes and any(sizes.equal(size, 1) is not False for size in data):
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
    data, target = operand(node, 0).shape, dims_or_unknown(node, 1)  # type: ignore[union-attr]
    copies = not node.canonical_attributes["allowzero"]
    if data is None:
        least = 1 if copies else 0  # a 0 would copy the input's size
        return tuple(size if size is not None and sizes.bounds(size)[0] >= least else None for size in target)
    target = [data[axis] if size == 0 and copies else size for axis, size in enumerate(target)]
    total = product(data)
    if None not in target and -1 not in target and product(target) == total:
        return tuple(target)
    result = [size if size is not None and _is_taken_literally(size, data, axis, copies) else None
              for axis, size in enumerate(target)]  # fmt: skip
    if result.count(None) > 1:
        for axis, size in enumerate(target):
            if result[axis] is None and size is not None and sizes.bounds(size)[0] == 0:
                result[axis] = sizes.first_nonzero(size, data[axis])
    if result.count(None) == 1:
        gap, rest = result.index(None), product(size for size in result if size is not None)
        if rest != 0 and (target[gap] == -1 or isinstance(rest, int)):
            result[gap] = total // rest
    return tuple(result)


def _is_taken_literally(size: Dim, data: Shape, axis: int, copies: bool) -> bool:
    """Whether a size in Reshape's target is the result's size. A computed one may be -1, or a 0 that copies."""
    if sizes.bounds(size)[0] < 0 and size not in data:
        return False
    return not copies or axis >= len(data) or sizes.zero_implies_zero(size, data[axis])


@shape_of("Concat")
def _concat(node: Node) -> tuple:
    axis, parts = node.canonical_attributes["axis"], [shape(node, slot) for slot in range(len(node.canonical_inputs))]
    result = [next((size for size in column if isinstance(size, int)), column[0]) for column in zip(*parts)]
    result[axis] = sum(part[axis] for part in parts)
    return tuple(result)


@shape_of("Split")
def _split(node: Node) -> list[tuple]:
    data, axis, count = shape(node), node.canonical_attributes["axis"], len(node.outputs)
    if operand(node, 1):
        lengths = dims_or_unknown(node, 1)
    else:
        part = ceil_divide(data[axis], count)
        lengths = [part] * (count - 1) + [data[axis] - part * (count - 1)]
    return [(*data[:axis], length, *data[axis + 1 :]) for length in lengths]


@shape_of("Slice")
def _slice(node: Node) -> tuple:
    result: list[Any] = list(shape(node))
    try:
        cuts = zip(numbers(node, 3), dims_or_unknown(node, 1), dims_or_unknown(node, 2), dims_or_unknown(node, 4))
    except Unknown:
        return (None,) * len(result)
    for axis, start, end, step in cuts:
        result[axis] = _slice_length(result[axis], start, end, step)
    return tuple(result)


def slice_bounds(length: int, start: int, end: int, step: int) -> slice:
    """The Python slice for ONNX's Slice. They differ in that ONNX clamps a backward slice's start to element 0."""
    if step < 0 and end >= LARGEST:
        raise Unknown  # ONNX Runtime slices to the front, while the specification gives an empty result
    return slice(start if step > 0 else max(start, -length), end, step)


def _slice_length(length: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> Dim | None:
    if start is None or end is None or not isinstance(step, int):
        return None
    if isinstance(length, int) and isinstance(start, int) and isinstance(end, int):
        return len(range(length)[slice_bounds(length, start, end, step)])
    if step < 0:
        whole = start == -1 and sizes.at_most(end, -LARGEST)
        return ceil_divide(length, -step) if whole else None
    first, last = _position(start, length), _position(end, length)
    if first is None or last is None:
        return None
    return ceil_divide(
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
    data, axis = shape(node), node.canonical_attributes["axis"]
    return (*data[:axis], *shape(node, 1), *data[axis + 1 :])


@shape_of("GatherElements")
def _gather_elements(node: Node) -> Shape:
    return shape(node, 1)


@shape_of("GatherND")
def _gather_nd(node: Node) -> Shape:
    *leading, depth = shape(node, 1)
    return (*leading, *shape(node)[node.canonical_attributes["batch_dims"] + depth :])
