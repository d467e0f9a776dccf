"""Compiling a left side and its clauses, by choosing a matcher for each piece of syntax."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from rewrite.dialects.base import MANY, Operator
from rewrite.errors import Unknown
from rewrite.language.evaluate.expressions import Expression, compile_call, compile_expression
from rewrite.language.evaluate.rest_attributes import RestAttributes
from rewrite.language.evaluate.scope import Context, Defined, Scope
from rewrite.language.evaluate.values import MISTAKES, describe, same
from rewrite.language.match import clauses, labels, matchers, nodes, regions, sequences
from rewrite.language.match.matchers import Pattern, each_in_turn
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError


def compile_pattern(tree: s.Syntax, context: Context, what: str = "it") -> Pattern:
    """Compile a pattern to a matcher. `what` names the subject in the reason for a miss."""
    sub = partial(compile_pattern, context=context, what=what)
    match tree:
        case s.Name(name="_"):
            return matchers.anything
        case s.Name(name="const"):
            return matchers.constant(tree, what)
        case s.Name() if tree.name not in context.constants:
            return matchers.binding(tree)
        case s.Bind():
            return matchers.both(sub(tree.pattern), sub(tree.name))
        case s.Label():
            return matchers.both(labels.label(tree, context, what), sub(tree.pattern))
        case s.Call() if context.is_region(tree):
            starts = [compile_pattern(start, context, "a start") for start in tree.arguments]
            return regions.region(tree, starts, context)
        case s.Optional():
            absent = sub(tree.name)
            present = matchers.both(sub(tree.pattern), absent) if tree.pattern else absent
            return lambda subject, scope: (absent if subject is None else present)(subject, scope)
        case s.Either():
            return matchers.either(list(map(sub, tree.options)))
        case s.Guarded():
            conditions = compile_clauses(tree.clauses, context, in_pattern=True)
            return matchers.both(sub(tree.pattern), lambda subject, scope: conditions(scope))
        case s.NodeCall() if defined := context.pattern(context.operator_name(tree.callee)):
            return _compiled_lazily(partial(_named_pattern, tree, defined, context, what))
        case s.NodeCall():
            return nodes.one_output(tree, context.operator_name(tree.callee), 0, what, partial(_node, tree, context))
        case s.Index(subject=s.NodeCall() as call, index=s.Literal(value=int() as slot)):
            return nodes.one_output(call, context.operator_name(call.callee), slot, what, partial(_node, call, context))
        case s.List() if not all(isinstance(item, s.Literal) for item in tree.items):
            end = sequences.end(
                tree, lambda items, position: f"{what} is {describe(items)}, which has {len(items)} items"
            )
            return sequences.items_of(
                tree, what, _sequence(tree.items, context, lambda slot: f"an item of {what}", end)
            )
        case s.Call(callee=s.Name(name="near")):
            is_near = compile_call(matchers.is_near, tree, context)
            return matchers.predicate(tree, what, lambda subject, scope: is_near(scope, subject))
    expected = compile_expression(tree, context)
    return matchers.predicate(tree, what, lambda subject, scope: same(subject, expected(scope)))


def _compiled_lazily(compile_now: Callable[[], Pattern]) -> Pattern:
    """A pattern that is compiled on first use. Most matches fail early, so most of a large pattern never is."""
    compiled = None

    def match(subject: Any, scope: Scope) -> matchers.Matches:
        nonlocal compiled
        compiled = compiled or compile_now()
        return compiled(subject, scope)

    return match


def compile_all_outputs(call: s.NodeCall, context: Context) -> nodes.NodePattern:
    return nodes.all_outputs(call, context.operator_name(call.callee), _node(call, context))


def compile_template(tree: s.Each, context: Context) -> sequences.Template:
    return sequences.Template(
        compile_pattern(tree.item, context, "an item"),
        clauses.guard(tree.condition, context) if tree.condition else clauses.in_sequence([]),
        [name.name for name in tree.loops[0].names],
        [compile_pattern(name, context) for name in sequences.collected_lists(tree)],
    )


def compile_clauses(trees: Sequence[s.Clause], context: Context, in_pattern: bool = False) -> clauses.ClauseMatcher:
    let = clauses.let_as_pattern if in_pattern else clauses.let

    def step(tree: s.Clause) -> clauses.ClauseMatcher:
        if isinstance(tree, s.Where):
            name = tree.name.name
            pattern = compile_pattern(tree.pattern, context, name)
            return lambda scope: pattern(scope.names.get(name), scope)
        if isinstance(tree, s.Assume):
            return clauses.assumption(tree.condition, context)
        return let(tree, context) if isinstance(tree, s.Let) else clauses.guard(tree.condition, context)

    return clauses.in_sequence([partial(step, tree) for tree in trees])


def _node(call: s.NodeCall, context: Context) -> nodes.NodePattern:
    operator = context.source.operator(context.operator_name(call.callee))
    if operator is None:
        raise RuleError(call.callee, f"unknown operator {call.callee.name}")
    attribute_patterns: list[nodes.AttributePattern] = []
    for attribute in call.attributes:
        canonical = _canonical_literals(
            attribute.value, partial(context.source.attribute_value, operator.name, attribute.name)
        )
        attribute_patterns.append(
            (compile_pattern(canonical, context, attribute.name), nodes.attribute_reader(attribute.name, operator))
        )
    rest_attributes = partial(RestAttributes, mentioned={attribute.name for attribute in call.attributes})
    attribute_patterns += [(compile_pattern(splat.name, context), rest_attributes) for splat in call.rest]
    return nodes.closed(call, context.source, _operands(call, operator, context), attribute_patterns)


def _canonical_literals(tree: s.Syntax, translate: Callable[[Any], Any]) -> s.Syntax:
    """Translate the literals of an attribute's pattern, since a dialect may accept several spellings of a value."""
    match tree:
        case s.Literal():
            return s.Literal(tree.source, tree.start, tree.end, translate(tree.value))
        case s.Either():
            return s.Either(
                tree.source, tree.start, tree.end, [_canonical_literals(part, translate) for part in tree.options]
            )
    return tree


