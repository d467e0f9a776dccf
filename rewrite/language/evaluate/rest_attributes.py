"""The attributes that `**rest` takes from one node and gives to another."""

from collections.abc import Set
from typing import Any

from rewrite.dialects.base import Dialect
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.values import describe


class RestAttributes:
    def __init__(self, node: Node, mentioned: Set[str]) -> None:
        self.node, self.mentioned = node, mentioned
        self.stated = {name: value for name, value in node.nondefault_attributes.items() if name not in mentioned}

    def onto(self, op: str, dialect: Dialect) -> dict[str, Any]:
        """Another operator may have other defaults, so there the node's own are spelt out."""
        if (op, dialect.name) == (self.node.op, self.node.dialect) or not (operator := dialect.operator(op)):
            return self.stated
        settings = self.node.canonical_attributes
        differing = {
            name: settings[name]
            for name, default in operator.attributes.items()
            if name in settings and name not in self.mentioned and settings[name] != default
            if default is not None or name in operator.required
        }
        return differing | self.stated

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RestAttributes) and self.stated == other.stated

    def __repr__(self) -> str:
        return ", ".join(f"{name}={describe(value)}" for name, value in self.stated.items()) or "no attributes"
