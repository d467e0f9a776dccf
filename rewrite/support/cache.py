"""Keeping results in the user's cache folder. An entry that is missing, outdated or damaged is only a miss."""

import io
import os
import pickle
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from rewrite.errors import InputError
from rewrite.support import files

Classes = Mapping[str, Callable[..., Any]]  # by name: all that a pickle may call

_CHECKSUM_BYTES = 4


def read(name: str, key: object, classes: Classes) -> Any:
    """What was written under this name with an equal key, or else None."""
    with suppress(Exception):
        stored = _entry(name).read_bytes()
        pickled = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] == checksum(pickled):
            stored_key, value = unpickle(pickled, classes)
            return value if stored_key == key else None
    return None


def write(name: str, key: object, value: object) -> None:
    """Store a value in place of the one with this name, if the user has a cache folder that can be written."""
    with suppress(OSError, InputError, RuntimeError):
        entry, pickled = _entry(name), pickle.dumps((key, value))
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.replacing(entry) as (output,):
            output.write(checksum(pickled) + pickled)


def unpickle(pickled: bytes, classes: Classes) -> Any:
    """Build instances of these classes and nothing else, whoever wrote the bytes."""
    unpickler = _RestrictedUnpickler(io.BytesIO(pickled))
    unpickler.classes = classes
    return unpickler.load()


def checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


@cache
def code_checksum(*paths: str) -> bytes:
    """A checksum of some of the package's own files, for the key of what they compute."""
    return checksum(b"".join((Path(__file__).parents[1] / path).read_bytes() for path in paths))


class _RestrictedUnpickler(pickle.Unpickler):
    classes: Classes

    def find_class(self, module: str, name: str) -> Any:
        return self.classes[name]


def _entry(name: str) -> Path:
    """The file for a name. Raises RuntimeError if the user has no cache folder."""
    folder = user_cache_path("nn-rewrite", appauthor=False)
    if not folder.is_absolute():
        raise RuntimeError("the cache would land in the working folder")
    return folder / f"{checksum(os.fsencode(name)).hex()}.pickle"
