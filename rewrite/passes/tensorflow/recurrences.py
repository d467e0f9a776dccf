"""Taking recurrent cells out of their loops as whole layers."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from rewrite.dialects.tensorflow.signatures import REPEAT
from rewrite.dialects.tensorflow.values import known_number, operands_of, skip_copies
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, running_order
from rewrite.graph.sizes import Dim, unknown
from rewrite.passes.tensorflow.bodies import BuildingPass
from rewrite.passes.tensorflow.sequences import Mask, Sequences, masked_choices
from rewrite.rewriting.edit import Edit

_CELL = "recurrent.Cell"


class HoistRecurrences(BuildingPass):
    """Turns each recurrent cell that a counted loop runs over a sequence into a layer before the loop.

    The loop goes if nothing else is left for it to do.
    """

    name = "recurrences"

    def visit(self, node: Node) -> bool:
        if node.op != REPEAT or not any(inner.op == _CELL for inner in node.bodies["body"].nodes):
            return False
        if not self.dialect.is_removable(node):
            return False
        layers = _Layers(node, self.build)
        if not layers.outputs:
            return False
        self.replace(node, layers.results, may_grow=True)
        for new_state, stack in reversed(layers.outputs.items()):
            if (cell := new_state.producer) and cell.graph and new_state.readers:
                if built := detached_nodes([stack]):
                    self.commit(Edit(node, built=built))
                item = self.build("TensorListGetItem", stack, layers.sequences.step, (-1, -1), element_dtype="float32")
                self.replace(cell, {new_state: item}, may_grow=True)
        return True


class _Layers:
    """Builds the layers that a Repeat's cells make up, and from those as many of the loop's results as it can."""

    def __init__(self, loop: Node, build: Callable[..., Any]) -> None:
        self.sequences, self._build = Sequences(loop, build), build
        self.outputs: dict[Value, Value] = {}  # the output of each cell, with that of its layer
        self.results: dict[Value, Value] = {}  # for results of the loop

        self._body = body = loop.bodies["body"]
        carried = body.inputs[1:]
        self._first = dict(zip(carried, loop.reads()[1:]))
        self._next = dict(zip(carried, map(skip_copies, body.outputs)))
        self._final = dict(zip(carried, loop.outputs))
        self._flags: dict[Mask, Value | None] = {}
        self._packed: dict[tuple[Value, Mask], Value] = {}

        for node in running_order(body):
            if node.op == _CELL:
                self._add_layer(node)
            for state, following in self._next.items():
                if following.producer is node:
                    self._add_held(state)
        for state in carried:
            if self._final[state] not in self.results and (last := self._last(state)):
                self.results[self._final[state]] = last
        for row, stacked in zip(body.outputs[len(carried) :], loop.outputs[len(carried) :]):
            if stack := self.sequences[row]:
                self.results[stacked] = stack

    def _add_layer(self, cell: Node) -> None:
        x, w, r, b, *states, peepholes = [*cell.inputs, None, None][:7]
        assert x
        masks, inputs = self._masks(cell), self.sequences[x]
        if len(masks) != 1 or inputs is None or not self._keeps_cell_state_to_itself(cell):
            return
        mask, flags = masks.pop(), None
        if mask and not ((flags := self._stacked_flags(mask)) and self._is_read_only_under(mask, cell)):
            return

        firsts = [state and self._first[state] for state in states]
        given = [None if first is None or _is_zero(first) else first for first in firsts]
        is_dynamic_rnn = mask and len(mask.flags.shape or ()) == 1  # its cells join x and h, so their batches agree
        if not is_dynamic_rnn and any(first and _batch(first) != _batch(inputs) for first in firsts):
            # A cell broadcasts a batch of one, as a stateful Keras 3 layer may have it do, and a layer does not.
            columns = [self._zero_column(value) for value in (inputs, *firsts) if value]
            zeros = reduce(partial(self._build, "AddV2"), columns)
            inputs = self._build("AddV2", inputs, zeros)
            given = [first and self._build("AddV2", first, zeros) for first in given]
        lengths, packs = self._lengths(mask) if mask else None, False
        if mask and lengths is None:
            inputs, packs = self._pack(inputs, mask), True
            lengths = self._build("Sum", self._build("Cast", flags, DstT="int32"), 0)
        outputs, *lasts = self._build(
            "recurrent.Layer", inputs, w, r, b, lengths, *given, peepholes, **cell.attributes
        ).producer.outputs
        for state, first, last in zip(states, given, lasts):
            if state:  # ONNX Runtime gives zeros as the last state of an empty sequence
                self.results[self._final[state]] = self._unless_empty(last, first, lengths) if first else last
        if mask and packs:
            outputs = self._spread(outputs, mask, firsts[0])
        self.outputs[cell.outputs[0]] = self.sequences[cell.outputs[0]] = outputs

    def _zero_column(self, value: Value) -> Value:
        """A zero for each sequence of a batch."""
        batch = self._build("StridedSlice", self._build("Shape", value), (-2,), (-1,), (1,), shrink_axis_mask=1)
        return self._build("Fill", self._build("Pack", batch, 1), 0.0)

    def _masks(self, cell: Node) -> set[Mask | None]:
        """The masks under which the loop feeds a cell's states back, with None for always. Empty if it does not."""
        masks: set[Mask | None] = set()
        for state, new in zip(filter(None, cell.inputs[4:6]), cell.outputs):
            following = self._next.get(state)
            found = [
                mask for mask, *choice in (masked_choices(following) if following else ()) if choice == [new, state]
            ]
            if following is not new and not found:
                return set()
            masks.add(found[0] if found else None)
        return masks

    def _keeps_cell_state_to_itself(self, cell: Node) -> bool:
        """A layer gives an LSTM's cell state only after the last step, so the body must not use it otherwise."""
        state = cell.inputs[5] if len(cell.inputs) > 5 else None
        if state is None:
            return True
        new, following, sink = cell.outputs[1], self._next[state], self._body.sink
        readers = {reader for value in (state, new, following) for reader in value.readers}
        return readers <= {cell, following.producer, sink} and sum(map(sink.inputs.count, {state, new, following})) == 1

    def _is_read_only_under(self, mask: Mask, cell: Node) -> bool:
        """Whether nothing sees what a cell computes for the sequences that take no part, as a layer skips those."""
        for value in cell.outputs:
            for reader in value.readers:
                if reader.op == _CELL:
                    is_hidden = value not in reader.inputs[1:] and self._is_read_only_under(mask, reader)
                else:
                    choices = masked_choices(reader.outputs[0]) if reader.outputs else []
                    is_hidden = any(
                        (found, taken) == (mask, value) and other is not value for found, taken, other in choices
                    )
                if not is_hidden and reader.op != "ZerosLike":
                    return False
        return True

    def _add_held(self, state: Value) -> None:
        """Stack a carried value that follows a sequence under a mask, as the output of a masked Keras layer does."""
        for mask, taken, other in masked_choices(self._next[state]):
            if (
                other is state
                and taken.shape == state.shape
                and (stack := self.sequences[taken])
                and self._stacked_flags(mask)
            ):
                self.sequences[self._next[state]] = self._spread(self._pack(stack, mask), mask, self._first[state])

    def _last(self, state: Value) -> Value | None:
        """What a carried value ends as, if each trip overwrites it, or one item of it, with a row of a sequence."""
        first = self._first[state]
        match operands_of(self._next[state], "TensorListSetItem"), operands_of(first, "TensorListReserve"):
            case [items, index, item], [_, _] if items is state and known_number(index) is not None and index.tensor:
                last = self._last_row(item, 0)
                return last and self._build("TensorListSetItem", first, index, last)
        return self._last_row(self._next[state], first) if state.shape == self._next[state].shape else None

    def _last_row(self, value: Value, otherwise: Value | int) -> Value | None:
        stack = self.sequences[value]
        if stack is None or value.dtype != "float32":
            return None
        layer = stack.producer
        if layer and layer.op == "recurrent.Layer" and stack is layer.outputs[0] and not any(layer.inputs[4:5]):
            last = layer.outputs[1]
        else:  # the sum of the last row, or of none
            last = self._build("Sum", self._build("StridedSlice", stack, (-1,), (0,), (1,), end_mask=1), 0)
        return last if isinstance(otherwise, int) or _is_zero(otherwise) else self._unless_empty(last, otherwise, None)

    def _unless_empty(self, last: Value, first: Value, lengths: Value | None) -> Value:
        if lengths is None and self.sequences.is_never_empty():
            return last
        steps = self._build("ExpandDims", lengths, 1) if lengths else self.sequences.count
        return self._build("SelectV2", self._build("Greater", steps, 0), last, first)

    def _stacked_flags(self, mask: Mask) -> Value | None:
        """Whether each sequence takes part in each step, with time first."""
        if mask not in self._flags:
            flags = self.sequences[mask.flags]
            if flags and len(mask.flags.shape or ()) == 2:
                flags = self._build("Squeeze", flags, squeeze_dims=(2,))
            self._flags[mask] = flags if mask.taking_part or not flags else self._build("LogicalNot", flags)
        return self._flags[mask]

    def _lengths(self, mask: Mask) -> Value | None:
        """The lengths of the sequences, if the mask only compares the step with those."""
        match operands_of(mask.flags, "Less" if mask.taking_part else "GreaterEqual"):
            case [step, lengths] if step is self.sequences.step and self.sequences.is_invariant(lengths):
                flat = self._build("Reshape", lengths, (-1,)) if len(mask.flags.shape or ()) == 2 else lengths
                return self._build("Minimum", self._build("Maximum", flat, 0), self.sequences.count)
        return None

    def _pack(self, stack: Value, mask: Mask) -> Value:
        return self._packed.get((stack, mask)) or self._build("recurrent.PackSteps", stack, self._stacked_flags(mask))

    def _spread(self, packed: Value, mask: Mask, first: Value | None) -> Value:
        stack = self._build("recurrent.SpreadSteps", packed, self._stacked_flags(mask), first)
        self._packed[stack, mask] = packed
        return stack


def _batch(value: Value) -> Dim:
    return value.shape[-2] if value.shape else unknown()


def _is_zero(value: Value) -> bool:
    filler = [skip_copies(value), *operands_of(value, "Fill")][-1]
    return bool(operands_of(value, "ZerosLike")) or (filler.tensor is not None and not filler.tensor.array().any())
