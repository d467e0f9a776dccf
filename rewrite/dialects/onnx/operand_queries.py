"""Asking what is known of an operand. Each function raises Unknown rather than guess."""

from typing import Any

import numpy as np

from rewrite.errors import Unknown
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim, Shape, Size
from rewrite.graph.tensor import SMALL


def operand(node: Node, slot: int) -> Value | None:
    return node.canonical_inputs[slot] if slot < len(node.canonical_inputs) else None


def shape(node: Node, slot: int = 0) -> Shape:
    value = operand(node, slot)
    if value is None or value.shape is None:
        raise Unknown
    return value.shape


def elements(value: Value | None) -> np.ndarray:
    """Of a small constant, or of a tensor of sizes."""
    if value is not None:
        if value.tensor is not None and value.tensor.nbytes <= SMALL:
            return value.tensor.array()
        if value.contents is not None:
            return value.contents
    raise Unknown


def dims(node: Node, slot: int) -> list[Dim]:
    return elements(operand(node, slot)).ravel().tolist()


def numbers(node: Node, slot: int) -> list[Any]:
    found = dims(node, slot)
    if Size in map(type, found):
        raise Unknown
    return found


def dims_or_gaps(node: Node, slot: int) -> list[Any]:
    """A vector's elements, or a None for each if only its length is known."""
    try:
        return dims(node, slot)
    except Unknown:
        (length,) = shape(node, slot)
        if isinstance(length, int) and length <= SMALL:
            return [None] * length
        raise
