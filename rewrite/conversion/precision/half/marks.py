"""The nodes that the rules of `float32.rules` keep in float32."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set

from rewrite.conversion.precision.half.operators import NORMALIZATIONS, floats, is_product, projection
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.graph.nodes import Node, Value
from rewrite.language.evaluate.scope import Attempt
from rewrite.language.rule import Rule

_TABLE_BYTES = 1 << 16
_FILTER_BANK_BYTES = 1 << 20


def marks(nodes: Sequence[Node], rules: Iterable[Rule], raw: Set[Value]) -> dict[Node, str]:
    """Each marked node with the reason. The `raw` values are in the units of the model's inputs."""
    by_operator = defaultdict(list)
    for rule in rules:
        for op in rule.root_operators:
            by_operator[op].append(rule)
    marked: dict[Node, str] = {}
    followed: dict[str, set[Value]] = defaultdict(set)  # by kind of mark
    for node in nodes:
        for rule in by_operator[node.op]:
            attempt = Attempt(node.graph)
            if scope := next(rule.matches(node, attempt), None):
                (mark,) = (value.producer for value in rule.build(scope).values() if value.producer)
                upstream = _upstream(mark.reads(), followed[mark.op], raw, with_products=mark.op == "float32.Sources")
                for each in (*attempt.nodes, *upstream):
                    marked.setdefault(each, mark.canonical_attributes["why"])
    return marked


def _upstream(values: list[Value], followed: set[Value], raw: Set[Value], with_products: bool) -> Iterator[Node]:
    """The nodes that lead to the values, as far back as their sources. It skips values that were followed before."""
    while values:
        value = values.pop()
        node = value.producer
        if not node or value.dtype != "float32" or value in followed:
            continue
        followed.add(value)
        if (is_source := _is_source(node, raw)) and not (with_products and projection(node)):
            continue
        yield node
        if not (is_source and is_product(node)):
            values += floats(node) + [result for body in node.bodies.values() for result in body.outputs]


def _is_source(node: Node, raw: Set[Value]) -> bool:
    """Whether it gives data that is only as exact as weights are: a normalization, a table's rows or most products."""
    table = node.reads()[0].tensor if node.op in MOVES else None
    if table is not None and table.nbytes >= _TABLE_BYTES:
        return True
    if product := projection(node):
        return raw.isdisjoint(product.reads()) and not _is_filter_bank(product)
    return node.op in NORMALIZATIONS


def _is_filter_bank(product: Node) -> bool:
    """Whether its weights are never negative, as on a mel scale. Its small results then matter like large ones."""
    weights = [value.tensor for value in product.reads()[:2] if value.tensor]
    return any(tensor.nbytes <= _FILTER_BANK_BYTES and (tensor.array() >= 0).all() for tensor in weights)
