"""Matching a sequence of operands or list items against single patterns, splats and templates."""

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

# Called with (subjects, position, needed, scope). It matches from `position` on, and must reach at least `needed`.
SequenceMatcher = Callable[[Sequence[Any], int, int, Scope], Matches]


def end(whole: s.Syntax, why_too_many: Callable[[Sequence[Any], int], str]) -> SequenceMatcher:
    """The end of a sequence pattern. It matches if no significant subject is left."""

    def match_sequence(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Matches:
        if position >= needed:
            return MATCH
        if scope.attempt.misses is not None:
            scope.attempt.miss(whole, why_too_many(subjects, position), scope)
        return NO_MATCH

    return match_sequence


def single(tree: s.Syntax, what: str, pattern: Pattern, may_be_absent: bool, rest: SequenceMatcher) -> SequenceMatcher:
    """Match one subject, and then the `rest`."""

    def match_sequence(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        subject = subjects[position] if position < len(subjects) else None
        if subject is not None or may_be_absent:
            for _ in pattern(subject, scope):
                yield from rest(subjects, position + 1, needed, scope)
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} is absent", scope)

    return match_sequence


def splat(pattern: Pattern, trailing: int | None, rest: SequenceMatcher) -> SequenceMatcher:
    """Match any number of subjects, and then the `rest`. `trailing` is how many the rest takes, if that is known."""

    def match_sequence(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        count = len(subjects)
        for stop in range(position, count + 1) if trailing is None else [max(count - trailing, position)]:
            scope.attempt.spend()
            for _ in pattern(tuple(subjects[position:stop]), scope):
                yield from rest(subjects, stop, needed, scope)

    return match_sequence


def searching_splat(name: Pattern, rest: SequenceMatcher) -> SequenceMatcher:
    """A splat like the first in `*before, Op(x), *after`.

    It binds its name only after the rest has matched, which keeps a search through a wide node linear.
    """

    def match_sequence(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        for stop in range(position, len(subjects) + 1):
            scope.attempt.spend()
            for _ in rest(subjects, stop, needed, scope):
                yield from name(tuple(subjects[position:stop]), scope)

    return match_sequence


def outputs_of(tree: s.Syntax, node_pattern: Pattern, rest: SequenceMatcher) -> SequenceMatcher:
    """Match all the outputs of one node, in order, and then the `rest`."""

    def match_sequence(subjects: Sequence[Any], position: int, needed: int, scope: Scope) -> Iterator[None]:
        node = getattr(subjects[position], "producer", None) if position < len(subjects) else None
        if node and list(subjects[position : position + len(node.outputs)]) == node.outputs:
            for _ in node_pattern(node, scope):
                yield from rest(subjects, position + len(node.outputs), needed, scope)
        elif scope.attempt.misses is not None:
            scope.attempt.miss(tree, "the operands are not all of one node's outputs, in order", scope)

    return match_sequence


def items_of(tree: s.List, what: str, match_sequence: SequenceMatcher) -> Pattern:
    """A pattern for a list or a small constant vector, whose items must match a sequence."""

    def match(subject: Any, scope: Scope) -> Matches:
        tensor = subject.tensor if type(subject) is Value else None
        if tensor and len(tensor.shape) == 1 and tensor.nbytes <= SMALL:
            subject = plain(subject)
        if type(subject) is tuple:
            return match_sequence(subject, 0, len(subject), scope)
        if scope.attempt.misses is not None:
            scope.attempt.miss(tree, f"{what} is {describe(subject)}, not a constant list", scope)
        return NO_MATCH

    return match


@dataclass(eq=False, repr=False)
class Template:
    """`[Op(x, w) for w in ws if ...]` as a pattern. The loop's names differ from item to item; others are shared."""

    item: Pattern
    condition: ClauseMatcher
    loop_names: list[str]
    lists: list[Pattern]  # one for each loop name

    def match_one(self, subject: Any, scope: Scope) -> Iterator[list[Any]]:
        """Match one item. For each way, yield the values of the loop's names, and leave those names unbound."""
        names = scope.names
        shadowed = {name: names.pop(name) for name in self.loop_names if name in names}
        for _ in self.item(subject, scope):
            for _ in self.condition(scope):
                own = {name: names.pop(name) for name in self.loop_names if name in names}
                names.update(shadowed)
                yield [own.get(name) for name in self.loop_names]
                for name in shadowed:
                    del names[name]
                names.update(own)
        names.update(shadowed)

    def match_more(self, subject: Any, scope: Scope) -> list[Any] | None:
        """The first way that a further subject matches. Its nodes stay in the attempt until that is rewound."""
        attempt, passed = scope.attempt, scope.attempt.passed
        attempt.steps += 1  # refund a step, so that a wide node does not exhaust the limit
        row = next(self.match_one(subject, Scope(attempt, dict(scope.names))), None)
        attempt.passed = passed
        return row

    def collect(self, rows: Sequence[list[Any]], scope: Scope) -> Matches:
        """Bind each list to its column of the rows."""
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
