"""Parsed rule files, kept in the user's own cache folder so that most runs never load the parser."""

import os
import pickle
import zlib
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from rewrite.errors import InputError
from rewrite.language.syntax.tree import Syntax
from rewrite.support import files

_PARSER_FILES = ("../../grammar.lark", "parse.py", "desugar.py", "tree.py")


@lru_cache(256)
def parse_cached(path: str, text: str) -> list[Syntax]:
    """One entry for each path, which holds the text that it was made from."""
    key = (_parser_checksum(), path, text)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nn-rewrite")
    entry = folder / f"{zlib.crc32(os.fsencode(path)):08x}.pickle"
    with suppress(Exception), entry.open("rb") as stream:  # a missing or damaged entry is only a miss
        if _SyntaxUnpickler(stream).load() == key:
            return _SyntaxUnpickler(stream).load()

    from rewrite.language.syntax.parse import parse

    statements = parse(path, text)
    with suppress(OSError, InputError, RecursionError):
        if folder.is_absolute():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with files.replacing(entry) as (output,):
                output.write(pickle.dumps(key) + pickle.dumps(statements))
    return statements


class _SyntaxUnpickler(pickle.Unpickler):
    """Builds syntax trees and nothing else, whoever wrote the file."""

    def find_class(self, module: str, name: str) -> type:
        found = super().find_class(Syntax.__module__, name) if name.isidentifier() else None
        if not isinstance(found, type) or found.__module__ != Syntax.__module__:
            raise pickle.UnpicklingError(name)
        return found


@cache
def _parser_checksum() -> int:
    return zlib.crc32(b"".join((Path(__file__).parent / name).read_bytes() for name in _PARSER_FILES))
