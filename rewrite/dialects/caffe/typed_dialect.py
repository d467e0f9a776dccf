"""What the dialects of Caffe and Caffe2 share: typed attributes, one form of a window, and weights that must fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from rewrite.dialects.base import Dialect, Type
from rewrite.dialects.caffe.kinds import NUMBER, TypedOperator
from rewrite.errors import Declined, InputError
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value

Expected: TypeAlias = dict[int, Sequence[sizes.Dim | None]]  # shapes by operand, with None where any size will do


class TypedDialect(Dialect):
    """The base class of the Caffe and Caffe2 dialects."""

    table: Mapping[str, TypedOperator]
    names_layers = True

    def derive(self, node: Node) -> dict[str, Any]:
        """The attributes that follow from the operands, as far as their shapes are known."""
        raise NotImplementedError

    def weight_shapes(self, node: Node) -> Expected:
        """The shapes that the node's canonical attributes and its input require of its weights."""
        raise NotImplementedError

    def is_elementwise(self, node: Node) -> bool:
        """Whether the node's result has the type and shape of its first operand, if that is float32."""
        raise NotImplementedError

    def amend(self, name: str, defaults: Mapping[str, Any]) -> None:
        """Forks differ, so the user's may have further attributes, and defaults where the table has none."""
        known = self.table[name]
        added = {key: value for key, value in defaults.items() if key not in known.kinds}
        added |= {key: defaults[key] for key, kind in known.kinds.items() if kind is NUMBER and key in defaults}
        self.table = {**self.table, name: replace(known, attributes={**known.attributes, **added})}

    def is_understood(self, node: Node) -> bool:
        """Whether the operator and all its attributes are known. An attribute from a fork may change its meaning."""
        operator = self.table.get(node.op)
        return operator is not None and node.attributes.keys() <= operator.kinds.keys()

    def is_pure(self, node: Node) -> bool:
        return super().is_pure(node) and (node.op in self.declared or self.is_understood(node))

    def attribute_value(self, op: str, name: str, written: Any) -> Any:
        kind = self.table[op].kinds.get(name) if op in self.table else None
        return (written,) * 2 * kind.per_axis if kind and kind.per_axis and type(written) is int else written

    def fill_canonical_form(self, node: Node) -> None:
        operator = self.table.get(node.op)
        if operator is None:
            super().fill_canonical_form(node)
            return
        given, defaults = {**self.derive(node), **node.attributes}, {}
        if windows := {name: kind for name, kind in operator.kinds.items() if kind.per_axis}:
            count = self._spatial_axes(node, [len(given.get(name, ())) // k.per_axis for name, k in windows.items()])
            for name, kind in windows.items():
                if len(given.get(name, ())) == 1:
                    given[name] *= count * kind.per_axis
                if kind.default is not None:
                    defaults[name] = (kind.default,) * count * kind.per_axis
        if operator.axes and (shape := shape_of(node, 0)) is not None:
            rank = len(shape) + 1 if "Concat" in node.op and given.get("add_axis") else len(shape)
            node.axis_rank = rank
            for name in operator.axes:
                for values, axis in ((given, given.get(name)), (defaults, operator.attributes[name])):
                    if axis is not None and -rank <= axis < 0:
                        values[name] = axis + rank
        self.set_canonical_form(node, node.inputs, given, defaults)

    def _spatial_axes(self, node: Node, lengths: list[int]) -> int:
        ranks = [len(shape) for slot in (1, 0) if (shape := shape_of(node, slot))]
        return ranks[0] - 2 if ranks else max(lengths) if max(lengths) > 1 else 2

    def infer(self, node: Node) -> Sequence[Type]:
        """Infer element-wise nodes directly, which is faster than lowering them and needs no weights."""
        first = node.inputs[0] if node.inputs else None
        if first and first.dtype == "float32" and self.is_elementwise(node) and self.is_understood(node):
            return [Type(first.dtype, first.shape)]
        return super().infer(node)

    def refresh(self, node: Node) -> bool:
        changed = super().refresh(node)
        if node.source and (problem := self._weight_mismatch(node)):
            raise InputError(f"the weights do not fit the definition and its input: in {node}, {problem}")
        return changed

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        operator = self.table.get(op)
        if operator is None:
            return super().build(op, operands, attributes, outputs)
        operands, typed = list(operands), {}
        while operands and operands[-1] is None:
            operands.pop()
        if None in operands or not operator.min_operands <= len(operands) <= operator.max_operands:
            raise Declined(f"an operand that {operator} needs is absent, or there are too many")
        if outputs > operator.max_outputs:
            raise Declined(f"{op} cannot have {outputs} outputs")
        for name, value in attributes.items():
            if name not in operator.kinds:
                raise Declined(f"{op} has the unknown attribute {name}, which may change its meaning")
            try:
                typed[name] = operator.kinds[name].fit(value)
            except ValueError as error:
                raise Declined(f"{op}'s {name} {error}") from None
        node = super().build(op, operands, typed, outputs)
        derived_now = self.derive(node)
        node.attributes = {name: value for name, value in typed.items() if name not in derived_now}
        self.fill_canonical_form(node)
        if problem := self._weight_mismatch(node):
            raise Declined(f"in the new {op}, {problem}")
        return node

    def _weight_mismatch(self, node: Node) -> str | None:
        for slot, wanted in (self.weight_shapes(node) if self.is_understood(node) else {}).items():
            shape = shape_of(node, slot)
            if shape is not None and sizes.shapes_differ(shape, wanted):
                needed = ", ".join("any" if size is None else str(size) for size in wanted)
                return f"{self.table[node.op].operand_name(slot)} has the shape {list(shape)}, not [{needed}]"
        return None


def shape_of(node: Node, slot: int) -> sizes.Shape | None:
    value = node.inputs[slot] if slot < len(node.inputs) else None
    return value.shape if value else None


def size_of(node: Node, slot: int, axis: int) -> int | None:
    """One size of an operand, if it is a known number."""
    shape = shape_of(node, slot) or ()
    size = shape[axis] if -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else None


def filter_channels(inputs: int | None, outputs: int | None, group: int, transposed: bool) -> list[int | None]:
    """The two channel sizes of a convolution's weights, of which the second is that of one group."""
    whole, divided = (inputs, outputs) if transposed else (outputs, inputs)
    return [whole, divided // group if divided and group > 0 else None]
