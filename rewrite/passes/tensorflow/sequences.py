"""Computing at once, before a counted loop, what its body would compute in each trip."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rewrite.dialects.tensorflow.values import known_number, operands_of, skip_copies
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value

_ELEMENTWISE = frozenset({
    *("Add", "AddV2", "Sub", "Mul", "ZerosLike", "OnesLike"),
    *("Less", "GreaterEqual", "LogicalNot", "SelectV2"),
})  # fmt: skip


class Mask(NamedTuple):
    """Which sequences of a batch take part in a step."""

    flags: Value  # a boolean for each, as a vector or a column
    taking_part: bool  # the flag of those that do


class Sequences:
    """For values of a Repeat's body, the tensors that stack them over all trips. They are built as detached nodes."""

    def __init__(self, loop: Node, build: Callable[..., Any]) -> None:
        self.body, self.count, self._build = loop.bodies["body"], loop.reads()[0], build
        self.step = self.body.inputs[0]
        self._stacks: dict[Value, Value | None] = {self.step: build("Range", 0, self.count, 1)}

    def __setitem__(self, value: Value, stack: Value) -> None:
        self._stacks[value] = stack

    def __getitem__(self, value: Value) -> Value | None:
        """None if the value depends on an earlier trip, or on an operator that is not computed element by element."""
        value = skip_copies(value)
        if value not in self._stacks:
            node = value.producer
            self._stacks[value] = self._stack(node) if node and node in self.body.nodes else None
        return self._stacks[value]

    def is_invariant(self, value: Value) -> bool:
        return value.producer not in self.body.nodes and value not in self.body.inputs

    def _stack(self, node: Node) -> Value | None:
        result, operands = node.outputs[0], [skip_copies(value) for value in node.reads()]
        if node.op == "TensorListGetItem" and self.is_invariant(operands[0]) and operands[1] is self.step:
            return self._first_rows(operands[0])
        if result.shape is None or all(map(self.is_invariant, operands)):
            return None
        if node.op == "Tile" and operands[1].tensor and (stack := self[operands[0]]):
            return self._build("Tile", stack, (1, *operands[1].tensor.array().tolist()))
        if node.op not in _ELEMENTWISE and node.op != "Select":
            return None
        # Select lines its condition up with the first axis, and all else broadcasts from the last.
        aligned = [
            self._aligned(value, len(result.shape), at_front=node.op == "Select" and slot == 0)
            for slot, value in enumerate(operands)
        ]
        return self._build("SelectV2" if node.op == "Select" else node.op, *aligned) if all(aligned) else None

    def _first_rows(self, items: Value) -> Value | None:
        rows = next(iter(operands_of(items, "TensorListFromTensor")), items)
        if not rows.shape:
            return None
        if known_number(self.count) == rows.shape[0]:
            return rows
        return self._build("StridedSlice", rows, (0,), self._build("Pack", self.count), (1,))

    def _aligned(self, value: Value, rank: int, at_front: bool) -> Value | None:
        """An operand that broadcasts against a stack of values of this rank."""
        if self.is_invariant(value) and not at_front:
            return value
        stack = self[value]
        if stack is None or value.shape is None:
            return None
        for _ in range(rank - len(value.shape)):
            stack = self._build("ExpandDims", stack, -1 if at_front else 1)
        return stack

    def is_never_empty(self) -> bool:
        trips = known_number(self.count)
        return trips is not None and bool(sizes.at_most(1, trips))


def masked_choices(value: Value) -> list[tuple[Mask, Value, Value]]:
    """The ways to read a value as a choice between rows: a mask, the matrix that it picks, and the other one."""
    operands = operands_of(value, "Select", "SelectV2")
    if not operands or any(len(operand.shape or ()) != 2 for operand in operands[1:]):
        return []
    flags, if_true, if_false = operands
    match operands_of(flags, "Tile"):
        case [column, times] if times.tensor and times.tensor.array()[0] == 1:
            flags = column
    is_vector = len(flags.shape or ()) == 1 and bool(operands_of(value, "Select"))
    if not is_vector and (flags.shape or ())[1:] != (1,):
        return []
    return [(Mask(flags, True), if_true, if_false), (Mask(flags, False), if_false, if_true)]
