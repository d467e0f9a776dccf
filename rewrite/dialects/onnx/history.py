"""Conversion of operators between older opsets and the newest, in both directions.

Rules see each operator as the newest opset has it. If an old operator meant something that the new one cannot express,
its canonical form has an extra attribute, which keeps closed patterns from matching it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from rewrite.dialects.base import Operator
from rewrite.dialects.onnx.schemas import REDUCTIONS, schema
from rewrite.errors import Declined
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import is_float, numpy_type

Operands = list[Value | None]

# The opset at which attributes became the operands after the first.
BECAME_OPERANDS: dict[str, tuple[int, tuple[str, ...]]] = {
    **dict.fromkeys(REDUCTIONS, (18, ("axes",))),
    **dict.fromkeys(("ReduceSum", "Squeeze", "Unsqueeze"), (13, ("axes",))),
    "Split": (13, ("split",)),
    "Reshape": (5, ("shape",)),
    "Slice": (10, ("starts", "ends", "axes")),
    "Pad": (11, ("pads", "value")),
    "Clip": (11, ("min", "max")),
    "TopK": (10, ("k",)),
    "Dropout": (12, ("ratio",)),
    "Upsample": (9, ("scales",)),
    "DFT": (20, ("", "axis")),
}
# The attribute values that an operator implied before the given opset, when it had no such attributes.
IMPLIED: dict[str, tuple[int, dict[str, Any]]] = {
    "RoiAlign": (16, {"coordinate_transformation_mode": "output_half_pixel"}),
    "Resize": (11, {"coordinate_transformation_mode": "asymmetric"}),
    "GroupNormalization": (21, {"per_group": 1}),
}
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
# Attributes that only the canonical forms of old nodes have.
FLAGS = {**dict.fromkeys(SOFTMAXES, "flatten"), "GroupNormalization": "per_group"}
CHANGED = frozenset({*BECAME_OPERANDS, *IMPLIED, *SOFTMAXES, "GridSample"})
_OBSOLETE = ("consumed_inputs", "is_test")
_GRID_SAMPLE_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@cache
def operator(op: str) -> Operator | None:
    """The newest schema's operator, with the flag that marks an old meaning."""
    found = schema(op)
    if found and op in FLAGS:
        return replace(found.operator, attributes={**found.operator.attributes, FLAGS[op]: 0})
    return found.operator if found else None


def changes(op: str) -> list[int]:
    """The opsets at which the operator's spelling or meaning changed."""
    others = {"Split": [18], "Resize": [13], "GridSample": [20], "Dropout": [7], **{name: [13] for name in SOFTMAXES}}
    return [table[op][0] for table in (BECAME_OPERANDS, IMPLIED) if op in table] + others.get(op, [])


def modernize(op: str, opset: int, operands: Operands, attributes: dict[str, Any]) -> None:
    """Convert operands and attributes from this opset to the newest, in place."""
    for name in _OBSOLETE:
        attributes.pop(name, None)
    since, names = BECAME_OPERANDS.get(op, (0, ()))
    if opset < since:
        if op == "DFT":
            attributes.setdefault("axis", 1)
        for slot, name in enumerate(names, 1):
            if name in attributes:
                operands += [None] * (slot + 1 - len(operands))
                operands[slot] = _as_operand(name, attributes.pop(name), operands[0])
    since, implied = IMPLIED.get(op, (0, {}))
    if opset < since:
        attributes.update(implied)

    if op in SOFTMAXES and opset < 13:
        if not _is_last_axis(attributes.setdefault("axis", 1), operands[0]):
            attributes["flatten"] = 1
    elif op == "Resize":
        if opset < 11:
            operands.insert(1, None)
            attributes["nearest_mode"] = _old_rounding(operands[2], attributes)
        operands[1:] = [None if value and value.tensor and not value.tensor.nbytes else value for value in operands[1:]]
    elif op == "BatchNormalization" and attributes.get("spatial") == 1:
        del attributes["spatial"]
    elif opset < 7 and "broadcast" in attributes and "axis" not in attributes:  # numpy's way covers it
        del attributes["broadcast"]
    elif op == "GridSample" and attributes.get("mode") in _GRID_SAMPLE_MODES:
        attributes["mode"] = _GRID_SAMPLE_MODES[attributes["mode"]]


