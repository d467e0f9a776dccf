"""Which opsets ONNX Runtime has a kernel at, for each of a model's operators."""

from dataclasses import dataclass
from typing import Protocol

from rewrite.conversion.kernels import missing_kernels
from rewrite.conversion.widening import WideningDialect
from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.dialects.onnx.schemas import NEWEST, first_opset, is_runtime_operator, schema
from rewrite.errors import CheckFailed
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node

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