def _operands(call: s.NodeCall, operator: Operator, context: Context) -> nodes.NodePattern:
    variadic = operator.max_operands == MANY

    def name_of(slot: int) -> str:
        return (
            f"an operand of {operator.name}"
            if operator.commutative
            else f"{operator.name}'s {operator.operand_name(slot)}"
        )

    def why_too_many(operands: Sequence[Any], position: int) -> str:
        if variadic:
            return f"{operator.name} has {len(operands)} operands"
        slot = next(slot for slot in range(position, len(operands)) if operands[slot] is not None)
        return f"{name_of(slot)} is {describe(operands[slot])}, and the pattern leaves it out"

    trees, end = call.operands, sequences.end(call, why_too_many)
    singles = [tree for tree in trees if not isinstance(tree, s.Splat)]
    if operator.commutative and singles:
        splats = [tree for tree in trees if isinstance(tree, s.Splat)]
        return nodes.in_any_order(_sequence([*singles, *splats], context, name_of, end), len(singles), bool(splats))
    literal_slots = [slot for slot, tree in enumerate(trees) if _is_literal(tree, context)]
    axis_slots = [slot for slot in literal_slots if operator.operand_name(slot) in operator.axes]
    return nodes.in_order(_sequence(trees, context, name_of, end, has_gaps=not variadic), axis_slots)


def _is_literal(tree: s.Syntax, context: Context) -> bool:
    if isinstance(tree, s.Name):
        return tree.name in context.constants
    return isinstance(tree, s.List | s.Either | s.Literal)


def _sequence(
    trees: Sequence[s.Syntax],
    context: Context,
    name_of: Callable[[int], str],
    rest: sequences.SequenceMatcher,
    has_gaps: bool = False,
) -> sequences.SequenceMatcher:
    """A matcher for the trees followed by `rest`. With `has_gaps`, `_` and `none` also match an absent subject."""
    trailing: int | None = 0
    needed_later: set[str] = set()
    for slot, tree in reversed(list(enumerate(trees))):
        match tree:
            case s.Splat(inner=s.NodeCall() as call):
                rest = sequences.outputs_of(tree, compile_all_outputs(call, context), rest)
            case s.Splat(inner=s.Each() as each):
                rest = sequences.splat(compile_template(each, context).match_all, trailing, rest)
            case s.Splat(inner=s.Name() as name) if trailing is None and name.name not in needed_later:
                rest = sequences.searching_splat(compile_pattern(name, context), rest)
            case s.Splat():
                rest = sequences.splat(compile_pattern(tree.inner, context), trailing, rest)
            case _:
                pattern = compile_pattern(tree, context, name_of(slot))
                rest = sequences.single(tree, name_of(slot), pattern, _admits_absence(tree, has_gaps), rest)
        trailing = None if trailing is None or isinstance(tree, s.Splat | s.Optional) else trailing + 1
        if any(isinstance(earlier, s.Splat) for earlier in trees[:slot]):
            needed_later |= tree.names_in()
    return rest


