"""Reading the shapes that the user gave for a model's inputs."""

from collections.abc import Mapping, Sequence

from rewrite.errors import InputError
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.support import limits


def requested_shapes(model: Model, given: Mapping[str, Sequence[sizes.Dim | str]]) -> dict[Value, sizes.Shape]:
    """The new shape of each input that is named. A size's name stands for one size wherever it is given."""
    inputs = model.graph.inputs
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


def _size(wanted: sizes.Dim | str, named: dict[str, sizes.Dim]) -> sizes.Dim:
    if isinstance(wanted, sizes.Size):  # one that the input has already
        return wanted
    if isinstance(wanted, int):
        return wanted if wanted >= 0 else sizes.unknown()
    return sizes.unknown() if wanted in ("", "?") else named.setdefault(wanted, sizes.unknown(wanted))
