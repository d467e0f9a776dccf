"""Reads and writes protobuf files while their large payloads, such as weights, stay on disk.

Reading replaces each large payload by a ticket, a short byte string that identifies it, and gives the remaining
message, the skeleton, to protobuf. Writing replaces the tickets by their payloads again. Only messages large enough to
hold a payload are ever walked.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from threading import Lock
from typing import BinaryIO, NamedTuple, TypeAlias

from rewrite.errors import InputError
from rewrite.frontends.encoding import header, long_fields
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import files

# Where a message's payloads are. A field's number maps to the layout of its submessage or, if the field is a payload,
# to the number of the bytes field that carries its ticket. That is the field itself or one that our schema adds.
Layout: TypeAlias = "dict[int, Layout | int]"

TEXT_SUFFIXES = (".pbtxt", ".prototxt", ".txt")  # of files in protobuf's text format
LARGE = 1024
_MAX_DEPTH = 100  # protobuf's own limit
_WINDOW = 1 << 16
_THREADED_SIZES = range(1 << 19, 1 << 26)  # bytes: smaller is not worth a thread, and larger takes too much memory
_THREADED_FROM = 1 << 23  # a file that ends before this offset is written sooner than threads are set up


class Item(int):
    """In a layout, the ticket's field for a payload that is one of a list of messages, and so is whole by itself."""


class Payload(NamedTuple):
    """The contents of a large field, produced in chunks when they are written."""

    length: int
    chunks: Callable[[], Iterable[bytes | memoryview]]
    field: int | None = None  # the field number to write it under, if that differs from the ticket's

    @classmethod
    def of(cls, tensor: Tensor, field: int | None = None) -> Payload:
        return cls(tensor.nbytes, tensor.chunks, field)


class Tickets:
    """The payloads of one model. A ticket starts with random bytes, so no file can forge one."""

    def __init__(self) -> None:
        self._stamp = os.urandom(16)
        self._payloads: list[Payload] = []
        self._spans: dict[bytes, Span] = {}

    def issue(self, payload: Payload) -> bytes:
        """Register a payload and return its ticket."""
        self._payloads.append(payload)
        return self._stamp + (len(self._payloads) - 1).to_bytes(4)

    def issue_for(self, span: Span, field: int | None = None) -> bytes:
        """Register a payload that lies in a file, and return its ticket."""
        ticket = self.issue(Payload(span.length, span.chunks, field))
        self._spans[ticket] = span
        return ticket

    def span(self, data: bytes) -> Span | None:
        """Where the payload lies, if the data is the ticket of one that lies in a file."""
        return self._spans.get(data) if len(data) == 20 else None

    def skeleton(self, file: File, layout: Layout) -> bytes:
        """The file's message with tickets for its payloads."""
        window, window_start = b"", 0

        def read(start: int, length: int) -> bytes:
            nonlocal window, window_start
            if start < window_start or start + length > window_start + len(window):
                window, window_start = Span(file, start, file.size - start).read(max(length, _WINDOW)), start
            return window[start - window_start : start - window_start + length]

        def swap(ticket_field: int, field: int, start: int, end: int) -> list[bytes]:
            ticket = self.issue_for(Span(file, start, end - start), field)
            return [header(ticket_field, len(ticket)), ticket]

        def walk(start: int, end: int, layout: Layout, depth: int) -> bytes:
            if depth > _MAX_DEPTH:
                raise InputError(f"{file.path}: messages nest more than {_MAX_DEPTH} deep")
            parts, copied = [], start
            joined = [number for number, inner in layout.items() if type(inner) is int]
            found = [field for field in long_fields(read, start, end, LARGE, joined) if field.number in layout]
            carriers = Counter(carrier for field in found if isinstance(carrier := layout[field.number], int))
            for number, head, body, tail in found:
                inner = layout[number]
                if isinstance(inner, int) and (tail - body < LARGE or carriers[inner] > 1):
                    continue  # a field that comes in several parts is left to protobuf, which joins them
                parts.append(read(copied, head - copied))
                if isinstance(inner, int):
                    parts += swap(inner, number, body, tail)
                else:
                    message = walk(body, tail, inner, depth + 1)
                    parts += [header(number, len(message)), message]
                copied = tail
            return b"".join([*parts, read(copied, end - copied)])

        try:
            return walk(0, file.size, layout, 0)
        except (ValueError, IndexError):
            raise InputError(f"{file.path} is cut off, damaged, or not a protobuf file") from None

    def pieces(self, skeleton: bytes, layout: Layout) -> list[bytes | Payload]:
        """The whole message, as runs of bytes and the payloads between them."""
        stamps, position = [], -1
        while (position := skeleton.find(self._stamp, position + 1)) >= 0:
            stamps.append(position)

        def read(start: int, length: int) -> bytes:
            return skeleton[start : start + length]

        def walk(start: int, end: int, layout: Layout) -> list[bytes | Payload]:
            parts, copied = list["bytes | Payload"](), start
            for number, head, body, tail in long_fields(read, start, end, len(self._stamp)):
                index = bisect_left(stamps, body)
                if index == len(stamps):
                    break
                if stamps[index] >= tail:
                    continue
                if isinstance(inner := layout.get(number), dict):
                    content = walk(body, tail, inner)
                else:
                    payload = self._payloads[int.from_bytes(skeleton[tail - 4 : tail])]
                    content, number = [payload], payload.field or number
                parts += [skeleton[copied:head], header(number, length_of(content)), *content]
                copied = tail
            return [*parts, skeleton[copied:end]]

        return walk(0, len(skeleton), layout)


def length_of(pieces: Iterable[bytes | Payload]) -> int:
    return sum(piece.length if isinstance(piece, Payload) else len(piece) for piece in pieces)


def write(pieces: Iterable[bytes | Payload], stream: BinaryIO) -> None:
    """Write the pieces to a seekable stream.

    Every piece's offset is known beforehand, so two threads read and compute the larger pieces in parallel.
    """
    lock, offset = Lock(), stream.tell()

    def put(chunks: Iterable[bytes | memoryview], position: int) -> None:
        for chunk in chunks:
            with lock:
                stream.seek(position)
                files.write_all(stream, chunk)
            position += len(chunk)

    threaded = []
    for piece in pieces:
        if isinstance(piece, bytes):
            put([piece], offset)
        elif piece.length in _THREADED_SIZES and offset > _THREADED_FROM:
            threaded.append(partial(put, piece.chunks(), offset))
        else:
            put(piece.chunks(), offset)
        offset += length_of([piece])
    if threaded:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(call, threaded))  # after a failure, it cancels those that have not begun
    stream.seek(offset)
