"""Builds the nodes that compute, for a batch of any size, what a constant held for the old one."""

from collections.abc import Sequence
from math import prod
from typing import Any

from rewrite.conversion.builder import Builder
from rewrite.conversion.resizing.places import Place
from rewrite.dialects.base import Dialect
from rewrite.graph.nodes import Value


class BatchBuilder(Builder):
    """The new batch is read off one axis of an input. `size` is the old one."""

    def __init__(self, dialect: Dialect, source: Value, axis: int, size: int) -> None:
        super().__init__(dialect)
        self._source, self._axis, self.size = source, axis, size

    def scaled(self, vector: Any, chosen: Sequence[bool]) -> Value:
        """A vector of sizes, of which the chosen ones grow in proportion to the batch."""
        product = self("Mul", vector, self._batch_at(chosen))
        return product if self.size == 1 else self("Div", product, [self.size if each else 1 for each in chosen])

    def unscaled(self, vector: Value, chosen: Sequence[bool]) -> Value:
        """The inverse of `scaled`."""
        return self("Div", self("Mul", vector, [self.size if each else 1 for each in chosen]), self._batch_at(chosen))

    def first_item(self, value: Value, place: Place) -> Value:
        """The part of a value that belongs to the first item. The batch must be outermost on its axis."""
        if self.size == 1:
            return value
        return self("Slice", value, [0], [(value.shape or ())[place.axis] // self.size], [place.axis])

    def repeated(self, value: Value, place: Place) -> Value:
        """A value of the old batch, with its first item in the place of every new one."""
        shape = value.shape or ()
        if place.outer == 1:
            return self("Tile", self.first_item(value, place), self._batch_at(one_hot(place.axis, len(shape))))
        offset = place.offset(shape)
        items = self("Reshape", value, [offset, self.size, prod(shape) // (offset * self.size)])
        tiled = self("Tile", self("Gather", items, [0], axis=1), self._batch_at(one_hot(1, 3)))
        return self("Reshape", tiled, [-1 if axis == place.axis else size for axis, size in enumerate(shape)])

    def moved_to_items(self, indices: Value, like: Value, axis: int, steps: Sequence[Any]) -> Value:
        """Add each item's number, times the steps along the last axis, to indices that have the batch on an axis."""
        numbers = self("Range", 0, self("Gather", self("Shape", self._source), self._axis), 1)
        column = self("Reshape", numbers, [-1] + [1] * (len(like.shape or ()) - axis - 1))
        offsets = column if list(steps) == [1] else self("Mul", column, list(steps))
        return self("Add", indices, offsets if like.dtype == "int64" else self("Cast", offsets, to=like.dtype))

    def _batch_at(self, chosen: Sequence[bool]) -> Value:
        """A vector with the new batch at the chosen positions, and 1 elsewhere."""
        batch = self("Gather", self("Shape", self._source), [self._axis])
        return self("Concat", *(batch if each else [1] for each in chosen), axis=0)


def one_hot(position: int, length: int) -> list[bool]:
    return [each == position for each in range(length)]
