"""The two ends of a model, where numbers are in the user's units: pixels, samples, prices or years."""

from collections.abc import Sequence, Set

from rewrite.conversion.precision.half.operators import (
    LINEAR,
    NORMALIZATIONS,
    SQUASHING,
    floats,
    is_product,
    projection,
)
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value

_WIDE = ("float32", "float64")


def raw_values(model: Model, nodes: Sequence[Node]) -> set[Value]:
    """The inputs, and what is computed from them with no product or normalization between. They may have any size."""
    raw = {value for value in model.graph.inputs if value.dtype in _WIDE} - set(model.defaults)
    for node in nodes:
        if node.op in ("Loop", "Scan"):
            raw.update(inner for inner, outer in zip(node.bodies["body"].inputs, node.inputs) if outer in raw)
    results = set(model.graph.outputs)
    for node in nodes:
        is_cache = node.op == "Concat" and node.outputs[0] in results  # the model is given its own results back
        if not (is_cache or node.op in NORMALIZATIONS or node.op in SQUASHING) and not raw.isdisjoint(
            _unweighted(node)
        ):
            raw.update(value for value in node.outputs if value.dtype in _WIDE)
    return raw


def works_on(node: Node, raw: Set[Value]) -> bool:
    """Whether it gives raw values or takes them in. A product may read them, and a cache may grow."""
    return not raw.isdisjoint(node.outputs) or (node.op != "Concat" and not raw.isdisjoint(_unweighted(node)))


def _unweighted(node: Node) -> list[Value]:
    """The operands that are not weighted. Of a product, that is a bias."""
    return node.reads() if not is_product(node) else node.reads()[2:] if node.op in LINEAR else []


def after_last_product(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that only prepare the outputs, as a detector's do that turn offsets into boxes."""
    needed: set[Value] = set()
    last: set[Node] = set()
    for node in reversed(nodes):
        if projection(node) or not needed.isdisjoint(node.outputs) or (node.graph and node.graph.owner):
            needed.update(floats(node))
        else:
            last.add(node)
    return last
