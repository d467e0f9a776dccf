"""Keeps parsed rule files in the cache, so that most runs never load the parser.

A run tries few of a pack's rules and none of their examples. So each part of a rule or a definition is pickled by
itself, and is unpickled only when something reads it.
"""

import io
import pickle
from contextlib import suppress
from functools import lru_cache
from typing import Any

from rewrite.language.syntax import tree as s
from rewrite.support import cache

_PARSER_FILES = ("grammar.lark", *(f"language/syntax/{name}.py" for name in ("parse", "desugar", "tree", "cache")))


@lru_cache(256)
def parse_cached(path: str, text: str) -> list[s.Syntax]:
    """Parse a rule file, or return what this parser made of the same path and text before."""
    key = (cache.code_checksum(*_PARSER_FILES), path, text)
    statements = cache.read(path, key, _CLASSES)
    if statements is None:
        from rewrite.language.syntax.parse import parse

        statements = parse(path, text)
        with suppress(RecursionError):  # a tree may be too deep to pickle
            cache.write(path, key, list(map(_stored, statements)))
    return statements


class _Stored:
    """A statement whose `pickled` fields are unpickled on first use."""

    source: s.Source

    def __getattr__(self, field: str) -> Any:
        if field not in (pickled := vars(self).get("pickled", ())):
            raise AttributeError(field)
        return vars(self).setdefault(field, cache.unpickle(pickled[field], {**_CLASSES, "Source": lambda: self.source}))


class _StoredRule(_Stored, s.RuleText):
    pass


class _StoredDefinition(_Stored, s.Definition):
    pass


_CLASSES = {
    kind.__name__: kind
    for kind in (*vars(s).values(), _StoredRule, _StoredDefinition)
    if isinstance(kind, type) and issubclass(kind, s.Syntax | s.Source)
}


def _stored(statement: s.Syntax) -> s.Syntax:
    if isinstance(statement, s.RuleText):
        stored = _deferring(statement, _StoredRule, "left", "clauses", "right", "examples")
        vars(stored)["interface_side"] = statement.interface_side  # every run asks, and should not need `left` for it
        return stored
    if isinstance(statement, s.Definition):
        return _deferring(statement, _StoredDefinition, "parameters", "clauses", "body")
    return statement


def _deferring(statement: s.Syntax, kind: type[s.Syntax], *fields: str) -> s.Syntax:
    stored = object.__new__(kind)
    own = vars(stored)
    own.update(vars(statement))
    own["pickled"] = {field: _without_source(own.pop(field)) for field in fields}
    return stored


def _without_source(trees: object) -> bytes:
    """Pickle trees with a call of `Source()` in place of their source, which the statement holds."""
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.dispatch_table = {s.Source: lambda source: (s.Source, ())}
    pickler.dump(trees)
    return stream.getvalue()
