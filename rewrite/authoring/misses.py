"""Explains why a rule did not fire, by trying it again at each node that the engine visits and recording the misses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from rewrite.errors import Declined, InputError, WrongRule
from rewrite.frontends.registry import PASSES
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.scope import Attempt, Miss
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.report.missing_names import missing_names
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import Firing, Verdict
from rewrite.rewriting.rewriter import Hooks
from rewrite.rulebook import RuleSource
from rewrite.support.text import counted, one_line
from rewrite.verify.lazy import check_lazily

_MATCHED = 10**9  # the progress of a complete match that did not fire
_STOPS = "`apply` would stop:"
_PLACES, _REASONS, _NODES = 6, 4, 2  # how much a brief answer shows


class Match(NamedTuple):
    """A successful match, with the nodes that it covers."""

    nodes: frozenset[Node]


def diagnose(rows: Sequence[Rule], node: Node) -> Match | Miss | None:
    """A match, or the nearest miss, of any of a rule's rows. None if no row can start at this node."""
    misses: list[Miss] = []
    for rule in rows:
        if _may_start_at(rule, node):
            attempt = Attempt(node.graph, misses=misses)
            if next(rule.matches(node, attempt), None):
                return Match(frozenset(attempt.nodes))
    return max(misses, key=attrgetter("progress"), default=None)


def _may_start_at(rule: Rule, node: Node) -> bool:
    if rule.text.interface_side:
        return node.op == rule.text.interface_side and not node.dialect
    return node.dialect == rule.context.source.name and (rule.starts_at_name or node.op in rule.root_operators)


