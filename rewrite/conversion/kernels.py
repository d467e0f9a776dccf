"""Making a model use only the versions of operators, and the element types, that ONNX Runtime has kernels for."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from rewrite.conversion.widening import WideningDialect, substitute
from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.dialects.onnx.schemas import NEWEST, first_opset, is_runtime_operator, schema
from rewrite.errors import CheckFailed, InputError
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.rewriting.rewriter import Pass

# What ordinary models do with sizes and masks has kernels. Knowing that spares them the import of the runtime.
_MOVES = frozenset({
    *("Cast", "Concat", "Equal", "Expand", "Flatten", "Gather", "GatherND", "Identity", "NonZero", "Pad", "Reshape"),
    *("ScatterND", "Shape", "Size", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
})  # fmt: skip
_COUNTS = _MOVES | {
    *("Abs", "Add", "Clip", "Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul"),
    *("Neg", "Range", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Sub", "Where"),
}
_SURELY_TAKEN_BY = {"bool": _MOVES, "int32": _COUNTS, "int64": _COUNTS}
_RUN_BY_BODY = {"Attention"}  # without a kernel it is slow, but it runs as the function that defines it
_FUSING_OPSET = 23  # the first with every standard operator that `optimize` fuses


class Kernels(Protocol):
    """What a backend tells of its kernels."""

    def newest_opset(self) -> int: ...
    def has_kernel(self, op: str, opset: int) -> bool: ...
    def lags(self, op: str, opset: int) -> bool: ...


def best_opset(model: Model, own: int, backend: Kernels) -> int:
    """The newest opset at which the runtime has a kernel for each of the model's operators.

    It is above the model's own only as far as that lets fused operators in.
    """
    operators = [
        op for op in model.operator_counts() if "." not in op and not is_runtime_operator(op) and schema(op, own)
    ]
    newest = min(max(own, _FUSING_OPSET), backend.newest_opset())
    opsets = range(newest, max(map(first_opset, operators), default=OLDEST) - 1, -1)
    kept = min(own, newest)
    return next((opset for opset in opsets if not any(backend.lags(op, opset) for op in operators)), kept)


def require_kernels_kept(model: Model, old: int, new: int, backend: Kernels) -> None:
    """Raise CheckFailed if the runtime reads the new opset, but has a kernel for some operator only at the old one."""
    operators = [op for op in model.operator_counts() if "." not in op and schema(op, old) and schema(op, new)]
    lost = sorted(op for op in {*operators} - _RUN_BY_BODY if backend.lags(op, new) and not backend.lags(op, old))
    if lost and new <= backend.newest_opset():
        best = next(opset for opset in range(new, old - 1, -1) if not any(backend.lags(op, opset) for op in lost))
        raise CheckFailed(
            f"ONNX Runtime could not load the result, as it has no kernel for {', '.join(lost)} at opset {new}."
            f" It has at opset {best}. For another runtime, give a --target file that says `target [opset={new}]`."
        )


@dataclass
class HasKernel:
    """The constraint that the runtime can run a standard node."""

    dialect: WideningDialect
    backend: Kernels
    opset: int | None  # the one to be written, if it is not the model's

    def objection(self, node: Node) -> str | None:
        if "." in node.op or is_runtime_operator(node.op) or not schema(node.op, self.dialect.opset):
            return None
        opset = min(self.opset or NEWEST, self.dialect.opset)
        if not self.backend.has_kernel(node.op, opset) or self.backend.lags(node.op, opset):
            return "ONNX Runtime has no kernel for it"
        lacking = (value.dtype for slot in missing_kernels(node, self.dialect) if (value := node.inputs[slot]))
        return next((f"ONNX Runtime has no kernel for it in {dtype}" for dtype in lacking), None)


def missing_kernels(node: Node, dialect: WideningDialect) -> dict[int, Collection[str]]:
    """For each operand whose type the runtime does not take, the types that it does."""
    missing: dict[int, Collection[str]] = {}
    for slot, value in enumerate(node.inputs):
        if not value or not value.dtype or value.dtype == "float32" or node.op in _SURELY_TAKEN_BY.get(value.dtype, ()):
            continue
        found = None if node.bodies or "." in node.op else schema(node.op, dialect.opset)
        if found is None:
            break
        variable = found.variable(slot)
        if len(found.allowed[variable]) == 1 or found.allowed[variable] == {"int32", "int64"}:
            continue
        taken = dialect.kernel_types(node.op, dialect.opset).get(variable)
        if taken and value.dtype not in taken:
            missing[slot] = found.allowed[variable].intersection(taken)
    return missing


class FitKernels(Pass):
    """Computes a node in another element type, between Casts, if ONNX Runtime has no kernel for its own."""

    name = "kernels"

    def visit(self, node: Node) -> bool:
        dialect = self.target
        assert isinstance(dialect, WideningDialect)
        missing = missing_kernels(node, dialect)
        if not missing or not node.is_read():
            return False
        found = schema(node.op, dialect.opset)
        assert found
        types = {slot: self._stand_in(node, slot, taken) for slot, taken in missing.items()}

        def make(operands: list[Value | None]) -> Node:
            return Node(node.dialect, node.op, operands, [Value() for _ in node.outputs], node.attributes)

        results = dialect.between_casts(found, node.inputs, types, make)
        return bool(self.replace(node, dict(zip(node.outputs, results)), may_grow=True))

    def _stand_in(self, node: Node, slot: int, taken: Collection[str]) -> str:
        value = node.inputs[slot]
        assert value and value.dtype
        if exact := substitute(node.op, value.dtype, taken):
            return exact
        if value.dtype == "float64" and "float32" in taken:
            self.model.note(f"{node.op} is computed in float32, as ONNX Runtime has no kernel for it in float64.")
            return "float32"
        raise InputError(
            f"{node.label} cannot be lowered to ONNX: ONNX Runtime has no {node.op} for {value.dtype}, "
            "nor for a type that would give the same results. --outputs can cut before it."
        )
