"""Building the bodies of conditions and loops, and the nodes around them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import topological_sort
from rewrite.language.evaluate.build import build_node
from rewrite.language.evaluate.scope import Attempt
from rewrite.rewriting.rewriter import Pass


class BuildingPass(Pass):
    """A pass that builds nodes as the right side of a rule does."""

    def build(self, op: str, *operands: Any, **attributes: Any) -> Value:
        """The first result of a new, detached node. Numbers and tuples among the operands become constants."""
        return self.build_all(1, op, *operands, **attributes)[0]

    def build_all(self, count: int, op: str, *operands: Any, **attributes: Any) -> list[Value]:
        """As `build`, but for a node with this many results."""
        return build_node(self.target, op, operands, attributes, count, Attempt()).outputs


def ancestors(values: Iterable[Value], is_inside: Callable[[Node], object]) -> list[Node]:
    """The nodes of a region that these values depend on, in topological order."""
    return topological_sort(
        [value.producer for value in values if value.producer and is_inside(value.producer)], is_inside
    )


def outline(
    inputs: Sequence[Value], outputs: Sequence[Value], nodes: Iterable[Node], aliases: Mapping[Value, Value] = {}
) -> Graph:
    """A new body with clones of these nodes, and with inputs of its own in place of `inputs`.

    The clones read each key of `aliases` as its value, which is one of the inputs or lies outside the body.
    """
    own = {value: Value(value.name, value.dtype, value.shape) for value in inputs}
    cloner, body = Cloner(own | {alias: own.get(value, value) for alias, value in aliases.items()}), Graph()
    body.inputs = list(own.values())
    body.fill(cloner.nodes(nodes), [cloner[value] for value in outputs])
    return body


def with_bodies(
    dialect: str, op: str, operands: Sequence[Value | None], bodies: Mapping[str, Graph], like: Iterable[Value]
) -> Node:
    """A detached node with these bodies, whose results have the types of the values in `like`."""
    node = Node(dialect, op, list(operands), [Value(None, value.dtype, value.shape) for value in like])
    node.bodies = bodies
    return node
