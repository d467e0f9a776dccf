"""The user's own inputs, and the .npz files that hold arrays."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from rewrite.backends.base import Arrays
from rewrite.errors import Declined, InputError
from rewrite.frontends.registry import FORMATS
from rewrite.graph.faithful import convert
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import is_float, numpy_type, type_name
from rewrite.support import files

Feed = str | PathLike[str] | Mapping[str, Any]


def read_feed(feed: Feed, model: Model) -> Arrays:
    """Read an array of the right type for each input that needs one. Arrays that match no input are ignored."""
    given = feed if isinstance(feed, Mapping) else _read_npz(Path(feed))
    by_input = {value: given[str(value.name)] for value in model.graph.inputs if value.name in given}
    for name in given.keys() - {value.name for value in by_input}:
        with suppress(InputError):  # a format may have other spellings, such as TensorFlow's x:0
            by_input.setdefault(model.format.find(model, [name])[0], given[name])
    needed = (
        value for value in model.graph.inputs if value not in model.defaults and not model.format.ignores_input(value)
    )
    if missing := [str(value) for value in needed if value not in by_input]:
        held = f"; it holds {', '.join(given)}" if given else ""
        raise InputError(f"--feed must give an array for {', '.join(missing)}{held}")
    strict = FORMATS[model.format.dialect].has_binding_shapes
    return {str(v.name): _fitted(np.asarray(by_input[v]), v, strict) for v in model.graph.inputs if v in by_input}


def describe(arrays: Arrays) -> str:
    return ", ".join(f"{name}: {type_name(array.dtype)}{list(array.shape)}" for name, array in arrays.items())


def write_npz(path: Path, arrays: Arrays) -> None:
    """Write an .npz file. `numpy.savez` is not used, as it cannot take every name and would pickle strings."""
    with files.replacing(path) as (stream,), ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)


def _read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (BadZipFile, ValueError, EOFError, MemoryError, RuntimeError, zlib.error) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays, as numpy.savez writes ({error})") from None


def _fitted(array: np.ndarray, value: Value, strict: bool) -> np.ndarray:
    shape = value.shape if strict else None
    if shape is not None and (
        len(shape) != array.ndim or any(isinstance(size, int) and size != n for size, n in zip(shape, array.shape))
    ):
        raise InputError(f"the input {value} has the shape {list(shape)}, and --feed gives {list(array.shape)}")
    try:
        if value.dtype and is_float(value.dtype) and array.dtype.kind == "f":  # data may underflow, unlike a weight
            convert(np.abs(array).max(where=np.isfinite(array), initial=1), value.dtype)
            array = array.astype(numpy_type(value.dtype), copy=False)
        elif value.dtype:
            array = convert(array, value.dtype)
    except (Declined, TypeError, ValueError):
        raise InputError(f"the input {value} is {value.dtype}, and the {array.dtype} in --feed does not fit") from None
    if array.dtype.kind == "S":
        array = np.char.decode(array, errors="replace")  # ONNX's strings are UTF-8
    return np.asarray(array, object) if value.dtype == "string" else array
