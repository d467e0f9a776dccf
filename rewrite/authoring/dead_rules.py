"""Finding the rules that can match in no model at all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import networkx as nx

from rewrite.errors import Declined, RewriteError, Unknown
from rewrite.language.evaluate.expressions import compile_expression
from rewrite.language.evaluate.functions import FUNCTIONS
from rewrite.language.evaluate.scope import Attempt, Context, Scope
from rewrite.language.evaluate.values import MISTAKES, truth
from rewrite.language.match.index_key import CONSTANT, is_found_by_name, root_operators
from rewrite.language.match.roots import variables_in
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s

Obstacle = tuple[s.Syntax, str]  # a place in a rule, and why no match gets past it


def obstacles(rows: Sequence[Rule]) -> list[Obstacle]:
    """The reasons why a rule can never fire. The list is empty if any one of its rows can."""
    found: list[Obstacle] = []
    for row in rows:
        text, context = row.text, row.context
        parts = list(_required([*text.left, *text.clauses]))
        found = [
            *_unmatchable_operators(parts, context),
            *_false_guards(parts, context),
            *_contradictions(parts, context),
            *_disconnected_roots(text, context),
        ]
        if not found:
            break
    return found


def _required(trees: Sequence[s.Syntax]) -> Iterator[s.Syntax]:
    """The patterns and clauses that every match must satisfy. Alternatives and optional parts are not entered."""
    for tree in trees:
        yield tree
        match tree:
            case s.Bind(pattern=inner) | s.Where(pattern=inner) | s.Splat(inner=inner) | s.Index(subject=inner):
                yield from _required([inner])
            case s.Label():
                yield from _required([tree.pattern])
            case s.Guarded():
                yield from _required([tree.pattern, *tree.clauses])
            case s.NodeCall():
                yield from _required(tree.operands)


def _unmatchable_operators(parts: Sequence[s.Syntax], context: Context) -> Iterator[Obstacle]:
    def reason(tree: s.Syntax, context: Context) -> str:
        if isinstance(tree, s.Either):
            reasons = [reason_within(option, context) for option in tree.options]
            return reasons[0] if all(reasons) else ""
        if not isinstance(tree, s.NodeCall):
            return ""
        op = context.operator_name(tree.callee)
        if defined := context.pattern(op):
            return reason_within(defined.definition.body, defined.context)
        operator = context.source.operator(op)
        return f"{op} {operator.unmatchable}" if operator and operator.unmatchable else ""

    def reason_within(tree: s.Syntax, context: Context) -> str:
        return next(filter(None, (reason(part, context) for part in _required([tree]))), "")

    return ((part, why) for part in parts if (why := reason(part, context)))


def _false_guards(parts: Sequence[s.Syntax], context: Context) -> Iterator[Obstacle]:
    """The guards that are always false. Those that mention neither the match nor the model are evaluated now."""
    constants = context.constants.keys() - _rebound(parts)
    for condition in (part.condition for part in parts if isinstance(part, s.Guard)):
        called = {tree.callee.name for tree in condition.walk() if isinstance(tree, s.Call)}
        if called <= FUNCTIONS.keys() and condition.names_in() - called <= constants:
            with suppress(Unknown, Declined, RewriteError, *MISTAKES):
                if not truth(compile_expression(condition, context)(Scope(Attempt(), {}))):
                    yield condition, f"`{condition.text}` is always false"


def _rebound(parts: Sequence[s.Syntax]) -> set[str]:
    """The names that a `let` gives a value."""
    return {name.name for part in parts for tree in part.walk() if isinstance(tree, s.Let) for name in tree.names}


def _contradictions(parts: Sequence[s.Syntax], context: Context) -> Iterator[Obstacle]:
    """A name that must come from two different operators, or be both a constant and a node's result."""
    rebound = _rebound(parts)
    origins: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
    for part in parts:
        if isinstance(part, s.Bind | s.Where) and part.name.name not in {"_", *rebound}:
            own = frozenset({CONSTANT}) if part.pattern.text == "const" else root_operators(part.pattern, context)
            if own and any(map(own.isdisjoint, origins[part.name.name])):
                yield part, f"{part.name.name} cannot match both this and its other pattern"
            origins[part.name.name] += [own] if own else []


def _disconnected_roots(rule: s.RuleText, context: Context) -> Iterator[Obstacle]:
    links: nx.Graph[object] = nx.Graph()
    for tree in (*rule.left, *rule.clauses):
        links.add_node(tree)
        links.add_edges_from((tree, name) for name in variables_in(tree, context))
    for earlier, root in pairwise(rule.left):
        if not nx.has_path(links, earlier, root) and not is_found_by_name(root, context):
            yield root, "its roots must be connected by a value that they both name"
