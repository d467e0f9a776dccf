"""A SavedModel's variables: an index, which is a LevelDB table, and shards of raw data."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path

import cramjam
import google_crc32c
from google.protobuf.message import DecodeError

from rewrite.errors import InputError
from rewrite.frontends.tensorflow.messages import BundleEntry, BundleHeader
from rewrite.frontends.tensorflow.tensors import blank_tensor
from rewrite.frontends.wire import read_varint
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

_FOOTER = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_PLAIN, _SNAPPY = 0, 1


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
            if part and (own := _key_of_part(key, part)) in self._entries:  # a single part is stored unsliced
                key = own
        if key not in self._entries:
            raise InputError(f"{self._model}: the checkpoint lacks the variable {name}")
        try:
            entry = BundleEntry.FromString(self._entries[key])
            tensor = blank_tensor(entry.dtype, entry.shape)
        except (ValueError, DecodeError):
            raise InputError(f"{self._model}: the variable {name} has no usable type and shape") from None
        if entry.slices or tensor.dtype == "string":
            raise InputError(f"{self._model}: the variable {name} holds strings or lacks a part; freeze it first")
        if entry.shard_id not in self._shards:
            location = f"variables/variables.data-{entry.shard_id:05}-of-{self._header.num_shards:05}"
            self._shards[entry.shard_id] = File.beside(self._model, location, hold=len(self._shards) < 16)
        shard = self._shards[entry.shard_id]
        if entry.size != tensor.nbytes or not 0 <= entry.offset <= shard.size - entry.size:
            raise InputError(f"{shard.path} is cut off or damaged: the variable {name} does not fit in it")
        tensor.span = Span(shard, entry.offset, entry.size)
        if _checksum(map(bytes, tensor.span.chunks())) != entry.crc32c:
            raise InputError(f"{shard.path} is damaged: the variable {name} does not match its checksum")
        return tensor


def _checksum(chunks: Iterable[bytes]) -> int:
    """CRC-32C, rotated and offset as LevelDB stores it."""
    crc = reduce(google_crc32c.extend, chunks, 0)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _key_of_part(name: bytes, part: bytes) -> bytes:
    """The checkpoint key of one part of a partitioned variable.

    The part is written like `4 3 0,2:-`: all the sizes, then a start and a length for each axis.
    """
    extents = part.split()[-1].split(b":")
    numbers = [int(number) for extent in extents for number in (b"0,-1" if extent == b"-" else extent).split(b",")]
    return b"\0" + name + bytes([0, 1, 1, len(extents)]) + b"".join(map(_sortable, numbers))


def _sortable(number: int) -> bytes:
    """Encode a number so that the bytes sort in numeric order: one set bit for each byte, then the number."""
    length = number.bit_length() // 7 + 1
    return b"\x7f" if number == -1 else ((2**length - 1) << 7 * length | number).to_bytes(length, "big")


class Table:
    """A reader for a LevelDB table. It raises ValueError or IndexError if the table is damaged."""

    def __init__(self, data: bytes) -> None:
        if len(data) < _FOOTER or not data.endswith(_MAGIC):
            raise ValueError
        self._data = data
        self._budget = min(limits.TEXT_BYTES, 1000 * len(data))  # limits the expansion of compressed blocks and keys

    def entries(self) -> Iterator[tuple[bytes, bytes]]:
        footer = self._data[-_FOOTER:]
        _, position = read_varint(footer, read_varint(footer, 0)[1])  # skip the meta index's handle
        for _, place in self._block(footer[position:]):
            yield from self._block(place)

    def _block(self, place: bytes) -> Iterator[tuple[bytes, bytes]]:
        offset, position = read_varint(place, 0)
        length, _ = read_varint(place, position)
        block, compression = self._data[offset : offset + length], self._data[offset + length]
        self._spend(cramjam.snappy.decompress_raw_len(block) if compression == _SNAPPY else length)
        if compression == _SNAPPY:
            block = bytes(cramjam.snappy.decompress_raw(block))
        elif compression != _PLAIN:
            raise ValueError
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)  # restart points and their count follow
        key, position = b"", 0
        while position < end:
            shared, position = read_varint(block, position)
            unshared, position = read_varint(block, position)
            size, position = read_varint(block, position)
            key = key[:shared] + block[position : position + unshared]
            self._spend(len(key) + 64)
            position += unshared + size
            yield key, block[position - size : position]
        if position != end:
            raise ValueError

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise ValueError
