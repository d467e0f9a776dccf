"""Protobuf's encoding of fields, for the bytes that do not go through the library."""

from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

_VARINT, _FIXED64, _DELIMITED, _GROUP, _GROUP_END, _FIXED32 = range(6)
_BLOCK = 1 << 12  # bytes that are read at a time


def header(number: int, length: int) -> bytes:
    """The key and length that precede the contents of a length-delimited field."""
    return _varint(number << 3 | _DELIMITED) + _varint(length)


def unknown_fields(message: Message) -> bytes:
    """The encoding of the message's own fields that its schema does not know."""
    return _encoded(UnknownFieldSet(message))


def _encoded(fields: Any) -> bytes:
    parts = []
    for field in fields:
        kind, data = field.wire_type, field.data
        parts.append(_varint(field.field_number << 3 | kind))
        if kind == _VARINT:
            parts.append(_varint(data))
        elif kind == _DELIMITED:
            parts += [_varint(len(data)), data]
        elif kind == _GROUP:
            parts += [_encoded(data), _varint(field.field_number << 3 | _GROUP_END)]
        else:
            parts.append(data.to_bytes(8 if kind == _FIXED64 else 4, "little"))
    return b"".join(parts)


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Decode the varint at this position. Return it with the position after it."""
    number = shift = 0
    while (byte := data[position]) > 127:
        number |= (byte & 127) << shift
        shift += 7
        position += 1
        if shift > 63:
            raise ValueError("a varint of more than ten bytes")
    return number | byte << shift, position + 1


class Field(NamedTuple):
    """A field. Its key starts at offset `head`, and its contents run from `body` to `tail`."""

    number: int
    head: int
    body: int
    tail: int


def long_fields(
    read: Callable[[int, int], bytes], start: int, end: int, shortest: int, watched: Container[int] = ()
) -> Iterator[Field]:
    """A message's length-delimited fields of at least this length, but not those inside groups.

    The first shorter field with each of the `watched` numbers is there too, whatever its type, as an empty one.
    """
    groups, seen = 0, set()
    while start < end:
        block = read(start, min(end - start, _BLOCK))
        last = len(block) if start + len(block) == end else len(block) - 20  # never split a header
        position = 0
        while position < last:
            head = position
            key, position = (block[head], head + 1) if block[head] < 128 else read_varint(block, head)
            kind, length = key & 7, 0
            if kind == _DELIMITED:
                length, position = read_varint(block, position)
                if start + position + length > end:
                    raise ValueError("a field runs past its message")
                if length >= shortest and not groups:
                    yield Field(key >> 3, start + head, start + position, start + position + length)
                position += length
            elif kind == _VARINT:
                position = read_varint(block, position)[1]
            elif kind in (_FIXED64, _FIXED32):
                position += 8 if kind == _FIXED64 else 4
            elif kind == _GROUP or (kind == _GROUP_END and groups):
                groups += 1 if kind == _GROUP else -1
            else:
                raise ValueError("not a field")
            if key < 8:
                raise ValueError("a field numbered 0")
            if key >> 3 in watched and key not in seen and length < shortest and not groups:
                seen.add(key)
                yield Field(key >> 3, start + head, start + head, start + head)
        start += position
    if start > end or groups:
        raise ValueError("a field runs past its message")
