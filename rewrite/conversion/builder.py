"""Building detached nodes from Python, for the repairs that cannot be rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewrite.dialects.base import Dialect
from rewrite.graph.nodes import Node, Value


class Builder:
    """Makes detached nodes. In an operand, a list or a number stands for a constant of int64."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def __call__(self, op: str, *operands: Any, **attributes: Any) -> Value:
        return self._dialect.build(op, [*map(_as_value, operands)], attributes, 1).outputs[0]

    def like(self, node: Node, operands: Sequence[Any]) -> list[Value]:
        """The results of the same operator on other operands."""
        built = self._dialect.build(node.op, [*map(_as_value, operands)], node.nondefault_attributes, len(node.outputs))
        for old, new in zip(node.outputs, built.outputs):
            new.name = "" if old.is_omitted else None
        return built.outputs


def _as_value(operand: Any) -> Value | None:
    return operand if operand is None or isinstance(operand, Value) else Value.of(np.array(operand, np.int64))
