"""Looks for a node that mixes the items of a batch, in a model through which the batch could not be followed.

Such a model is judged by running it, but a run misses what shows only on rare inputs. So the batch is given a symbolic
size, which is carried into the bodies of loops, and no node may combine the positions of an axis that has that size.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from rewrite.conversion.resizing.axis_maps import RECURRENT, axis_maps
from rewrite.conversion.resizing.batch import COMBINING, Obstacle
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.operand_queries import numbers, operand, shape
from rewrite.graph import sizes
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import reads_with_bodies, running_order
from rewrite.graph.sizes import Atom, Dim, Shape, Size
from rewrite.rewriting.editor import Editor

_BLENDING = ("MatMul", "Gemm", "Einsum", "LayerNormalization", "RMSNormalization", "LpNormalization", *RECURRENT)


def require_items_apart(editor: Editor, axes: Mapping[Value, int]) -> None:
    """Raise Obstacle at a node that mixes the items on these axes of the inputs. Use a copy: it is given shapes."""
    _MixingSearch(editor, axes).run()


class _State(NamedTuple):
    """A value that a Loop or a Scan carries from round to round."""

    initial: Value | None
    current: Value  # an input of the body
    updated: Value  # an output of the body
    final: Value


class _MixingSearch:
    def __init__(self, editor: Editor, axes: Mapping[Value, int]) -> None:
        self._editor = editor
        self._batch = {atom for value, axis in axes.items() for atom in _unknowns((value.shape or ())[axis])}
        self._given = {atom for v in editor.model.graph.inputs for size in v.shape or () for atom in _unknowns(size)}
        self._reached = set(axes)  # the values that are computed from the items
        self._varying: set[tuple[Value, int | None]] = set()  # the axes of states that change in size; None is the rank

    def run(self) -> None:
        """Sweep until nothing more is learnt, since the end of a round bears on the start of the next."""
        learnt = -1
        while learnt < len(self._reached) + len(self._varying):
            learnt = len(self._reached) + len(self._varying)
            self._editor.invalidate_shapes()
            self._sweep(self._editor.model.graph)

    def _sweep(self, graph: Graph) -> None:
        for node in running_order(graph):
            if node.op in ("Loop", "Scan") and len(node.inputs) == len(node.bodies["body"].inputs):
                self._sweep_loop(node)
                continue
            for body in node.bodies.values():
                self._sweep(body)
            self._editor.refresh(node)
            if node.op not in ("Shape", "Size") and not self._reached.isdisjoint(reads_with_bodies(node)):
                self._reached.update(node.outputs)
                if self._mixes(node):
                    raise Obstacle(node, "does not keep the items of the batch apart")

    # Loops

    def _sweep_loop(self, loop: Node) -> None:
        body, scanned = loop.bodies["body"], loop.attributes.get("num_scan_inputs", 0)
        first_input, first_output = (2, 1) if loop.op == "Loop" else (0, 0)  # past the count and the condition
        end = len(body.inputs) - scanned
        initial, current = loop.inputs[first_input:end], body.inputs[first_input:end]
        states = list(map(_State, initial, current, body.outputs[first_output:], loop.outputs))
        for scalar in body.inputs[:first_input]:
            self._pass_on(None, scalar, ())
        for state in states:
            self._pass_on(state.initial, state.current, self._shape_in_every_round(state))
        axes = loop.attributes.get("scan_input_axes") or [0] * scanned
        for whole, part, axis in zip(loop.inputs[end:], body.inputs[end:], axes):
            self._pass_on(whole, part, _without_axis(whole.shape if whole else None, axis))

        self._sweep(body)
        self._editor.refresh(loop)
        for state in states:
            self._note_variation(state)
            self._pass_on(state.updated, state.current, state.current.shape)
            self._pass_on(state.current, state.final, state.current.shape)
            if state.current in self._reached and self._lacks_batch(state.current):
                raise Obstacle(loop, "carries what one item of the batch gave over to the next")
        stacks = loop.outputs[len(states) :]
        axes = loop.attributes.get("scan_output_axes") or [0] * len(stacks)
        for part, stack, axis in zip(body.outputs[first_output + len(states) :], stacks, axes):
            self._pass_on(part, stack, _with_axis(part.shape, axis, _rounds(loop)))

    def _pass_on(self, source: Value | None, value: Value, new_shape: Shape | None) -> None:
        self._editor.retype(value, value.dtype or (source.dtype if source else None), new_shape)
        if source in self._reached:
            self._reached.add(value)

    def _shape_in_every_round(self, state: _State) -> Shape | None:
        first = state.initial.shape if state.initial else None
        if first is None or (state.current, None) in self._varying:
            return None
        return tuple(sizes.unknown() if (state.current, axis) in self._varying else n for axis, n in enumerate(first))

    def _note_variation(self, state: _State) -> None:
        before, after = state.current.shape, state.updated.shape
        if before is None or after is None or len(before) != len(after):
            self._varying.add((state.current, None))
        else:
            self._varying.update((state.current, axis) for axis in range(len(before)) if before[axis] != after[axis])

    def _lacks_batch(self, value: Value) -> bool:
        return value.shape is not None and not any(self._has_batch(n) or self._is_unknown(n) for n in value.shape)

    # Other nodes

    def _mixes(self, node: Node) -> bool:
        """An axis of unknown size is taken for the batch only where all its positions are combined, and if not last."""
        with suppress(*INVALID):
            if node.op in COMBINING and not node.bodies and node.reads()[0].shape is None:
                return 0 in _named_axes(node)
            if node.op in COMBINING or node.op in _BLENDING or _picks_fixed_positions(node):
                return any(
                    self._has_batch(size) or (node.op in COMBINING and not is_last and self._is_unknown(size))
                    for size, is_last in _crossed_sizes(node)
                )
        return False

    def _has_batch(self, size: Dim) -> bool:
        return not self._batch.isdisjoint(_unknowns(size))

    def _is_unknown(self, size: Dim) -> bool:
        return not self._given.issuperset(_unknowns(size))


def _crossed_sizes(node: Node) -> Iterator[tuple[Dim, bool]]:
    """The size of each axis that the node works across, and whether that is the last of several."""
    for slot, kept in axis_maps(node).items() if not node.bodies else ():
        own = shape(node, slot)
        for axis, size in enumerate(own):
            if axis not in kept and not (node.op == "Slice" and _takes_whole_axis(node, axis)):
                yield size, 0 < axis == len(own) - 1


def _takes_whole_axis(node: Node, axis: int) -> bool:
    start, end, step = (numbers(node, slot)[numbers(node, 3).index(axis)] for slot in (1, 2, 4))
    return start == 0 and end >= sizes.LARGEST and step == 1


def _named_axes(node: Node) -> list[int]:
    """The axes along which a node combines. A reduction that names none takes all, and so the first."""
    if "axis" in node.canonical_attributes:
        return [node.canonical_attributes["axis"]]
    return numbers(node, 1) if operand(node, 1) else [0]


def _picks_fixed_positions(node: Node) -> bool:
    """Whether it is a Gather or a Slice that takes the same positions at any batch. Raises Unknown if it may not."""
    slots = {"Gather": [1], "Slice": [1, 2]}.get(node.op)
    return slots is not None and all(numbers(node, slot) for slot in slots)


def _rounds(loop: Node) -> Dim:
    """How many rounds a Scan makes. A Loop may stop at any time."""
    whole = loop.inputs[-1] if loop.op == "Scan" else None
    axis = (loop.attributes.get("scan_input_axes") or [0])[-1]
    return whole.shape[axis] if whole and whole.shape and axis < len(whole.shape) else sizes.unknown()


def _without_axis(whole: Shape | None, axis: int) -> Shape | None:
    return tuple(size for each, size in enumerate(whole) if each != axis % len(whole)) if whole else None


def _with_axis(part: Shape | None, axis: int, size: Dim) -> Shape | None:
    if part is None:
        return None
    axis %= len(part) + 1
    return (*part[:axis], size, *part[axis:])


def _unknowns(size: Dim) -> Iterator[Atom]:
    for atom in (atom for monomial in size.terms for atom in monomial) if isinstance(size, Size) else ():
        if atom.arguments:
            yield from (inner for argument in atom.arguments for inner in _unknowns(argument))
        else:
            yield atom
