"""Finding where a rule came near to firing, by trying it again at each node that the engine visits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

from rewrite.errors import Declined, RewriteError, WrongRule
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.scope import Attempt, Miss
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.pipeline import Pipeline
from rewrite.report.beginning import keep_original
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import Firing, Log, Verdict

NOT_TRIED = -1  # the progress at a node where the engine had no cause to try the rule
MATCHED = 10**9  # the least progress of a complete match that did not fire
_SAMPLED = 30  # nodes of each operator at which an idle built-in rule is tried

Misses = list[tuple[Node, Miss]]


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


class Watcher:
    """Follows one rule through a run."""

    def __init__(self, rows: Sequence[Rule]) -> None:
        self.rows, self.name = rows, rows[0].name
        self._latest: dict[Node, Match | Miss] = {}
        self._matches: dict[Node, Match] = {}  # matches at any time, even before the rule's phase
        self._illegal: set[Node] = set()
        self._in_phase: set[Node] = set()  # the nodes that the engine visited while it had the rule

    @property
    def has_met_its_root(self) -> bool:
        return bool(self._latest)

    def visit(self, node: Node, phase: Phase | None = None) -> None:
        if phase and self.rows[0] in phase.rules:
            self._in_phase.add(node)
        is_tried_once = not self.rows[0].root_operators
        if is_tried_once and not (phase and self.rows[0] in phase.rules):
            return
        if found := diagnose(self.rows, node):
            if phase is None or node not in self._latest or self.rows[0] in phase.rules or isinstance(found, Match):
                self._latest[node] = found
            if isinstance(found, Match):
                self._matches[node] = found

    def visit_illegal(self, node: Node) -> None:
        self._illegal.add(node)
        self.visit(node)

    def misses(self, pipeline: Pipeline) -> Misses:
        """Each node at which the rule might have fired and did not, the nearest misses first."""
        log, text = pipeline.log, self.rows[0].text
        done = {node for firing in log.firings if firing.name == self.name for node in _rewritten(firing)}
        done |= {node for node in self._matches if not node.dialect and (self.name, node) not in log.declines}
        preempted_by: dict[Node, tuple[int, str]] = {}
        for index, firing in enumerate(log.firings):
            for node in _rewritten(firing):
                preempted_by.setdefault(node, (index, f"it matched, but {firing.name} rewrote its {node.op} first"))

        why_legal = "the node is legal" if pipeline.fitting.legalizer else "no target was given"

        def miss_at(node: Node, latest: Match | Miss) -> Miss:
            if "legalize" in self.rows[0].tags and node not in self._illegal:
                return Miss(NOT_TRIED, text.left[0], f"the rule is [legalize], and {why_legal}")
            if isinstance(latest, Match) and (decline := log.declines.get((self.name, node))):
                return Miss(MATCHED + 3, text.right[0], f"it matched, but was declined: {decline.reason}")
            if node in self._matches and (taken := preempted_by.keys() & self._matches[node].nodes):
                return Miss(MATCHED + 2, text.left[0], min(map(preempted_by.__getitem__, taken))[1])
            if isinstance(latest, Miss):
                return latest
            if node not in self._in_phase and node not in self._illegal:
                return Miss(MATCHED, text.left[0], "it matches only after the rule's phase has ended")
            return Miss(MATCHED + 1, text.right[0], "it matched, but its result would change nothing")

        found = [(node, miss_at(node, latest)) for node, latest in self._latest.items() if node not in done]
        return sorted(found, key=lambda pair: -pair[1].progress)


def start_watching(pipeline: Pipeline, watchers: Sequence[Watcher], on_wrong_rule: Callable[[WrongRule], None]) -> None:
    """Prepare the pipeline, with these watchers for its run. That will leave a wrong match as it is, and go on."""
    hooks, by_operator = pipeline.engine.hooks, defaultdict(list)
    for watcher in watchers:
        for op in {op for rule in watcher.rows for op in rule.root_operators} or [None]:
            by_operator[op].append(watcher)
    check = hooks.check

    def visit(node: Node, phase: Phase | None = None) -> None:
        for watcher in (*by_operator[node.op], *by_operator[None]):
            watcher.visit(node, phase)

    def visit_illegal(node: Node, objection: str) -> None:
        for watcher in by_operator[node.op]:
            watcher.visit_illegal(node)

    def check_and_go_on(rule: Rule, edit: Edit, names: Mapping[str, Any]) -> Verdict:
        assert check
        try:
            return check(rule, edit, names)
        except WrongRule as error:
            on_wrong_rule(error)
            raise Declined(f"its check fails: {error.counterexample}") from None

    hooks.on_visit, hooks.on_illegal, hooks.check = visit, visit_illegal, check_and_go_on
    pipeline.prepare()
    keep_original(pipeline.log, pipeline.model)
    pipeline.change_interface()
    pipeline.editor.infer_types()
    for node in pipeline.model.graph.walk():
        visit(node)


def own_rules(pipeline: Pipeline) -> list[Rule]:
    """The user's rules that the pipeline is to run."""
    phases = [*pipeline.own_phases, *pipeline.onnx_phases, *pipeline.fitting.phases]
    phases += pipeline.rulebook.lowering if pipeline.lowers else []
    return [rule for phase in phases for rule in phase.rules if not rule.builtin]


def misses_of_own_rules(done: Pipeline, again: Pipeline) -> dict[str, list[tuple[Node | str, Miss]]]:
    """Watch the user's rules while a copy of the original is rewritten `again`.

    A miss comes with the node of the first run or, where the two runs went apart, with a name.
    """
    watchers = [Watcher(rows) for rows in _by_name(own_rules(again)).values()]
    with suppress(RewriteError):
        start_watching(again, watchers, lambda error: None)
        again.rewrite()
    nodes = _counterparts(again, done)
    fired_then, fired_now = ({firing.name for firing in run.log.firings} for run in (done, again))
    watchers = [w for w in watchers if w.name in fired_then or w.name not in fired_now]  # the first stopped too soon
    return {w.name: [(nodes.get(node) or node.label, miss) for node, miss in w.misses(again)] for w in watchers}


def misses_of_idle_rules(log: Log, model: Model) -> dict[str, Misses]:
    """Try each built-in rule that never fired at some nodes of the result."""
    by_operator = defaultdict(list)
    for node in (node for node in model.graph.walk() if not node.stale):
        by_operator[node.op].append(node)
    fired = {firing.name for firing in log.firings}
    found = {}
    for name, rule in log.rules.items():
        if rule and rule.builtin and name not in fired:
            nodes = [node for op in sorted(rule.root_operators) for node in by_operator[op][:_SAMPLED]]
            tried = ((node, diagnose([rule], node)) for node in nodes)
            found[name] = sorted(((n, m) for n, m in tried if isinstance(m, Miss)), key=lambda pair: -pair[1].progress)
    return found


def _by_name(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    rows = defaultdict(list)
    for rule in dict.fromkeys(rules):
        rows[rule.name].append(rule)
    return rows


def _counterparts(one: Pipeline, other: Pipeline) -> dict[Node, Node]:
    """Pair the nodes of two runs over the same model, for as long as they make the same firings."""
    starts = [run.log.original.operands if run.log.original else run.model.graph.walk() for run in (one, other)]
    pairs = dict(zip(*starts))
    for ours, theirs in zip(one.log.firings, other.log.firings):
        if (ours.name, ours.place) != (theirs.name, theirs.place):
            break
        pairs.update(zip(ours.added, theirs.added))
    return pairs


def _rewritten(firing: Firing) -> list[Node]:
    return [*(value.producer for value in firing.replaced if value.producer), *firing.removed]
