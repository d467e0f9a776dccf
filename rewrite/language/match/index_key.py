"""Index keys: what a rule requires of a node and its operands, so that most rules need never be tried there."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from rewrite.language.evaluate.scope import Context, Defined
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError
from rewrite.support import limits

# An operand's label is its producer's operator, CONSTANT, or the number that a scalar constant holds.
CONSTANT = "constant"
Labels = frozenset[Hashable]


class Head(NamedTuple):
    """One way that a value can match: its label and, for a node, what each operand may be (None for anything)."""

    label: Hashable
    operands: tuple[Labels | None, ...] = ()
    in_order: bool = True
    settings: tuple[tuple[str, Hashable], ...] = ()  # the attributes that it gives as literals
    second_level: tuple[Labels, ...] = ()  # labels that must occur among its operands' operands


class IndexKey(NamedTuple):
    """A summary of what a pattern can match."""

    heads: list[Head] | None  # None if any value will do
    ops: frozenset[str]  # operators that every match contains
    depth: int  # of the longest path of nodes


_ANYTHING = IndexKey(None, frozenset(), 0)


def index_key(rule: s.RuleText, context: Context) -> IndexKey:
    builder = _KeyBuilder(context, rule.clauses, {}, [limits.PATTERN_PARTS])
    roots = [builder.read(tree) for tree in rule.left]
    heads = roots[0].heads
    if heads is None and (rule.interface_side or _is_labelled(rule.left[0], context)):
        return _ANYTHING._replace(depth=max(root.depth for root in roots))
    if heads is None or not all(isinstance(head.label, str) for head in heads):
        raise RuleError(rule.left[0], "a rule's left side must start with an operator, a quoted name, input or output")
    # The other roots' operators are left out: a miss for lack of one must be recorded, so that it is retried.
    return IndexKey(heads, roots[0].ops, max(root.depth for root in roots) + builder.unplaced_depth())


def root_operators(tree: s.Syntax, context: Context) -> frozenset[str] | None:
    """The operators at a pattern's root. This is far cheaper than an index key; None means that one is needed."""
    match tree:
        case s.Bind(pattern=inner) | s.Splat(inner=inner) | s.Each(item=inner) | s.Index(subject=inner):
            return root_operators(inner, context)
        case s.Guarded() | s.Label():
            return root_operators(tree.pattern, context)
        case s.Either():
            options = [root_operators(option, context) for option in tree.options]
            return None if None in options else frozenset().union(*filter(None, options))
        case s.NodeCall():
            defined = context.pattern(op := context.operator_name(tree.callee))
            return root_operators(defined.definition.body, defined.context) if defined else frozenset({op})
    return None


def is_found_by_name(tree: s.Syntax, context: Context) -> bool:
    """Whether the pattern matches a value with a certain name, whatever operator computes it."""
    return _is_labelled(tree, context) and not root_operators(tree, context)


def _is_labelled(tree: s.Syntax, context: Context) -> bool:
    match tree:
        case s.Bind() | s.Guarded():
            return _is_labelled(tree.pattern, context)
        case s.Either():
            return all(_is_labelled(option, context) for option in tree.options)
        case s.NodeCall() if defined := context.pattern(context.operator_name(tree.callee)):
            return _is_labelled(defined.definition.body, defined.context)
    return isinstance(tree, s.Label)


