"""Sorts the fixed sizes that the user changed into groups, each of which is one size of the model."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Dim, Shape, Size, name_of


class Change(NamedTuple):
    """Axes of the inputs that had one fixed size, and are all given one other size."""

    old: int
    new: Dim
    axes: list[tuple[Value, int]]

    @property
    def may_be_batch(self) -> bool:
        return self.old > 0 and len(dict(self.axes)) == len(self.axes)

    @property
    def is_leading(self) -> bool:
        """Whether it is where a batch usually is. The only axis of a vector is more likely a signal's length."""
        return self.may_be_batch and any(axis == 0 and len(value.shape or ()) > 1 for value, axis in self.axes)

    @property
    def axes_by_name(self) -> dict[str, int]:
        return {str(value.name): axis for value, axis in self.axes}

    def __str__(self) -> str:
        value, axis = self.axes[0]
        return f"axis {axis} of {value} cannot change from {self.old} to {self.new}"


def find_changes(old_shapes: Mapping[Value, Shape | None]) -> list[Change]:
    """The changes between these shapes and those that the inputs now have."""
    groups: dict[Hashable, Change] = {}
    for value, old_shape in old_shapes.items():
        seen = set()
        for axis, (old, new) in enumerate(zip(old_shape or (), value.shape or ())):
            if isinstance(old, int) and old != new:
                key: Hashable = (old, new if isinstance(new, int) else name_of(new))
                if axis == 0:
                    seen.add(key)
                elif key in seen:  # it equals the batch by accident
                    key = (key, "further")
                groups.setdefault(key, Change(old, new, [])).axes.append((value, axis))
    return list(groups.values())


def is_unknown(size: Dim) -> bool:
    """Whether a size was given as `?`, which does not say that the model takes any."""
    return isinstance(size, Size) and not name_of(size)


def with_sizes(shapes: Mapping[Value, Shape], sizes: Iterable[tuple[Change, Dim]]) -> dict[Value, Shape]:
    """These shapes, with another size on the axes of each change."""
    others = {place: size for change, size in sizes for place in change.axes}
    return {v: tuple(others.get((v, axis), size) for axis, size in enumerate(shape)) for v, shape in shapes.items()}
