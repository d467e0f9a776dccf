"""The patterns that look at one value, and the ways to combine them.

A pattern takes a subject and a scope, and yields once for each way that it matches, with its names bound in the scope.
When resumed, it first undoes those bindings. A pattern that binds nothing just returns MATCH or NO_MATCH, which is
faster than a generator.

The reason for a miss is built only if `attempt.misses` is not None, to keep ordinary matching fast.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rewrite.errors import Unknown
from rewrite.graph.nodes import Value
from rewrite.language.evaluate.functions.numbers import near
from rewrite.language.evaluate.scope import Scope
from rewrite.language.evaluate.values import MISTAKES, describe, same
from rewrite.language.syntax import tree as s

Matches = Iterable[None]
Pattern = Callable[[Any, Scope], Matches]

MATCH, NO_MATCH = (None,), ()


def anything(subject: Any, scope: Scope) -> Matches:
    return MATCH


def both(first: Pattern, second: Pattern) -> Pattern:
    def match(subject: Any, scope: Scope) -> Iterator[None]:
        for _ in first(subject, scope):
            yield from second(subject, scope)

    return match


def either(options: Sequence[Pattern]) -> Pattern:
    def match(subject: Any, scope: Scope) -> Iterator[None]:
        for option in options:
            yield from option(subject, scope)

    return match


def each_in_turn(pairs: Sequence[tuple[Pattern, Any]], scope: Scope, start: int = 0) -> Matches:
    """Every way that each pattern matches its subject."""
    if start == len(pairs):
        return MATCH
    pattern, subject = pairs[start]
    if start + 1 == len(pairs):
        return pattern(subject, scope)
    return (way for _ in pattern(subject, scope) for way in each_in_turn(pairs, scope, start + 1))


def predicate(tree: s.Syntax, what: str, holds: Callable[[Any, Scope], bool]) -> Pattern:
    """A pattern that matches if `holds` is true of the subject. `what` names the subject in the reason for a miss."""

    def match(subject: Any, scope: Scope) -> Matches:
        attempt = scope.attempt
        try:
            if holds(subject, scope):
                return MATCH
        except (Unknown, *MISTAKES) as error:
            if attempt.misses is not None:
                attempt.miss(tree, str(error) or f"{what} is not known", scope, error)
        else:
            if attempt.misses is not None:
                attempt.miss(tree, f"{what} is {describe(subject)}, not {tree.text}", scope)
        return NO_MATCH

    return match


def is_near(subject: Any, target: Any, *arguments: float, **keywords: float) -> bool:
    """Whether the subject is near the target and has its shape: a scalar for a number, a vector for a list."""
    shape = (len(subject),) if type(subject) is tuple else getattr(subject, "shape", ())
    return shape == ((len(target),) if type(target) is tuple else ()) and near(subject, target, *arguments, **keywords)


def constant(tree: s.Syntax, what: str) -> Pattern:
    def match(subject: Any, scope: Scope) -> Matches:
        if subject.tensor if type(subject) is Value else subject is not None:
            return MATCH
        if scope.attempt.misses is not None:
            node = getattr(subject, "producer", None)
            hint = "; `use fold` would make it one" if node and all(value.tensor for value in node.reads()) else ""
            scope.attempt.miss(tree, f"{what} is {origin(subject)}, not a constant{hint}", scope)
        return NO_MATCH

    return match


def origin(subject: Any) -> str:
    """Where a value comes from, for a message. It omits the name so that similar misses can be grouped."""
    if type(subject) is not Value:
        return describe(subject)
    return f"from {subject.producer.op}" if subject.producer else "a constant" if subject.tensor else "an input"


def binding(tree: s.Name) -> Pattern:
    """A pattern that binds a name, or compares the subject with its value if it is already bound."""
    name = tree.name

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        names = scope.names
        if name not in names:
            names[name] = subject
            yield
            del names[name]
        elif names[name] is subject or _surely_same(names[name], subject):
            yield
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{name} is {describe(names[name])}, but here it is {describe(subject)}", scope)

    return match


def _surely_same(a: Any, b: Any) -> bool:
    try:
        return same(a, b)
    except (Unknown, *MISTAKES):
        return False
