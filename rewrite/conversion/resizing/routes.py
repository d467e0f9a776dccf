"""The ways in which the batch can pass through one node, each with the repair that the node then needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from rewrite.conversion.resizing.axis_maps import BROADCASTING, ELEMENTWISE, RECURRENT, axis_maps, indexed_axes
from rewrite.conversion.resizing.builder import BatchBuilder, one_hot
from rewrite.conversion.resizing.places import Place, divides, places_in
from rewrite.dialects.onnx.operand_queries import dims, dims_or_unknown, numbers, operand, shape
from rewrite.dialects.onnx.shapes.moves import slice_bounds
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import LARGEST, Shape, is_static

# Given a node's operands, which already have the new batch, it builds the node's results anew.
Repair = Callable[[BatchBuilder, list[Any]], Sequence[Value]]


class Route(NamedTuple):
    """Where the batch is in a node's operands and results. An operand that lacks it must be repeated for each item."""

    operands: Mapping[int, Place]  # by slot
    results: Sequence[Place | None]
    repair: Repair | None = None
    broadcasts: bool = False  # whether one item of an operand will do for all


class Arrival(NamedTuple):
    """The batch at a node."""

    node: Node
    places: Mapping[int, Sequence[Place]]  # where it may be in each operand that has it
    size: int

    @property
    def result(self) -> Shape:
        return self.node.outputs[0].shape or ()

    def own_axes(self, slot: int) -> list[int]:
        """The axes of an operand that may be the batch and nothing else, whether or not it has come that way."""
        axes = [axis for axis, length in enumerate(shape(self.node, slot)) if length == self.size]
        return [axis for axis in axes if slot not in self.places or Place(axis) in self.places[slot]]


Routes = Iterator[Route]
_SPECIAL: dict[str, Callable[[Arrival], Routes]] = {}
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def routes(arrival: Arrival) -> Routes:
    """The routes through a node, the most natural first. Raises Unknown if a shape or a parameter is not known."""
    if (op := arrival.node.op) not in (*_RESHAPES, "Shape"):
        yield from _along_axis_maps(arrival)
    if op in _SPECIAL:
        yield from _SPECIAL[op](arrival)


def _routes_of(*ops: str) -> Callable[[Callable[[Arrival], Routes]], None]:
    return lambda function: _SPECIAL.update(dict.fromkeys(ops, function))


def _along_axis_maps(arrival: Arrival) -> Routes:
    """The routes on which the operator treats all items alike by itself."""
    node, first = arrival.node, min(arrival.places)
    maps = axis_maps(node)
    for own, outer in arrival.places[first]:
        if (axis := maps.get(first, {}).get(own)) is None or axis >= len(arrival.result):
            continue
        operands = {slot: Place(a, outer) for slot, axes in maps.items() for a, to in axes.items() if to == axis}
        lengths = {slot: shape(node, slot)[place.axis] for slot, place in operands.items()}
        broadcasts = node.op in BROADCASTING
        if broadcasts or node.op == "Attention":
            shared = [slot for slot in lengths if lengths[slot] == 1 and (broadcasts or slot == 3)]
            operands = {slot: at for slot, at in operands.items() if slot in arrival.places or slot not in shared}
        if all(_may_be_equal(lengths[slot], arrival.result[axis]) for slot in operands):
            results = [Place(axis, outer) if value.shape else None for value in node.outputs]
            if node.op in RECURRENT:
                results[1:] = [Place(own, outer)] * len(results[1:])
            yield Route(operands, results, _target_repair(arrival, axis), broadcasts)


def _may_be_equal(a: Any, b: Any) -> bool:
    return a == b or not is_static((a, b))


def _target_repair(arrival: Arrival, axis: int) -> Repair | None:
    """The repair of an Expand or a Resize that is told the size of the batch's axis."""
    node = arrival.node
    if node.op == "Expand":
        target = dims_or_unknown(node, 1)
        position = axis - len(arrival.result) + len(target)
        if position >= 0 and target[position] != 1:
            return partial(_scale, node, 1, one_hot(position, len(target)))
    elif node.op == "Resize" and operand(node, 3):
        rank = len(arrival.result)
        return partial(_scale, node, 3, [a % rank == axis for a in node.canonical_attributes["axes"] or range(rank)])
    return None


def _scale(node: Node, slot: int, chosen: list[bool], build: BatchBuilder, operands: list[Any]) -> list[Value]:
    operands[slot] = build.scaled(operands[slot], chosen)
    return build.like(node, operands)


# Reshapes


