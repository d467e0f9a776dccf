"""A rule, ready to be tried at a node."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rewrite.errors import Declined, SizeNeeded, Unknown, UnknownSize
from rewrite.graph.nodes import Node, Value
from rewrite.language.evaluate.build import constant, settled
from rewrite.language.evaluate.expressions import compile_list
from rewrite.language.evaluate.interface import NewOutput, compile_outputs, new_input
from rewrite.language.evaluate.scope import Attempt, Context, Scope
from rewrite.language.evaluate.values import MISTAKES, LimitExceeded
from rewrite.language.match.clauses import ClauseMatcher
from rewrite.language.match.index_key import IndexKey, Labels, index_key, is_found_by_name, root_operators
from rewrite.language.match.nodes import NodePattern
from rewrite.language.match.patterns import compile_clauses
from rewrite.language.match.regions import body_readers
from rewrite.language.match.roots import compile_roots
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError

TAGS = ("shared", "once", "grows", "unchecked", "tolerance", "snr", "legalize")
_FAILURES = (Unknown, LimitExceeded, RecursionError, *MISTAKES)


@dataclass(eq=False, repr=False)
class Rule:
    """One row of a rule's `for` loops. The rows share `text` and `name`."""

    text: s.RuleText
    context: Context
    builtin: bool  # built-in rules are not checked when they fire

    def __post_init__(self) -> None:
        if self.text.interface_side:
            self.context = replace(self.context, functions={**self.context.functions, "input": new_input})

    @cached_property
    def name(self) -> str:
        return self.text.title

    @cached_property
    def tags(self) -> dict[str, Any]:
        return read_tags(self.text.tags)

    @cached_property
    def index_key(self) -> IndexKey:
        return index_key(self.text, self.context)

    @cached_property
    def root_operators(self) -> frozenset[str]:
        operators = root_operators(self.text.left[0], self.context)
        return operators or frozenset(str(head.label) for head in self.index_key.heads or ())

    @cached_property
    def starts_at_name(self) -> bool:
        """Whether its root is a named value that any operator may compute, as the end of a region is."""
        return not self.builtin and is_found_by_name(self.text.left[0], self.context) and not self.root_operators

    @cached_property
    def is_once(self) -> bool:
        """Whether it skips what it built. So does a `[legalize]` rule when it runs without a target, in an example."""
        return "once" in self.tags or "legalize" in self.tags

    @cached_property
    def is_local(self) -> bool:
        """Whether it looks at one node alone, unless an attempt turns out to be nonlocal."""
        return self.builtin and self.index_key.depth == 1 and not self.is_once

    @property
    def is_lowering(self) -> bool:
        return self.context.source is not self.context.target

    @cached_property
    def second_level_labels(self) -> tuple[Labels, ...]:
        heads = self.index_key.heads or []
        return heads[0].second_level if len(heads) == 1 else ()

    def always_builds(self, op: str) -> bool:
        return any(isinstance(tree, s.NodeCall) and tree.callee.name == op for tree in self.text.right)

    def matches(self, node: Node, attempt: Attempt) -> Iterator[Scope]:
        """Each way that the left side matches with this node as its first root."""
        scope = Scope(attempt, {})
        try:
            for _ in self._roots(node, scope):
                for _ in self._clauses(scope):
                    if self._is_closed(scope):
                        yield scope
        except (LimitExceeded, RecursionError) as error:
            raise self._limit_error(error) from None

    def build(self, scope: Scope) -> dict[Value, Value]:
        """The new value for each root that has one. Raises Declined."""
        try:
            replacements = self._replacements(scope, None)
        except Declined:
            if retyped := self._retyped(scope):
                return retyped
            raise
        return replacements if _types_agree(replacements) else self._retyped(scope) or replacements

    def build_outputs(self, scope: Scope) -> list[NewOutput]:
        """What takes the place of the outputs that an `output` rule matched. Raises Declined."""
        try:
            return compile_outputs(self.text.right, self.context)(scope)
        except _FAILURES as error:
            raise self._build_error(error) from None

    def _retyped(self, scope: Scope) -> dict[Value, Value] | None:
        """Build again with untyped integers in the root's type, instead of the index type that they get by default."""
        attempt = scope.attempt
        if attempt.roots and attempt.roots[0].dtype:
            with suppress(Declined):
                replacements = self._replacements(scope, attempt.roots[0].dtype)
                return replacements if _types_agree(replacements) else None
        return None

    def _replacements(self, scope: Scope, integer_type: str | None) -> dict[Value, Value]:
        attempt = scope.attempt
        attempt.integer_type = integer_type
        try:
            results = self._results(scope, len(attempt.roots))
            results += (None,) * (len(attempt.roots) - len(results))
            replacements = {}
            for root, result in zip(attempt.roots, results):
                if isinstance(result, Value):
                    replacements[root] = settled(result, attempt)
                elif result is not None:
                    replacements[root] = constant(result, root.dtype, attempt)
                elif root.readers:
                    raise Declined(f"the rule gives no value for {root}, which is read")
            return replacements
        except _FAILURES as error:
            raise self._build_error(error) from None
        finally:
            attempt.integer_type = None

    def _build_error(self, error: Exception) -> Exception:
        if isinstance(error, LimitExceeded | RecursionError):
            return self._limit_error(error)
        return SizeNeeded(str(error)) if isinstance(error, UnknownSize) else Declined(str(error))

    def _limit_error(self, error: Exception) -> RuleError:
        reason = "its patterns and pieces nest too deeply" if isinstance(error, RecursionError) else error
        return RuleError(self.text, f"rule {self.name} goes past a limit: {reason}")

    @cached_property
    def _clauses(self) -> ClauseMatcher:
        return compile_clauses(self.text.clauses, self.context)

    @cached_property
    def _results(self) -> Callable[[Scope, int], tuple]:
        return compile_list(self.text.right, self.context)

    @cached_property
    def _roots(self) -> NodePattern:
        return compile_roots(self.text, self.context, self.index_key.depth, "shared" in self.tags)

    def _is_closed(self, scope: Scope) -> bool:
        """Whether the match may be rewritten: nothing outside it reads a value that the rule would remove."""
        attempt = scope.attempt
        if self.is_once and attempt.nodes and self._already_fired_here(attempt):
            if attempt.misses is not None:
                attempt.miss(self.text, "the rule is [once], and it built this", scope)
            return False
        if (len(attempt.nodes) == 1 and len(attempt.nodes[0].outputs) == 1) or self.text.interface_side:
            return True
        inside, roots, reached = set(attempt.nodes), set(attempt.roots), set(attempt.reached)
        if attempt.has_region:
            inside.update(*map(body_readers, attempt.nodes))
        for node in attempt.nodes:
            if ("shared" in self.tags or node in attempt.may_stay) and roots.isdisjoint(node.outputs):
                continue
            for value in node.outputs:
                if value not in roots and (outside_reader := next((n for n in value.readers if n not in inside), None)):
                    if attempt.has_region:
                        attempt.clause_error = _also_read(value, outside_reader, value in reached)
                    if attempt.misses is not None:
                        attempt.passed += 1
                        attempt.miss(self.text.left[0], _also_read(value, outside_reader, value in reached), scope)
                        attempt.passed -= 1
                    attempt.is_nonlocal = True  # the other reader may go later
                    attempt.siblings.clear()  # the others may match without this root
                    return False
        return True

    def _already_fired_here(self, attempt: Attempt) -> bool:
        """Whether this rule built one of the matched nodes, or a node that its right side wrapped around the root."""
        here = attempt.nodes[0].origin
        wrappers = [reader for root in attempt.roots for reader in root.readers if reader.origin == here]
        return any(node.built_by is self.text for node in (*attempt.nodes, *wrappers))


def _types_agree(replacements: dict[Value, Value]) -> bool:
    return all(new.dtype == old.dtype or None in (new.dtype, old.dtype) for old, new in replacements.items())


def _also_read(value: Value, reader: Node, mentioned: bool) -> str:
    how = "an output" if reader.graph and reader is reader.graph.sink else f"read by {reader.label}"
    return (
        f"{value} is also {how}, and the rule is not [shared]"
        if mentioned
        else f"{value} is {how}, and the pattern leaves that output out"
    )


def read_tags(trees: list[s.Syntax]) -> dict[str, Any]:
    tags: dict[str, Any] = {}
    for tree in trees:
        match tree:
            case s.Name():
                tags[tree.name] = True
            case s.Attribute(value=s.Literal(value=int() | float() as number)):
                tags[tree.name] = number
            case _:
                raise RuleError(tree, "a tag is a name, or a name with a number, as in [tolerance=1e-2]")
    return tags
