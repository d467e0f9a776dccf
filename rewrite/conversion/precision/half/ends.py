"""The two ends of a model, where numbers are in the user's units: pixels, samples, prices or years."""

from collections.abc import Sequence, Set

from rewrite.conversion.precision.half.operators import LINEAR, floats, is_product, keeps_units, projection
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value

_WIDE, _HALVES = ("float32", "float64"), ("float16", "bfloat16")


def widened_values(nodes: Sequence[Node], dtype: str) -> set[Value]:
    """The values that were cast up from the half type and at most rearranged. They fit it, but may have any size."""
    widened: set[Value] = set()
    for node in nodes:
        is_cast = node.op == "Cast" and node.reads()[0].dtype == dtype
        if is_cast or (node.op in MOVES and floats(node) and widened.issuperset(floats(node))):
            widened.update(value for value in node.outputs if value.dtype == "float32")
    return widened


def raw_values(model: Model, nodes: Sequence[Node]) -> dict[Value, Value]:
    """The inputs, and what is computed from them with no product or normalization between. They may have any size.

    Each comes with the first input that it is computed from. What is cast up from a half type counts as an input.
    """
    inputs = [value for value in model.graph.inputs if value not in model.defaults]
    inputs += [node.outputs[0] for node in nodes if node.op == "Cast" and node.reads()[0].dtype in _HALVES]
    raw = {value: value for value in inputs if value.dtype in _WIDE}
    for node in nodes:
        if node.op in ("Loop", "Scan"):
            pairs = zip(node.bodies["body"].inputs, node.inputs)
            raw.update((inner, raw[outer]) for inner, outer in pairs if outer in raw)
    makers = (value.producer for value in model.graph.outputs)
    results = {*model.graph.outputs, *(maker.reads()[0] for maker in makers if maker and maker.op == "Cast")}
    for node in nodes:
        is_cache = node.op == "Concat" and node.outputs[0] in results  # the model is given its own results back
        sources = [raw[value] for value in _unweighted(node) if value in raw]
        if sources and keeps_units(node) and not is_cache:
            raw.update((value, sources[0]) for value in node.outputs if value.dtype in _WIDE)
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
