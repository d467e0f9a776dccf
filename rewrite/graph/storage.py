"""Bytes that stay on disk until they are needed."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rewrite.errors import InputError
from rewrite.support import files, handles, resources
from rewrite.support.handles import Handle

CHUNK = 1 << 20


class File:
    """A file that must not change while it is in use.

    With `hold` it stays open for as long as its handle has an owner. Otherwise each read opens it.
    """

    def __init__(self, path: Path, hold: bool = True) -> None:
        self.path = path.resolve()
        handle = Handle(self.path)
        handle.stream = self.path.open("rb", buffering=0) if hold else None
        status = os.fstat(handle.stream.fileno()) if handle.stream else self.path.stat()
        self.size, self._modified = status.st_size, status.st_mtime_ns
        self._handle, self._owned = weakref.ref(handle), handles.lent([handle])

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

    @contextmanager
    def reading(self, offset: int) -> Iterator[BinaryIO]:
        with handles.LOCK:
            handle = self._handle()
            held = handle.stream if handle else None
            stream = held or self._open()
            try:
                if self._has_changed(os.fstat(stream.fileno())):
                    raise InputError(f"{self.path} changed after it was loaded; load it again")
                stream.seek(offset)
                yield stream
            finally:
                if stream is not held:
                    stream.close()

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb", buffering=0)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from None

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

    def __init__(self, handle: Handle | None = None) -> None:
        """The file lasts as long as `handle`, which the caller owns, or else as long as this object."""
        self._owned = [] if handle else [Handle()]
        self.path, self.size, self._handle = Path("a temporary file"), 0, weakref.ref(handle or self._owned[0])

    def append(self, data: memoryview) -> Span:
        import tempfile

        with resources.temporary_space():
            if (handle := self._handle()) and not handle.stream:
                handle.stream = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            with self.reading(self.size) as stream:
                files.write_all(stream, data)
        self.size += len(data)
        return Span(self, self.size - len(data), len(data))

    def _open(self) -> BinaryIO:
        raise InputError("a computed weight is gone, as its model was dropped")

    def _has_changed(self, status: os.stat_result) -> bool:
        return False
