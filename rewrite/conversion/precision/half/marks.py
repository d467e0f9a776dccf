"""The nodes that the rules of `float32.rules` keep in float32."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rewrite.conversion.precision.half.operators import NORMALIZATIONS, floats, is_projection
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.graph.nodes import Node, Value
from rewrite.language.evaluate.scope import Attempt
from rewrite.language.rule import Rule

_TABLE_BYTES = 1 << 16


def marks(nodes: Sequence[Node], rules: Iterable[Rule]) -> dict[Node, str]:
    """Each marked node with the reason."""
    by_operator = defaultdict(list)
    for rule in rules:
        for op in rule.root_operators:
            by_operator[op].append(rule)
    marked: dict[Node, str] = {}
    followed: set[Value] = set()
    for node in nodes:
        for rule in by_operator[node.op]:
            attempt = Attempt(node.graph)
            if scope := next(rule.matches(node, attempt), None):
                (mark,) = (value.producer for value in rule.build(scope).values() if value.producer)
                for each in (*attempt.nodes, *_upstream(mark.reads(), followed)):
                    marked.setdefault(each, mark.canonical_attributes["why"])
    return marked


def _upstream(values: list[Value], followed: set[Value]) -> Iterator[Node]:
    """The nodes that lead to the values, as far back as their sources. It skips values that were followed before."""
    while values:
        value = values.pop()
        node = value.producer
        if node and value.dtype == "float32" and value not in followed and not _is_source(node):
            followed.add(value)
            yield node
            values += floats(node) + [result for body in node.bodies.values() for result in body.outputs]


def _is_source(node: Node) -> bool:
    """Whether it gives data that is only as exact as weights are: a product, a normalization or a table's rows."""
    table = node.reads()[0].tensor if node.op in MOVES else None
    return is_projection(node) or node.op in NORMALIZATIONS or (table is not None and table.nbytes >= _TABLE_BYTES)
