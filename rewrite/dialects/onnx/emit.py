"""Converts a node from its canonical form to the one that a given opset accepts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewrite.dialects.base import retype_constant
from rewrite.dialects.onnx import history, schemas
from rewrite.dialects.onnx.forms import FORMS, Form
from rewrite.dialects.onnx.history import Operands
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.dialects.onnx.package import AttributeProto
from rewrite.dialects.onnx.schemas import Schema, schema
from rewrite.errors import Declined, OpsetTooOld
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import Tensor, is_float, is_integer

_WEIGHT_SLOTS = {"Conv": 1, "ConvTranspose": 1, "ConvInteger": 1, "QLinearConv": 3}
_POOLS = ("MaxPool", "AveragePool", "LpPool")


def operand_type(found: Schema, slot: int, known: Sequence[str | None], natural: str) -> str:
    """The element type for a computed operand. See `Dialect.operand_type`."""
    op = found.operator.name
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
    preferences = [first if is_float(first) and (is_float(natural) or op != "Where") else None, natural, "float32"]
    return next((dtype for dtype in preferences if dtype in allowed), min(allowed))


def emit(node: Node, opset: int) -> tuple[list[Value | None], dict[str, Any]]:
    """The inputs and attributes, at this opset, of a node that is given in the newest form. Raises Declined."""
    op, newest = node.op, schema(node.op)
    assert newest
    target = newest if "." in op else schema(op, opset)
    if target is None:
        raise OpsetTooOld(op, schemas.first_opset(op), opset)
    if target.deprecated and op != "GroupNormalization":
        raise Declined(f"{op} is deprecated at opset {opset}")
    operands, attributes = _fit_constants(newest, node.inputs), dict(node.attributes)
    check_types(op, newest, operands)
    attributes = _customary(op, operands, attributes, opset) | attributes
    operands = _backdated(node, operands, attributes, target, opset)
    _check_fit(node, operands, attributes, target, opset)
    if opset < 11 and "." not in op:
        _avoid_negative_axes(node, attributes, target)
        if op in ("Squeeze", "Unsqueeze") and "axes" in attributes:  # ONNX's inference took them to be in order
            attributes["axes"] = tuple(sorted(attributes["axes"]))
    return operands, {name: _as_kind(op, name, value, target.kinds[name]) for name, value in attributes.items()}


def _customary(op: str, operands: Operands, attributes: dict[str, Any], opset: int) -> dict[str, Any]:
    """The attributes that exporters always write, at their defaults. Some runtimes cannot do without them."""
    if op == "Resize" and opset >= 11:
        return {"mode": "nearest", "coordinate_transformation_mode": "half_pixel"}
    is_convolution = op in _WEIGHT_SLOTS
    if not is_convolution and op not in _POOLS:
        return {}
    weights = operands[_WEIGHT_SLOTS[op]] if is_convolution and len(operands) > _WEIGHT_SLOTS[op] else None
    kernel = attributes.get("kernel_shape") or (weights.shape[2:] if weights and weights.shape else None)
    if not isinstance(kernel, tuple) or not is_static(kernel):
        return {}
    ones = (1,) * len(kernel)
    defaults: dict[str, Any] = {"kernel_shape": kernel, "strides": ones}
    if attributes.get("auto_pad", "NOTSET") == "NOTSET" and "output_shape" not in attributes:
        defaults["pads"] = (0,) * 2 * len(kernel)
    return defaults | {"dilations": ones, "group": 1} if is_convolution else defaults


def _backdated(node: Node, operands: Operands, attributes: dict[str, Any], target: Schema, opset: int) -> Operands:
    """The operands as the target opset takes them. The attributes are converted in place."""
    op, operator = node.op, target.operator
    since, moved = history.BECAME_OPERANDS.get(op, (0, ()))
    max_operands = 1 + len(moved) if opset < since else operator.max_operands
    if len(operands) > max_operands:
        form = Form(node, list(operands), attributes)
        if op in FORMS:
            FORMS[op](form)
        if (
            form.significant_inputs is not None and form.significant_inputs <= max_operands
        ):  # the rest are at their defaults
            operands = form.operands[:max_operands]
    defaults = history.operator(op).attributes  # type: ignore[union-attr]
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
    return operands


def _check_fit(node: Node, operands: Operands, attributes: dict[str, Any], target: Schema, opset: int) -> None:
    op, operator = node.op, target.operator
    if missing := operator.required - attributes.keys():
        raise Declined(f"{op} needs the attribute {min(missing)}")
    since, name, newer = history.NEWER_VALUES.get(op, (0, "", ()))
    if opset < since and attributes.get(name) in newer:
        raise Declined(f"{op}'s {name} {attributes[name]} needs opset {since}")
    least = 1 if op == "Split" or "*" in "".join(operator.operands) else 0
    if not max(operator.min_operands, least) <= len(operands) <= operator.max_operands:
        raise Declined(f"at opset {opset} the operator is {operator}, which cannot take {len(operands)} operands")
    if not operator.min_outputs <= len(node.outputs) <= operator.max_outputs:
        raise Declined(f"at opset {opset}, {op} cannot have {len(node.outputs)} outputs")
    if any(value is None and not operator.operands[min(slot, len(operator.operands) - 1)].endswith("?")
           for slot, value in enumerate(operands)):  # fmt: skip
        raise Declined(f"an operand that {operator} needs is absent")
    check_types(op, target, operands, f" at opset {opset}")
    if opset < 8 and op in schemas.VARIADIC_ELEMENTWISE and len({value and value.shape for value in operands}) > 1:
        raise Declined(f"{op} needs opset 8 to broadcast, and the model has opset {opset}")


def _fit_constants(found: Schema, operands: Sequence[Value | None]) -> list[Value | None]:
    """Convert each constant of the wrong width to the type of its type variable, which other operands fix first."""
    fitted, chosen = list(operands), dict[str, str]()
    typed = [(slot, value, value.dtype) for slot, value in enumerate(operands) if value and value.dtype]
    for slot, value, dtype in sorted(typed, key=lambda entry: entry[1].tensor is not None):
        variable = found.variable(slot)
        allowed = found.allowed[variable]
        needed = chosen.setdefault(variable, min(allowed) if len(allowed) == 1 else dtype)
        if needed != dtype:
            fitted[slot] = retype_constant(value, needed) or value
    return fitted


def check_types(op: str, found: Schema, operands: Sequence[Value | None], when: str = "") -> None:
    """Raise Declined if the schema does not take the operands' element types, as far as they are known."""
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
            new_axes = {"Unsqueeze": axes.size, "OneHot": 1}.get(node.op, 0)
            axes = axes % (len(data.shape) + new_axes)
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
            case AttributeProto.STRINGS if isinstance(value, tuple) and {*map(type, value)} <= {str, bytes}:
                return tuple(item.decode(errors="surrogateescape") if type(item) is bytes else item for item in value)
            case AttributeProto.TENSOR if isinstance(value, Tensor):
                return value
            case AttributeProto.TENSOR:
                numbers = np.array(value, ndmin=1)
                return Tensor.of(numbers.astype(np.float32) if numbers.dtype.kind == "f" else numbers)
        if isinstance(value, AttributeProto):
            return value
    except INVALID:
        pass
    kind_name = AttributeProto.AttributeType.Name(kind).lower()
    raise Declined(f"{op}'s {name} must be of type {kind_name}, not {value!r}")
