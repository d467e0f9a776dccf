"""Where an axis of the model's input lies in a later value, into whose axes Reshapes may have merged it."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from rewrite.graph.sizes import Dim, Shape


class Place(NamedTuple):
    """An axis of a value that reads as [outer, the followed axis, inner]."""

    axis: int
    outer: Dim = 1

    def offset(self, shape: Shape) -> Dim:
        """The product of all that precedes the followed axis. No Reshape changes it."""
        return prod(shape[: self.axis]) * self.outer


def divides(part: Dim, whole: Dim) -> bool:
    return part != 0 and whole % part == 0


def places_in(shape: Shape, offset: Dim, size: Dim) -> Iterator[Place]:
    """The places of this shape with this offset that have room for this size. Only a size of 1 has several."""
    before: Dim = 1
    for axis, length in enumerate(shape):
        if divides(before, offset) and divides(offset // before * size, length):
            yield Place(axis, offset // before)
        before *= length