class MissExplainer:
    """Implements `rewrite why`: it makes the same run as `apply`, and watches one rule."""

    def __init__(self, name: str, model: Model, rules: Sequence[RuleSource], options: Options) -> None:
        self.name = name
        if options.targets or options.without:
            options = replace(options, to="onnx")
        hooks = Hooks(on_visit=self._visit, on_illegal=self._visit_illegal)
        self.pipeline = pipeline = Pipeline(model, rules, options, hooks)
        self.rows = self._rows_in(pipeline.own_phases)
        if not self.rows and name not in PASSES and pipeline.rulebook.own is not pipeline.rulebook.onnx:
            self.pipeline = pipeline = Pipeline(model, rules, replace(options, to="onnx"), hooks)
            self.rows = self._rows_in(pipeline.rulebook.lowering) or self._rows_in(pipeline.onnx_phases)
        if not self.rows and pipeline.legalizer:
            self.rows = self._rows_in(
                [*pipeline.target_phases, *pipeline.fusion_phases, Phase(rules=pipeline.legalizer.rules)]
            )
        if not self.rows and pipeline.quantizer:
            self.rows = self._rows_in(pipeline.quantizer.phases)
        pipeline.require_rules([name])
        self._checker, hooks.check = check_lazily(pipeline.rulebook), self._check
        self._latest: dict[Node, Match | Miss] = {}
        self._matches: dict[Node, Match] = {}  # matches at any time, even before the rule's phase
        self._illegal: set[Node] = set()
        self._remarks: list[str] = []

    def answer(self, in_full: bool = False) -> str:
        if self.name in self.pipeline.options.skip:
            return f"{self.name} is left out by --skip."
        if not self.rows and self.name not in self.pipeline.pass_names:
            return f"{self.name} is for a dialect that this {self.pipeline.rulebook.own.name} model never reaches."
        self._run()
        firings = [firing for firing in self.pipeline.log.firings if firing.name == self.name]
        paragraphs = [f"{self.name} fired {counted(len(firings), 'time')}." if firings else f"{self.name} never fired."]
        if self.rows:
            paragraphs += _grouped(self._misses(firings), in_full)
        else:
            declines = [decline for decline in self.pipeline.log.declines.values() if decline.name == self.name]
            if declines:
                paragraphs.append("\n".join(_by_reason([(d.place, d.reason) for d in declines], in_full)))
        operators = sorted({op for rule in self.rows for op in rule.root_operators})
        if operators and not self._latest:
            paragraphs.append(f"The model has no {' or '.join(operators)}, which is where the rule starts.")
        if self.rows and not firings:
            paragraphs += missing_names(self.rows[0], self.pipeline.model, self.pipeline.log)
        return "\n\n".join([*paragraphs, *self._remarks, *self.pipeline.model.notes])

    def _rows_in(self, phases: list[Phase]) -> list[Rule]:
        return list(dict.fromkeys(rule for phase in phases for rule in phase.rules if rule.name == self.name))

    def _run(self) -> None:
        pipeline = self.pipeline
        pipeline.prepare()
        pipeline.change_interface()
        pipeline.editor.infer_types()
        for node in pipeline.model.graph.walk():
            self._visit(node)
        try:
            pipeline.rewrite()
        except InputError as error:  # a failed lowering may be what the user is asking about
            if not pipeline.lowers:
                raise
            self._remarks.append(f"The run stops: {error}")

    def _check(self, rule: Rule, edit: Edit, names: Mapping[str, Any]) -> Verdict:
        """Check a rule as `apply` does, but go on past a wrong match, which is then left as it is."""
        try:
            return self._checker(rule, edit, names)
        except WrongRule as error:
            if not any(remark.startswith(_STOPS) for remark in self._remarks):
                self._remarks.append(f"{_STOPS} {error}")
            raise Declined(f"its check fails: {error.counterexample}") from None

    def _visit(self, node: Node, phase: Phase | None = None) -> None:
        is_tried_once = bool(self.rows) and not self.rows[0].root_operators
        if is_tried_once and not (phase and self.rows[0] in phase.rules):
            return
        if found := diagnose(self.rows, node):
            if phase is None or node not in self._latest or self.rows[0] in phase.rules or isinstance(found, Match):
                self._latest[node] = found
            if isinstance(found, Match):
                self._matches[node] = found

    def _visit_illegal(self, node: Node) -> None:
        self._illegal.add(node)
        self._visit(node)

    def _misses(self, own: list[Firing]) -> list[tuple[str, Miss]]:
        log, text = self.pipeline.log, self.rows[0].text
        done = {node for firing in own for node in _rewritten(firing)}
        done |= {node for node in self._matches if not node.dialect and (self.name, node) not in log.declines}
        preempted_by: dict[Node, tuple[int, str]] = {}
        for index, firing in enumerate(log.firings):
            for node in _rewritten(firing):
                preempted_by.setdefault(node, (index, f"it matched, but {firing.name} rewrote its {node.op} first"))

        why_legal = "the node is legal" if self.pipeline.legalizer else "no target was given"

        def miss_at(node: Node, latest: Match | Miss) -> Miss:
            if "legalize" in self.rows[0].tags and node not in self._illegal:
                return Miss(-1, text.left[0], f"the rule is [legalize], and {why_legal}")
            if isinstance(latest, Match) and (decline := log.declines.get((self.name, node))):
                return Miss(_MATCHED + 1, text.right[0], f"it matched, but was declined: {decline.reason}")
            if node in self._matches and (taken := preempted_by.keys() & self._matches[node].nodes):
                return Miss(_MATCHED, text.left[0], min(map(preempted_by.__getitem__, taken))[1])
            if isinstance(latest, Miss):
                return latest
            return Miss(_MATCHED - 1, text.right[0], "it matched, but its result would change nothing")

        return [(node.label, miss_at(node, latest)) for node, latest in self._latest.items() if node not in done]


def _rewritten(firing: Firing) -> list[Node]:
    return [*(value.producer for value in firing.replaced if value.producer), *firing.removed]


def _grouped(misses: list[tuple[str, Miss]], in_full: bool) -> Iterator[str]:
    """One paragraph for each place in the rule at which matches failed, the nearest misses first."""
    places = defaultdict(list)
    for label, miss in sorted(misses, key=lambda pair: -pair[1].progress):
        places[miss.at.place, miss.at.quote()].append((label, miss.reason))
    groups = list(places.items())
    for (place, quote), failures in groups[: None if in_full else _PLACES]:
        yield "\n".join([f"{place}: {counted(len(failures), 'node')}", quote, *_by_reason(failures, in_full)])
    if not in_full and (rest := sum(len(failures) for _, failures in groups[_PLACES:])):
        yield f"{counted(rest, 'node')} came less near; --all lists them."


def _by_reason(failures: list[tuple[str, str]], in_full: bool) -> Iterator[str]:
    labels = defaultdict(list)
    for label, reason in failures:
        labels[reason].append(label)
    for reason, names in list(labels.items())[: None if in_full else _REASONS]:
        shown = names[: None if in_full else _NODES]
        more = f" and {len(names) - len(shown):,} more" if names != shown else ""
        yield one_line(f"  {reason}")
        yield one_line(f"      at {', '.join(shown)}{more}")
    if not in_full and len(labels) > _REASONS:
        yield f"  and {counted(len(labels) - _REASONS, 'other reason')}; --all lists them"
