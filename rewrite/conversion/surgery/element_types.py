"""--input-type and --output-type: other element types at an ONNX model's boundary, with as few Casts as will do."""

from collections.abc import Mapping

from rewrite.dialects.onnx.dialect import OLDEST, OnnxDialect, cast
from rewrite.dialects.onnx.schemas import schema
from rewrite.errors import Declined, InputError
from rewrite.frontends.onnx.declarations import type_name
from rewrite.graph.clone import clone_value
from rewrite.graph.faithful import convert
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.graph.tensor import Tensor, is_float
from rewrite.language.evaluate.functions.facts import holds
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor

# These only move the elements of their first operand, and runtimes have them for the common types.
_MOVES = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Expand"})
_COMMON = frozenset({"bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"})


def set_element_types(
    editor: Editor, dialect: OnnxDialect, inputs: Mapping[Value, str], outputs: Mapping[Value, str]
) -> None:
    editor.infer_types()
    _retype_outputs(editor, dialect, outputs)
    for value, dtype in inputs.items():
        if type_name(value):
            _retype_input(editor, dialect, value, dtype)
        else:
            _declare_input(editor, dialect, value, dtype)


def _declare_input(editor: Editor, dialect: OnnxDialect, value: Value, dtype: str) -> None:
    """Take the user's word for the type of a value that a cut has made an input."""
    editor.retype(value, dtype, value.shape)
    try:
        dialect.require_valid(node for node in editor.infer_types() if node.graph is editor.model.graph)
    except Declined as cause:
        raise InputError(f"--input-type: with {value} as {dtype}, {cause}") from None


def _retype_input(editor: Editor, dialect: OnnxDialect, value: Value, dtype: str) -> None:
    """Give an input another type, in which it holds the same numbers. Only the readers that need it get a Cast."""
    old, model = _old_type(value, "--input-type"), editor.model
    if old == dtype:
        return
    if model.is_named(value):
        raise InputError(f"--input-type: {value} is an output too")
    if default := model.defaults.get(value):
        editor.set_default(value, _converted(default, dtype, value))
    carried = _carried(value, old, dtype, dialect.opset)
    needing = [use for use in value.uses() if not _takes(*use, old, dtype, carried, dialect.opset)]
    for each in (value, *carried):
        editor.retype(each, dtype, each.shape)
    if needing:
        as_before = _checked_cast(dialect, value, old, "--input-type")
        as_before.name = editor.unused_name(f"{value.name}_{old}")
        operands = {reader: list(reader.inputs) for reader, _ in needing}
        for reader, slot in needing:
            operands[reader][slot] = as_before
        updated = {reader: Update(inputs) for reader, inputs in operands.items()}
        editor.commit(Edit(model.graph.sink, built=detached_nodes([as_before]), updated=updated))
    for each in (value, *carried):
        for reader in [reader for reader in each.readers if _is_idle_cast(reader) and reader.graph is model.graph]:
            if not model.is_named(reader.outputs[0]):
                editor.commit(Edit(reader, {reader.outputs[0]: each}))


def _retype_outputs(editor: Editor, dialect: OnnxDialect, types: Mapping[Value, str]) -> None:
    """Put a Cast before each output. The Cast's result takes the output's name."""
    graph, results = editor.model.graph, {}
    inputs = set(graph.inputs)
    for value, dtype in types.items():
        if (old := _old_type(value, "--output-type")) == dtype:
            continue
        if value in inputs:
            raise InputError(f"--output-type: {value} is an input too")
        results[value] = result = _checked_cast(dialect, value, dtype, "--output-type")
        result.name, result.source = value.name, value.source
        editor.rename({value: editor.unused_name(f"{value.name}_{old}")})
    if results:
        update = Update([results.get(output, output) for output in graph.outputs])
        editor.commit(Edit(graph.sink, built=detached_nodes(results.values()), updated={graph.sink: update}))


def _carried(value: Value, old: str, new: str, opset: int) -> set[Value]:
    """The rearrangements of an input that can have its new type, as nothing after them needs the old one."""

    def moved(source: Value) -> list[Value]:
        readers = (reader for reader, slot in source.uses() if slot == 0 and reader.op in _MOVES and new in _COMMON)
        return [reader.outputs[0] for reader in readers if _allows(reader, 0, new, opset)]

    tree = moved(value)
    for each in tree:
        tree += moved(each)
    possible: set[Value] = set()
    for each in reversed(tree):
        if all(_takes(reader, slot, old, new, possible, opset) for reader, slot in each.uses()):
            possible.add(each)
    carried: set[Value] = set()
    for each in tree:
        if each in possible and each.producer and ((source := each.producer.inputs[0]) is value or source in carried):
            carried.add(each)
    return carried


def _takes(reader: Node, slot: int, old: str, new: str, carried: set[Value], opset: int) -> bool:
    """Whether the reader gives the same numbers if this operand comes in the new type."""
    if reader.opaque or not _allows(reader, slot, new, opset):
        return False
    if reader.op == "Cast":  # an integer that is out of range wraps around, and a float does not
        to = reader.canonical_attributes["to"]
        return to != "string" and (is_float(old) or not is_float(new) or is_float(to) or to == "bool" or holds(to, old))
    is_index = reader.op in ("Gather", "GatherElements", "ScatterElements") and slot == 1
    return is_index or reader.op in ("Shape", "Size") or (slot == 0 and reader.outputs[0] in carried)


def _allows(reader: Node, slot: int, dtype: str, opset: int) -> bool:
    found = schema(reader.op, opset)
    return found is not None and dtype in found.allowed[found.variable(slot)]


def _is_idle_cast(node: Node) -> bool:
    return node.op == "Cast" and node.reads()[0].dtype == node.canonical_attributes["to"]


def _old_type(value: Value, option: str) -> str:
    if value.dtype in (None, "string"):
        raise InputError(f"{option}: {value} is not known to be a tensor of numbers")
    return value.dtype


def _checked_cast(dialect: OnnxDialect, value: Value, dtype: str, option: str) -> Value:
    found = schema("Cast", dialect.opset)
    if dialect.opset < OLDEST or not (found and {dtype, value.dtype} <= found.allowed[found.variable(0)]):
        raise InputError(f"{option}: opset {dialect.opset} has no Cast from {value.dtype} to {dtype}")
    return cast(value, dtype, dialect)


def _converted(default: Value, dtype: str, value: Value) -> Value:
    assert default.tensor
    converted = clone_value(default)
    try:
        converted.tensor, converted.dtype = Tensor.of(convert(default.tensor.array(), dtype)), dtype
    except Declined:
        raise InputError(f"--input-type: the default of {value} does not fit {dtype}") from None
    return converted
