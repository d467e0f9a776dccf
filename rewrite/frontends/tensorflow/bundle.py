"""A SavedModel's variables: an index, which is a LevelDB table, and shards of raw data."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from math import prod
from pathlib import Path

import cramjam
import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from rewrite.errors import InputError
from rewrite.frontends.tensorflow.leveldb import Table
from rewrite.frontends.tensorflow.messages import BundleEntry, BundleHeader, Message
from rewrite.frontends.tensorflow.tensors import blank_tensor, string_lengths, strings_in
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor, numpy_type
from rewrite.support import limits

_ALL = -1  # the length of an extent that covers its axis

Extents = list[tuple[int, int]]  # a start and a length for each axis


class Bundle:
    """An open checkpoint, from which variables are read as lazy tensors."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._shards: dict[int, File] = {}
        index = File.beside(model, "variables/variables.index")
        try:
            self._entries = dict(Table(Span(index, 0, index.size).read(limits.TEXT_BYTES)).entries())
            self._header = BundleHeader.FromString(self._entries[b""])
        except (ValueError, LookupError, DecodeError, cramjam.DecompressionError):
            raise InputError(f"{index.path} is cut off, damaged, or not an index of variables") from None
        if self._header.endianness:
            raise InputError(f"{index.path} was saved on a big-endian machine")

    def tensor(self, key: bytes, part: bytes) -> Tensor:
        """The variable with this key. `part` selects a slice of a partitioned variable, and is otherwise empty."""
        name = key.decode(errors="replace")
        with suppress(ValueError, IndexError, OverflowError):
            if part and (own := _key_of_slice(key, _extents(part))) in self._entries:
                return self._stored(own, name)
        whole = self._stored(key, name)
        if not part:
            return whole
        try:
            window, shape = _window(_extents(part), whole.shape)
        except (ValueError, IndexError):
            raise InputError(f"{self._model}: the checkpoint lacks a part of the variable {name}") from None
        return (
            whole if shape == whole.shape else Tensor(whole.dtype, shape, recipe=lambda: whole.array()[window].copy())
        )

    def _stored(self, key: bytes, name: str) -> Tensor:
        if key not in self._entries:
            raise InputError(f"{self._model}: the checkpoint lacks the variable {name}, or a part of it")
        try:
            entry = BundleEntry.FromString(self._entries[key])
            tensor = blank_tensor(entry.dtype, entry.shape)
            if entry.slices and not key.startswith(b"\0"):  # a slice has no slices of its own
                return self._assembled(tensor, key, entry, name)
            return self._read(tensor, entry, name)
        except (ValueError, OverflowError, DecodeError):
            raise InputError(
                f"{self._model}: the data of the variable {name} does not fit its type and shape"
            ) from None

    def _assembled(self, whole: Tensor, key: bytes, entry: Message, name: str) -> Tensor:
        """A variable that is stored in slices. They are joined whenever its elements are needed."""
        parts = {}
        for stored in entry.slices:
            extents = [(each.start, each.length if each.HasField("length") else _ALL) for each in stored.extent]
            window, shape = _window(extents, whole.shape)
            part = self._stored(own := _key_of_slice(key, extents), name)
            if (part.dtype, part.shape) != (whole.dtype, shape):
                raise ValueError
            parts[own] = window, part
        if sum(part.nbytes for _, part in parts.values()) != whole.nbytes:
            raise ValueError

        def join() -> np.ndarray:
            array = np.zeros(whole.shape, numpy_type(whole.dtype))
            for window, part in parts.values():
                array[window] = part.array()
            return array

        whole.recipe = join
        return whole

    def _read(self, tensor: Tensor, entry: Message, name: str) -> Tensor:
        if entry.shard_id not in self._shards:
            location = f"variables/variables.data-{entry.shard_id:05}-of-{self._header.num_shards:05}"
            self._shards[entry.shard_id] = File.beside(self._model, location, hold=len(self._shards) < 16)
        shard, is_text = self._shards[entry.shard_id], tensor.dtype == "string"
        if not (is_text or entry.size == tensor.nbytes) or not 0 <= entry.offset <= shard.size - entry.size:
            raise InputError(f"{shard.path} is cut off or damaged: the variable {name} does not fit in it")
        span = Span(shard, entry.offset, entry.size)
        if is_text:  # the lengths, which are summed as 32-bit numbers, then their own checksum, then the strings
            data = bytes(span.read(limits.TEXT_BYTES))
            lengths, end = string_lengths(data, prod(tensor.shape))
            tensor = strings_in(data, lengths, end + 4, tensor.shape)
            checksum = _checksum([np.array(lengths, "<u4").tobytes(), data[end:]])
        else:
            tensor.span, checksum = span, _checksum(map(bytes, span.chunks()))
        if checksum != entry.crc32c:
            raise InputError(f"{shard.path} is damaged: the variable {name} does not match its checksum")
        return tensor


def _checksum(chunks: Iterable[bytes]) -> int:
    """CRC-32C, rotated and offset as LevelDB stores it."""
    crc = reduce(google_crc32c.extend, chunks, 0)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _extents(part: bytes) -> Extents:
    """Parse a part that is written like `4 3 0,2:-`: all the sizes, then a start and a length for each axis."""
    pairs = [(0, _ALL) if text == b"-" else map(int, text.split(b",")) for text in part.split()[-1].split(b":")]
    return [(start, length) for start, length in pairs]


def _window(extents: Extents, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], tuple[int, ...]]:
    """The index of a slice, and its shape. Raises ValueError unless it lies within the whole shape."""
    bounds = [(start, size if n == _ALL else start + n) for (start, n), size in zip(extents, shape, strict=True)]
    if not all(0 <= start <= stop <= size for (start, stop), size in zip(bounds, shape)):
        raise ValueError
    return tuple(slice(*pair) for pair in bounds), tuple(stop - start for start, stop in bounds)


def _key_of_slice(name: bytes, extents: Extents) -> bytes:
    numbers = (number for extent in extents for number in extent)
    return b"\0" + name + bytes([0, 1, 1, len(extents)]) + b"".join(map(_sortable, numbers))


def _sortable(number: int) -> bytes:
    """Encode a number so that the bytes sort in numeric order: one set bit for each byte, then the number."""
    length = number.bit_length() // 7 + 1
    return b"\x7f" if number == _ALL else ((2**length - 1) << 7 * length | number).to_bytes(length, "big")
