"""Other graphs like an example: with other element types, ranks, sizes and constants."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from rewrite.language.evaluate.values import describe
from rewrite.language.syntax import tree as s

WrittenShape = tuple[Any, ...] | None  # numbers and names; None is an unknown rank

_TYPES = ("float16", "float64", "int64", "int32", "uint8")
_WEIGHTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "all zeros": np.zeros_like,
    "negative": lambda array: -np.abs(array),
    "partly zero": lambda array: array * (np.arange(array.size).reshape(array.shape) % 2),
    "all ones": np.ones_like,
    "small": lambda array: array / 1000,
    "large": lambda array: array * 100,
}


class Leaf(NamedTuple):
    """One call of `input` or `weight` in an example."""

    label: str
    shape: WrittenShape
    is_weight: bool
    has_range: bool


class Variation(NamedTuple):
    """An example, and what to do differently in building its graph. Leaves go by their position."""

    example: s.Example
    text: str = ""
    default_type: str = "float32"
    shapes: Mapping[int, WrittenShape] = {}
    weights: Mapping[int, Callable[[np.ndarray], np.ndarray]] = {}


def variations(example: s.Example, leaves: Sequence[Leaf]) -> Iterator[Variation]:
    """Yield one variation of each kind in turn, so that the first few already cover every kind."""
    kinds = [
        (Variation(example, f"in {dtype}", dtype) for dtype in _TYPES),
        _sizes(example, leaves),
        _literals(example),
        _ranks(example, leaves),
        _weights(example, leaves),
    ]
    return filter(None, chain.from_iterable(zip_longest(*kinds)))


def _reshaped(example: s.Example, leaves: Sequence[Leaf], shapes: Mapping[int, WrittenShape]) -> Variation:
    changed = {slot: shape for slot, shape in shapes.items() if shape != leaves[slot].shape}
    words = [
        f"{leaves[n].label} of {'unknown rank' if to is None else 'shape ' + describe(to)}" for n, to in changed.items()
    ]
    return Variation(example, f"with {', '.join(words)}", shapes=changed)


def _sizes(example: s.Example, leaves: Sequence[Leaf]) -> Iterator[Variation]:
    """Change a size wherever it occurs, and then at one axis alone, which makes that axis broadcast."""
    shapes = {slot: leaf.shape for slot, leaf in enumerate(leaves) if leaf.shape}
    sizes = dict.fromkeys(size for shape in shapes.values() for size in shape)
    input_shapes = {slot: shape for slot, shape in shapes.items() if not leaves[slot].is_weight}
    changes: list[tuple[dict[int, tuple], Callable[[Any], Any]]] = [
        (shapes, lambda size: 1),
        (input_shapes, lambda size: 0),
        (input_shapes, lambda size: f"N{size}" if isinstance(size, int) else size),
        (shapes, lambda size: size + 1 if isinstance(size, int) else 2),
    ]
    for before, change in changes:
        for old in sizes:
            after = {n: tuple(change(size) if size == old else size for size in shape) for n, shape in before.items()}
            if after != before:
                yield _reshaped(example, leaves, after)
    for slot, shape in shapes.items() if len(shapes) > 1 else ():
        for axis in (axis for axis, size in enumerate(shape) if size != 1):
            yield _reshaped(example, leaves, {slot: (*shape[:axis], 1, *shape[axis + 1 :])})


def _ranks(example: s.Example, leaves: Sequence[Leaf]) -> Iterator[Variation]:
    """Add or drop an axis, at all inputs together and then at each leaf alone."""
    shapes = {slot: leaf.shape for slot, leaf in enumerate(leaves) if leaf.shape is not None}
    inputs = tuple(slot for slot in shapes if not leaves[slot].is_weight)
    changes: list[Callable[[tuple], WrittenShape]] = [
        lambda shape: (*(shape[:1] or [2]), *shape),
        lambda shape: shape[1:],
        lambda shape: (1, *shape),
        lambda shape: (*shape, *(shape[-1:] or [1])),
        lambda shape: (),
    ]
    for group in dict.fromkeys([inputs, *((slot,) for slot in shapes)]):
        before = {slot: shapes[slot] for slot in group}
        for after in dict.fromkeys(tuple(map(change, before.values())) for change in changes):
            if after != tuple(before.values()):
                yield _reshaped(example, leaves, dict(zip(group, after)))


def _weights(example: s.Example, leaves: Sequence[Leaf]) -> Iterator[Variation]:
    for text, change in _WEIGHTS.items():
        for slot, leaf in enumerate(leaves):
            if leaf.is_weight and not leaf.has_range:
                yield Variation(example, f"with {leaf.label} {text}", weights={slot: change})


def _literals(example: s.Example) -> Iterator[Variation]:
    """Change one number that is written outside `input` and `weight`."""
    calls = [part for part in example.walk() if isinstance(part, s.Call) and part.callee.name in ("input", "weight")]
    in_leaves = {part for call in calls for part in call.walk()}
    numbers = [part for part in example.walk() if isinstance(part, s.Literal) and type(part.value) in (int, float)]
    attributes = {part.value for part in example.walk() if isinstance(part, s.Attribute) and part.name != "axis"}
    others = [[(n, other) for other in _near(n.value, n in attributes)] for n in numbers if n not in in_leaves]
    for literal, other in filter(None, chain.from_iterable(zip_longest(*others))):
        substitutes = {id(literal): replace(literal, value=other), id(example.source): example.source}
        text = f"with {other} for the {literal.text} at column {literal.place.rpartition(':')[2]}"
        yield Variation(deepcopy(example, substitutes), text)


def _near(number: Any, may_be_flag: bool) -> list[int | float]:
    if may_be_flag and isinstance(number, int) and number in (0, 1):
        return [1 - number]
    others = [0, -number, number + 1, 1, number - 1] if isinstance(number, int) else [0.0, -number, 1.0, 2 * number]
    return [other for other in dict.fromkeys(others) if other != number]
