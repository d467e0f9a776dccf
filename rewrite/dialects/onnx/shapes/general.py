"""Shape functions for element-wise operators, generators, reductions, products and control flow."""

from rewrite.dialects.onnx import schemas
from rewrite.dialects.onnx.operand_queries import dims, dims_or_unknown, einsum_sizes, numbers, operand, shape
from rewrite.dialects.onnx.shapes.registry import shape_of
from rewrite.errors import Unknown
from rewrite.graph import sizes
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import Shape, broadcast_shapes, ceil_divide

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
    return broadcast_shapes([shape(node, slot) for slot in range(len(node.canonical_inputs))])


@shape_of("Shape")
def _shape(node: Node) -> tuple:
    return (
        (None,)
        if node.canonical_attributes["end"] is None
        else (len(shape(node)[node.canonical_attributes["start"] : node.canonical_attributes["end"]]),)
    )


@shape_of("Size")
def _scalar(node: Node) -> Shape:
    return ()


@shape_of("ConstantOfShape")
def _constant_of_shape(node: Node) -> tuple:
    return tuple(dims_or_unknown(node, 0))


@shape_of("Expand")
def _expand(node: Node) -> tuple:
    data, target = shape(node), dims_or_unknown(node, 1)
    if None not in target:
        return broadcast_shapes([data, tuple(target)])
    kept = [size if isinstance(size, int) and size != 1 else None for size in data]
    extra = len(data) - len(target)
    return (*data[:extra], *kept[extra:]) if extra > 0 else (*[None] * -extra, *kept)


@shape_of("Tile")
def _tile(node: Node) -> tuple:
    return tuple(None if times is None else size * times for size, times in zip(shape(node), dims_or_unknown(node, 1)))


@shape_of("Range")
def _range(node: Node) -> tuple:
    try:
        (start,), (limit,), (step,) = dims(node, 0), dims(node, 1), numbers(node, 2)
    except Unknown:
        return (None,)
    if isinstance(step, float):
        count = (limit - start) / step  # type: ignore[operator]
        return (max(int(count), 0),) if count.is_integer() else (None,)
    return (sizes.maximum(ceil_divide((limit - start) * (1 if step > 0 else -1), abs(step)), 0),)


@shape_of(*schemas.REDUCTIONS, "ArgMax", "ArgMin")
def _reduce(node: Node) -> tuple:
    data, keep = shape(node), node.canonical_attributes["keepdims"] == 1
    if node.op.startswith("Arg"):
        axes = [node.canonical_attributes["axis"]]
    else:
        try:
            axes = numbers(node, 1) if operand(node, 1) else []
        except Unknown:
            if keep:
                return (None,) * len(data)
            raise
    if not all(-len(data) <= axis < len(data) for axis in axes):
        raise IndexError("no such axis")
    return tuple(1 if axis in axes else size for axis, size in enumerate(data) if keep or axis not in axes)


@shape_of("MatMul", "MatMulInteger")
def _matmul(node: Node) -> Shape:
    left, right = shape(node, 0), shape(node, 1)
    return (*broadcast_shapes([left[:-2], right[:-2]]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@shape_of("Einsum")
def _einsum(node: Node) -> tuple:
    """Broadcast the sizes of each letter.

    ONNX's inference takes a letter's first size and would refuse a model that declares another, so a letter on which
    the two could disagree stays unknown.
    """
    _, arrow, result = node.canonical_attributes["equation"].replace(" ", "").replace("...", ".").partition("->")
    found = einsum_sizes(node)
    if not arrow:
        result = sorted(letter for letter, places in found.items() if letter == "." or len(places) == 1)
    disputed = {letter for letter, shapes in found.items() if 1 in shapes[0] and len(set(shapes)) > 1}
    return tuple(None if letter in disputed else size for letter in result for size in broadcast_shapes(found[letter]))


@shape_of("Gemm")
def _gemm(node: Node) -> tuple:
    left, settings = shape(node), node.canonical_attributes
    rows = (*left[:-2], left[-1]) if settings["transA"] and len(left) > 1 else left[:-1]
    right = operand(node, 1).shape or (None, None)  # type: ignore[union-attr]
    return (*rows, right[0] if settings["transB"] else right[1])


@shape_of("Gemm", before=29)
def _gemm_of_matrices(node: Node) -> tuple:
    left, right = (value.shape or (None, None) for value in node.canonical_inputs[:2] if value)
    return left[node.canonical_attributes["transA"] != 0], right[node.canonical_attributes["transB"] == 0]


@shape_of("Attention")
def _attention(node: Node) -> list[Shape]:
    query, value = shape(node), shape(node, 2)
    width = (
        value[-1]
        if len(query) == 4
        else value[-1] // node.canonical_attributes["kv_num_heads"] * node.canonical_attributes["q_num_heads"]
    )
    results = [(*query[:-1], width)]
    if operand(node, 4):
        length = shape(node, 4)[2] + shape(node, 1)[-2]
        results += [(*past[:2], length, past[3]) for past in (shape(node, 4), shape(node, 5))]
    return results


@shape_of("If")
def _if(node: Node) -> list[tuple | None]:
    pairs = zip(node.bodies["then_branch"].outputs, node.bodies["else_branch"].outputs)
    return [
        tuple(m if m == n else None for m, n in zip(a.shape, b.shape))
        if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape)
        else None
        for a, b in pairs
    ]
