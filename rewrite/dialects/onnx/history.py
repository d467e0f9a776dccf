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
from rewrite.dialects.onnx.package import TensorProto
from rewrite.dialects.onnx.schemas import REDUCTIONS, schema
from rewrite.errors import Declined
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import is_float, numpy_type

Operands = list[Value | None]

# The newest opset whose changes were read and are allowed for here. The opset is raised across no later change.
REVIEWED = 29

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
    "HammingWindow": (29, {"alpha": float(np.float32(25 / 46)), "beta": float(np.float32(21 / 46))}),
}
# The defaults that attributes had before the given opset.
OLD_DEFAULTS: dict[str, tuple[int, dict[str, Any]]] = {
    "Concat": (4, {"axis": 1}),
    "Selu": (6, {"alpha": float(np.float32(1.6732)), "gamma": float(np.float32(1.0507))}),
}
# The opset at which an attribute gained a value.
NEWER_VALUES: dict[str, tuple[int, str, tuple[str, ...]]] = {
    "Pad": (19, "mode", ("wrap",)),
    "Resize": (19, "coordinate_transformation_mode", ("half_pixel_symmetric",)),
    **dict.fromkeys(("ScatterElements", "ScatterND"), (18, "reduction", ("max", "min"))),
}
# The opset at which an operator took over from another, whose operands and attributes it kept.
PREDECESSORS = {"Resize": (10, "Upsample"), "ScatterElements": (11, "Scatter")}
# Before opset 7 these laid their second operand along the first from a given axis on.
BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater")
SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
# Attributes that only the canonical forms of old nodes have, with their defaults.
FLAGS: dict[str, dict[str, int | None]] = {
    **{op: {"flatten": 0} for op in SOFTMAXES},
    **{op: {"from_axis": None} for op in BROADCASTING},
    "GroupNormalization": {"per_group": 0},
    "PRelu": {"per_channel": 0},
    "MeanVarianceNormalization": {"normalize_variance": 1},
    "Dropout": {"blank_mask": 0},
    "Attention": {"broadcast_mask": 0},
}
# The operators that changed after opset 7. Before that, any may have.
CHANGED = frozenset({*BECAME_OPERANDS, *IMPLIED, *SOFTMAXES, "GridSample", "Attention", "MeanVarianceNormalization"})
# The changes that the tables above do not list.
_OTHER_CHANGES = {
    **dict.fromkeys(SOFTMAXES, (13,)),
    **dict.fromkeys((*BROADCASTING, "PRelu", "Gemm", "RNN", "GRU", "LSTM", "Upsample"), (7,)),
    **dict.fromkeys(("LpPool", "GlobalLpPool", "Pad"), (2,)),
    **dict.fromkeys(("Cast", "Tile"), (6,)),
    "Attention": (24, 25),
    "BatchNormalization": (7, 9, 14),
    "Dropout": (7, 10),
    "GridSample": (20,),
    "MeanVarianceNormalization": (9, 13),
    "Resize": (13,),
    "Scan": (9,),
    "Split": (2, 18),
}
_OBSOLETE = ("consumed_inputs", "is_test", "output_sequence")
_GRID_SAMPLE_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@cache
def operator(op: str) -> Operator | None:
    """The newest schema's operator, with the flag that marks an old meaning."""
    found = schema(op)
    if found and op in FLAGS:
        return replace(found.operator, attributes={**found.operator.attributes, **FLAGS[op]})
    return found.operator if found else None


def changes(op: str) -> list[int]:
    """The opsets at which the operator's spelling or meaning changed."""
    listed = [table[op][0] for table in (BECAME_OPERANDS, IMPLIED, OLD_DEFAULTS) if op in table]
    return [*listed, *_OTHER_CHANGES.get(op, ())]


def modernize(op: str, opset: int, operands: Operands, attributes: dict[str, Any]) -> None:
    """Convert operands and attributes from this opset to the newest, in place."""
    if opset < 7 and "." not in op:
        _modernize_earliest(op, opset, attributes)
    since, names = BECAME_OPERANDS.get(op, (0, ()))
    if opset < since:
        if op == "DFT":
            attributes.setdefault("axis", 1)
        elif op in ("Squeeze", "Split") and attributes.get(names[0]) == ():  # an empty operand would not mean "absent"
            del attributes[names[0]]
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
        operands[1:] = [None if value and value.shape and 0 in value.shape else value for value in operands[1:]]
        if opset < 13 and len(operands) > 3 and (scales := operands[2]) and operands[3]:  # one of them must be empty
            operands[3 if scales.shape and is_static(scales.shape) else 2] = None
    elif op == "BatchNormalization" and attributes.get("spatial") == 1:
        del attributes["spatial"]
    elif op == "MeanVarianceNormalization" and opset < 13:
        # ONNX Runtime's operator before opset 9 has across_channels. From 13, ONNX's checker needs the axes written.
        attributes.setdefault("axes", (0, 1, 2, 3) if attributes.pop("across_channels", 0) else (0, 2, 3))
    elif op == "GridSample" and attributes.get("mode") in _GRID_SAMPLE_MODES:
        attributes["mode"] = _GRID_SAMPLE_MODES[attributes["mode"]]