def backdate(op: str, opset: int, operands: Operands, attributes: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    """Convert operands and attributes from the newest opset to this one, in place. Raises Declined."""
    since, names = BECAME_OPERANDS.get(op, (0, ()))
    if opset < since:
        if op == "DFT":
            attributes["axis"] = -2
        for slot, name in enumerate(names, 1):
            if name and slot < len(operands) and (value := operands[slot]):
                attributes[name], operands[slot] = _as_attribute(op, name, value, opset), None
    since, implied = IMPLIED.get(op, (0, {}))
    if opset < since:
        for name, meaning in implied.items():
            if attributes.pop(name, defaults.get(name)) != meaning:
                raise Declined(f"this {op} needs opset {since}, and the model has opset {opset}")

    if op in SOFTMAXES and opset < 13:
        if not attributes.pop("flatten", 0) and not _is_last_axis(attributes.setdefault("axis", -1), operands[0]):
            raise Declined(f"before opset 13, {op} spans every axis from the given one on")
    elif op == "Resize" and opset < 13:
        operands += [None] * (3 - len(operands))
        if opset >= 11:
            operands[1:3] = [value or Value.of(np.zeros(0, np.float32)) for value in operands[1:3]]
        elif operands.pop(1) or attributes.pop("nearest_mode", "round_prefer_floor") != _old_rounding(
            operands[1], attributes
        ):
            raise Declined(f"this Resize needs opset 11, and the model has opset {opset}")
    elif op == "Resize" and attributes.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        raise Declined("tf_half_pixel_for_nn left Resize at opset 13")
    elif op == "Resize" and attributes.get("nearest_mode") == "simple":
        raise Declined("no nearest_mode rounds as Resize did at opset 10")
    elif op == "GridSample" and opset < 20 and attributes.get("mode") in _GRID_SAMPLE_MODES.values():
        attributes["mode"] = "bi" + attributes["mode"]


def _as_operand(name: str, attribute: Any, data: Value | None) -> Value:
    if name in ("value", "min", "max"):
        dtype = data.dtype if data and data.dtype else "float32"
        with np.errstate(over="ignore"):
            return Value.of(np.array(attribute).astype(numpy_type(dtype)))
    dtype = "float32" if name in ("ratio", "scales") else "int64"
    return Value.of(np.array([attribute] if name == "k" else attribute, dtype))


def _as_attribute(op: str, name: str, value: Value, opset: int) -> Any:
    if value.tensor is None:
        raise Declined(f"at opset {opset}, {op}'s {name} must be a constant")
    array = value.tensor.array()
    if is_float(value.dtype) and not np.array_equal(array.astype(np.float32), array, equal_nan=True):
        raise Declined(f"at opset {opset}, {op}'s {name} must fit float32")
    return array.item() if name in ("value", "min", "max", "ratio", "k", "axis") else tuple(array.ravel().tolist())


def _is_last_axis(axis: int, data: Value | None) -> bool:
    return axis == -1 or (data is not None and data.shape is not None and axis == len(data.shape) - 1)


def _old_rounding(scales: Value | None, attributes: Mapping[str, Any]) -> str:
    """The nearest_mode that equals opset 10's Resize, which rounds down when it enlarges and up when it shrinks."""
    if attributes.get("mode", "nearest") != "nearest":
        return "round_prefer_floor"
    factors: Sequence[float] = scales.tensor.array().tolist() if scales and scales.tensor else ()
    if factors and min(factors) >= 1:
        return "floor"
    return "ceil" if factors and max(factors) <= 1 else "simple"
