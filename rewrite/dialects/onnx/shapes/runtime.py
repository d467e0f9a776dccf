"""Shape functions for ONNX Runtime's own operators."""

from rewrite.dialects.onnx.operand_queries import operand, shape
from rewrite.dialects.onnx.schemas import MICROSOFT
from rewrite.dialects.onnx.shapes.registry import shape_of
from rewrite.graph.nodes import Node
from rewrite.graph.sizes import Shape

_ELEMENTWISE = ("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasAdd", "RotaryEmbedding")

shape_of(*(f"{MICROSOFT}.{name}" for name in _ELEMENTWISE))(shape)


@shape_of("SimplifiedLayerNormalization")
def _normalization(node: Node) -> list[Shape]:
    return [shape(node)]


@shape_of(f"{MICROSOFT}.SkipLayerNormalization", f"{MICROSOFT}.SkipSimplifiedLayerNormalization")
def _skip_normalization(node: Node) -> list[Shape | None]:
    return [shape(node), None, None, shape(node)]


@shape_of(f"{MICROSOFT}.EmbedLayerNormalization")
def _embedding(node: Node) -> list[Shape]:
    embedded = (*shape(node), shape(node, 2)[1])
    return [embedded, shape(node)[:1], embedded]


@shape_of(f"{MICROSOFT}.Attention")
def _attention(node: Node) -> list[Shape]:
    widths = node.canonical_attributes["qkv_hidden_sizes"]
    return [(*shape(node)[:2], widths[2] if widths else shape(node, 1)[1] // 3)]


@shape_of(f"{MICROSOFT}.MultiHeadAttention")
def _multi_head_attention(node: Node) -> list[Shape]:
    (batch, length, _), value = shape(node), shape(node, 2)
    return [(batch, length, value[2] if len(value) == 3 else value[1] * value[3])]


@shape_of(f"{MICROSOFT}.GroupQueryAttention")
def _group_query_attention(node: Node) -> list[Shape]:
    (batch, length, width), settings = shape(node), node.canonical_attributes
    if operand(node, 1) is None:  # the query holds the keys and values too
        width = width // (settings["num_heads"] + 2 * settings["kv_num_heads"]) * settings["num_heads"]
    return [(batch, length, width)]


@shape_of(f"{MICROSOFT}.MatMulNBits")
def _packed_matmul(node: Node) -> Shape:
    return (*shape(node)[:-1], node.canonical_attributes["N"])


@shape_of(f"{MICROSOFT}.FusedMatMul")
def _fused_matmul(node: Node) -> Shape | None:
    settings, weights = node.canonical_attributes, shape(node, 1)
    if len(weights) != 2 or settings["transA"] or settings["transBatchA"]:
        return None
    return (*shape(node)[:-1], weights[0 if settings["transB"] else 1])
