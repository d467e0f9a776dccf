"""Computing an ONNX operator in another element type, between Casts, where it does not take the given one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.dialects.onnx.schemas import Schema, schema
from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float, is_integer

# For an operator and an opset, the element types that a runtime takes for each type variable that it restricts.
KernelTypes = Callable[[str, int], Mapping[str, Collection[str]]]

# These only compare elements and choose among them, so any type will do that keeps the elements' order.
_ORDERING = frozenset({"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "MaxPool"})
# These give the same bits for signed and unsigned integers.
_SIGNLESS = frozenset({
    *("Add", "Sub", "Mul", "Neg", "MatMul", "Einsum", "CumSum", "ReduceSum", "ReduceProd", "Pow"),
    *("Equal", "NonZero", "Where", "Trilu", "Pad"),
})  # fmt: skip
_INTEGERS = ("uint8", "int32", "int64")


class WideningDialect(OnnxDialect):
    """ONNX as the target of lowerings. While `widens` is set, a type that an operator does not take is converted."""

    def __init__(self, opset: int, kernel_types: KernelTypes, widens: bool) -> None:
        super().__init__(opset)
        self.kernel_types, self.widens = kernel_types, widens

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        try:
            return super().build(op, operands, attributes, outputs)
        except Declined:
            found = schema(op, self.opset) if self.widens and outputs == 1 else None
            if found is None:
                raise
            # An older operator may take as attributes what are the last operands of the newest.
            count = len(operands) if "*" in "".join(found.operator.operands) else len(found.input_variables)
            types = {
                slot: substitute(op, value.dtype, found.allowed[found.variable(slot)])
                for slot, value in enumerate(operands[:count])
                if value and value.dtype and value.dtype not in found.allowed[found.variable(slot)]
            }
            if not types or None in types.values():
                raise

        def make(converted: list[Value | None]) -> Node:
            return OnnxDialect.build(self, op, converted, attributes, outputs)

        (result,) = self.between_casts(found, operands, types, make)
        assert result.producer
        return result.producer

    def between_casts(
        self,
        found: Schema,
        operands: Sequence[Value | None],
        types: Mapping[int, str | None],
        make: Callable[[list[Value | None]], Node],
    ) -> list[Value]:
        """Make a node with the operands at some slots in other types. Return its results in their original types."""
        op, converted, originals = found.operator.name, list(operands), {}
        for slot, dtype in types.items():
            value = operands[slot]
            assert value and value.dtype and dtype
            converted[slot] = self._converted(value, dtype, op)
            originals[found.variable(slot)] = value.dtype
        node = make(converted)
        self.refresh(node)
        variables = map(found.output_variable, range(len(node.outputs)))
        return [
            self._converted(value, originals[variable], op) if variable in originals else value
            for value, variable in zip(node.outputs, variables)
        ]

    def _converted(self, value: Value, dtype: str, op: str) -> Value:
        """Cast a value. Flipping the top bit turns the order of uint64 into that of int64, and back."""
        flips = op in _ORDERING and {value.dtype, dtype} == {"uint64", "int64"}
        if flips and dtype == "uint64":
            value = self._flipped(value)
        value = self._result("Cast", [value], to=dtype)
        return self._flipped(value) if flips and dtype == "int64" else value

    def _flipped(self, value: Value) -> Value:
        return self._result("Add", [value, Value.of(np.array(-(2**63)))])

    def _result(self, op: str, operands: list[Value], **attributes: Any) -> Value:
        node = super().build(op, operands, attributes, 1)
        self.refresh(node)
        return node.outputs[0]


def substitute(op: str, dtype: str, allowed: Collection[str]) -> str | None:
    """The narrowest of the allowed types in which the operator gives the results that it would in `dtype`.

    Integer arithmetic may use a wider type, as casting back wraps around in the same way.
    """
    candidates = []
    if dtype == "bool" or is_integer(dtype):
        candidates += [wider for wider in _INTEGERS if np.can_cast(dtype, wider)]
        if dtype == "uint64" and op in _SIGNLESS | _ORDERING:
            candidates.append("int64")
        if op in _ORDERING and np.dtype(dtype).itemsize < 8:
            candidates += [wider for wider in ("float32", "float64") if np.can_cast(dtype, wider)]
    elif is_float(dtype) and dtype != "float64":
        candidates.append("float32")
    return next((candidate for candidate in candidates if candidate in allowed), None)
