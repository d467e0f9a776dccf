"""Queries about a node's canonical inputs. Those that need a shape or elements raise Unknown rather than guess."""

from typing import Any

import numpy as np

from rewrite.errors import Unknown
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim, Shape, Size
from rewrite.graph.tensor import SMALL, is_float


def operand(node: Node, slot: int) -> Value | None:
    return node.canonical_inputs[slot] if slot < len(node.canonical_inputs) else None


def shape(node: Node, slot: int = 0) -> Shape:
    value = operand(node, slot)
    if value is None or value.shape is None:
        raise Unknown
    return value.shape


def small_constant(value: Value | None) -> np.ndarray | None:
    """The value's array if it is a small constant, else None."""
    tensor = value.tensor if value else None
    return tensor.array() if tensor is not None and tensor.nbytes <= SMALL else None


def is_embedding(value: Value | None) -> bool:
    """Whether the value is a large constant matrix of floats in which a Gather looks things up at run time."""
    if value is None or value.tensor is None or value.tensor.nbytes <= SMALL or len(value.tensor.shape) != 2:
        return False
    indices = (reader.inputs[-1] for reader in value.readers if reader.op == "Gather")
    return is_float(value.dtype) and any(index and index.tensor is None for index in indices)


def elements(value: Value | None) -> np.ndarray:
    """The elements of a small constant, or of a tensor of sizes."""
    array = small_constant(value)
    if array is not None:
        return array
    if value is None or value.contents is None:
        raise Unknown
    return value.contents


def dims(node: Node, slot: int) -> list[Dim]:
    """An operand's elements as a flat list, which may hold symbolic sizes."""
    return elements(operand(node, slot)).ravel().tolist()


def numbers(node: Node, slot: int) -> list[Any]:
    """An operand's elements as a flat list of plain numbers."""
    found = dims(node, slot)
    if Size in map(type, found):
        raise Unknown
    return found


def dims_or_unknown(node: Node, slot: int) -> list[Any]:
    """A vector's elements, or a None for each if only its length is known."""
    try:
        return dims(node, slot)
    except Unknown:
        (length,) = shape(node, slot)
        if isinstance(length, int) and length <= SMALL:
            return [None] * length
        raise


def einsum_sizes(node: Node) -> dict[str, list[Shape]]:
    """For each letter of an Einsum's operands, the sizes that it stands for in each place. The ellipsis is "."."""
    terms = node.canonical_attributes["equation"].replace(" ", "").replace("...", ".").partition("->")[0]
    found: dict[str, list[Shape]] = {}
    for slot, term in enumerate(terms.split(",")):
        rest = shape(node, slot)
        spare = len(rest) - len(term) + 1
        for letter in term:
            count = spare if letter == "." else 1
            found.setdefault(letter, []).append(rest[:count])
            rest = rest[count:]
    return found
