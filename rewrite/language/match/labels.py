"""Matching a value by its name in the model, as `"block{i}/*": x` does."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rewrite.graph.nodes import Value
from rewrite.language.evaluate.scope import Context, Scope
from rewrite.language.evaluate.values import names_of
from rewrite.language.match.matchers import Pattern, anything, binding, each_in_turn
from rewrite.language.syntax import tree as s
from rewrite.support import wildcards

_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


def label(tree: s.Label, context: Context, what: str) -> Pattern:
    """A pattern for the values that have this name. The first of their names to fit binds each new `{name}`."""
    holes = [part for part in tree.parts if isinstance(part, s.Name) and part.name not in context.constants]
    binders = [(hole.name, anything if hole.name == "_" else binding(hole)) for hole in holes]

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        attempt.is_nonlocal = True  # a value may yet be renamed, when it takes an output's place
        known = {name: scope.names[name] for name, _ in binders if name in scope.names and name != "_"}
        wanted, unbound = spelling(tree, context, known), [binder for name, binder in binders if name not in known]
        found = (wildcards.captures(wanted, name) for name in (names_of(subject) if type(subject) is Value else ()))
        if (texts := next((texts for texts in found if texts is not None), None)) is not None:
            yield from each_in_turn(list(zip(unbound, map(_number_or_text, texts))), scope)
        elif attempt.misses is not None:
            attempt.miss(tree.quoted, f'{what} is not named "{wanted}"', scope)

    return match


def spelling(tree: s.Label, context: Context, known: Mapping[str, Any] = {}) -> str:
    """The label's name, with `*` for each part that is not known."""
    return "".join(
        str(part.value if isinstance(part, s.Literal) else known.get(part.name, context.constants.get(part.name, "*")))
        for part in tree.parts
    )


def _number_or_text(text: str) -> int | str:
    return int(text) if _NUMBER.fullmatch(text) else text
