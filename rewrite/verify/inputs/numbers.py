"""Makes up the numbers of a model's inputs, within the ranges that the graph reveals."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import networkx as nx
import numpy as np

from rewrite.backends.base import Arrays
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_integer
from rewrite.verify.inputs.sizes import is_mask
from rewrite.verify.running.executable import InputShapes
from rewrite.verify.samples import Range, Sampler

_LOOKUPS = ("Gather", "GatherElements", "ScatterElements")
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_MOVES = ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand",
          "Tile", "Gather")  # fmt: skip

_FEW = 64  # elements: fewer could agree by chance, so they are drawn several times
_CHEAP_BYTES = 16 << 20  # but not for a larger model, whose runs are slow
_DRAWS, _MOST_DRAWS = 4, 10
_LARGEST_THRESHOLD = 1 << 16  # an input may also be a size, or a loop's number of rounds


class Style(NamedTuple):
    """A way to make up inputs. A model may accept only some."""

    integers: Range  # for those that index no table
    hits_thresholds: bool = False  # whether inputs take the constants that the model compares them with


# Zero comes last, as integers may be divisors or lengths.
_STYLES = (Style((1, 10), hits_thresholds=True), Style((1, 10)), Style((1, 2)), Style((0, 1)))


class _Input(NamedTuple):
    spec: Value
    rows: int | None  # of the smallest table that it indexes
    thresholds: list[float]

    @property
    def is_single(self) -> bool:
        return all(size == 1 for size in self.spec.shape or ())

    @property
    def cases(self) -> list[float]:
        """The numbers that a single one should take, as they may choose a branch."""
        if not self.is_single:
            return []
        return [1, 0] if self.spec.dtype == "bool" else [n + offset for offset in (0, 1, -1) for n in self.thresholds]


class InputGenerator:
    """Draws arrays of the given shapes for an ONNX model whose types are inferred."""

    def __init__(self, model: Model, shapes: InputShapes, sampler: Sampler) -> None:
        self._sampler, self._inputs = sampler, []
        for value in (value for value in model.graph.inputs if value.name in shapes):
            uses = list(_uses_of_elements(model, value))
            rows = min((size for use in uses for size in _table_size(*use)), default=None)
            thresholds = dict.fromkeys(n for use in uses for n in _thresholds(*use) if rows is None or 0 <= n < rows)
            self._inputs.append(_Input(Value(value.name, value.dtype, shapes[str(value.name)]), rows, [*thresholds]))
        draws = _DRAWS if 0 < sum(map(prod, shapes.values())) < _FEW and model.format.stored_bytes < _CHEAP_BYTES else 1
        self._draws = min(max([draws, *(max(len(i.cases) + 1, _DRAWS) for i in self._inputs if i.cases)]), _MOST_DRAWS)

    def styles(self) -> tuple[Style, ...]:
        """The styles to try in turn, until the model accepts one."""
        last = len(_STYLES) if any(is_integer(each.spec.dtype) for each in self._inputs) else 2
        return _STYLES[0 if any(each.thresholds or each.cases for each in self._inputs) else 1 : last]

    def feeds(self, style: Style) -> Iterator[Arrays]:
        for draw in range(self._draws):
            feed = {str(each.spec.name): self._array(each, style) for each in self._inputs}
            switches = [each for each in self._inputs if each.cases and style.hits_thresholds]
            for position, each in enumerate(switches):
                is_bool = each.spec.dtype == "bool"
                turn = (draw >> position % 2) % 2 if is_bool else draw  # two bools take all four combinations
                if turn < len(each.cases):
                    array = feed[str(each.spec.name)]
                    array[...] = np.array(each.cases[turn]).astype(array.dtype)
            yield feed

    def _array(self, each: _Input, style: Style) -> np.ndarray:
        spec, dtype = each.spec, str(each.spec.dtype)
        if is_mask(spec) and spec.shape:  # a random one could mask a whole row, which breaks attention
            return _padded(np.ones_like(self._sampler.draw(spec)), 0)
        within = {"uint8": (0, 256), "int8": (-128, 128)}.get(dtype, style.integers) if is_integer(dtype) else None
        if each.rows:
            within = (0, min(each.rows, 127) if "8" in dtype else each.rows)
        array = np.array(self._sampler.draw(spec, within=within))
        if style.hits_thresholds and each.thresholds and is_integer(dtype) and not each.is_single:
            return _padded(array, each.thresholds[0])  # such as the id of a padding token
        return array


def _padded(array: np.ndarray, padding: float) -> np.ndarray:
    """Fill the last quarter of each row, but leave the first of several rows whole."""
    length = array.shape[-1]
    rows = array[1:] if array.ndim > 1 and len(array) > 1 else array
    rows[..., length - (length + 2) // 4 :] = np.array(padding).astype(array.dtype)
    return array


def _uses_of_elements(model: Model, start: Value) -> Iterator[tuple[Node, int]]:
    """The readers of the value's elements, directly or after those are rearranged, each with its slot."""

    def moved_to(value: Value) -> Iterator[Value]:
        movers = (node for node, slot in value.uses() if node.op == "Concat" or (node.op in _MOVES and slot == 0))
        return (output for node in movers for output in node.outputs)

    for value in (start, *(later for _, later in nx.generic_bfs_edges(model.flow.digraph, start, moved_to))):
        yield from value.uses()


def _table_size(reader: Node, slot: int) -> Iterator[int]:
    """The length of the axis that this operand indexes, if it indexes one."""
    shape = reader.reads()[0].shape if reader.op in _LOOKUPS and slot == 1 else None
    if shape and -len(shape) <= (axis := reader.canonical_attributes["axis"]) < len(shape):
        yield from (size for size in [shape[axis]] if isinstance(size, int))


def _thresholds(reader: Node, slot: int) -> Iterator[float]:
    """The number that this operand is compared with, if there is one."""
    if reader.op == "Cast" and reader.outputs[0].dtype == "bool" and reader.reads()[0].dtype not in ("bool", "string"):
        yield 0
    elif reader.op in _COMPARISONS:
        tensor = reader.reads()[1 - slot].tensor
        if tensor and prod(tensor.shape) == 1 and tensor.dtype not in ("bool", "string"):
            yield from (n for n in [tensor.array().item()] if abs(n) <= _LARGEST_THRESHOLD)
