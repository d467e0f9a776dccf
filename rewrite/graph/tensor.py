"""Immutable tensors, held in memory, on disk, or as a recipe: a function that computes them on demand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from rewrite.graph.storage import CHUNK, Span, Spill

# An element type is its numpy name ("float32", "bfloat16"), or "string".
SMALL = 1024  # bytes up to which a tensor is compared and cached by its contents
_SPILLED_FROM = 1 << 16
_DEEPEST_RECIPE = 64
_BAND = 16
_PIECE = 1 << 17  # elements: the arrays on the way from one piece to the next stay in the processor's cache
_TRANSPOSED_AT_ONCE = 32 * CHUNK
_MOST_PASSES = 8

Stream = Callable[[int], Iterable[np.ndarray]]  # gives a tensor's rows in order, best in arrays of this many


@cache
def numpy_type(dtype: str) -> np.dtype:
    return np.dtype(object if dtype == "string" else dtype)


@cache
def type_name(dtype: np.dtype) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def is_float(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith(("float", "bfloat"))


def is_integer(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith(("int", "uint"))


@cache
def float_info(dtype: str) -> Any:
    return ml_dtypes.finfo(numpy_type(dtype))


def bytes_of(array: np.ndarray) -> memoryview:
    """The array's bytes in row-major order, without a copy if it is contiguous."""
    if array.ndim > 1 and array.size > _BAND**3 and array.strides[-1] > _BAND * array.itemsize:
        # Rows that are scattered in memory copy several times faster in bands that stay in the cache.
        source, array = array, np.empty(array.shape, array.dtype)
        for start in range(0, array.shape[-1], _BAND):
            array[..., start : start + _BAND] = source[..., start : start + _BAND]
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Tensor:
    """An immutable tensor whose elements may not be in memory.

    `span` says where its little-endian elements are in a file, or `recipe` computes them. A tensor made by `of` has
    neither, and holds its array. One with a `stream` can be computed a few rows at a time.

    A formula is a rule's arithmetic that is yet to be done. As that may fail, it is `spilled` before it joins a graph.
    """

    __slots__ = (
        "_array",
        "_depth",
        "_key",
        "_transposes",
        "dtype",
        "is_formula",
        "nbytes",
        "recipe",
        "shape",
        "span",
        "stream",
    )

    def __init__(
        self,
        dtype: str,
        shape: tuple[int, ...],
        span: Span | None = None,
        recipe: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.dtype, self.shape, self.span, self.recipe = dtype, shape, span, recipe
        self.nbytes = prod(shape) * numpy_type(dtype).itemsize
        self.stream: Stream | None = None
        self.is_formula = False
        self._array: np.ndarray | None = None
        self._key: Hashable = None
        self._depth = 0
        self._transposes: tuple[Tensor, Sequence[int]] | None = None  # what this is a transposition of, and by which

    @classmethod
    def of(cls, array: np.ndarray) -> Tensor:
        tensor = cls(type_name(array.dtype), array.shape)
        tensor._array = array
        return tensor

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def file_bytes(self) -> int:
        """How much room it takes in a file, where two 4-bit integers share a byte."""
        return (self.size + 1) // 2 if self.dtype in ("int4", "uint4") else self.nbytes

    def array(self) -> np.ndarray:
        """The elements, which callers must not change. A large tensor is read anew each time."""
        if self._array is not None:
            return self._array
        if self.recipe:
            array = self.recipe()
        else:
            assert self.span
            array = np.empty(self.shape, numpy_type(self.dtype))
            self.span.read_into(bytes_of(array))
        if self.nbytes <= SMALL or self.is_formula:
            self._array = array
        return array

    def pieces(self, count: int | None = None) -> Iterator[np.ndarray]:
        """The rows, which are the slices along the first axis, this many at a time. Callers must not change them."""
        length = self.shape[0]
        count = count or max(_PIECE * length // max(self.size, 1), 1)
        if self.span:
            for start in range(0, length, count):
                piece = np.empty((min(count, length - start), *self.shape[1:]), numpy_type(self.dtype))
                self.span.read_into(bytes_of(piece), start * (self.nbytes // length))
                yield piece
        else:
            yield from _regrouped(self.stream(count) if self.stream and self._array is None else [self.array()], count)

    def chunks(self) -> Iterator[memoryview]:
        """The elements as bytes, a piece at a time."""
        if self.span:
            yield from self.span.chunks()
        else:
            yield from _chunks(self.array())

    @property
    def is_lazy(self) -> bool:
        """Whether to defer rearranging it. Recipes are evaluated recursively, so their nesting is limited."""
        return (self._array is None or self.nbytes >= _SPILLED_FROM) and self._depth < _DEEPEST_RECIPE

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        if prod(shape) != prod(self.shape):
            raise ValueError(f"{self} cannot take the shape {list(shape)}")
        if self.span:
            return Tensor(self.dtype, shape, self.span)

        def stream(count: int) -> Iterator[np.ndarray]:
            if self.shape[0] % shape[0] == 0:  # whole rows make up each new one
                pieces = self.pieces(count * (self.shape[0] // shape[0]))
            else:
                pieces = _regrouped((piece.reshape(-1) for piece in self.pieces()), count * prod(shape[1:]))
            return (piece.reshape(-1, *shape[1:]) for piece in pieces)

        return _derived([self], shape, lambda array: array.reshape(shape), stream if self.shape else None)

    def transposed(self, axes: Sequence[int] | None) -> Tensor:
        shape, places = np.broadcast_to(0, self.shape).transpose(axes).shape, range(len(self.shape))
        source, earlier = self._transposes or (self, places)
        order = tuple(earlier[axis] for axis in (reversed(places) if axes is None else axes))
        if order == tuple(places):
            return source

        def stream(count: int) -> Iterator[np.ndarray]:
            pieces = source._slabs(order[0], count) if order[0] else source.pieces(count)
            return (piece.transpose(order) for piece in pieces)

        tensor = _derived([source], shape, lambda array: array.transpose(order), stream)
        tensor._transposes = (source, order) if tensor.recipe else None
        return tensor

    def _slabs(self, axis: int, multiple: int) -> Iterator[np.ndarray]:
        """The tensor, cut into a few slabs along a later axis. Each takes one pass over all the rows."""
        passes, length = min(-(-self.nbytes // _TRANSPOSED_AT_ONCE), _MOST_PASSES), self.shape[axis]
        if passes <= 1:
            yield self.array()
            return
        source = self.spilled(Spill()) if self.is_formula else self
        width = -(-length // (passes * multiple)) * multiple
        for start in range(0, length, width):
            cut = (*[slice(None)] * axis, slice(start, start + width))
            shape = np.broadcast_to(0, self.shape)[cut].shape
            yield _gathered((piece[cut] for piece in source.pieces()), shape, self.dtype)

    def spilled(self, spill: Spill) -> Tensor:
        """The same tensor, moved to disk if it takes up much memory. A formula is computed."""
        if self.is_formula and self.nbytes >= _SPILLED_FROM:
            first, *_ = [spill.append(bytes_of(piece)) for piece in self.pieces()]
            return Tensor(self.dtype, self.shape, first._replace(length=self.nbytes))
        if self.is_formula:
            return Tensor.of(self.array())
        if self._array is None or self.nbytes < _SPILLED_FROM or self.dtype == "string":
            return self
        return Tensor(self.dtype, self.shape, spill.append(bytes_of(self._array)))

    @property
    def key(self) -> Hashable:
        """Equal for tensors of the same type, shape and bits. Reads the whole tensor."""
        if self._key is None:
            self._key = (self.dtype, self.shape, self._digest())
        return self._key

    def _digest(self) -> Hashable:
        if self.dtype == "string":
            return tuple(self.array().flat)
        if self.nbytes <= SMALL:
            return self.array().tobytes()
        from hashlib import sha256

        digest = sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.digest()

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Concatenate tensors, lazily if they are all lazy."""
    first, axis = parts[0], range(len(parts[0].shape))[axis]
    if len({(part.dtype, part.shape[:axis], part.shape[axis + 1 :], len(part.shape)) for part in parts}) > 1:
        raise ValueError(f"{', '.join(map(str, parts[:8]))} cannot be joined along axis {axis}")
    shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
    return _derived(parts, shape, lambda *arrays: np.concatenate(arrays, axis))


def are_transposes(a: Tensor, b: Tensor) -> bool:
    """Whether two matrices hold the same bits, with rows and columns swapped. Only a band of each is read at a time."""
    if a.dtype != b.dtype or a.shape != b.shape[::-1]:
        return False
    tall, wide = (a, b) if a.shape[0] >= b.shape[0] else (b, a)
    length, width = tall.shape
    band = max(4 * CHUNK * length // tall.nbytes, 1)
    cuts = [0, *range(1, length, band), length]  # unequal ones mostly differ in the first row
    for rows in map(range, cuts, cuts[1:]):
        if not np.array_equal(_block(tall, rows, range(width)), _block(wide, range(width), rows).T):
            return False
    return True


def _block(matrix: Tensor, rows: range, columns: range) -> np.ndarray:
    """The bits of a part of a matrix, as unsigned integers."""
    bits, width = np.dtype(f"u{numpy_type(matrix.dtype).itemsize}"), matrix.shape[1]
    if not matrix.span:
        return matrix.array()[rows.start : rows.stop, columns.start : columns.stop].view(bits)
    block = np.empty((len(rows), len(columns)), bits)
    for row, stretch in zip(rows, [block] if len(columns) == width else block):
        matrix.span.read_into(bytes_of(stretch), (row * width + columns.start) * bits.itemsize)
    return block


def formula(dtype: str, shape: tuple[int, ...], sources: Sequence[Tensor], stream: Stream) -> Tensor:
    """The tensor that a stream computes from the sources. Where that is little work or nests deeply, it is done now."""
    rows = max(_PIECE // max(prod(shape[1:]), 1), 1)
    tensor = Tensor(dtype, shape, recipe=lambda: _gathered(stream(rows), shape, dtype))
    tensor.stream, tensor.is_formula = stream, True
    tensor._depth = 1 + sum(source._depth for source in sources)
    return tensor if tensor.is_lazy and tensor.size > _PIECE and dtype != "string" else Tensor.of(tensor.array())


def _derived(
    sources: Sequence[Tensor], shape: tuple[int, ...], compute: Callable[..., np.ndarray], stream: Stream | None = None
) -> Tensor:
    tensor = Tensor(sources[0].dtype, shape, recipe=lambda: compute(*(source.array() for source in sources)))
    tensor.stream, tensor.is_formula = stream, any(source.is_formula for source in sources)
    tensor._depth = 1 + sum(source._depth for source in sources)
    return tensor if all(source.is_lazy for source in sources) else Tensor.of(tensor.array())


def _gathered(pieces: Iterable[np.ndarray], shape: tuple[int, ...], dtype: str) -> np.ndarray:
    array, start = np.empty(shape, numpy_type(dtype)), 0
    for piece in pieces:
        array[start : start + len(piece)] = piece
        start += len(piece)
    return array


def _regrouped(arrays: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """The arrays' rows, in arrays of `count` rows. The last may have fewer."""
    held: list[np.ndarray] = []
    missing = count
    for array in arrays:
        while len(array) >= missing:
            yield np.concatenate([*held, array[:missing]]) if held else array[:missing]
            array, held, missing = array[missing:], [], count
        if len(array):
            held.append(array)
            missing -= len(array)
    if held:
        yield np.concatenate(held)


def _chunks(array: np.ndarray) -> Iterator[memoryview]:
    """Yield an array's bytes. A transposed or broadcast one is copied some rows at a time, to save memory."""
    if array.flags.c_contiguous or array.nbytes <= 4 * CHUNK:
        yield bytes_of(array)
    elif len(array) == 1:
        yield from _chunks(array[0])
    else:
        rows = max(4 * CHUNK * len(array) // array.nbytes, 1)
        for start in range(0, len(array), rows):
            yield from _chunks(array[start : start + rows])