def _reshape(arrival: Arrival) -> Routes:
    """An axis of its own suits the batch best, and then the leading one. Staying in order beats being moved."""
    node, result = arrival.node, arrival.result
    found = []
    for place in arrival.places.get(0, ()):
        in_order = list(places_in(result, place.offset(shape(node)), arrival.size))
        for new in in_order:
            is_right = _follows_by_itself(node, place.axis, new.axis)
            repair = None if is_right else _reshape_repair(node, result, new.axis)
            if is_right or repair:
                found.append((False, Route({0: place}, [new], repair)))
        # An optimizer turns a Transpose that moves only axes of size 1 into a Reshape.
        if arrival.size == 1 and is_static((*shape(node), *result)):
            others = [Place(axis) for axis in range(len(result)) if Place(axis) not in in_order]
            found += [(True, Route({0: place}, [new], partial(_move, place, new, node))) for new in others]

    def preference(candidate: tuple[bool, Route]) -> tuple[int, bool, bool]:
        is_moved, route = candidate
        axis, outer = route.results[0] or Place(0)
        is_own, is_first = result[axis] == arrival.size, (axis, outer) == (0, 1)
        tiers = [is_own and not is_moved, is_first and not is_moved, is_own and is_first, not is_moved, is_own, True]
        is_as_written = route.repair is None and node.op in ("Squeeze", "Unsqueeze")
        return tiers.index(True), not is_as_written, outer != 1

    return (route for _, route in sorted(found, key=preference))


_routes_of(*_RESHAPES)(_reshape)


