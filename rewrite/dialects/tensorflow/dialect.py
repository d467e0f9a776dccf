"""The TensorFlow dialect. Element types come from the operators' signatures, and shapes from their lowerings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from rewrite.dialects.base import Dialect, Operator, Type, retype_constant
from rewrite.dialects.tensorflow.functions import FUNCTIONS
from rewrite.dialects.tensorflow.nesting import Nesting
from rewrite.dialects.tensorflow.signatures import (
    IFS,
    QUANTIZED,
    REPEAT,
    VARIABLES,
    Signature,
    operator_names,
    signature,
)
from rewrite.dialects.tensorflow.values import known_number
from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Shape

_FORWARDING = frozenset({"Identity", "Const", "Switch", "Enter", "Exit", "NextIteration", "LoopCond"})


class TensorFlowDialect(Dialect):
    """The operators of operators.txt. It tracks TensorFlow 1's control flow, inside which nothing may be folded."""

    name = "tf"
    identity = "Identity"
    groups = {  # noqa: RUF012
        "batch_norms": ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"),
        "convolutions": ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2"),
        "reductions": ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any"),
    }

    def __init__(self) -> None:
        super().__init__()
        self._nesting = Nesting()

    def operator(self, name: str) -> Operator | None:
        found = signature(name)
        return found.operator if found else self.declared.get(name)

    def operator_names(self) -> Iterable[str]:
        return [*operator_names(), *self.declared]

    def functions(self) -> dict[str, Callable[..., Any]]:
        return super().functions() | {function.__name__: function for function in FUNCTIONS}

    def is_pure(self, node: Node) -> bool:
        return super().is_pure(node) and not _reads_variable(node)

    def is_removable(self, node: Node) -> bool:
        if node.bodies:
            return all(self.is_removable(inner) for body in node.bodies.values() for inner in body.nodes)
        return super().is_removable(node)

    def is_worth_folding(self, node: Node) -> bool:
        """False for nodes that would undo quantized weights, and for an IdentityN, which a rule removes if it may."""
        if node.op == "IdentityN":
            return False
        return node.op == self.identity or node.attributes.get("T") not in QUANTIZED

    def possible_branches(self, node: Node) -> Sequence[str]:
        condition = node.inputs[0] if node.op in IFS else None
        if condition is None or condition.tensor is None or condition.shape != () or node.control_inputs:
            return ()
        taken = "then_branch" if condition.tensor.array().item() else "else_branch"
        return () if node.bodies[taken].sink.control_inputs else [taken]

    def fill_canonical_form(self, node: Node) -> None:
        given = node.attributes
        if declared := self.declared.get(node.op):
            given = {name: value for name, value in given.items() if name in declared.attributes or name[0].islower()}
        is_snapshot = node.op == self.identity and _reads_variable(node)
        node.opaque = "copies a variable at one moment" if is_snapshot else ""
        self.set_canonical_form(node, node.inputs, given)

    def refresh(self, node: Node) -> bool:
        return self._nesting.record(node) | super().refresh(node)

    def infer(self, node: Node) -> Sequence[Type]:
        found = signature(node.op)
        if node.bodies:
            types: Sequence[Type] = _through_bodies(node)
        elif found is None:
            types = super().infer(node) or self.semantics.infer(node)
        elif node.op in _FORWARDING and (data := next(iter(node.inputs), None)):
            types = [Type(data.dtype, data.shape, data.contents)] * len(node.outputs)
        elif node.op == "Merge":
            types = [_common_type(node.inputs), Type("int32", ())]
        else:
            types = self._by_signature(node, found)
        # Drop the contents inside a condition: a constant in the node's place would be live in the untaken branch too.
        return [Type(*known[:2]) for known in types] if node.outputs[0] in self._nesting else types

    def _by_signature(self, node: Node, found: Signature) -> list[Type]:
        derived = found.derive([value.dtype if value else None for value in node.inputs], len(node.outputs))
        dtypes = found.result_types(derived | dict(node.attributes), len(node.outputs))
        # A tensor list is a variant until lowering gives it the type of its items.
        dtypes = [value.dtype if dtype == "variant" else dtype for dtype, value in zip(dtypes, node.outputs)]
        inferred = self.semantics.infer(node) if dtypes else ()
        return [
            known._replace(dtype=dtype or known.dtype)
            if known and (dtype is None or known.dtype in (dtype, None))
            else Type(dtype)
            for dtype, known in zip_longest(dtypes, inferred)
        ]

    def operand_type(self, op: str, slot: int, known: Sequence[str | None], natural: str) -> str:
        found = signature(op)
        ports = found.operand_ports(len(known)) if found else []
        if slot >= len(ports):
            return super().operand_type(op, slot, known, natural)
        if (port := ports[slot]).is_fixed:
            return port.type
        siblings = [dtype for other, dtype in zip(ports, known) if other.type == port.type and dtype is not None]
        if siblings and not port.is_mixed:
            if not any(siblings):
                raise Declined(f"the element type of {op}'s operands is unknown")
            return next(filter(None, siblings))
        return "float32" if port.type == "U" else "int32" if natural == "int64" else natural

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        found = signature(op)
        if found is None:
            return super().build(op, operands, attributes, outputs)
        operator, present = found.operator, [value for value in operands if value]
        if len(present) < len(operands) or not found.accepts(len(operands)):
            raise Declined(f"the operator is {operator}, which cannot take {len(present)} operands")
        if outputs > operator.max_outputs:
            raise Declined(f"{op} cannot have {outputs} outputs")
        own = {name: _as_kind(op, name, value, found.kinds.get(name)) for name, value in attributes.items()
               if name not in operator.derived}  # fmt: skip
        return super().build(op, _unify_types(found, present), own, outputs)


