"""The canonical form of each operator: defaults that depend on the rank are filled in, and axes are not negative."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewrite.dialects.onnx.operand_queries import small_constant
from rewrite.dialects.onnx.schemas import REDUCTIONS
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Shape, is_static
from rewrite.graph.tensor import SMALL, numpy_type


@dataclass(eq=False, repr=False, slots=True)
class Form:
    """A canonical form that is being computed.

    Unlike the functions of `operand_queries`, its queries return None for what is unknown. They read only constants,
    not the symbolic contents of a tensor of sizes.
    """

    node: Node
    operands: list[Value | None]
    attributes: dict[str, Any]
    defaults: dict[str, Any] = field(default_factory=dict)
    significant_inputs: int | None = None

    def operand(self, slot: int) -> Value | None:
        return self.operands[slot] if slot < len(self.operands) else None

    def shape(self, slot: int = 0) -> Shape | None:
        value = self.operand(slot)
        return value.shape if value else None

    def rank(self, slot: int = 0) -> int | None:
        shape = self.shape(slot)
        return None if shape is None else len(shape)

    def numbers(self, slot: int) -> list | None:
        array = small_constant(self.operand(slot))
        return None if array is None else array.ravel().tolist()

    def put(self, slot: int, numbers: Any, dtype: str | None = "int64") -> None:
        """Set an operand to a constant with these numbers."""
        self.operands += [None] * (slot + 1 - len(self.operands))
        self.operands[slot] = Value.of(np.array(numbers, numpy_type(dtype or "int64")))

    def axes(self, slot: int, rank: int | None) -> list[int] | None:
        """Make the axes in an operand non-negative if the rank is known, and return them."""
        axes, self.node.axis_rank = self.numbers(slot), rank
        if axes and rank is not None and min(axes) < 0:
            axes = [axis + rank if axis < 0 else axis for axis in axes]
            self.put(slot, axes, self.operands[slot].dtype)  # type: ignore[union-attr]
        return axes


FORMS: dict[str, Callable[[Form], None]] = {}


def form_of(*ops: str) -> Callable[[Callable[[Form], None]], None]:
    """Register a function that computes the canonical form of these operators."""
    return lambda function: FORMS.update(dict.fromkeys(ops, function))


def count_axis_from_front(form: Form, default: int | None) -> None:
    """Make the `axis` attribute, and its default, non-negative if the rank is known."""
    op, rank = form.node.op, form.rank()
    if op == "Concat":
        rank = next((len(value.shape) for value in form.operands if value and value.shape is not None), None)
    if rank is None or op == "ConcatFromSequence":
        return
    if op == "OneHot":
        rank += 1
    form.node.axis_rank = rank
    if default is not None and default < 0:
        form.defaults["axis"] = default + rank
    if -rank <= form.attributes.get("axis", 0) < 0:
        form.attributes["axis"] += rank


@form_of("Transpose")
def _transpose(form: Form) -> None:
    rank = len(form.attributes["perm"]) if "perm" in form.attributes else form.rank()
    if rank is not None:
        form.defaults["perm"] = tuple(reversed(range(rank)))


@form_of("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool", "LpPool")
def _window(form: Form) -> None:
    attributes = form.attributes
    weights = None if form.node.op.endswith("Pool") else form.shape(3 if form.node.op == "QLinearConv" else 1)
    if weights and is_static(weights[2:]):
        attributes.setdefault("kernel_shape", weights[2:])
    if attributes.get("auto_pad") == "" or (attributes.get("auto_pad") == "VALID" and not attributes.get("ceil_mode")):
        del attributes["auto_pad"]
    if count := len(attributes.get("kernel_shape") or (form.shape() or ())[2:]):
        form.defaults.update(strides=(1,) * count, dilations=(1,) * count)
        if attributes.get("auto_pad", "NOTSET") == "NOTSET":  # otherwise pads are not known to be zero
            form.defaults["pads"] = (0,) * 2 * count
        if form.node.op == "ConvTranspose":
            form.defaults["output_padding"] = (0,) * count
    if "pads" not in form.defaults and attributes.get("auto_pad", "NOTSET") != "NOTSET":
        attributes.pop("pads", None)


@form_of("Squeeze")
def _squeeze(form: Form) -> None:
    shape = form.shape()
    if form.operand(1) is None and shape is not None and is_static(shape):
        form.put(1, [axis for axis, size in enumerate(shape) if size == 1])
        form.significant_inputs = 1
    form.axes(1, form.rank())


@form_of("Unsqueeze")
def _unsqueeze(form: Form) -> None:
    rank, axes = form.rank(), form.numbers(1)
    if axes is not None and form.rank(1) == 0:
        form.put(1, axes)
    if rank is not None and axes is not None:
        form.axes(1, rank + len(axes))


@form_of(*REDUCTIONS)
def _reduction(form: Form) -> None:
    rank = form.rank()
    axes = form.axes(1, rank)
    if rank is None:
        return
    if form.operand(1) is None or axes == []:
        if form.attributes.get("noop_with_empty_axes"):
            return
        axes = list(range(rank))
        form.put(1, axes)
    if axes:
        form.attributes.pop("noop_with_empty_axes", None)
    if axes is not None and sorted(axes) == list(range(rank)):
        form.significant_inputs = 1


@form_of("Slice")
def _slice(form: Form) -> None:
    starts = form.operand(1)
    if starts is None or not starts.shape or not isinstance(count := starts.shape[0], int) or count > SMALL:
        return
    if form.operand(3) is None:
        form.put(3, range(count), starts.dtype)
    if form.operand(4) is None:
        form.put(4, [1] * count, starts.dtype)
    axes = form.axes(3, form.rank())
    if form.numbers(4) == [1] * count:
        form.significant_inputs = 3 if axes == list(range(count)) else 4


@form_of("Pad")
def _pad(form: Form) -> None:
    rank, pads, data = form.rank(), form.numbers(1), form.operand(0)
    axes = form.axes(3, rank)
    if rank is not None and pads is not None and axes is not None and len(pads) == 2 * len(axes):
        before, after = dict(zip(axes, pads)), dict(zip(axes, pads[len(axes) :]))
        form.put(1, [side.get(axis, 0) for side in (before, after) for axis in range(rank)])
        del form.operands[3:]
    if form.operand(2) is None and data and data.dtype not in (None, "string"):
        form.put(2, 0, data.dtype)
    if form.operand(3) is None and form.numbers(2) == [0]:
        form.significant_inputs = 2


@form_of("Split")
def _split(form: Form) -> None:
    shape, count, axis = form.shape(), len(form.node.outputs), form.attributes.get("axis", 0)
    if shape and 0 <= axis < len(shape) and isinstance(length := shape[axis], int):
        part = -(-length // count)
        even = [part] * (count - 1) + [length - part * (count - 1)]
        if form.operand(1) is None:
            form.put(1, even)
        if form.numbers(1) == even:
            form.significant_inputs = 1


@form_of("Shape")
def _shape(form: Form) -> None:
    if (rank := form.rank()) is not None:
        start, end, _ = slice(form.attributes.get("start"), form.attributes.get("end")).indices(rank)
        form.attributes.update(start=start, end=end)
        form.defaults["end"] = rank
