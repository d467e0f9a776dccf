"""A rule, ready to be tried at a node."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from rewrite.errors import Declined, Unknown
from rewrite.graph.dataflow import followers
from rewrite.graph.nodes import Node, Value
from rewrite.language import syntax as s
from rewrite.language.build import constant
from rewrite.language.clauses import Step
from rewrite.language.expressions import compile_list
from rewrite.language.matchers import Matches
from rewrite.language.nodes import NodePattern
from rewrite.language.outline import Labels, Outline, outline, root_operators
from rewrite.language.patterns import compile_all_outputs, compile_clauses, compile_pattern, compile_template
from rewrite.language.runs import Template
from rewrite.language.scope import Attempt, Context, Scope
from rewrite.language.syntax import RuleError
from rewrite.language.values import MISTAKES, LimitExceeded

TAGS = ("shared", "once", "unchecked", "tolerance")


@dataclass(eq=False)
class Rule:
    """One row of a rule's `for` loops. The rows share `text` and `name`."""

    text: s.RuleText
    context: Context
    builtin: bool

    @cached_property
    def name(self) -> str:
        return self.text.title

    @cached_property
    def tags(self) -> dict[str, Any]:
        return read_tags(self.text.tags)

    @cached_property
    def outline(self) -> Outline:
        return outline(self.text, self.context)

    @cached_property
    def root_operators(self) -> frozenset[str]:
        plainly = root_operators(self.text.left[0], self.context)
        return plainly or frozenset(str(head.label) for head in self.outline.heads or ())

    @property
    def is_lowering(self) -> bool:
        return self.context.source is not self.context.target

    @cached_property
    def needs_beyond(self) -> tuple[Labels, ...]:
        heads = self.outline.heads or []
        return heads[0].beyond if len(heads) == 1 else ()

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
            raise self._too_much(error) from None

    def build(self, scope: Scope) -> dict[Value, Value]:
        """The new value for each root that has one. Raises Declined."""
        try:
            replacements = self._replacements(scope, None)
        except Declined:
            if retyped := self._retyped(scope):
                return retyped
            raise
        return replacements if _types_agree(replacements) else self._retyped(scope) or replacements

    def _retyped(self, scope: Scope) -> dict[Value, Value] | None:
        """Whole numbers that nothing gives a type are taken for indices, but may be meant in the root's type."""
        attempt = scope.attempt
        if attempt.roots and attempt.roots[0].dtype:
            with suppress(Declined):
                replacements = self._replacements(scope, attempt.roots[0].dtype)
                return replacements if _types_agree(replacements) else None
        return None

    def _replacements(self, scope: Scope, integer_type: str | None) -> dict[Value, Value]:
        attempt = scope.attempt
        attempt.integer_type = integer_type
        if not self.builtin:  # a pack adds no node by accident, so it spells out how it computes a size
            attempt.measurable = [
                value for node in attempt.nodes for value in node.reads() if value.producer not in attempt.nodes
            ]
        try:
            results = self._results(scope, len(attempt.roots))
            results += (None,) * (len(attempt.roots) - len(results))
            replacements = {}
            for root, result in zip(attempt.roots, results):
                if result is not None:
                    replacements[root] = result if isinstance(result, Value) else constant(result, root.dtype, attempt)
                elif root.readers:
                    raise Declined(f"the rule gives no value for {root}, which is read")
            return replacements
        except (Unknown, *MISTAKES) as error:
            raise Declined(str(error)) from None
        except (LimitExceeded, RecursionError) as error:
            raise self._too_much(error) from None
        finally:
            attempt.integer_type = None

    def _too_much(self, error: Exception) -> RuleError:
        reason = "its patterns and pieces nest too deeply" if isinstance(error, RecursionError) else error
        return RuleError(self.text, f"rule {self.name} goes past a limit: {reason}")

    @cached_property
    def _clauses(self) -> Step:
        return compile_clauses(self.text.clauses, self.context)

    @cached_property
    def _results(self) -> Callable[[Scope, int], tuple]:
        return compile_list(self.text.right, self.context)

    @cached_property
    def _roots(self) -> NodePattern:
        first, *others = (_root(tree, self) for tree in self.text.left)

        def match_others(index: int, scope: Scope) -> Iterator[None]:
            if index == len(others):
                yield
                return
            for node in _nearby(scope, self.outline.depth):
                for _ in others[index](node, scope):
                    if len(set(scope.attempt.roots)) == len(scope.attempt.roots):
                        yield from match_others(index + 1, scope)

        if not others:
            return first
        return lambda node, scope: (None for _ in first(node, scope) for _ in match_others(0, scope))

    def _is_closed(self, scope: Scope) -> bool:
        """Nothing outside the match may read what the rule would take away."""
        attempt = scope.attempt
        if "once" in self.tags and self._has_been_here(attempt):
            if attempt.misses is not None:
                attempt.miss(self.text, "the rule is [once], and it built this", scope)
            return False
        if len(attempt.nodes) == 1 and len(attempt.nodes[0].outputs) == 1:
            return True
        inside, roots, reached = set(attempt.nodes), set(attempt.roots), set(attempt.reached)
        for node in attempt.nodes:
            if "shared" in self.tags and roots.isdisjoint(node.outputs):
                continue
            for value in node.outputs:
                if value not in roots and (outsider := next((n for n in value.readers if n not in inside), None)):
                    if attempt.misses is not None:
                        attempt.passed += 1
                        attempt.miss(self.text.left[0], _also_read(value, outsider, value in reached), scope)
                        attempt.passed -= 1
                    attempt.siblings.clear()  # they may do without this root
                    return False
        return True

    def _has_been_here(self, attempt: Attempt) -> bool:
        """A right side may wrap the root itself, which stays."""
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


