"""Remedies: the sources of replacements for an illegal node."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from rewrite.dialects.base import Dialect
from rewrite.errors import Declined, SizeNeeded
from rewrite.graph.nodes import NOTHING, Node, Value
from rewrite.graph.storage import Spill
from rewrite.language.evaluate.scope import Attempt, Miss
from rewrite.language.index import Index
from rewrite.language.rule import Rule
from rewrite.language.syntax.tree import RuleError
from rewrite.support import limits


class Step(NamedTuple):
    """A replacement for an illegal node. Its new nodes are detached, and may be illegal themselves."""

    name: str  # what the log calls it
    replacements: Mapping[Value, Value]
    matched: Collection[Node]
    rule: Rule | None = None
    names: Mapping[str, Any] = NOTHING  # what the rule bound


class Setback(NamedTuple):
    """Why a rule, or another remedy, is of no use at a node."""

    name: str
    reason: str
    needs_sizes: bool = False
    matched: Rule | None = None  # the rule, if it matched and its result was declined


class Remedy(Protocol):
    def steps(self, node: Node, explaining: bool) -> Iterator[Step | Setback]:
        """Offer replacements for a node, which may be detached. Setbacks are needed only when `explaining`."""


class Rules:
    """The remedy of legalization rules. Each rule offers its first match."""

    def __init__(self, rules: Sequence[Rule], dialect: Dialect, spill: Spill) -> None:
        self.rules, self._index, self._spill = rules, Index(rules, dialect), spill

    def steps(self, node: Node, explaining: bool) -> Iterator[Step | Setback]:
        rules = [r for r in self.rules if node.op in r.root_operators] if explaining else self._index.candidates(node)
        for rule in rules:
            try:
                yield self._step(rule, node, _FarReachingAttempt(node.graph, self._spill, [] if explaining else None))
            except RuleError as error:
                if not rule.builtin:
                    raise
                yield Setback(rule.name, error.reason)

    def _step(self, rule: Rule, node: Node, attempt: Attempt) -> Step | Setback:
        setback = None
        for scope in rule.matches(node, attempt):
            matched = list(dict.fromkeys(attempt.nodes))
            if node.graph is None and len(matched) > 1:
                continue  # the search takes what it finds for one node to hold for all that are like it
            try:
                return Step(rule.name, rule.build(scope), matched, rule, dict(scope.names))
            except Declined as cause:
                setback = Setback(rule.name, str(cause), isinstance(cause, SizeNeeded), matched=rule)
        return setback or _nearest_miss(rule, attempt.misses or ())


class _FarReachingAttempt(Attempt):
    """An attempt that may read a size off any value upstream, since merged axes no longer show their parts."""

    def match_inputs(self) -> list[Value]:
        return [*super().match_inputs(), *values_above(self.nodes[0])]


def values_above(node: Node) -> list[Value]:
    """Values of the graph that a node depends on, the nearest first. The node may be detached."""
    values, seen = node.reads(), set[Node]()
    for value in values:
        if value.producer and value.producer not in seen and len(seen) < limits.LOOKAHEAD_NODES:
            seen.add(value.producer)
            values += value.producer.reads()
    return [value for value in values if value.producer is None or value.producer.graph]


def _nearest_miss(rule: Rule, misses: Sequence[Miss]) -> Setback:
    miss = max(misses, key=lambda miss: miss.progress, default=None)
    return Setback(rule.name, miss.reason, miss.needs_sizes) if miss else Setback(rule.name, "it does not match")
