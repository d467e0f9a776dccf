"""--input-value: making inputs constant."""

import json
import re
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np

from rewrite.conversion.builder import Builder
from rewrite.errors import Declined, InputError
from rewrite.graph import sizes
from rewrite.graph.faithful import convert
from rewrite.graph.nodes import Value
from rewrite.graph.order import detached_nodes
from rewrite.graph.tensor import Tensor, is_integer
from rewrite.language.evaluate.materialize_sizes import materialize
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.editor import Editor
from rewrite.support import limits

_TRUTHS = {"true": "1", "false": "0"}


def fix_inputs(editor: Editor, given: Mapping[Value, Any]) -> None:
    """Replace each input by its array. One with fewer axes than its input is repeated along the first ones."""
    graph = editor.model.graph
    others = [value for value in graph.inputs if value not in given]
    constants = {}
    for value, setting in given.items():
        array = _array(setting, value)
        _require_no_zero_divisor(array, value)
        repeats = _missing_axes(array, value)
        if sizes.is_static(repeats):
            constants[value] = Value.constant(_repeated(array, repeats, value), value.name)
        else:
            expanded = _expanded(array, repeats, value, others, editor)
            editor.commit(Edit(graph.sink, {value: expanded}, detached_nodes([expanded])))
            editor.rename({expanded: value.name})
    editor.bind_inputs(constants)
    editor.set_inputs(others)
    editor.doubt_sizes(given)


def _array(setting: Any, value: Value) -> np.ndarray:
    if value.dtype is None:
        raise InputError(f"--input-value: {value} is not a tensor of a known type")
    try:
        if isinstance(setting, str | PathLike) and fspath(setting).lower().endswith(".npy"):
            with open(setting, "rb") as stream:
                array = np.lib.format.read_array(stream)
        else:
            array = _numbers(setting) if isinstance(setting, str) and value.dtype != "string" else np.array(setting)
        if array.dtype.kind == "c" and not value.dtype.startswith("complex"):
            raise Declined("it is complex")
        array = convert(array.astype(array.dtype.newbyteorder("=")), value.dtype)
    except OSError as error:
        raise InputError(f"{setting}: {error.strerror}") from None
    except Declined:
        raise InputError(f"--input-value: {value} is {value.dtype}, and the value does not fit that type") from None
    except (ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        kinds = "a number, true, false, a list or an .npy file of plain numbers"
        raise InputError(f"--input-value: the value for {value} must be {kinds}") from None
    array = array.astype(object) if value.dtype == "string" else array
    return array.reshape(()) if value.shape == () and array.size == 1 else array


def _numbers(text: str) -> np.ndarray:
    """Read `3`, `true`, `1,2` or `[[1, 2], [3, 4]]`."""
    quoted = re.sub(r"[^\s\[\],]+", lambda word: json.dumps(_TRUTHS.get(word[0].lower(), word[0])), text).strip()
    words = np.array(json.loads(f"[{quoted}]" if "," in quoted and not quoted.startswith("[") else quoted), str)
    return words.astype(np.int64 if all(word.lstrip("+-").isdecimal() for word in words.flat) else np.float64)


def _require_no_zero_divisor(array: np.ndarray, value: Value) -> None:
    """ONNX Runtime refuses to load a division of integers by a constant zero, even in a branch that never runs."""
    for reader, slot in value.uses():
        if (reader.op, slot) in (("Div", 1), ("Mod", 1)) and is_integer(value.dtype) and not array.all():
            raise InputError(f"--input-value: {reader} would divide by zero")


def _missing_axes(array: np.ndarray, value: Value) -> sizes.Shape:
    if value.shape is None:
        return ()
    missing = len(value.shape) - array.ndim
    if missing < 0 or sizes.shapes_differ(value.shape[missing:], array.shape):
        raise InputError(f"--input-value: {value} has the shape {list(value.shape)}, not {list(array.shape)}")
    return value.shape[:missing]


def _repeated(array: np.ndarray, repeats: Any, value: Value) -> Tensor:
    if repeats and sizes.product(repeats) * array.nbytes > limits.EXPANDED_BYTES:  # type: ignore[operator]
        raise InputError(f"--input-value: {value} would take more than {limits.EXPANDED_BYTES // limits.MB:,} MB")
    return Tensor.of(np.broadcast_to(array, (*repeats, *array.shape)).copy())


def _expanded(array: np.ndarray, repeats: sizes.Shape, value: Value, others: list[Value], editor: Editor) -> Value:
    """Nodes that repeat the array as the model runs. Each open size is read off another input that has its name."""
    dialect = editor.dialects[editor.model.format.dialect]
    by_name = {sizes.name_of(size): size for other in reversed(others) for size in other.shape or ()}
    open_sizes = [size for size in repeats if not isinstance(size, int)]
    advice = f"--input-value: {value} has the shape {list(value.shape or ())}; give a whole array, or fix its sizes"
    if not dialect.size_operators or not all(name and name in by_name for name in map(sizes.name_of, open_sizes)):
        raise InputError(advice)
    shape = (*(by_name[sizes.name_of(size)] if size in open_sizes else size for size in repeats), *array.shape)
    build = Builder(dialect)
    try:
        return build("Expand", Value.of(array), materialize(shape, others, dialect.size_operators, build))
    except Declined:
        raise InputError(advice) from None
