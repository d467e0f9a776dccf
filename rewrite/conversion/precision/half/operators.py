"""The kinds of operator that matter to half precision."""

from rewrite.dialects.onnx.kernels import MOVES
from rewrite.graph.nodes import Node, Value

# Linear in each of their first two operands. A third is a bias.
LINEAR = frozenset({"MatMul", "Gemm", "Conv", "ConvTranspose", "com.microsoft.FusedMatMul"})
# The slot of each one's additive mask.
ATTENTIONS = {
    "Attention": 3,
    "com.microsoft.Attention": 5,
    "com.microsoft.MultiHeadAttention": 5,
    "com.microsoft.GroupQueryAttention": 10,
}
# These do nearly all of a model's work.
PRODUCTS = frozenset({*LINEAR, *ATTENTIONS, "Einsum", "LSTM", "GRU", "RNN", "DeformConv", "com.microsoft.FusedConv"})
# The slot of each one's scale. What follows that is an offset.
NORMALIZATIONS = {
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"), 1),
    **dict.fromkeys(("InstanceNormalization", "GroupNormalization", "BatchNormalization"), 1),
    **dict.fromkeys(("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"), 2),
    "com.microsoft.EmbedLayerNormalization": 5,
}
# Their results are at most about 1, whatever they are given.
SQUASHING = frozenset({
    *("Softmax", "Hardmax", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Softsign", "Sign", "Sin", "Cos", "Atan"),
    *("LSTM", "GRU", "LpNormalization"),
})  # fmt: skip
SHAPE_READERS = frozenset({"Shape", "Size"})

_WIDEST_OUTER_PRODUCT = 4
_LONGEST_EPILOGUE = 8  # nodes


def is_product(node: Node) -> bool:
    """Whether it is worth half precision by itself. An outer product, as of positions and frequencies, is not."""
    shape = node.reads()[0].shape if node.op == "MatMul" else None
    is_outer = shape and isinstance(shape[-1], int) and shape[-1] <= _WIDEST_OUTER_PRODUCT and not _has_weights(node)
    return node.op in PRODUCTS and not is_outer


def _has_weights(node: Node) -> bool:
    return any(value.tensor and len(value.tensor.shape) == 2 and min(value.tensor.shape) > 1 for value in node.reads())


def projection(node: Node) -> Node | None:
    """The product that it is, or whose result it only rearranges or adds a bias to."""
    for _ in range(_LONGEST_EPILOGUE):
        variables = [value for value in floats(node) if not value.tensor]
        if not ((node.op in MOVES or node.op == "Add") and len(variables) == 1 and variables[0].producer):
            break
        node = variables[0].producer
    return node if is_product(node) else None


def keeps_units(node: Node) -> bool:
    """Whether its results grow with its operands."""
    return node.op not in NORMALIZATIONS and node.op not in SQUASHING


def mask_of(node: Node) -> Value | None:
    """The additive mask of a fused attention."""
    slot = ATTENTIONS.get(node.op)
    return node.inputs[slot] if slot and slot < len(node.inputs) else None


def floats(node: Node) -> list[Value]:
    """The float32 operands whose numbers the node uses."""
    return [] if node.op in SHAPE_READERS else [value for value in node.reads() if value.dtype == "float32"]
