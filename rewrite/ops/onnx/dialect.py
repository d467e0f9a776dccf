"""The ONNX dialect, at one model's opset."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from onnx import AttributeProto

from rewrite import limits
from rewrite.errors import Declined, Unavailable, Unknown
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim
from rewrite.graph.tensor import Tensor, convert, is_float, is_integer, numpy_type
from rewrite.ops.dialect import Dialect, Operator
from rewrite.ops.onnx import history, kernels, known, schemas
from rewrite.ops.onnx.forms import FORMS, Form, count_axis_from_front
from rewrite.ops.onnx.inference import INVALID, infer
from rewrite.ops.onnx.messages import PACKED, TYPE_ATTRIBUTES, TYPE_CODES, TYPE_NAMES
from rewrite.ops.onnx.schemas import Schema, schema

OLDEST = 7  # before it, operators broadcast in another way and rules do not fire


@cache
def _standard(op: str) -> Operator | None:
    """The newest schema's operator, with the flag that marks an old meaning."""
    found = schema(op)
    if found and op in history.FLAGS:
        return replace(found.operator, attributes={**found.operator.attributes, history.FLAGS[op]: 0})
    return found.operator if found else None


class OnnxDialect(Dialect):
    name = "onnx"
    identity = "Identity"
    names_layers = True
    groups = {  # noqa: RUF012
        "unary_elementwise": schemas.UNARY_ELEMENTWISE,
        "binary_elementwise": schemas.BINARY_ELEMENTWISE,
        "variadic_elementwise": schemas.VARIADIC_ELEMENTWISE,
        "reductions": schemas.REDUCTIONS,
    }
    opset: int

    def __init__(self, opset: int = schemas.NEWEST) -> None:
        super().__init__()
        self.opset = opset
        self.behind: dict[Node, int] = {}  # while the opset is raised: nodes that are still spelt for an older one

    def operator(self, name: str) -> Operator | None:
        return _standard(name) or self.declared.get(name)

    def operator_names(self) -> Iterable[str]:
        return [*schemas.all_names(), *self.declared]

    def is_pure(self, node: Node) -> bool:
        if "malformed" in node.stated:
            return False
        if node.op == "Dropout":
            training = known.operand(node, 2)
            if training and not (training.tensor and not training.tensor.array().any()):
                return False
        elif node.op == "BatchNormalization" and (node.settings["training_mode"] or len(node.outputs) > 1):
            return False
        return self.opset >= OLDEST and super().is_pure(node)

    def is_worth_folding(self, node: Node) -> bool:
        """Quantized weights stay quantized."""
        return not node.op.startswith("Dequantize")

    def positive_sizes(self, node: Node) -> Sequence[Dim]:
        """A convolution needs room for one window."""
        result = node.outputs[0] if node.op == "Conv" and node.outputs else None
        return result.shape[2:] if result and result.readers and result.shape else ()

    def branch_taken(self, node: Node) -> str | None:
        condition = node.inputs[0] if node.op == "If" and node.inputs else None
        if condition is None or condition.tensor is None or condition.tensor.nbytes != 1:
            return None
        return "then_branch" if condition.tensor.array().any() else "else_branch"

    def view(self, node: Node) -> None:
        op, operator = node.op, self.operator(node.op)
        if operator is None or not (node.attributes or op in FORMS or op in history.CHANGED or operator.attributes):
            self.show(node, node.inputs, node.attributes)
            return
        opset = self.behind.get(node, self.opset)
        form = Form(node, list(node.inputs), dict(node.attributes))
        try:
            self._normalize(form, operator, opset)
        except INVALID:
            form = Form(node, node.inputs, {**node.attributes, "malformed": 1})
        self.show(node, form.operands, form.attributes, form.defaults, form.needed)

    def _normalize(self, form: Form, operator: Operator, opset: int) -> None:
        op, attributes = operator.name, form.attributes
        if op in history.CHANGED:
            history.modernize(op, opset, form.operands, attributes)
        for name in attributes.keys() - operator.attributes.keys():  # such as BatchNormalization's spatial=1
            if (old := schema(op, opset)) and attributes[name] == old.operator.attributes.get(name):
                del attributes[name]
        if op == "BatchNormalization" and len(form.node.outputs) > 1:
            attributes["training_mode"] = 1
        if "." not in op:
            for name in attributes.keys() & TYPE_ATTRIBUTES:
                attributes[name] = TYPE_NAMES[attributes[name]]
            if "axis" in operator.attributes:
                count_axis_from_front(form, operator.attributes["axis"])
        if op in FORMS:
            FORMS[op](form)

    def attribute_value(self, op: str, name: str, written: Any) -> Any:
        return TYPE_NAMES.get(written, written) if name in TYPE_ATTRIBUTES and type(written) is int else written

    def refresh(self, node: Node) -> bool:
        found = schema(node.op) if not node.op.startswith(schemas.MICROSOFT) else None
        if found is None or self.opset < OLDEST or not node.outputs:
            return super().refresh(node)
        node.stale = False
        self.view(node)
        return "malformed" not in node.stated and infer(node, found, self.behind.get(node, self.opset))

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> list[Tensor] | None:
        op, data = node.op, operands[0] if operands else None
        try:
            if data and data.is_lazy and data.dtype not in PACKED:  # a weight stays on disk until it is written
                if op in kernels.RESHAPES:
                    return [data.reshaped(kernels.result_shape(node))]
                if op == "Transpose" and data.nbytes <= limits.MOVED_BYTES:
                    return [data.transposed(node.settings["perm"])]
            if sum(tensor.nbytes for tensor in operands if tensor) > limits.FOLDED_BYTES:
                return None
            kernel = kernels.MOVES.get(op)
            if kernel is None and all(tensor and kernels.is_native(numpy_type(tensor.dtype)) for tensor in operands):
                kernel = kernels.ARITHMETIC.get(op)
            if kernel is None:
                raise Unknown
            with np.errstate(all="ignore"):
                result = kernel(node, *(tensor.array() for tensor in operands if tensor))
            dtype = object if data and data.dtype == "string" else None
            return [Tensor.of(np.asarray(part, dtype)) for part in (result if type(result) is list else [result])]
        except Unknown:
            return self.evaluate_elsewhere(node, operands)
        except INVALID:
            return None

    def operand_type(self, op: str, slot: int, known: Sequence[str | None], natural: str) -> str:
        found = schema(op)
        if found is None:
            return super().operand_type(op, slot, known, natural)
        variable = found.variable(slot)
        siblings = [dtype for index, dtype in enumerate(known) if dtype and found.variable(index) == variable]
        if siblings:
            return siblings[0]
        if any(dtype == "" and found.variable(index) == variable for index, dtype in enumerate(known)):
            raise Declined(f"the element type of {op}'s operands is unknown")
        allowed = found.allowed[variable]
        if all(map(is_integer, allowed)):
            return "int64" if "int64" in allowed else min(allowed)
        first = next(filter(None, known), None)
        wishes = [first if is_float(first) and (is_float(natural) or op != "Where") else None, natural, "float32"]
        return next((dtype for dtype in wishes if dtype in allowed), min(allowed))

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        newest = schema(op)
        if newest is None:
            return super().build(op, operands, attributes, outputs)
        target = schema(op, self.opset) if "." not in op else newest
        if target is None:
            raise Unavailable(op, f"{op} needs opset {schemas.first_opset(op)}, and the model has opset {self.opset}")
        if target.deprecated and op != "GroupNormalization":
            raise Declined(f"{op} is deprecated at opset {self.opset}")
        node = Node(self.name, op, _fit_constants(newest, operands), [Value() for _ in range(outputs)], attributes)
        _check_types(op, newest, node.inputs)
        node.inputs, node.attributes = self.spell(node, target)
        return node

    def spell(self, node: Node, target: Schema) -> tuple[list[Value | None], dict[str, Any]]:
        """The inputs and attributes, at the model's opset, of a node that is given in the newest form."""
        op, opset, operator = node.op, self.opset, target.operator
        operands, attributes = list(node.inputs), dict(node.attributes)
        since, moved = history.BECAME_OPERANDS.get(op, (0, ()))
        if len(operands) > (room := 1 + len(moved) if opset < since else operator.max_operands):
            form = Form(node, list(operands), attributes)
            FORMS.get(op, bool)(form)
            if form.needed is not None and form.needed <= room:  # the rest are at their defaults
                operands = form.operands[:room]
        defaults = self.operator(op).attributes  # type: ignore[union-attr]
        if op in history.CHANGED:
            history.backdate(op, opset, operands, attributes, defaults)
        if op == "Split":
            attributes.pop("num_outputs", None)
            if opset >= 18 and not any(operands[1:]):
                attributes["num_outputs"] = len(node.outputs)
        if attributes.get("auto_pad", "NOTSET") != "NOTSET" and not any(attributes.get("pads", ())):
            attributes.pop("pads", None)
        while operands and operands[-1] is None:
            operands.pop()

        for name in sorted(attributes.keys() - target.kinds.keys()):
            value = attributes.pop(name)
            if value != defaults.get(name) and not (name == "dilations" and set(value) == {1}):
                raise Declined(f"at opset {opset}, {op} has no attribute {name}")
        if missing := operator.required - attributes.keys():
            raise Declined(f"{op} needs the attribute {min(missing)}")
        least = 1 if op == "Split" or "*" in "".join(operator.operands) else 0
        if not max(operator.min_operands, least) <= len(operands) <= operator.max_operands:
            raise Declined(f"at opset {opset} the operator is {operator}, which cannot take {len(operands)} operands")
        if not operator.min_outputs <= len(node.outputs) <= operator.max_outputs:
            raise Declined(f"at opset {opset}, {op} cannot have {len(node.outputs)} outputs")
        if any(value is None and not operator.operands[min(slot, len(operator.operands) - 1)].endswith("?")
               for slot, value in enumerate(operands)):  # fmt: skip
            raise Declined(f"an operand that {operator} needs is absent")
        _check_types(op, target, operands, f" at opset {opset}")
        if opset < 8 and op in schemas.VARIADIC_ELEMENTWISE and len({value and value.shape for value in operands}) > 1:
            raise Declined(f"{op} needs opset 8 to broadcast, and the model has opset {opset}")
        if opset < 11 and "." not in op:
            _avoid_negative_axes(node, attributes, target)
        return operands, {name: _as_kind(op, name, value, target.kinds[name]) for name, value in attributes.items()}


