"""Compiling guards, `let` and right sides into Python functions of a scope."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rewrite.errors import Declined, Unknown
from rewrite.graph.nodes import NOTHING, Node, Value
from rewrite.graph.tensor import Tensor
from rewrite.language.evaluate.build import build_node
from rewrite.language.evaluate.functions.registry import NONLOCAL
from rewrite.language.evaluate.infix import INFIX
from rewrite.language.evaluate.rest_attributes import RestAttributes
from rewrite.language.evaluate.scope import Attempt, Context, Defined, Scope
from rewrite.language.evaluate.values import (
    OperatorName,
    check_length,
    describe,
    elementwise,
    items,
    name_text,
    plain,
    simplified,
    stored,
    truth,
)
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError

Expression = Callable[[Scope], Any]


class SpecialForm(NamedTuple):
    """A function that decides for itself what to evaluate."""

    parameters: tuple[str, ...]
    meaning: str


SPECIAL_FORMS = {
    "when": SpecialForm(("c", "a", "b"), "The same as `a if c else b`."),
    "surely": SpecialForm(("c",), "c, but false where c would be unknown."),
    "reduce": SpecialForm(("Op", "xs"), "A list's items, joined from the left with a binary operator or piece."),
}


def compile_expression(tree: s.Syntax, context: Context) -> Expression:
    """Compile an expression to a function that evaluates it in a scope."""
    sub = partial(compile_expression, context=context)
    match tree:
        case s.Name(name=name):
            otherwise = context.constants.get(name, OperatorName(name) if isinstance(tree, s.OpName) else None)
            return lambda scope: scope.names.get(name, otherwise)
        case s.Literal(value=value):
            return lambda scope: value
        case s.List() if all(isinstance(item, s.Literal) for item in tree.items):
            literals = tuple(item.value for item in tree.items if isinstance(item, s.Literal))
            return lambda scope: literals
        case s.List():
            listed = compile_list(tree.items, context)
            if all(isinstance(item, s.OpName) for item in tree.items):
                return _operator_list(tree, listed)
            return lambda scope: scope.attempt.charge(listed(scope))
        case s.Each():
            return _each(tree, context)
        case s.Unary(operator="not"):
            operand = sub(tree.operand)
            return lambda scope: not truth(operand(scope))
        case s.Unary():
            operand, multiply = sub(tree.operand), INFIX["*"]
            return lambda scope: scope.attempt.charge(multiply(_not_a_list(operand(scope)), -1))
        case s.Binary(operator="and" | "or"):
            return _logic(sub(tree.left), sub(tree.right), decisive=tree.operator == "or")
        case s.Binary():
            return _applied(INFIX[tree.operator], [sub(tree.left), sub(tree.right)])
        case s.Conditional():
            return _conditional(sub(tree.condition), sub(tree.value), sub(tree.otherwise))
        case s.Index(subject=s.NodeCall() as call) if not context.piece(context.operator_name(call.callee)):
            node, position = _node(call, context), sub(tree.index)

            def output(scope: Scope) -> Value:
                slot = position(scope)
                return node(scope, slot + 1).outputs[slot]

            return output
        case s.Index():
            subject, position = sub(tree.subject), sub(tree.index)
            return lambda scope: _index(subject(scope), plain(position(scope)))
        case s.Slice():
            subject, bounds = sub(tree.subject), [bound and sub(bound) for bound in (tree.first, tree.stop, tree.step)]
            return lambda scope: scope.attempt.charge(
                _index(subject(scope), slice(*[bound and plain(bound(scope)) for bound in bounds]))
            )
        case s.Call() | s.NodeCall() if defined := context.piece(context.operator_name(tree.callee)):
            piece, arguments = _piece(defined), compile_list(tree.positional, context)
            keywords = {keyword.name: sub(keyword.value) for keyword in tree.keywords}
            if not keywords:
                return lambda scope: piece(scope, arguments(scope), NOTHING)
            return lambda scope: piece(
                scope, arguments(scope), {name: value(scope) for name, value in keywords.items()}
            )
        case s.Call() if tree.callee.name in SPECIAL_FORMS:
            return _special_form(tree, context)
        case s.Call() if _is_plain(tree) and not _is_nonlocal(tree, context):
            return _applied(context.functions[tree.callee.name], list(map(sub, tree.arguments)))
        case s.Call():
            return compile_call(context.functions[tree.callee.name], tree, context)
        case s.NodeCall():
            node = _node(tree, context)
            return lambda scope: node(scope, 1).outputs[0]
        case s.Label():
            return _labelled(tree, context)
        case s.Bind():  # in an example, which may use a value again
            named = sub(tree.pattern)
            return lambda scope: scope.names.setdefault(tree.name.name, named(scope))
    raise RuleError(tree, "this belongs in a pattern, not in a computation")


def compile_list(trees: Sequence[s.Syntax], context: Context) -> Callable[..., tuple]:
    """Compile a list of expressions and splats to a function of a scope and an optional `length`.

    A node under a splat gets as many outputs as the list needs to reach `length`.
    """
    if not any(isinstance(tree, s.Splat) for tree in trees):
        singles = [compile_expression(tree, context) for tree in trees]
        return lambda scope, length=0: tuple([single(scope) for single in singles])

    def part(tree: s.Syntax) -> Callable[[Scope, int], Sequence[Any]]:
        match tree:
            case s.Splat(inner=s.NodeCall() as call) if not context.piece(context.operator_name(call.callee)):
                node = _node(call, context)
                return lambda scope, count: node(scope, count).outputs
            case s.Splat():
                inner = compile_expression(tree.inner, context)
                return lambda scope, count: _spread(inner(scope))
        single = compile_expression(tree, context)
        return lambda scope, count: (single(scope),)

    parts = list(map(part, trees))

    def evaluate(scope: Scope, length: int = 0) -> tuple:
        spread = [part(scope, max(length - len(parts) + 1, 1)) for part in parts]
        check_length(sum(map(len, spread)))
        return tuple([entry for entries in spread for entry in entries])

    return evaluate


def _operator_list(tree: s.List, listed: Expression) -> Expression:
    """Such a list is often long, and is the same each time, unless a loop has bound one of its names."""
    names, unbound = tree.names_in(), listed(Scope(Attempt(), {}))
    return lambda scope: unbound if names.isdisjoint(scope.names) else listed(scope)


def compile_name(tree: s.Label, context: Context) -> Callable[[Scope], str]:
    """Compile the name that a label gives, with the value of each `{name}` filled in."""
    parts = [compile_expression(part, context) for part in tree.parts]
    return lambda scope: scope.attempt.charge("".join(name_text(part(scope)) for part in parts))


def _labelled(tree: s.Label, context: Context) -> Expression:
    """Name a new input or, in an example, any value together with its node."""
    name, subject = compile_name(tree, context), compile_expression(tree.pattern, context)

    def evaluate(scope: Scope) -> Value:
        value = subject(scope)
        if not isinstance(value, Value) or value.readers:
            raise TypeError(f"only a new value can be named {tree.quoted.text}")
        value.name = name(scope)
        if value.producer:
            value.producer.name = value.name
        scope.attempt.interface += (value,)
        return value

    return evaluate


def assign(names: Sequence[s.Name], value: Any) -> dict[str, Any]:
    """The bindings for `names = value`. Several names unpack the value."""
    if len(names) == 1:
        return {names[0].name: value}
    parts = _spread(value)
    if len(parts) != len(names):
        raise Unknown(f"{len(parts)} items cannot fill {len(names)} names")
    return {name.name: part for name, part in zip(names, parts) if name.name != "_"}


def _spread(value: Any) -> Sequence[Any]:
    return value.producer.outputs if _is_built(value) else items(value)


def _is_built(value: Any) -> bool:
    return isinstance(value, Value) and value.producer is not None and value.producer.graph is None


def _not_a_list(value: Any) -> Any:
    return stored(value) if isinstance(value, tuple) else value


def _index(subject: Any, position: Any) -> Any:
    if _is_built(subject):
        subject = tuple(subject.producer.outputs)
    if subject is None or not isinstance(position, int | slice):
        raise Unknown("a list is absent" if subject is None else f"{position} is not a known position")
    if not isinstance(subject, tuple | str):
        return simplified(stored(subject)[position])
    if isinstance(position, int) and not -len(subject) <= position < len(subject):
        raise IndexError(f"{describe(subject)} has no item {position}")
    return subject[position]


def _logic(left: Expression, right: Expression, decisive: bool) -> Expression:
    def evaluate(scope: Scope) -> bool:
        try:
            if truth(left(scope)) is decisive:
                return decisive
        except Unknown:
            if truth(right(scope)) is decisive:
                return decisive
            raise
        return truth(right(scope))

    return evaluate


def _each(tree: s.Each, context: Context) -> Expression:
    item = compile_expression(tree.item, context)
    condition = compile_expression(tree.condition, context) if tree.condition else None
    loops = [(loop.names, compile_expression(loop.over, context)) for loop in tree.loops]

    def run(scope: Scope, depth: int) -> Iterator[Any]:
        names, over = loops[depth]
        rows = items(over(scope))
        scope.attempt.spend(len(rows))
        for row in rows:
            scope.names.update(assign(names, row))
            if depth + 1 < len(loops):
                yield from run(scope, depth + 1)
            elif condition is None or truth(condition(scope)):
                yield item(scope)

    return lambda scope: scope.attempt.charge(tuple(run(Scope(scope.attempt, dict(scope.names)), 0)))


def _conditional(condition: Expression, value: Expression, otherwise: Expression) -> Expression:
    """Evaluate only the chosen side, unless the condition is a tensor, which selects element by element."""

    def evaluate(scope: Scope) -> Any:
        chosen = condition(scope)
        if isinstance(chosen, np.ndarray | Tensor) and chosen.shape:
            return scope.attempt.charge(elementwise(np.where, chosen, value(scope), otherwise(scope)))
        return value(scope) if truth(chosen) else otherwise(scope)

    return evaluate


@lru_cache(256)
def _piece(defined: Defined) -> Callable[[Scope, Sequence[Any], Mapping[str, Any]], Any]:
    """Make a `define` callable. Each part of it is compiled when it is first reached."""
    definition, context = defined
    compiled = cache(partial(compile_expression, context=context))

    def call(scope: Scope, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        attempt, clauses = scope.attempt, definition.clauses
        attempt.spend(5 + len(clauses))
        inner = Scope(attempt, definition.bind(arguments, keywords, lambda tree: compiled(tree)(Scope(attempt, {}))))
        for clause in clauses:
            if isinstance(clause, s.Let):
                inner.names.update(assign(clause.names, compiled(clause.value)(inner)))
            elif isinstance(clause, s.Guard) and not truth(compiled(clause.condition)(inner)):
                raise Unknown(f"{definition.name.name} needs `{clause.condition.text}`")
        return compiled(definition.body)(inner)

    return call


def compile_call(function: Callable[..., Any], tree: s.Call, context: Context) -> Callable[..., Any]:
    """Compile a call of a Python function. The result takes a scope, and arguments to put before the written ones."""
    arguments = compile_list(tree.positional, context)
    if _is_nonlocal(tree, context):
        arguments = _marking_nonlocal(arguments)
    keywords = {keyword.name: compile_expression(keyword.value, context) for keyword in tree.keywords}
    if not keywords:
        return lambda scope, *first: scope.attempt.charge(function(*first, *arguments(scope)))
    return lambda scope, *first: scope.attempt.charge(
        function(*first, *arguments(scope), **{name: value(scope) for name, value in keywords.items()})
    )


def _applied(function: Callable[..., Any], operands: Sequence[Expression]) -> Expression:
    """A function of one operand or of two. Most calls are such, and this makes no list of their arguments."""
    first, last = operands[0], operands[-1]
    if len(operands) == 1:
        return lambda scope: scope.attempt.charge(function(first(scope)))
    return lambda scope: scope.attempt.charge(function(first(scope), last(scope)))


def _is_plain(call: s.Call) -> bool:
    return 0 < len(call.arguments) <= 2 and not any(isinstance(tree, s.Attribute | s.Splat) for tree in call.arguments)


def _is_nonlocal(call: s.Call, context: Context) -> bool:
    """Whether the call may look beyond the match, as any that hands a value to a dialect's own function may."""
    name = call.callee.name
    return context.functions.get(name) in NONLOCAL or (bool(call.arguments) and name in context.target.functions())