def _modernize_earliest(op: str, opset: int, attributes: dict[str, Any]) -> None:
    """Convert the attributes that had changed by opset 7."""
    for name in _OBSOLETE:
        attributes.pop(name, None)
    since, defaults = OLD_DEFAULTS.get(op, (0, {}))
    if opset < since:
        attributes.update(defaults | attributes)

    if op in (*BROADCASTING, "Gemm"):  # without an axis, numpy's way covers it
        broadcasts, axis = attributes.pop("broadcast", 0), attributes.pop("axis", None)
        if broadcasts and axis is not None:
            attributes["from_axis"] = axis
    elif op == "PRelu":
        attributes["per_channel"] = 1
    elif op == "Pad" and "paddings" in attributes:
        attributes["pads"] = attributes.pop("paddings")
    elif op == "Cast" and isinstance(attributes.get("to"), str):
        attributes["to"] = TensorProto.DataType.Value(attributes["to"].upper())
    elif op == "Upsample":
        if "height_scale" in attributes:
            attributes["scales"] = (1.0, 1.0, attributes.pop("height_scale"), attributes.pop("width_scale"))
        if attributes.get("mode") == "bilinear":
            attributes["mode"] = "linear"


def backdate(op: str, opset: int, operands: Operands, attributes: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    """Convert operands and attributes from the newest opset to this one, in place. Raises Declined."""
    since, names = BECAME_OPERANDS.get(op, (0, ()))
    if opset < since:
        if op == "DFT":
            attributes["axis"] = -2
        for slot, name in enumerate(names, 1):
            if name and slot < len(operands) and (value := operands[slot]):
                attributes[name], operands[slot] = _as_attribute(op, name, value, opset), None
        if op in REDUCTIONS and attributes.get("axes") == ():  # old checkers refuse an empty list
            del attributes["axes"]
    since, implied = IMPLIED.get(op, (0, {}))
    if opset < since:
        for name, meaning in implied.items():
            if attributes.pop(name, defaults.get(name)) != meaning:
                raise Declined(f"this use of {op} needs opset {since}")

    if op in SOFTMAXES and opset < 13:
        if not attributes.pop("flatten", 0) and not _is_last_axis(attributes.setdefault("axis", -1), operands[0]):
            raise Declined(f"before opset 13, {op} spans every axis from the given one on")
    elif op == "Resize":
        _backdate_resize(opset, operands, attributes)
    elif op == "Attention" and opset >= 25 and any(value and len(value.shape or ()) == 4 for value in operands[:3]):
        for name in ("q_num_heads", "kv_num_heads"):  # the shapes say it, and it may no longer be said twice
            attributes.pop(name, None)
    elif op == "GridSample" and opset < 20 and attributes.get("mode") in _GRID_SAMPLE_MODES.values():
        attributes["mode"] = "bi" + attributes["mode"]


def _backdate_resize(opset: int, operands: Operands, attributes: dict[str, Any]) -> None:
    if opset < 13:
        operands += [None] * (3 - len(operands))
    if opset < 11:
        rounding = attributes.pop("nearest_mode", "round_prefer_floor")
        rounds = attributes.get("mode", "nearest") == "nearest"
        is_newer = operands.pop(1) or attributes.get("mode") == "cubic"
        if is_newer or (rounds and rounding not in ("simple", _old_rounding(operands[1], attributes))):
            raise Declined("this use of Resize needs opset 11")
    elif attributes.get("nearest_mode") == "simple":
        raise Declined("no nearest_mode rounds as Resize did at opset 10")
    elif opset < 13:
        operands[1:3] = [value or Value.of(np.zeros(0, np.float32)) for value in operands[1:3]]
    elif attributes.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        raise Declined("tf_half_pixel_for_nn left Resize at opset 13")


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