def _root(tree: s.Syntax, rule: Rule) -> NodePattern:
    context = rule.context
    match tree:
        case s.Splat(inner=s.NodeCall() as call):
            all_outputs = compile_all_outputs(call, context)
            return lambda node, scope: _as_roots(node.outputs, all_outputs(node, scope), scope)
        case s.Splat(inner=s.Each() as each):
            return _siblings(compile_template(each, context), rule.outline.depth, "shared" in rule.tags)
    pattern = compile_pattern(tree, context)

    def match(node: Node, scope: Scope) -> Iterator[None]:
        roots = scope.attempt.roots
        for value in node.outputs:
            roots.append(value)
            yield from pattern(value, scope)
            roots.pop()

    return match


def _as_roots(values: list[Value], matches: Matches, scope: Scope) -> Iterator[None]:
    roots = scope.attempt.roots
    roots += values
    yield from matches
    del roots[len(roots) - len(values) :]


def _siblings(template: Template, depth: int, shared: bool) -> NodePattern:
    """Every root that fits the template with the same shared values as this one, in running order."""

    def match(node: Node, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        for row in template.match_one(node.outputs[0], scope):
            rows, mark, common = {node: row}, attempt.mark(), set(attempt.nodes)
            for other in _nearby(scope, depth):
                before = attempt.mark()
                more = other is not node and other.outputs and template.match_more(other.outputs[0], scope)
                if more and (shared or _is_private(attempt.nodes[before[0] :], common)):
                    rows[other] = more
                    attempt.siblings.append(other)
                else:
                    attempt.rewind(before)
            members = sorted(rows, key=attrgetter("order", "serial"))
            roots = [member.outputs[0] for member in members]
            yield from _as_roots(roots, template.collect([rows[member] for member in members], scope), scope)
            attempt.rewind(mark)

    return match


def _is_private(nodes: list[Node], common: set[Node]) -> bool:
    """Whether nothing else reads a sibling's inner nodes. If something does, the others can still go without it."""
    inner = (node for node in nodes[1:] if node not in common)
    return all(reader in nodes for node in inner for value in node.outputs for reader in value.readers)


def _nearby(scope: Scope, depth: int) -> list[Node]:
    """Where another root could be: at most `depth` nodes below a value that is already bound."""
    bound = [value for value in scope.names.values() if isinstance(value, Value)]
    anchors = [value for value in bound if value.tensor is None] or bound
    found = level = dict.fromkeys(reader for value in anchors for reader in value.readers)
    for _ in range(depth - 1):
        level = dict.fromkeys(later for node in level for later in followers(node) if later not in found)
        found = found | level
    return [node for node in found if node.graph is scope.attempt.graph]
