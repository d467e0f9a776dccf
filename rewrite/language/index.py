"""Finding the few rules that could match at a node."""

from collections.abc import Hashable, Sequence, Set
from math import isclose
from typing import NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.graph.nodes import Node
from rewrite.language.match.index_key import CONSTANT, Head, Labels
from rewrite.language.rule import Rule

_MAX_UNFILTERED = 24


class _Bucket(NamedTuple):
    """The rules for one root operator, and what they look at."""

    entries: list[tuple[Rule, Head]]
    numbers: set[Hashable]
    attributes: list[str]
    depth: int


class Index:
    """An index of rules by root operator, by what produces each operand, and by attributes.

    `present` holds the operators that the graph has had so far, and grows during a run.
    """

    def __init__(self, rules: Sequence[Rule], dialect: Dialect, present: Set[str] | None = None) -> None:
        self._dialect, self._present, self._seen = dialect, present, 0
        self._rules: dict[str, list[Rule]] = {}
        self._buckets: dict[str, _Bucket] = {}
        self._cache: dict[tuple, list[Rule]] = {}
        for rule in rules:
            for op in rule.root_operators:
                self._rules.setdefault(op, []).append(rule)

    def candidates(self, node: Node) -> Sequence[Rule]:
        """The rules that could match at the node, in order of priority."""
        if node.op not in self._rules:
            return ()
        if self._present is not None and len(self._present) != self._seen:
            self._seen = len(self._present)
            self._cache.clear()
        bucket = self._bucket(node.op)
        labels: list[Hashable] = [node.op]
        for value in node.canonical_inputs:
            if value is None or value.tensor is None:
                labels.append(value.producer.op if value and value.producer else None)
            elif value.shape == () and (number := value.tensor.array().item()) in bucket.numbers:
                labels.append(number)
            else:
                labels.append(CONSTANT)
        settings = (
            [_comparable(node.canonical_attributes.get(name)) for name in bucket.attributes]
            if bucket.attributes
            else ()
        )
        key = (*labels, *settings)
        answer = self._cache.get(key)
        if answer is None:
            answer = self._cache[key] = self._search(node.op, labels[1:], dict(zip(bucket.attributes, settings)))
        return _filter_by_second_level(answer, node) if len(answer) > _MAX_UNFILTERED else answer

    def has_rules_for(self, node: Node) -> bool:
        return node.op in self._rules

    def depths(self) -> dict[str, int]:
        """For each operator that is present, the depth of its deepest rule."""
        return {op: self._bucket(op).depth for op in self._rules if self._present is None or op in self._present}

    def _bucket(self, op: str) -> _Bucket:
        """The operator's bucket. It is built on first use, as most rules are for operators that a model lacks."""
        if op not in self._buckets:
            rules = self._rules[op]
            entries = [(rule, head) for rule in rules for head in rule.index_key.heads or () if head.label == op]
            labels = {label for _, head in entries for wanted in head.operands for label in wanted or ()}
            self._buckets[op] = _Bucket(
                entries,
                {label for label in labels if not isinstance(label, str)},
                sorted({name for _, head in entries for name, _ in head.settings}),
                max(rule.index_key.depth for rule in rules),
            )
        return self._buckets[op]

    def _search(self, op: str, labels: list[Hashable], settings: dict[str, Hashable]) -> list[Rule]:
        operator = self._dialect.operator(op)
        offered = {*labels, *(CONSTANT for label in labels if isinstance(label, int | float))}
        commutative = operator is not None and operator.commutative

        def admits(wanted: Labels, label: Hashable) -> bool:
            return label in wanted or (CONSTANT in wanted and isinstance(label, int | float))

        def fits(head: Head) -> bool:
            for wanted in head.operands:
                if wanted and wanted.isdisjoint(offered):
                    return False
            if head.settings and any(_differ(written, settings[name]) for name, written in head.settings):
                return False
            if head.in_order and not commutative:
                pairs = zip(head.operands, labels + [None] * len(head.operands))
                return all(wanted is None or admits(wanted, label) for wanted, label in pairs)
            return True

        possible = (
            pair for pair in self._bucket(op).entries if self._present is None or pair[0].index_key.ops <= self._present
        )
        return list(dict.fromkeys(rule for rule, head in possible if fits(head)))


def _filter_by_second_level(rules: list[Rule], node: Node) -> list[Rule]:
    """Narrow a long list of candidates by the labels of the operands' operands."""
    producers = [value.producer for value in node.canonical_inputs if value and value.producer]
    if any(producer.stale for producer in producers):
        return rules
    offered: set[Hashable] = {CONSTANT}
    for value in filter(None, (value for producer in producers for value in producer.canonical_inputs)):
        if value.tensor and value.shape == ():
            offered.add(value.tensor.array().item())
        elif value.producer:
            offered.add(value.producer.op)
    return [rule for rule in rules if not any(map(offered.isdisjoint, rule.second_level_labels))]


def _comparable(setting: object) -> Hashable:
    return setting if isinstance(setting, int | float | str | tuple) else None


def _differ(written: Hashable, actual: Hashable) -> bool:
    """Whether two attribute values certainly differ.

    A negative number may be an axis, and a dialect may accept other spellings, so neither counts as different.
    """
    if isinstance(written, tuple) and isinstance(actual, tuple):
        return len(written) != len(actual) or any(map(_differ, written, actual))
    if isinstance(written, int | float) and isinstance(actual, int | float):
        return min(written, actual) >= 0 and not isclose(written, actual, rel_tol=1e-6, abs_tol=1e-37)
    return False
