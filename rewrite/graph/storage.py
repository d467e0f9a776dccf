"""Bytes that stay on disk until they are needed."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import BinaryIO, NamedTuple

from rewrite.errors import InputError

CHUNK = 1 << 20
_READ_LOCK = Lock()  # threads share a held file's position


class File:
    """A file that must not change while it is in use.

    With `hold` it stays open, so it can still be read after the rewritten model has replaced it.
    """

    def __init__(self, path: Path, hold: bool = True) -> None:
        self.path = path.resolve()
        self._held = self._hold(self.path.open("rb", buffering=0)) if hold else None
        status = os.fstat(self._held.fileno()) if self._held else self.path.stat()
        self.size, self._modified = status.st_size, status.st_mtime_ns

    @classmethod
    def beside(cls, model: Path, location: str, hold: bool = True) -> "File":
        """Open a data file that a model names.

        It must be inside the model's folder, or an untrusted model could make us copy any file into the output.
        """
        folder = model.absolute().parent
        path = (folder / location).resolve() if "\0" not in location else folder
        allowed_folders = [folder.resolve(), *_download_store(folder)]
        if (
            Path(location).is_absolute()
            or ".." in Path(location).parts
            or not any(map(path.is_relative_to, allowed_folders))
        ):
            raise InputError(f"{model}: its data file {location!r} lies outside the model's folder; move it there")
        if not path.is_file():
            raise InputError(f"{model}: its data file {location!r} is missing; it belongs in the same folder")
        return cls(path, hold)

    def _hold(self, stream: BinaryIO) -> BinaryIO:
        weakref.finalize(self, stream.close)
        return stream

    @contextmanager
    def reading(self, offset: int) -> Iterator[BinaryIO]:
        stream = self._held or self.path.open("rb", buffering=0)
        try:
            if self._has_changed(os.fstat(stream.fileno())):
                raise InputError(f"{self.path} changed after it was loaded; load it again")
            with _READ_LOCK:
                stream.seek(offset)
                yield stream
        finally:
            if stream is not self._held:
                stream.close()

    def _has_changed(self, status: os.stat_result) -> bool:
        return (status.st_size, status.st_mtime_ns) != (self.size, self._modified)


def _download_store(folder: Path) -> list[Path]:
    """The other folder that data may be in: a Hugging Face cache links files under `snapshots` into `blobs`."""
    snapshots = [parent for parent in folder.resolve().parents if parent.name == "snapshots"]
    return [parent.with_name("blobs") for parent in snapshots if parent.parent.name.startswith("models--")]


class Span(NamedTuple):
    """A range of bytes in a file."""

    file: File
    offset: int
    length: int

    def read_into(self, buffer: memoryview, start: int = 0) -> None:
        with self.file.reading(self.offset + start) as stream:
            while buffer:
                count = stream.readinto(buffer)  # type: ignore[attr-defined]
                if not count:
                    raise InputError(f"{self.file.path} is cut off")
                buffer = buffer[count:]

    def read(self, length: int | None = None) -> bytes:
        buffer = bytearray(self.length if length is None else min(length, self.length))
        self.read_into(memoryview(buffer))
        return bytes(buffer)

    def chunks(self) -> Iterator[memoryview]:
        """Yield the bytes in chunks. The buffer is reused, so each chunk is valid only until the next."""
        buffer = memoryview(bytearray(min(CHUNK, self.length)))
        for start in range(0, self.length, CHUNK):
            chunk = buffer[: self.length - start]
            self.read_into(chunk, start)
            yield chunk


class Spill(File):
    """A nameless temporary file for computed weights, so that they do not pile up in memory."""

    def __init__(self) -> None:
        self.path, self.size, self._held = Path("a temporary file"), 0, None

    def append(self, data: memoryview) -> Span:
        import tempfile

        self._held = self._held or self._hold(tempfile.TemporaryFile())  # noqa: SIM115
        with self.reading(self.size) as stream:
            stream.write(data)
        self.size += len(data)
        return Span(self, self.size - len(data), len(data))

    def _has_changed(self, status: os.stat_result) -> bool:
        return False
