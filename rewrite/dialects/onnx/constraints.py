"""The sizes that each operator needs to agree in order to run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod

from rewrite.dialects.base import SizeConstraint
from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.operand_queries import dims, einsum_sizes, numbers, operand, shape
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import Shape, summands

Constraints = Iterator[SizeConstraint]


def size_constraints(node: Node) -> list[SizeConstraint]:
    """The node's constraints that do not hold by themselves, as far as its operands' shapes are known."""
    found = []
    if (constraints_of := _CONSTRAINTS.get(node.op)) and not node.opaque:
        try:
            for constraint in constraints_of(node):
                if constraint.left != constraint.right:
                    found.append(constraint)
        except INVALID:
            pass
    return found


def _known_shapes(node: Node) -> list[Shape]:
    return [value.shape for value in node.canonical_inputs if value and value.shape]


def _equal(left: Shape, right: Shape) -> Constraints:
    return map(SizeConstraint, left, right)


def _broadcast(shapes: Sequence[Shape]) -> Constraints:
    """On each axis, the first size that is not 1 is paired with each later one."""
    if len(set(shapes)) > 1:
        for axis in range(-max(map(len, shapes)), 0):
            column = [each[axis] for each in shapes if len(each) >= -axis and each[axis] != 1]
            yield from (SizeConstraint(column[0], size, may_broadcast=True) for size in column[1:])


def _elementwise(node: Node) -> Constraints:
    return _broadcast(_known_shapes(node))


def _expand(node: Node) -> Constraints:
    """Only sums such as past + sequence count. A plain size is often 1, as that is what an Expand is for."""
    return (each for each in _broadcast([shape(node), tuple(dims(node, 1))]) if len(summands(each.left)) > 1)


def _matmul(node: Node) -> Constraints:
    left, right = shape(node, 0), shape(node, 1)
    yield SizeConstraint(left[-1], right[-2:][0])
    yield from _broadcast([left[:-2], right[:-2]])


def _gemm(node: Node) -> Constraints:
    settings = node.canonical_attributes
    yield SizeConstraint(shape(node, 0)[-2 if settings["transA"] else -1], shape(node, 1)[settings["transB"] != 0])
    if node.outputs[0].shape:
        yield from _broadcast([node.outputs[0].shape, shape(node, 2)])


def _einsum(node: Node) -> Constraints:
    for shapes in einsum_sizes(node).values():
        yield from _broadcast(shapes)


def _concat(node: Node) -> Constraints:
    axis, (first, *others) = node.canonical_attributes["axis"], _known_shapes(node)
    for other in others:
        if 0 not in (*first, *other):  # some runtimes skip an empty part
            yield SizeConstraint(len(first), len(other))
            yield from _equal(first[:axis] + first[axis + 1 :], other[:axis] + other[axis + 1 :])


def _split(node: Node) -> Constraints:
    yield SizeConstraint(shape(node)[node.canonical_attributes["axis"]], sum(dims(node, 1)))


def _squeeze(node: Node) -> Constraints:
    return (SizeConstraint(shape(node)[axis], 1) for axis in numbers(node, 1))


def _transpose(node: Node) -> Constraints:
    yield SizeConstraint(len(shape(node)), len(node.canonical_attributes["perm"]))


def _reshape(node: Node) -> Constraints:
    target = dims(node, 1)
    if not any(isinstance(size, int) and size <= 0 for size in target) and shape(node) and node.outputs[0].shape:
        yield SizeConstraint(prod(shape(node)), prod(node.outputs[0].shape))


def _conv(node: Node) -> Constraints:
    yield SizeConstraint(shape(node, 0)[1], shape(node, 1)[1] * node.canonical_attributes["group"])


def _one_weight_per_channel(node: Node) -> Constraints:
    yield SizeConstraint(shape(node, 0)[1], shape(node, 1)[0])


def _attention(node: Node) -> Constraints:
    query, key, value = shape(node, 0), shape(node, 1), shape(node, 2)
    yield SizeConstraint(query[0], key[0])
    yield from _equal((key[0], key[-2]), (value[0], value[-2]))
    for past in (shape(node, slot) for slot in (4, 5) if operand(node, slot)):
        yield SizeConstraint(query[0], past[0])
        yield SizeConstraint(shape(node, 4)[-2], past[-2])
    # The mask's last axis is left out, as it may be shorter than the keys.
    yield from _broadcast([(query[0], 1, query[-2]), shape(node, 3)[:-1]])


def _for(ops: Iterable[str], function: Callable[[Node], Constraints]) -> dict[str, Callable[[Node], Constraints]]:
    return dict.fromkeys(ops, function)


_CONSTRAINTS = {
    **_for((*schemas.BINARY_ELEMENTWISE, *schemas.VARIADIC_ELEMENTWISE, "Where", "PRelu"), _elementwise),
    **_for(("MatMul", "MatMulInteger"), _matmul),
    **_for(("ConvTranspose", "BatchNormalization", "InstanceNormalization"), _one_weight_per_channel),
    "Attention": _attention,
    "Concat": _concat,
    "Conv": _conv,
    "Einsum": _einsum,
    "Expand": _expand,
    "Gemm": _gemm,
    "Reshape": _reshape,
    "Split": _split,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
}