def _admits_absence(tree: s.Syntax, has_gaps: bool) -> bool:
    match tree:
        case s.Name(name="_" | "none"):
            return has_gaps
        case s.Either():
            return any(_admits_absence(option, has_gaps) for option in tree.options)
        case s.Bind() | s.Guarded():
            return _admits_absence(tree.pattern, has_gaps)
    return isinstance(tree, s.Optional)


def _named_pattern(call: s.NodeCall, defined: Defined, context: Context, what: str) -> Pattern:
    """Compile a call of a named pattern.

    If the definition binds a parameter, the argument is a pattern for the bound value. Otherwise the argument is
    evaluated and passed in.
    """
    definition = defined.definition
    body, conditions = _compiled_definition(defined, what)
    arguments = definition.arguments_in(call)
    bound = _bound_inside(defined)
    patterns = {name: compile_pattern(tree, context, name) for name, tree in arguments.items() if name in bound}
    values = {name: compile_expression(tree, context) for name, tree in arguments.items() if name not in bound}
    # Passing in what the caller has already bound rejects a match early. A `let` would overwrite it unchecked.
    assigned = {name.name for clause in definition.clauses if isinstance(clause, s.Let) for name in clause.names}
    known = {name: tree.name for name, tree in arguments.items() if type(tree) is s.Name and name in bound - assigned}
    # A value that the clauses alone need may be computed from what the other arguments bind.
    early = {name: values.pop(name) for name in values.keys() & definition.body.names_in()} if values else {}

    def supply(given: dict[str, Expression], inner: Scope, scope: Scope) -> bool:
        try:
            inner.names.update({name: value(scope) for name, value in given.items()})
        except (Unknown, *MISTAKES) as error:
            if scope.attempt.misses is not None:
                scope.attempt.miss(call, str(error), scope, error)
            return False
        return True

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        inner = Scope(
            scope.attempt, {name: scope.names[outer] for name, outer in known.items() if outer in scope.names}
        )
        if early and not supply(early, inner, scope):
            return
        for _ in body(subject, inner):
            later = [name for name in patterns if name not in inner.names]
            for _ in each_in_turn([(patterns[n], inner.names[n]) for n in patterns if n not in later], scope):
                if not values or supply(values, inner, scope):
                    for _ in conditions(inner):
                        yield from each_in_turn([(patterns[n], inner.names.get(n)) for n in later], scope)

    return match


@lru_cache(256)
def _compiled_definition(defined: Defined, what: str) -> tuple[Pattern, clauses.ClauseMatcher]:
    definition, home = defined
    return compile_pattern(definition.body, home, what), compile_clauses(definition.clauses, home)


@lru_cache(256)
def _bound_inside(defined: Defined) -> set[str]:
    definition, home = defined
    return _bound_by([definition.body, *definition.clauses], home)


def _bound_by(trees: Iterable[s.Syntax], context: Context) -> set[str]:
    """The names that patterns and clauses can bind, as opposed to those that they only compute with."""
    names: set[str] = set()
    for tree in trees:
        parts: Iterable[s.Syntax] = ()
        match tree:
            case s.Name():
                names.add(tree.name)
            case s.Let():
                parts = tree.names
            case s.Where():
                parts = [tree.pattern]
            case s.Splat(inner=s.Each() as each):
                parts = [each.item, *sequences.collected_lists(each)]
            case s.Index(subject=s.NodeCall() as call):
                parts = [call]
            case s.NodeCall() if defined := context.pattern(tree.callee.name):
                arguments = defined.definition.arguments_in(tree)
                parts = [part for name, part in arguments.items() if name in _bound_inside(defined)]
            case s.Guarded():
                parts = [tree.pattern, *tree.clauses]
            case s.Label():
                parts = [*tree.parts, tree.pattern]
            case s.Call() if context.is_region(tree):
                parts = tree.arguments
            case s.NodeCall() | s.Attribute() | s.Rest() | s.Bind() | s.Optional() | s.Either() | s.List() | s.Splat():
                parts = tree.children()
        names |= _bound_by(parts, context)
    return names
