"""Making a model use only the element types that ONNX Runtime has kernels for."""

from collections.abc import Collection

from rewrite.conversion.widening import WideningDialect, substitute
from rewrite.dialects.onnx.schemas import schema
from rewrite.errors import InputError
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
