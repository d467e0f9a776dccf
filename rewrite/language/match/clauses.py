"""`let`, `if` and `assume`, as steps of a match."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rewrite.errors import Declined, Unknown
from rewrite.language.evaluate.expressions import assign, compile_expression
from rewrite.language.evaluate.scope import Context, Scope
from rewrite.language.evaluate.values import MISTAKES, describe, truth
from rewrite.language.match.matchers import MATCH, NO_MATCH, Matches, binding, each_in_turn
from rewrite.language.syntax import tree as s

ClauseMatcher = Callable[[Scope], Matches]

_FAILURES = (Unknown, Declined, *MISTAKES)


def in_sequence(compilers: Sequence[Callable[[], ClauseMatcher]]) -> ClauseMatcher:
    """Match the clauses in turn. Each is compiled when it is first reached, which most never are."""
    if not compilers:
        return lambda scope: MATCH
    first, rest = None, in_sequence(compilers[1:])

    def match(scope: Scope) -> Iterator[None]:
        nonlocal first
        first = first or compilers[0]()
        for _ in first(scope):
            scope.attempt.passed += 1
            yield from rest(scope)
            scope.attempt.passed -= 1

    return match


def let(clause: s.Let, context: Context) -> ClauseMatcher:
    value = compile_expression(clause.value, context)

    def match(scope: Scope) -> Iterator[None]:
        try:
            bound = assign(clause.names, value(scope))
        except _FAILURES as error:
            _fail(clause, error, scope)
            return
        shadowed = {name: scope.names[name] for name in bound if name in scope.names}
        scope.names.update(bound)
        yield
        for name in bound:
            del scope.names[name]
        scope.names.update(shadowed)

    return match


def let_as_pattern(clause: s.Let, context: Context) -> ClauseMatcher:
    """A `let` inside a pattern. Like any other part of the pattern, it must agree with a name that is already bound."""
    value, binders = compile_expression(clause.value, context), {name.name: binding(name) for name in clause.names}

    def match(scope: Scope) -> Matches:
        try:
            bound = assign(clause.names, value(scope))
        except _FAILURES as error:
            _fail(clause, error, scope)
            return NO_MATCH
        return each_in_turn([(binders[name], item) for name, item in bound.items()], scope)

    return match


def guard(condition: s.Syntax, context: Context) -> ClauseMatcher:
    holds = compile_expression(condition, context)

    def match(scope: Scope) -> Matches:
        try:
            if truth(holds(scope)):
                return MATCH
        except _FAILURES as error:
            _fail(condition, error, scope)
        else:
            if scope.attempt.misses is not None:
                scope.attempt.miss(condition, _why_false(condition, context, scope), scope)
        return NO_MATCH

    return match


def assumption(condition: s.Syntax, context: Context) -> ClauseMatcher:
    """Like a guard, except that what is unknown passes."""
    holds, as_guard = compile_expression(condition, context), guard(condition, context)

    def match(scope: Scope) -> Matches:
        try:
            holds(scope)
        except Unknown:
            return MATCH
        except _FAILURES:
            pass  # the guard records it
        return as_guard(scope)

    return match


def _fail(at: s.Syntax, error: Exception, scope: Scope) -> None:
    """Record a clause's failure. Unknown is an ordinary miss; anything else may be a bug in the rule, and is kept."""
    attempt = scope.attempt
    if attempt.misses is None and isinstance(error, Unknown):
        return  # nobody will read the message, which is slow to word
    reason = str(error).strip()
    if not isinstance(error, Unknown):
        attempt.clause_error = reason = reason if isinstance(error, Declined) else f"line {at.line} fails: {reason}"
    if attempt.misses is not None:
        attempt.miss(at, reason, scope, error)


def _why_false(condition: s.Syntax, context: Context, scope: Scope) -> str:
    def value_of(tree: s.Syntax) -> Any:
        try:
            return compile_expression(tree, context)(scope)
        except _FAILURES:
            return None

    while isinstance(condition, s.Binary) and condition.operator == "and":
        left = value_of(condition.left)
        condition = condition.right if left is None or truth(left) else condition.left
    facts = {part.text: describe(value_of(part)) for part in _compared_in(condition)}
    details = " and ".join(f"{text} is {value}" for text, value in facts.items() if value != text)
    return f"`{condition.text}` is false: {details}" if details else f"`{condition.text}` is false"


def _compared_in(condition: s.Syntax) -> list[s.Syntax]:
    """The parts whose values show why a condition came out as it did."""
    match condition:
        case s.Binary(operator="and" | "or"):
            return _compared_in(condition.left) + _compared_in(condition.right)
        case s.Unary(operator="not"):
            return _compared_in(condition.operand)
        case s.Binary():
            sides = (condition.left, condition.right)
            return [side for side in sides if any(type(tree) is s.Name for tree in side.walk())]
        case s.Call():
            return [part for argument in condition.positional for part in _compared_in(argument)]
    return [condition] if type(condition) is s.Name else []
