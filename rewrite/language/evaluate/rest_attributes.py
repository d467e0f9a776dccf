"""The attributes that `**rest` takes from one node and gives to another."""

from collections.abc import Set
from typing import Any

from rewrite.dialects.base import Dialect
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.values import describe


class RestAttributes:
    """The attributes of a matched node that its pattern does not mention."""

    def __init__(self, node: Node, mentioned: Set[str]) -> None:
        self.node, self.mentioned = node, mentioned
        self.nondefault = {name: value for name, value in node.nondefault_attributes.items() if name not in mentioned}

    def onto(self, op: str, dialect: Dialect) -> dict[str, Any]:
        """The attributes to give a new node. If its operator has other defaults, the old defaults become explicit."""
        if (op, dialect.name) == (self.node.op, self.node.dialect) or not (operator := dialect.operator(op)):
            return self.nondefault
        settings = self.node.canonical_attributes
        differing = {
            name: settings[name]
            for name, default in operator.attributes.items()
            if name in settings and name not in self.mentioned and settings[name] != default
            if default is not None or name in operator.required
        }
        return differing | self.nondefault

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RestAttributes) and self.nondefault == other.nondefault

    def __repr__(self) -> str:
        return ", ".join(f"{name}={describe(value)}" for name, value in self.nondefault.items()) or "no attributes"
