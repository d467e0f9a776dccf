"""The table of shape functions, by operator."""

from collections.abc import Callable
from typing import Any

from rewrite.graph.nodes import Node

# A function gives the shape of every output as one tuple, or of each output as a list of tuples.
SHAPES: dict[str, Callable[[Node], Any]] = {}


def shape_of(*ops: str) -> Callable[[Callable[[Node], Any]], None]:
    """Register a shape function for these operators."""
    return lambda function: SHAPES.update(dict.fromkeys(ops, function))
