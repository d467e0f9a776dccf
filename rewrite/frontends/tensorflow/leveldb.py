"""Reading a LevelDB table, the format of a checkpoint's index."""

from collections.abc import Iterator

import cramjam

from rewrite.frontends.encoding import read_varint
from rewrite.support import limits

_FOOTER = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_PLAIN, _SNAPPY = 0, 1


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