def _fit_constants(found: Schema, operands: Sequence[Value | None]) -> list[Value | None]:
    """A constant of the wrong width takes the type that its reader needs."""
    fitted, chosen = list(operands), dict[str, str]()
    typed = [(slot, value, value.dtype) for slot, value in enumerate(operands) if value and value.dtype]
    for slot, value, dtype in sorted(typed, key=lambda entry: entry[1].tensor is not None):
        variable = found.variable(slot)
        allowed = found.allowed[variable]
        needed = chosen.setdefault(variable, min(allowed) if len(allowed) == 1 else dtype)
        if value.tensor and needed != dtype and any(kind(needed) and kind(dtype) for kind in (is_float, is_integer)):
            fitted[slot] = Value.of(convert(value.tensor.array(), needed))
    return fitted


def _check_types(op: str, found: Schema, operands: Sequence[Value | None], when: str = "") -> None:
    seen: dict[str, str] = {}
    for slot, value in enumerate(operands):
        if value and value.dtype in TYPE_CODES:
            variable = found.variable(slot)
            if value.dtype not in found.allowed[variable]:
                raise Declined(f"{op}'s {found.operator.operand_name(slot)} cannot be {value.dtype}{when}")
            if seen.setdefault(variable, value.dtype) != value.dtype:
                raise Declined(f"{op} cannot mix {seen[variable]} and {value.dtype}")