def _marking_nonlocal(arguments: Expression) -> Expression:
    def evaluate(scope: Scope) -> Any:
        scope.attempt.is_nonlocal = True
        return arguments(scope)

    return evaluate


def _special_form(tree: s.Call, context: Context) -> Expression:
    first, *others = (compile_expression(argument, context) for argument in tree.arguments)

    if tree.callee.name == "when":
        return _conditional(first, *others)

    def surely(scope: Scope) -> bool:
        try:
            return truth(first(scope))
        except (Unknown, IndexError):
            return False

    def fold(scope: Scope) -> Any:
        op = str(first(scope))
        piece = _piece(defined) if (defined := context.piece(op)) else None

        def join(*pair: Any) -> Any:
            return (
                piece(scope, pair, {})
                if piece
                else build_node(context.target, op, pair, {}, 1, scope.attempt).outputs[0]
            )

        return reduce(join, items(others[0](scope)))

    return {"surely": surely, "reduce": fold}[tree.callee.name]


def _node(tree: s.NodeCall, context: Context) -> Callable[[Scope, int], Node]:
    dialect, written = context.target, context.operator_name(tree.callee)
    operands = compile_list(tree.operands, context)
    attributes = {attribute.name: compile_expression(attribute.value, context) for attribute in tree.attributes}

    def build(scope: Scope, outputs: int) -> Node:
        op = str(scope.names.get(tree.callee.name, written))
        inputs, settings = operands(scope), {}
        for rest in tree.rest:
            if not isinstance(carried := scope.names.get(rest.name.name), RestAttributes | None):
                raise Declined(f"{rest.name.name} does not hold attributes")
            settings.update(carried.onto(op, dialect) if carried else {})
        settings.update({name: value(scope) for name, value in attributes.items()})
        return build_node(dialect, op, inputs, settings, settings.pop("outputs", outputs), scope.attempt)

    return build
