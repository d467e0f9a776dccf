"""Following a size that is no batch, such as a height or a sequence's length.

Items cannot be compared here, so the graph's shapes at the old sizes are compared with those at the new ones. A
Reshape must pass the change on to the axis that holds the changed one, and no constant may stand for the old size.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import Any

from rewrite.conversion.resizing.batch import Obstacle
from rewrite.conversion.resizing.places import divides, places_in
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.operand_queries import numbers, shape
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import LARGEST, Dim, Shape, is_static

STALE_SHAPE = "has a target shape that holds only for the old size"

Factor = tuple[Dim, Dim]  # a size before and after the change


class Lengths:
    """Create it at the old sizes. Then show it each node, in running order, at the new ones."""

    def __init__(self, nodes: list[Node], inputs: list[Value]) -> None:
        values = [*inputs, *(value for node in nodes for value in node.outputs)]
        self._shapes = {value: value.shape for value in values}
        self._contents = {value: value.contents.tolist() for value in values if value.contents is not None}
        self._merged: dict[Factor, list[Factor]] = {}  # what Reshapes have merged into an axis of these sizes
        self._changed: set[tuple[int, Dim]] = set()  # the axis and the old size of each change that was seen
        self._unseen: dict[Value, Dim] = {}  # values of unknown shape that a changed batch reaches, with its old size

    def needed_shape(self, node: Node) -> Shape | None:
        """The shape that a Reshape should give and does not, else None. Raises Obstacle for another stale constant."""
        data, result = next(iter(node.reads()), None), next(iter(node.outputs), None)
        if data is None or result is None:
            return None
        self._follow_blindly(node)
        factors = self._factors(data)
        changed = {axis: old for axis, (old, new) in enumerate(factors) if _has_changed(old, new)}
        self._changed.update(changed.items())
        with suppress(*INVALID):
            for axis, size in self._sizes_told(node, changed):
                if (axis, size) in self._changed:
                    raise Obstacle(node, f"has a constant that may stand for the old size {size} of axis {axis}")
        if not changed or node.op not in ("Reshape", "Flatten") or not self._factors(result):
            return None
        is_computed = node.op == "Flatten" or not all(map(self._is_as_before, node.reads()[1:]))
        try:
            needed = self._regrouped(node, [part for each in factors for part in self._merged.get(each) or [each]])
        except Obstacle:
            if is_computed:
                return None
            raise
        is_right = self._moved(result) == _differing(self._shapes[result] or (), needed)
        return None if is_computed or is_right else needed

    def _follow_blindly(self, node: Node) -> None:
        """Past an operator that gives no shapes, refuse a Reshape whose target starts with the old batch."""
        data, *others = node.reads()
        target = others[0].tensor if node.op == "Reshape" and data in self._unseen and others else None
        if target and target.array().ravel()[:1].tolist() == [self._unseen[data]]:
            raise Obstacle(node, f"may have the old batch in its target, and the shape of {data} is not known")
        batches = (self._unseen.get(v) or (self._factors(v)[0][0] if 0 in self._moved(v) else 0) for v in node.reads())
        if batch := next(filter(None, batches), None):
            self._unseen.update((value, batch) for value in node.outputs if value.shape is None)

    def _factors(self, value: Value) -> list[Factor]:
        old, new = self._shapes.get(value), value.shape
        return list(zip(old, new)) if old and new and len(old) == len(new) else []

    def _moved(self, value: Value) -> list[int]:
        return [axis for axis, factor in enumerate(self._factors(value)) if _has_changed(*factor)]

    def _is_as_before(self, value: Value) -> bool:
        return bool(value.tensor) or (
            value.contents is not None and value.contents.tolist() == self._contents.get(value)
        )

    def _regrouped(self, node: Node, factors: list[Factor]) -> Shape:
        """Give the change of each factor of a Reshape's operand to the axis of its result that holds that factor."""
        old_shape, moved = self._shapes[node.outputs[0]] or (), self._moved(node.outputs[0])
        held: list[list[Factor]] = [[] for _ in old_shape]
        for position, (old, new) in enumerate(factors):
            offset = prod(size for size, _ in factors[:position])
            axes = [place.axis for place in places_in(old_shape, offset, old)]
            if not _has_changed(old, new):
                axes = axes[:1] if old != 1 else []
            elif old == 1:  # it fits in many places, so the node must have chosen, unless it is the leading axis
                is_leading = position == 0 and (old_shape[0] == 1 or 1 not in old_shape)
                axes = [0] if is_leading else [axis for axis in axes if axis in moved]
            elif not axes:  # it is split, so a -1 must say which piece grows
                axes = [axis for axis in moved if _cuts(old_shape, axis, offset, old)]
            if _has_changed(old, new) and len(axes) != 1:
                raise Obstacle(node, STALE_SHAPE)
            for axis in axes:
                held[axis].append((old, new))

        needed = []
        for axis, (length, parts) in enumerate(zip(old_shape, held)):
            changes = [part for part in parts if _has_changed(*part)]
            needed.append(length * prod(new for _, new in changes) // prod(old for old, _ in changes))
            is_whole = prod(old for old, _ in parts) == length
            if changes and moved and axis not in moved and not is_whole:  # the number may well be meant
                raise Obstacle(node, STALE_SHAPE)
            is_merged = changes and is_whole and len(parts) > 1
            if is_merged and self._merged.setdefault((length, needed[-1]), parts) != parts:
                self._merged[length, needed[-1]] = []  # it could be either
        return tuple(needed)

    def _sizes_told(self, node: Node, changed: dict[int, Dim]) -> Iterator[tuple[int, Any]]:
        """The sizes, with their axes, that the node has as constants and that an exporter may have read off a shape."""
        kept = {axis: old for axis, (old, new) in enumerate(self._factors(node.outputs[0])) if old == new}
        if node.op.startswith("Resize"):  # TensorFlow has several
            yield from ((axis, kept[axis]) for axis in changed if axis in kept)
        elif node.op == "Expand" and len(own := shape(node)) == len(node.outputs[0].shape or ()):
            yield from ((axis, size) for axis, size in kept.items() if own[axis] == 1 and size != 1)
        elif node.dialect != "onnx" or not changed:
            return
        elif node.op == "Slice" and self._is_as_before(node.canonical_inputs[2]):  # type: ignore[arg-type]
            ends = zip(numbers(node, 3), numbers(node, 2))
            yield from ((axis, end) for axis, end in ends if changed.get(axis) == end and 1 < end < LARGEST)
        elif node.op == "Gather" and self._is_as_before(node.reads()[1]):
            axis, last = node.canonical_attributes["axis"], max(numbers(node, 1))
            if last > 0 and changed.get(axis) == last + 1:
                yield axis, last + 1


def _has_changed(old: Dim, new: Dim) -> bool:
    """Sizes that were open are left out: the model was written for any."""
    return is_static((old,)) and old != new


def _differing(old: Shape, new: Shape) -> list[int]:
    return [axis for axis, pair in enumerate(zip(old, new)) if _has_changed(*pair)]


def _cuts(shape: Shape, axis: int, offset: Dim, size: Dim) -> bool:
    """Whether the axis begins or ends within the factor of this size and offset."""
    edges = (prod(shape[:axis]), prod(shape[: axis + 1]))
    inside = [edge for edge in edges if divides(offset, edge) and divides(edge, offset * size)]
    return len(inside) == 2 or any(edge not in (offset, offset * size) for edge in inside)
