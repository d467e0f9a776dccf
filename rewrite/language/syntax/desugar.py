"""Turning branches, parentheses, repetition and quoted names into the plain syntax that the compiler handles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any

from lark import Tree

from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError, Syntax
from rewrite.support import limits


@dataclass(eq=False)
class Branch(Syntax):
    """`if condition else otherwise`, before it is joined to the value on its left."""

    condition: Syntax
    otherwise: Syntax


def levels(tree: Tree) -> int:
    """How many levels of nesting a parse tree's root adds, once it is desugared."""
    if tree.data == "repetition" and str(most := tree.children[2]).isdigit() and len(str(most)) < 3:
        return 1 + int(str(most))
    return 1 + sum(isinstance(child, Tree) and child.data == "branch" for child in tree.children)


def conditional(value: Syntax, branches: Sequence[Branch]) -> Syntax:
    """`a if p else b if q else c` groups to the right."""
    if not branches:
        return value
    otherwise = conditional(branches[0].otherwise, branches[1:])
    return s.Conditional(value.source, value.start, branches[-1].end, value, branches[0].condition, otherwise)


def clauses(parsed: Sequence[Any]) -> list[s.Clause]:
    """Join each run of branches to the `let` before it."""
    result: list[s.Clause] = []
    position = 0
    while position < len(parsed):
        clause = parsed[position]
        if isinstance(clause, Branch):
            raise RuleError(clause, "`if … else` needs a value before it; in a guard, put it in parentheses")
        branches = _leading_branches(parsed, position + 1) if isinstance(clause, s.Let) else []
        if branches:
            clause = replace(clause, end=branches[-1].end, value=conditional(clause.value, branches))
        result.append(clause)
        position += 1 + len(branches)
    return result


def group(inner: Syntax, parsed: Sequence[Any], at: Syntax) -> Syntax:
    """What stands in parentheses: a value, a conditional, or a pattern with clauses of its own."""
    branches = _leading_branches(parsed, 0)
    inner, own = conditional(inner, branches), clauses(parsed[len(branches) :])
    return s.Guarded(at.source, at.start, at.end, inner, own) if own else inner


def repetition(call: s.NodeCall, least: str, most: str) -> Syntax:
    """`Op{0,2}(x)` is `Op(Op(x) | x) | x`. The longest chain is tried first."""
    counts = [int(text) for text in (least, most) if text.isdigit() and len(text) < 3]
    if len(counts) < 2 or not counts[0] <= counts[1] <= limits.REPETITIONS:
        raise RuleError(call, f"a repetition is {{least,most}}, with whole numbers up to {limits.REPETITIONS}")
    if not call.operands or isinstance(call.operands[0], s.Splat | s.Optional):
        raise RuleError(call, "a repetition goes through its first operand, which must be a single one")
    innermost, *others = call.operands
    chain = innermost
    for outer_count in reversed(range(counts[1])):
        chain = replace(call, operands=[chain, *others])
        if outer_count >= counts[0]:
            chain = s.Either(call.source, call.start, call.end, [chain, innermost])
    if next(islice(chain.walk(), limits.PATTERN_PARTS, None), None):
        raise RuleError(call, f"a pattern may expand to at most {limits.PATTERN_PARTS:,} parts")
    return chain


def name_parts(quoted: s.Literal) -> list[s.Literal | s.Name]:
    """Split a quoted name at its wildcards. `{i}` is the name i, and `*` is the name `_`."""
    parts: list[s.Literal | s.Name] = []
    start = quoted.start + 1
    for index, text in enumerate(re.split(r"(\*|\{[a-z_]\w*\})", str(quoted.value))):
        at = (quoted.source, start, start := start + len(text))
        if index % 2:
            parts.append(s.Name(*at, "_" if text == "*" else text[1:-1]))
        elif text:
            parts.append(s.Literal(*at, text))
    if not parts:
        raise RuleError(quoted, "a name cannot be empty")
    return parts


def _leading_branches(parsed: Sequence[Any], start: int) -> list[Branch]:
    following = (parsed[position] for position in range(start, len(parsed)))
    return list(takewhile(lambda clause: isinstance(clause, Branch), following))