def _avoid_negative_axes(node: Node, attributes: dict[str, Any], target: Schema) -> None:
    data = node.inputs[0] if node.inputs else None
    for name in sorted(attributes.keys() & {"axis", "axes"}):
        axes = np.array(attributes[name], np.int64)
        if (axes < 0).any():
            if data is None or data.shape is None:
                raise Declined(f"before opset 11, {node.op} takes no negative axis, and the rank is unknown")
            axes = axes % (len(data.shape) + (axes.size if node.op == "Unsqueeze" else node.op == "OneHot"))
            attributes[name] = tuple(axes.tolist()) if axes.ndim else axes.item()


def _as_kind(op: str, name: str, value: Any, kind: int) -> Any:
    """An attribute's value as the schema types it."""

    def whole(number: Any) -> int:
        if isinstance(number, str) or number != int(number) or not -(2**63) <= number < 2**63:
            raise ValueError
        return int(number)

    def single(number: Any) -> float:
        with np.errstate(over="raise"):
            return float(np.float32(number + 0))

    try:
        match kind:
            case AttributeProto.INT:
                return whole(TYPE_CODES.get(value, value))
            case AttributeProto.INTS:
                return tuple(map(whole, value))
            case AttributeProto.FLOAT:
                return single(value)
            case AttributeProto.FLOATS:
                return tuple(map(single, value))
            case AttributeProto.STRING if isinstance(value, str):
                return value
            case AttributeProto.STRINGS if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
                return value
            case AttributeProto.TENSOR if isinstance(value, Tensor):
                return value
            case AttributeProto.TENSOR:
                numbers = np.array(value, ndmin=1)
                return Tensor.of(numbers.astype(np.float32) if numbers.dtype.kind == "f" else numbers)
        if isinstance(value, AttributeProto):
            return value
    except INVALID:
        pass
    kind_name = AttributeProto.AttributeType.Name(kind).lower()  # type: ignore[arg-type]
    raise Declined(f"{op}'s {name} must be of type {kind_name}, not {value!r}")