def _reads_variable(node: Node) -> bool:
    return any(value and value.producer and value.producer.op in VARIABLES for value in node.inputs)


def _common_type(values: Sequence[Value | None]) -> Type:
    """The most precise type that holds for every one of the values."""
    dtype = next((value.dtype for value in values if value and value.dtype), None)
    shapes: list[Shape] = [value.shape for value in values if value and value.shape is not None]
    if len(shapes) < len(values) or len(set(map(len, shapes))) != 1:
        return Type(dtype)
    return Type(dtype, [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)])


def _through_bodies(node: Node) -> list[Type]:
    if "body" not in node.bodies:
        return list(map(_common_type, zip(*(body.outputs for body in node.bodies.values()))))
    body = node.bodies["body"]
    if node.op == REPEAT:
        count, *initial = node.reads()[: len(body.inputs)]
        trips = known_number(count)
        return [_common_type(pair) for pair in zip(initial, body.inputs[1:])] + [
            Type(row.dtype, None if row.shape is None else (trips, *row.shape)) for row in body.outputs[len(initial) :]
        ]
    return [
        _common_type([first] if after is before else [first, before])
        for first, before, after in zip(node.inputs, body.inputs, body.outputs)
    ]


def _unify_types(found: Signature, operands: list[Value]) -> list[Value]:
    """Make the operands that share a type attribute agree, by converting constants of the wrong width."""
    fitted, chosen = list(operands), dict[str, str]()
    slots = enumerate(zip(found.operand_ports(len(operands)), operands))
    for slot, (port, value) in sorted(slots, key=lambda entry: entry[1][1].tensor is not None):
        if value.dtype is None or port.is_mixed or port.type == "variant":
            continue
        needed = port.type if port.is_fixed else chosen.setdefault(port.type, value.dtype)
        if needed != value.dtype:
            retyped = retype_constant(value, needed)
            if retyped is None:
                raise Declined(f"{found.operator.name}'s {port.name} must be {needed}, not {value.dtype}")
            fitted[slot] = retyped
    return fitted


def _as_kind(op: str, name: str, value: Any, kind: str | None) -> Any:
    match kind, value:
        case "int", int() if abs(value) < 2**63:
            return int(value)
        case "bool", int():
            return bool(value)
        case "float", int() | float():
            return float(np.float32(value))
        case "string" | "type", str():
            return value
        case "ints" | "shape", tuple() if all(isinstance(item, int) and abs(item) < 2**63 for item in value):
            return tuple(map(int, value))
        case "floats" | "strings", tuple():
            return tuple(_as_kind(op, name, item, kind.removesuffix("s")) for item in value)
    raise Declined(f"{op}'s {name} must be of type {kind}, not {value!r}" if kind else f"{op} has no attribute {name}")
