"""Keeps parsed rule files in the user's cache folder, so that most runs never load the parser."""

import io
import os
import pickle
import zlib
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from platformdirs import user_cache_path

from rewrite.errors import InputError
from rewrite.language.syntax.tree import Syntax
from rewrite.support import files

_PARSER_FILES = ("../../grammar.lark", "parse.py", "desugar.py", "tree.py")
_CHECKSUM_BYTES = 4


@lru_cache(256)
def parse_cached(path: str, text: str) -> list[Syntax]:
    """Parse a rule file, or return what this parser made of the same path and text before."""
    key = (_parser_checksum(), path, text)
    with suppress(Exception):  # a missing or damaged entry is only a miss
        stored_key, statements = _read(_entry(path))
        if stored_key == key:
            return statements

    from rewrite.language.syntax.parse import parse

    statements = parse(path, text)
    with suppress(OSError, InputError, RuntimeError):  # no folder to write in, or a tree too deep to pickle
        _write(_entry(path), pickle.dumps((key, statements)))
    return statements


def _entry(path: str) -> Path:
    """Return the file that caches a rule file. Raises RuntimeError if the user has no cache folder."""
    folder = user_cache_path("nn-rewrite", appauthor=False)
    if not folder.is_absolute():
        raise RuntimeError("the cache would land in the working folder")
    return folder / f"{zlib.crc32(os.fsencode(path)):08x}.pickle"


def _read(entry: Path) -> tuple[object, list[Syntax]]:
    """Unpickle an entry's key and statements, if its bytes still have the checksum that they were stored with."""
    stored = entry.read_bytes()
    checksum, pickled = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(pickled):
        raise pickle.UnpicklingError("the entry is damaged")
    return _SyntaxUnpickler(io.BytesIO(pickled)).load()


def _write(entry: Path, pickled: bytes) -> None:
    """Store an entry as a checksum followed by the pickle."""
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.replacing(entry) as (output,):
        output.write(_checksum(pickled) + pickled)


class _SyntaxUnpickler(pickle.Unpickler):
    """Builds syntax trees and nothing else, whoever wrote the file."""

    def find_class(self, module: str, name: str) -> type:
        found = super().find_class(Syntax.__module__, name) if name.isidentifier() else None
        if not isinstance(found, type) or found.__module__ != Syntax.__module__:
            raise pickle.UnpicklingError(name)
        return found


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


@cache
def _parser_checksum() -> bytes:
    return _checksum(b"".join((Path(__file__).parent / name).read_bytes() for name in _PARSER_FILES))