class _KeyBuilder:
    """Computes the index key of a pattern, following `where` clauses and named patterns."""

    def __init__(
        self, context: Context, clauses: list[s.Clause], arguments: Mapping[str, IndexKey], budget: list[int]
    ) -> None:
        self.context, self.known, self.budget = context, dict(arguments), budget
        self.wheres = {clause.name.name: clause.pattern for clause in reversed(clauses) if isinstance(clause, s.Where)}

    def unplaced_depth(self) -> int:
        """The total depth of the remaining `where` clauses, whose names were not seen as operands."""
        return sum(self.read(self.wheres.pop(name)).depth for name in list(self.wheres) if name in self.wheres)

    def read_with_clauses(self, tree: s.Syntax) -> IndexKey:
        key = self.read(tree)
        return key._replace(depth=key.depth + self.unplaced_depth())

    def read(self, tree: s.Syntax) -> IndexKey:
        self._spend(1, tree)
        match tree:
            case s.Name(name="const"):
                return IndexKey([Head(CONSTANT)], frozenset(), 0)
            case s.Name(name=name):
                if name in self.wheres:
                    self.known[name] = self.read(self.wheres.pop(name))
                return self.known.get(name, _ANYTHING)
            case s.Literal(value=int() | float() as number):
                return IndexKey([Head(label) for label in _roundings(number)], frozenset(), 0)
            case s.List():
                return IndexKey([Head(CONSTANT)], frozenset(), 0)
            case s.Bind():
                inner, named = self.read(tree.pattern), self.read(tree.name)
                return (inner if inner.heads else named)._replace(depth=max(inner.depth, named.depth))
            case s.Splat(inner=s.Each(item=inner) | (s.NodeCall() as inner)) | s.Index(subject=s.NodeCall() as inner):
                return self.read(inner)
            case s.Label():
                return self.read(tree.pattern)
            case s.Optional(pattern=s.Syntax() as inner):
                return _ANYTHING._replace(depth=self.read(inner).depth)
            case s.Guarded():
                return _KeyBuilder(self.context, tree.clauses, self.known, self.budget).read_with_clauses(tree.pattern)
            case s.Either():
                options = [self.read(option) for option in tree.options]
                heads = [head for option in options for head in option.heads or ()]
                ops = frozenset.intersection(*(option.ops for option in options))
                limited = all(option.heads for option in options)
                return IndexKey(heads if limited else None, ops, max(option.depth for option in options))
            case s.NodeCall():
                return self._node(tree)
        return _ANYTHING

    def _spend(self, parts: int, at: s.Syntax) -> None:
        self.budget[0] -= parts
        if self.budget[0] < 0:
            raise RuleError(at, f"a pattern may expand to at most {limits.PATTERN_PARTS:,} parts")

    def _node(self, call: s.NodeCall) -> IndexKey:
        op = self.context.operator_name(call.callee)
        if defined := self.context.pattern(op):
            definition, home = defined
            arguments = {name: self.read(tree) for name, tree in definition.arguments_in(call).items()}
            if all(argument is _ANYTHING for argument in arguments.values()):
                key, parts = _unconstrained_key(defined)
                self._spend(parts, call)
                return key
            return _KeyBuilder(home, definition.clauses, arguments, self.budget).read_with_clauses(definition.body)
        operands = [self.read(tree) for tree in call.operands]
        certain = [part for part, tree in zip(operands, call.operands) if len(operands) == 1 or not _may_be_empty(tree)]
        labels = tuple(frozenset(head.label for head in part.heads) if part.heads else None for part in certain)
        in_order = not any(isinstance(tree, s.Splat) for tree in call.operands)
        settings = tuple(
            (part.name, literal) for part in call.attributes if (literal := _literal_value(part.value)) is not None
        )
        inner = [part.heads[0] for part in certain if part.heads and len(part.heads) == 1]
        second_level = tuple(wanted for head in inner for wanted in head.operands if wanted)
        ops = frozenset({op}).union(*(part.ops for part in certain))
        return IndexKey(
            [Head(op, labels, in_order, settings, second_level)],
            ops,
            1 + max((part.depth for part in operands), default=0),
        )


@lru_cache(256)
def _unconstrained_key(defined: Defined) -> tuple[IndexKey, int]:
    """The key of a named pattern whose arguments match anything, which most do, and how many parts it has."""
    definition, budget = defined.definition, [limits.PATTERN_PARTS]
    key = _KeyBuilder(defined.context, definition.clauses, {}, budget).read_with_clauses(definition.body)
    return key, limits.PATTERN_PARTS - budget[0]


def _literal_value(tree: s.Syntax) -> Hashable:
    if isinstance(tree, s.List) and all(isinstance(item, s.Literal) for item in tree.items):
        return tuple(map(_literal_value, tree.items))
    return tree.value if isinstance(tree, s.Literal) else None


def _may_be_empty(tree: s.Syntax) -> bool:
    return isinstance(tree, s.Splat) and isinstance(tree.inner, s.Each)


@cache
def _roundings(number: float) -> frozenset[float]:
    with np.errstate(over="ignore"):
        return frozenset(
            {number, *(float(kind(float(number))) for kind in (np.float32, np.float16, ml_dtypes.bfloat16))}
        )
