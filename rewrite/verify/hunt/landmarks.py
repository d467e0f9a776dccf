"""The numbers that occur in a rewrite. Its faults tend to lie at them, or next to them."""

from collections.abc import Iterable, Iterator
from math import isfinite, prod, sqrt

from rewrite.graph.nodes import Node
from rewrite.graph.tensor import is_float, is_integer

_PER_CHANNEL, _FEW = 4096, 16  # a constant with more elements, or more distinct ones, is a weight and marks nothing
_MOST = 24
_MASK = -1e4  # a term or a fill this low is chosen to lie far from all data
_COMPARING = ("Min", "Max", "Clip", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_LAST_EXACT_IN_FLOAT64 = 2**53


def numbers_in(nodes: Iterable[Node]) -> list[float]:
    """The distinct magnitudes of the nodes' short constants and attributes, other than zero."""
    magnitudes = (abs(number) for node in nodes for number in _parameters(node))
    return [number for number in dict.fromkeys(magnitudes) if number and isfinite(number)][:_MOST]


def bounds_in(nodes: Iterable[Node]) -> set[float]:
    """The magnitudes that the nodes compare with, or clamp to."""
    return set(numbers_in(node for node in nodes if node.op in _COMPARING))


def strings_in(nodes: Iterable[Node]) -> list[str]:
    """The first few strings of each of the nodes' constants and lists."""
    found: list[object] = []
    for node in nodes:
        tensors = (value.tensor for value in node.reads() if value.tensor and value.dtype == "string")
        found += [item for tensor in tensors for item in tensor.array().flat[:_FEW]]
        found += [
            item for listed in node.canonical_attributes.values() if type(listed) is tuple for item in listed[:_FEW]
        ]
    texts = (item.decode(errors="replace") if isinstance(item, bytes) else item for item in found)
    return [text for text in dict.fromkeys(texts) if isinstance(text, str)]


def _parameters(node: Node) -> Iterator[float]:
    if node.op == "Cast" and (node.reads()[0].dtype, node.outputs[0].dtype) == ("int64", "float64"):
        yield _LAST_EXACT_IN_FLOAT64
    for tensor in (value.tensor for value in node.reads() if value.tensor):
        if (is_float(tensor.dtype) or is_integer(tensor.dtype)) and prod(tensor.shape) <= _PER_CHANNEL:
            numbers = dict.fromkeys(tensor.array().ravel().tolist())
            if len(numbers) <= _FEW:
                yield from (number for number in numbers if number > _MASK or node.op not in ("Add", "Where"))
    for attribute in node.canonical_attributes.values():
        listed = attribute if isinstance(attribute, tuple | list) else [attribute]
        yield from (number for number in listed[:_FEW] if type(number) in (int, float))


def floats_around(numbers: Iterable[float], smallest: float, largest: float) -> list[float]:
    """Zero, halves, and each number with its neighbours, its multiples and its root, in both signs."""
    found = [0.5, 1, 1.5, 2, 2.5, 3]
    for n in numbers:
        found += [n, n * 31 / 32, n * 33 / 32, 2 * n, n / 2, sqrt(n), *([3 * n, 7 * n] if n == int(n) else [1 / n])]
    kept = [number for number in dict.fromkeys(found) if smallest <= number <= largest]
    return [0, *kept, *(-number for number in kept)]


def integers_around(numbers: Iterable[float]) -> list[int]:
    """Zero, and each number with its neighbours and its double, in both signs."""
    found = [near for n in (1, *map(int, numbers)) if n < 2**62 for near in (n - 1, n, n + 1, 2 * n, 2 * n + 1)]
    return list(dict.fromkeys([*found, *(-number for number in found)]))


def sizes_around(numbers: Iterable[float], largest: int) -> list[int]:
    """The sizes at and next to each whole number. A factor such as 0.2 counts as the 5 that it divides by."""
    wholes = [round(whole) for n in numbers if abs((whole := max(n, 1 / n)) % 1 - 0.5) > 0.499 and whole <= largest]
    return list(dict.fromkeys(near for whole in wholes for near in (whole + 1, whole, whole - 1) if near > 0))
