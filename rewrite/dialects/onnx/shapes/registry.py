"""The table of shape functions, by operator."""

from collections.abc import Callable
from typing import Any

from rewrite.graph.nodes import Node

# A function gives the shape of every output as one tuple, or of each output as a list of tuples.
ShapeFunction = Callable[[Node], Any]

_CURRENT: dict[str, ShapeFunction] = {}
_OLDER: dict[str, tuple[int, ShapeFunction]] = {}


def shape_of(*ops: str, before: int | None = None) -> Callable[[ShapeFunction], None]:
    """Register a shape function for these operators. With `before`, it is the one for older opsets than that."""
    if before:
        return lambda function: _OLDER.update(dict.fromkeys(ops, (before, function)))
    return lambda function: _CURRENT.update(dict.fromkeys(ops, function))


def shape_function(op: str, opset: int) -> ShapeFunction | None:
    older = _OLDER.get(op)
    return older[1] if older and opset < older[0] else _CURRENT.get(op)
