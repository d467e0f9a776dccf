"""Matching a run of operands or of a list's items: single ones, splats and templates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rewrite.graph.nodes import Value
from rewrite.graph.tensor import SMALL
from rewrite.language.evaluate.scope import Scope
from rewrite.language.evaluate.values import describe, plain
from rewrite.language.match.clauses import ClauseMatcher
from rewrite.language.match.matchers import MATCH, NO_MATCH, Matches, Pattern, each_in_turn
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError

# Matches subjects from a position on, and must get at least as far as `needed`.
SequenceMatcher = Callable[[Sequence[Any], int, int, Scope], Matches]


def end(whole: s.Syntax, complaint: Callable[[Sequence[Any], int], str]) -> SequenceMatcher:
    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Matches:
        if position >= needed:
            return MATCH
        if scope.attempt.misses is not None:
            scope.attempt.miss(whole, complaint(subjects, position), scope)
        return NO_MATCH

    return run


def single(tree: s.Syntax, what: str, pattern: Pattern, may_be_absent: bool, rest: SequenceMatcher) -> SequenceMatcher:
    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        subject = subjects[position] if position < len(subjects) else None
        if subject is not None or may_be_absent:
            for _ in pattern(subject, scope):
                yield from rest(subjects, position + 1, needed, scope)
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} is absent", scope)

    return run


def splat(pattern: Pattern, leaving: int | None, rest: SequenceMatcher) -> SequenceMatcher:
    """`leaving` is how many subjects the patterns after it take, if that is known."""

    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        count = len(subjects)
        for stop in range(position, count + 1) if leaving is None else [max(count - leaving, position)]:
            scope.attempt.spend()
            for _ in pattern(tuple(subjects[position:stop]), scope):
                yield from rest(subjects, stop, needed, scope)

    return run


def searching_splat(name: Pattern, rest: SequenceMatcher) -> SequenceMatcher:
    """As in `*before, Op(x), *after`. Copying the run last keeps a search through a wide node linear."""

    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        for stop in range(position, len(subjects) + 1):
            scope.attempt.spend()
            for _ in rest(subjects, stop, needed, scope):
                yield from name(tuple(subjects[position:stop]), scope)

    return run


def outputs_of(tree: s.Syntax, node_pattern: Pattern, rest: SequenceMatcher) -> SequenceMatcher:
    def run(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        node = getattr(subjects[position], "producer", None) if position < len(subjects) else None
        if node and list(subjects[position : position + len(node.outputs)]) == node.outputs:
            for _ in node_pattern(node, scope):
                yield from rest(subjects, position + len(node.outputs), needed, scope)
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, "the operands are not all of one node's outputs, in order", scope)

    return run


def items_of(tree: s.List, what: str, run: SequenceMatcher) -> Pattern:
    def match(subject: Any, scope: Scope) -> Matches:
        tensor = subject.tensor if type(subject) is Value else None
        if tensor and len(tensor.shape) == 1 and tensor.nbytes <= SMALL:
            subject = plain(subject)
        if type(subject) is tuple:
            return run(subject, 0, len(subject), scope)
        if scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} is {describe(subject)}, not a constant list", scope)
        return NO_MATCH

    return match


@dataclass
class Template:
    """`[Op(x, w) for w in ws if ...]` as a pattern. The loop's names differ from item to item; others are shared."""

    item: Pattern
    condition: ClauseMatcher
    private: list[str]
    lists: list[Pattern]  # one for each private name

    def match_one(self, subject: Any, scope: Scope) -> Iterator[list[Any]]:
        """Yields the private names' values, with those names free again."""
        names = scope.names
        hidden = {name: names.pop(name) for name in self.private if name in names}
        for _ in self.item(subject, scope):
            for _ in self.condition(scope):
                own = {name: names.pop(name) for name in self.private if name in names}
                names.update(hidden)
                yield [own.get(name) for name in self.private]
                for name in hidden:
                    del names[name]
                names.update(own)
        names.update(hidden)

    def match_more(self, subject: Any, scope: Scope) -> list[Any] | None:
        """The first way that a further subject matches. Its nodes stay in the attempt until that is rewound."""
        attempt, passed = scope.attempt, scope.attempt.passed
        attempt.steps += 1  # a wide node is not an endless search
        row = next(self.match_one(subject, Scope(attempt, dict(scope.names))), None)
        attempt.passed = passed
        return row

    def collect(self, rows: Sequence[list[Any]], scope: Scope) -> Matches:
        columns = [tuple(row[index] for row in rows) for index in range(len(self.lists))]
        return each_in_turn(list(zip(self.lists, columns)), scope)

    def match_all(self, subjects: Sequence[Any], scope: Scope) -> Iterator[None]:
        if not subjects:
            yield from self.collect([], scope)
            return
        for first in self.match_one(subjects[0], scope):
            rows, mark = [first], scope.attempt.mark()
            for subject in subjects[1:]:
                if (row := self.match_more(subject, scope)) is None:
                    break
                rows.append(row)
            else:
                yield from self.collect(rows, scope)
            scope.attempt.rewind(mark)


def collected_lists(tree: s.Each) -> list[s.Syntax]:
    """The names after `in`: one list, or one for each of the loop's names under `zip`."""
    loop = tree.loops[0]
    lists = loop.over.arguments if isinstance(loop.over, s.Call) and loop.over.callee.name == "zip" else [loop.over]
    if tree.loops[1:] or len(lists) != len(loop.names) or not all(isinstance(name, s.Name) for name in lists):
        raise RuleError(loop, "in a pattern, write `for x in xs` or `for x, w in zip(xs, ws)`")
    return lists
