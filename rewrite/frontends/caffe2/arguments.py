"""Conversion between a node's attributes and the arguments of its operator."""

from typing import Any

from rewrite.dialects.caffe.kinds import single
from rewrite.dialects.caffe2.operators import OPERATORS, TYPE_NAMES
from rewrite.errors import InputError
from rewrite.graph.nodes import Node

# Engine hints, and arguments that exporters put on every operator. They are ignored unless an operator lists them.
_IGNORED = {
    "use_cudnn", "cudnn_exhaustive_search", "exhaustive_search", "ws_nbytes_limit", "shared_buffer", "deterministic",
    "cudnn_state", "float16_compute", "enable_tensor_core", "algo", "convolution_transform_strategy", "force_algo",
    "force_algo_fwd", "force_algo_dgrad", "force_algo_wgrad", "momentum", "num_batches", "order", "is_test", "kernel",
    "net_pos", "axis_str", "no_bias", "init_net", "training_mode", "spatial", "consumed_inputs",
}  # fmt: skip
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
_TYPE_WORDS = {"float": "float32", "double": "float64", **{name: name for name in TYPE_CODES}}


def value_of(arg: Any) -> Any:
    if arg.HasField("i"):
        return arg.i
    if arg.HasField("f"):
        return single(arg.f)
    if arg.HasField("s"):
        return arg.s.decode(errors="backslashreplace")
    if arg.floats or arg.strings:
        return (*map(single, arg.floats), *(text.decode(errors="backslashreplace") for text in arg.strings))
    return tuple(arg.ints)


def read_attributes(op: Any) -> dict[str, Any]:
    """The attributes of an operator. An unknown argument becomes an attribute too, so that no rule matches it."""
    operator = OPERATORS.get(op.type)
    given = {arg.name: value_of(arg) for arg in op.arg if operator or arg.name != "values"}
    if operator is None:
        return given
    kinds = operator.kinds
    for name, kind in kinds.items():
        if kind.per_axis:
            _merge_spellings(given, name)
    if "is_test" in kinds:
        given.setdefault("is_test", 0)
    if isinstance(given.get("order"), str):
        given["order"] = given["order"].upper()
    if op.type == "Cast" and isinstance(given.get("to"), str):
        given["to"] = _TYPE_WORDS.get(given["to"].lower(), given["to"])
    if op.type == "ConstantFill" and "dtype" not in given and type(given.get("value")) is int:
        given["dtype"] = "int64"
    if "axis" not in given and (letter := given.get("axis_str")):
        given["axis"] = str(given.get("order", "NCHW")).find(str(letter))
    if "add_axis" in kinds and "axis" not in given:
        given = {**given, "axis": 3 if given.get("order") == "NHWC" else 1, "add_axis": 0}
    if given.get("global_pooling"):
        given = {name: value for name, value in given.items() if name not in ("kernel", "count_include_pad")}

    attributes = {name: value for name, value in given.items() if name in kinds or name not in _IGNORED}
    for name in sorted(attributes.keys() & kinds.keys()):
        try:
            attributes[name] = kinds[name].fit(attributes[name])
        except ValueError:  # such as a type that has no lowering
            attributes[f"{name} of this kind"] = attributes.pop(name)
    return attributes


def _spellings(name: str) -> tuple[str, list[str]]:
    return f"{name}s", [f"{name}_{side}" for side in ("tlbr" if name == "pad" else "hw")]


def _merge_spellings(given: dict[str, Any], name: str) -> None:
    """Merge the three ways to write a per-axis argument, such as `pads`, `pad` and `pad_t`, into one.

    Caffe2 prefers the list, then the single number, then the separate sides, which count only if all are given.
    """
    plural, sides = _spellings(name)
    whole, parts = given.pop(plural, ()), tuple(given.pop(side) for side in sides if side in given)
    if whole or (name not in given and len(parts) == len(sides)):
        given[name] = whole or parts
    elif name == "kernel" and name in given:
        given[name] = (given[name],) * 2  # the kernel's length gives a pool's rank


def write_arguments(node: Node, op: Any) -> None:
    """Add the attributes of a node that a rule built to its OperatorDef."""
    operator = OPERATORS.get(node.op)
    if operator is None:
        for name, value in node.attributes.items():
            _add(op, name, value)
        return
    for name, value in node.canonical_attributes.items():
        kind = operator.kinds[name]
        if value is None or (
            name not in node.nondefault_attributes and name not in (*operator.derived, "is_test", "to")
        ):
            continue
        if name == "value" and node.op == "ConstantFill" and not node.canonical_attributes["dtype"].startswith("float"):
            value = int(value)
        if not kind.per_axis:
            _add(op, name, TYPE_CODES.get(value, value) if kind.choices else value)
        elif len(value) == 2 * kind.per_axis and len(set(value)) == 1:
            _add(op, name, value[0])
        else:
            _add(op, _spellings(name)[0], value)


def _add(op: Any, name: str, value: Any) -> None:
    items = value if isinstance(value, tuple) else (value,)
    if all(isinstance(item, int) for item in items):
        fields, items = ("i", "ints"), tuple(map(int, items))
    elif all(isinstance(item, int | float) for item in items):
        fields = "f", "floats"
    elif all(isinstance(item, str) for item in items):
        fields, items = ("s", "strings"), tuple(item.encode() for item in items)
    else:
        raise InputError(f"{op.type}'s {name} must be a number, a string, or a list of either")
    op.arg.add(name=name, **({fields[1]: items} if isinstance(value, tuple) else {fields[0]: items[0]}))