def _move(old: Place, new: Place, node: Node, build: BatchBuilder, operands: list[Any]) -> list[Value]:
    """Reshape each item of a batch that was 1, and put the batch in another place among its elements."""
    result, count = node.outputs[0].shape or (), prod(shape(node))
    before, after, value = old.offset(shape(node)), new.offset(result), operands[0]
    if before != 1:
        value = build("Transpose", build("Reshape", value, [before, -1, count // before]), perm=(1, 0, 2))
    if after != 1:
        value = build("Transpose", build("Reshape", value, [-1, after, count // after]), perm=(1, 0, 2))
    return [build("Reshape", value, _open_at(result, new.axis))]


def _open_at(sizes: Shape, axis: int) -> Shape:
    return tuple(-1 if each == axis else length for each, length in enumerate(sizes))


def _follows_by_itself(node: Node, old: int, new: int) -> bool:
    """Whether the node, as it is, takes a larger batch from one axis to the other."""
    if node.op == "Flatten":
        return new == (old >= node.canonical_attributes["axis"])
    if node.op == "Squeeze":
        axes = numbers(node, 1)
        is_told = "axes" in node.attributes or len(node.inputs) > 1  # else it would also drop a batch of 1
        return is_told and old not in axes and new == old - sum(axis < old for axis in axes)
    if node.op == "Unsqueeze":
        axes = numbers(node, 1)
        return new not in axes and old == new - sum(axis < new for axis in axes)
    if node.op != "Reshape":
        return False
    target = dims_or_unknown(node, 1)
    copies_batch = old < len(target) and target[old] == 0 and not node.canonical_attributes["allowzero"]
    return old == new if copies_batch else target[new] == -1


def _reshape_repair(node: Node, result: Shape, axis: int) -> Repair | None:
    target = _open_at(result, axis)
    if is_static(target) and 0 not in target:
        return lambda build, operands: [build("Reshape", operands[0], target)]
    if node.op == "Reshape" and dims_or_unknown(node, 1)[axis] not in (0, -1):
        return partial(_scale, node, 1, one_hot(axis, len(result)))
    return None


@_routes_of("Shape")
def _shape(arrival: Arrival) -> Routes:
    """A Shape goes on giving the old sizes, so that all that is computed from it stays as it was."""
    node = arrival.node

    def repair(chosen: list[bool], build: BatchBuilder, operands: list[Any]) -> list[Value]:
        return [build.unscaled(build.like(node, operands)[0], chosen)]

    for place in arrival.places[0]:
        chosen = one_hot(place.axis, len(shape(node)))
        chosen = chosen[node.canonical_attributes["start"] : node.canonical_attributes["end"]]
        yield Route({0: place}, [None], partial(repair, chosen) if any(chosen) else None)


@_routes_of(*ELEMENTWISE, "MatMul")
def _by_broadcasting(arrival: Arrival) -> Routes:
    """Give back to operands the leading axis that broadcasting supplies, as an optimizer drops it at a batch of 1."""
    node, rank = arrival.node, len(arrival.result)
    shorter = {slot: own for slot in arrival.places if len(own := shape(node, slot)) < rank}
    is_stacked = node.op != "MatMul" or min(rank - 1, len(shape(node, 0)), len(shape(node, 1))) >= 2

    def repair(build: BatchBuilder, operands: list[Any]) -> list[Value]:
        for slot, own in shorter.items():
            extra = rank - len(own)
            if own[0] == 1:
                operands[slot] = build("Unsqueeze", operands[slot], list(range(1, extra + 1)))
            else:
                target = build.scaled([*[1] * extra, -1, *own[1:]], one_hot(0, rank))
                operands[slot] = build("Reshape", operands[slot], target)
        return build.like(node, operands)

    can_reshape = all(own[0] == 1 or is_static(own[1:]) for own in shorter.values())
    if shorter and can_reshape and is_stacked and arrival.size == arrival.result[0] == 1:
        yield Route(dict.fromkeys(arrival.places, Place(0)), [Place(0)], repair)


# Joining and cutting whole batches along their own axis, as classifier-free guidance does


def _whole_batches(arrival: Arrival, axis: int, lengths: Sequence[Any]) -> Iterator[tuple[Place, list[Place]]]:
    """Each place on this axis of the first operand with the batch, and the places in pieces of these lengths."""
    slot = min(arrival.places)
    for place in arrival.places[slot]:
        block = shape(arrival.node, slot)[axis] // place.outer
        if place.axis == axis and all(length != 0 and divides(block, length) for length in lengths):
            yield place, [Place(axis, length // block) for length in lengths]


@_routes_of("Concat")
def _concat(arrival: Arrival) -> Routes:
    node, axis = arrival.node, arrival.node.canonical_attributes["axis"]
    lengths = [shape(node, slot)[axis] for slot in range(len(node.canonical_inputs))]
    if len(arrival.places) == len(lengths):
        for _, (*parts, whole) in _whole_batches(arrival, axis, [*lengths, sum(lengths)]):
            yield Route(dict(enumerate(parts)), [whole])


@_routes_of("Tile")
def _tile(arrival: Arrival) -> Routes:
    for axis, length in enumerate(arrival.result):
        if length != shape(arrival.node)[axis]:
            yield from (Route({0: place}, whole) for place, whole in _whole_batches(arrival, axis, [length]))


@_routes_of("Split")
def _split(arrival: Arrival) -> Routes:
    node = arrival.node
    for place, parts in _whole_batches(arrival, node.canonical_attributes["axis"], dims(node, 1)):
        yield Route({0: place}, parts, partial(_scale, node, 1, [True] * len(parts)))


@_routes_of("Slice")
def _slice(arrival: Arrival) -> Routes:
    node = arrival.node
    starts, ends, axes, steps = (numbers(node, slot) for slot in range(1, 5))

    def repair(position: int, taken: range, build: BatchBuilder, operands: list[Any]) -> list[Value]:
        starts[position], ends[position] = taken.start, taken.stop
        if len(taken) == shape(node)[axes[position]]:
            ends[position] = LARGEST
            return build.like(node, [operands[0], starts, ends, axes, steps])
        bounds = [build.scaled(each, one_hot(position, len(axes))) for each in (starts, ends)]
        return build.like(node, [operands[0], *bounds, axes, steps])

    for position, axis in enumerate(axes):
        if steps[position] == 1 and isinstance(length := shape(node)[axis], int):
            taken = range(length)[slice_bounds(length, starts[position], ends[position], 1)]
            for place, (part, _) in _whole_batches(arrival, axis, [len(taken), taken.stop]):
                yield Route({0: place}, [part], partial(repair, position, taken))


# Indices that count the items. Each item gets those of the first, moved to its own part of the data.


def _move_indices(node: Node, axis: int, steps: list[Any], build: BatchBuilder, operands: list[Any]) -> list[Value]:
    operands[1] = build.moved_to_items(operands[1], node.reads()[1], axis, steps)
    return build.like(node, operands)


@_routes_of("Gather")
def _gather(arrival: Arrival) -> Routes:
    node, axis = arrival.node, arrival.node.canonical_attributes["axis"]
    if Place(axis) in arrival.places.get(0, ()) and isinstance(length := shape(node)[axis], int):
        for own in arrival.own_axes(1):
            repair = partial(_move_indices, node, own, [length // arrival.size])
            yield Route({0: Place(axis), 1: Place(own)}, [Place(axis + own)], repair)
        if length == 1 and not shape(node, 1):  # it picks the only item, and so is a Squeeze
            yield from _reshape(arrival)


@_routes_of("GatherND", "ScatterND")
def _by_coordinates(arrival: Arrival) -> Routes:
    node, indexed = arrival.node, indexed_axes(arrival.node)
    for axis in (axis for axis in arrival.own_axes(0) if axis in indexed):
        steps = [int(each == axis) for each in indexed]
        for own in sorted(arrival.own_axes(1), key=lambda own: own != axis):
            if own < len(shape(node, 1)) - 1:
                operands, repair = {0: Place(axis), 1: Place(own)}, partial(_move_indices, node, own, steps)
                if node.op == "GatherND":
                    yield Route(operands, [Place(own)], repair)
                else:
                    yield Route(operands | {2: Place(own)}, [Place(axis)], repair)
