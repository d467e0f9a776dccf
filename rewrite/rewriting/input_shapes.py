"""Reading the shapes that the user gave for a model's inputs."""

from collections.abc import Mapping, Sequence

from rewrite.errors import InputError
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.support import limits, wildcards
from rewrite.support.text import unknown_name


def requested_shapes(
    model: Model, given: Mapping[str, Sequence[int | str]], fixed: Mapping[str, int]
) -> dict[Value, sizes.Shape]:
    """The new shape of each input that is given one, or that has a size whose name is `fixed`."""
    shapes = _given_shapes(model, given)
    every = {value: value.shape or () for value in model.graph.inputs} | shapes
    known = dict.fromkeys(name for shape in every.values() for name in map(sizes.name_of, shape) if name)
    numbers: dict[str, int] = {}
    for pattern, number in fixed.items():
        if not (names := wildcards.matching(pattern, known)):
            raise InputError(f"--size: {unknown_name('input size', pattern, known)}")
        if number > sizes.LARGEST:
            raise InputError(f"the size given for {pattern} is too large")
        numbers.update(dict.fromkeys(names, number))
    return {
        value: tuple(numbers.get(sizes.name_of(size), size) for size in shape)
        for value, shape in every.items()
        if value in shapes or not numbers.keys().isdisjoint(map(sizes.name_of, shape))
    }


def _given_shapes(model: Model, given: Mapping[str, Sequence[int | str]]) -> dict[Value, sizes.Shape]:
    """A size's name stands for one size wherever it is given."""
    inputs = model.graph.inputs
    names = dict.fromkeys(str(value.name) for value in inputs)
    given = {
        name: shape for pattern, shape in given.items() for name in wildcards.matching(pattern, names) or [pattern]
    }
    named: dict[str, sizes.Dim] = {}
    shapes = {}
    for value, (name, wanted) in zip(model.format.find(model, given), given.items()):
        if value not in inputs:
            raise InputError(f"{name} is not an input; the inputs are {', '.join(map(str, inputs))}")
        if value.shape is not None and len(value.shape) != len(wanted):
            raise InputError(f"{name} has {len(value.shape)} axes, and --input-shape gives {len(wanted)}")
        if len(wanted) > limits.RANK or any(isinstance(size, int) and size > sizes.LARGEST for size in wanted):
            raise InputError(f"the shape given for {name} is too large")
        shapes[value] = tuple(_size(size, named) for size in wanted)
    return shapes


def _size(wanted: int | str, named: dict[str, sizes.Dim]) -> sizes.Dim:
    if isinstance(wanted, int):
        return wanted if wanted >= 0 else sizes.unknown()
    return sizes.unknown() if wanted in ("", "?") else named.setdefault(wanted, sizes.unknown(wanted))
