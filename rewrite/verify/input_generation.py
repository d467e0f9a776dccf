"""Generates random inputs for a whole model, within the valid ranges that the graph reveals."""

from collections.abc import Iterator
from itertools import count
from math import prod
from typing import NamedTuple

import networkx as nx
import numpy as np

from rewrite.backends.base import Arrays
from rewrite.dialects.onnx.constraints import size_constraints
from rewrite.errors import InputError
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Dim, atom_of
from rewrite.verify.executable import InputShapes
from rewrite.verify.samples import Range, Sampler

_MOST_ELEMENTS = 1 << 27
_LOOKUPS = ("Gather", "GatherElements", "ScatterElements")
_MOVES = ("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand",
          "Tile", "Gather")  # fmt: skip

# Ranges to try for integers that index no table. Zero comes last, as they may be divisors or lengths.
INTEGERS: tuple[Range, ...] = ((1, 10), (1, 2), (0, 1))


class _Sizes(NamedTuple):
    """The numbers to use for unknown sizes, by the role of the axis."""

    batch: int
    length: int
    side: int  # of an image
    unequal: bool = False  # whether each further unknown is larger than the last


_SIZES = (
    _Sizes(2, 7, 64, unequal=True),
    _Sizes(1, 16, 224),
    _Sizes(3, 8, 96),
    _Sizes(2, 32, 224),
    _Sizes(1, 128, 256),
    _Sizes(4, 4, 4),
    _Sizes(1, 1, 32),
)


def shapes_to_try(model: Model) -> list[InputShapes]:
    """Candidate input shapes, those most likely to expose a bug first. A model may accept only some of them."""
    inputs = [value for value in model.graph.inputs if value not in model.defaults]
    if unknown := [str(value) for value in inputs if value.shape is None or value.dtype is None]:
        raise InputError(f"--verify cannot tell the type or rank of {', '.join(unknown)}; give --feed or --input-shape")
    found: list[InputShapes] = []
    required = dict(_required_sizes(model))
    for choice in _SIZES:
        shapes = dict(_shapes(inputs, choice, dict(required)))
        if shapes not in found and sum(map(prod, shapes.values())) <= _MOST_ELEMENTS:
            found.append(shapes)
    if not found:
        raise InputError(f"--verify makes up at most {_MOST_ELEMENTS:,} numbers; give inputs with --feed")
    return found


def _shapes(inputs: list[Value], choice: _Sizes, chosen: dict[Dim | str, int]) -> Iterator[tuple[str, tuple[int, ...]]]:
    steps = count(0, 1 if choice.unequal else 0)
    for value in inputs:
        keys = list(map(_name_or_size, value.shape or ()))
        for axis, key in enumerate(keys):
            if key in chosen:
                continue
            if isinstance(key, int) or axis == 0:
                chosen[key] = key if isinstance(key, int) else choice.batch
            elif len(keys) == 4:
                chosen[key] = choice.side + 32 * next(steps)
            else:
                chosen[key] = choice.length + 2 * next(steps)
        yield str(value.name), tuple(chosen[key] for key in keys)


def _name_or_size(size: Dim) -> Dim | str:
    """Axes with one name get one number, since the model may need that in ways that the graph does not show."""
    return atom.name if (atom := atom_of(size)) and atom.name else size


def _required_sizes(model: Model) -> Iterator[tuple[Dim | str, int]]:
    """Sizes that are declared dynamic but that a weight fixes, as an image's channels often are."""
    for node in model.graph.nodes:
        for size, wanted, may_broadcast in size_constraints(node) if node.dialect == "onnx" else ():
            if isinstance(wanted, int) and not isinstance(size, int) and not may_broadcast:
                yield _name_or_size(size), wanted


def generate_inputs(model: Model, shapes: InputShapes, sampler: Sampler, integers: Range) -> Arrays:
    """Draw an array for each input in `shapes`. The model must be ONNX, with its types inferred."""
    arrays = {}
    for value in model.graph.inputs:
        if (name := str(value.name)) not in shapes:
            continue
        spec, rows = Value(name, value.dtype, shapes[name]), min(_table_sizes(model, value), default=None)
        if "mask" in name.lower() and shapes[name]:
            arrays[name] = _padding_mask(sampler.draw(spec))
        elif rows:
            arrays[name] = sampler.draw(spec, within=(0, min(rows, 127) if "8" in str(value.dtype) else rows))
        else:
            ranges = {"uint8": (0, 256), "int8": (-128, 128)}
            within = ranges.get(str(value.dtype), integers) if "int" in str(value.dtype) else None
            arrays[name] = sampler.draw(spec, within=within)
    return arrays


def _padding_mask(like: np.ndarray) -> np.ndarray:
    """A mask of ones followed by a few zeros. A random one could mask a whole row, which breaks attention."""
    mask = np.ones_like(like)
    length = like.shape[-1]
    mask[..., length - length // 4 :] = 0
    return mask


def _table_sizes(model: Model, start: Value) -> Iterator[int]:
    """The length of each axis that the value's elements index, directly or after being rearranged."""

    def moved_to(value: Value) -> Iterator[Value]:
        movers = (node for node, slot in value.uses() if node.op == "Concat" or (node.op in _MOVES and slot == 0))
        return (output for node in movers for output in node.outputs)

    for value in (start, *(later for _, later in nx.generic_bfs_edges(model.flow, start, moved_to))):
        for reader, slot in value.uses():
            shape = reader.reads()[0].shape if reader.op in _LOOKUPS and slot == 1 else None
            if shape and -len(shape) <= (axis := reader.canonical_attributes["axis"]) < len(shape):
                yield from (size for size in [shape[axis]] if isinstance(size, int))
