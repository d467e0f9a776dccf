"""Computing in the nearest type that a target has. It is in Python because it works from any operator's schema."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rewrite.conversion.kernels import missing_kernels
from rewrite.conversion.legalization.bridges import Bridges
from rewrite.conversion.legalization.remedies import Remedy, Setback, Step
from rewrite.conversion.legalization.target import Limits, values_of
from rewrite.conversion.respell import written_attributes
from rewrite.conversion.widening import WideningDialect
from rewrite.dialects.onnx.kernels import MOVES
from rewrite.dialects.onnx.messages import TYPE_ATTRIBUTES
from rewrite.dialects.onnx.schemas import schema
from rewrite.errors import Declined
from rewrite.graph.faithful import convert
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor, is_float, is_integer
from rewrite.language.evaluate.functions.facts import holds

# These pick, move or compare elements, and so give the same in any type that holds them.
_SELECTING = frozenset(
    {*MOVES, "GatherElements", "GatherND", "Compress", "Pad", "Trilu", "DepthToSpace", "SpaceToDepth", "Where"}
    | {"ConstantOfShape", "EyeLike", "Max", "Min", "Clip", "ReduceMax", "ReduceMin", "MaxPool", "TopK"}
    | {"ArgMax", "ArgMin", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
)
# These give whole numbers for whole numbers, even in floating point.
_RING = frozenset({"Add", "Sub", "Mul", "Neg", "Abs", "Sign", "Relu", "ReduceSum", "CumSum", "MatMul", "Range"})
_NEVER_WRAPPING = ("int32", "int64")  # a model may well count on narrower or unsigned integers to wrap around


class Retyping:
    """The remedy for a missing element type.

    `in_floats` are the rules for booleans and integers that a float stands in for.
    """

    name = "retype"

    def __init__(self, limits: Limits, dialect: WideningDialect, bridges: Bridges, in_floats: Remedy) -> None:
        self._limits, self._dialect, self._bridges, self._in_floats = limits, dialect, bridges, in_floats

    def steps(self, node: Node, explaining: bool) -> Iterator[Step | Setback]:
        if not any(map(self._limits.lacks_type_of, values_of(node))):
            return
        try:
            yield Step(self.name, self._retyped(node), [node])
        except Declined as cause:
            yield Setback(self.name, str(cause))
        result = node.outputs[0]
        if self._limits.lacks_type_of(result) and self._limits.nearest_type(result.dtype) == "float32":
            for offer in self._in_floats.steps(node, explaining):
                if isinstance(offer, Step):
                    self._bridges.adopt(offer.replacements[result])
                yield offer

    def _retyped(self, node: Node) -> dict[Value, Value]:
        """The node's results, from a node of the nearest types between bridges. Raises Declined."""
        found = schema(node.op)
        if found is None or node.bodies or node.opaque:
            raise Declined("its types cannot be changed")
        if node.op == "OneHot":
            raise Declined("runtimes have it for only a few combinations of types")
        operands = [(found.variable(slot), value) for slot, value in enumerate(node.canonical_inputs)]
        results = [(found.output_variable(slot), value) for slot, value in enumerate(node.outputs)]
        types = {  # by type variable
            variable: self._stand_in_type(node, value, found.allowed[variable])
            for variable, value in (*operands, *results)
            if value and not value.is_omitted and self._limits.lacks_type_of(value)
        }
        inputs = [
            self._stand_in(value, types[variable], _is_bound(node, slot, value))
            if value and variable in types
            else value
            for slot, (variable, value) in enumerate(operands)
        ]
        if node.op == "Cast" and inputs[0] and inputs[0].dtype == types.get(results[0][0], node.outputs[0].dtype):
            outputs = [inputs[0]]
        else:
            attributes = self._attributes(node, types.get(results[0][0]))
            built = self._dialect.build(node.op, inputs, attributes, len(node.outputs))
            self._dialect.refresh(built)
            if missing_kernels(built, self._dialect) and not missing_kernels(node, self._dialect):
                raise Declined(f"ONNX Runtime could not run {node.op} in {' and '.join(sorted({*types.values()}))}")
            outputs = built.outputs
        return {
            old: self._bridges.from_stand_in(new, old.dtype or "") if variable in types else new
            for (variable, old), new in zip(results, outputs)
            if not old.is_omitted
        }

    def _stand_in_type(self, node: Node, value: Value, allowed: frozenset[str]) -> str:
        old, new = value.dtype, self._limits.nearest_type(value.dtype)
        if old is None or new is None:
            raise Declined(f"no type of the target can stand in for {old or 'an unknown type'}")
        if new not in allowed:
            raise Declined(f"ONNX does not let this {old} of {node.op} be {new}")
        if not _computes_the_same(node, value, old, new):
            raise Declined(f"{node.op} would not compute the same in {new} as in {old}")
        return new

    def _stand_in(self, value: Value, dtype: str, is_bound: bool) -> Value:
        if value.tensor is None:
            return self._bridges.cast(value, dtype)
        return Value.constant(converted(value.tensor, dtype, saturating=is_bound))

    def _attributes(self, node: Node, result_type: str | None) -> dict[str, Any]:
        """The attributes that the node spells out, with those that decide its result's type changed."""
        attributes = written_attributes(node)
        for name, value in attributes.items() if result_type else ():
            if name in TYPE_ATTRIBUTES:
                attributes[name] = result_type
            elif name == "value" and result_type:
                attributes[name] = converted(value, result_type)
        return attributes


def converted(tensor: Tensor, dtype: str, saturating: bool = False) -> Tensor:
    """The same numbers in another type. Raises Declined if they do not fit, unless they may be clipped to its range."""
    array = tensor.array()
    if saturating:
        room = np.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
        array = np.clip(array, room.min, room.max) if holds(tensor.dtype, dtype) else array
    try:
        result = convert(array, dtype)
        if saturating or is_float(tensor.dtype) or np.array_equal(result.astype(array.dtype), array):
            return Tensor.of(np.asarray(result))
    except Declined:
        pass
    raise Declined(f"its constant of magnitude {np.abs(array.astype(float)).max():.3g} does not fit {dtype}")


def _is_bound(node: Node, slot: int, value: Value) -> bool:
    """Whether an operand only limits something, so that a number out of range means the same as the last in range."""
    if node.op == "Slice":
        return slot in (1, 2)
    if value.tensor is None or node.op not in ("Clip", "Min", "Max"):
        return False
    is_upper = node.op == "Min" or (node.op == "Clip" and slot == 2)
    return bool((value.tensor.array() >= 0).all() if is_upper else (value.tensor.array() <= 0).all())


def _computes_the_same(node: Node, value: Value, old: str, new: str) -> bool:
    """Whether the node's meaning survives when this operand or result changes type, as long as its numbers fit."""
    if node.op == "Cast":
        source = node.reads()[0].dtype or ""
        if value.producer is not node:
            return node.outputs[0].dtype != "string"
        if is_float(old) or holds(old, source):
            return True
        return old != "bool" and (is_integer(new) if is_float(source) else old in _NEVER_WRAPPING)
    if node.op in _SELECTING or (node.op.startswith("Scatter") and "reduction" not in node.nondefault_attributes):
        return True
    if node.op == "BitCast" or not (is_float(old) or old in _NEVER_WRAPPING):
        return False
    return is_float(old) == is_float(new) or node.op in _RING
