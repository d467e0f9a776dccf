"""The driver: it runs each phase's steps and rules over a worklist until nothing changes, and logs it all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from time import perf_counter

from rewrite import limits
from rewrite.editor import Edit, Editor
from rewrite.errors import CheckFailed, Declined, Unavailable
from rewrite.graph.dataflow import followers
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import renumber
from rewrite.language.index import Index
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.language.scope import Attempt
from rewrite.language.syntax import RuleError
from rewrite.log import BUILT_IN, Decline, Firing, Log, Verdict
from rewrite.ops.dialect import Dialect
from rewrite.worklist import Worklist


class Step:
    """A rewrite that is not a rule, as it looks beyond a bounded neighbourhood."""

    name: str

    def __init__(self, engine: Engine, dialect: Dialect) -> None:
        self.engine, self.model, self.dialect = engine, engine.model, dialect

    def start(self) -> None:
        """Before the sweep of a phase, unless the phase before it had this step too."""

    def visit(self, node: Node) -> bool:
        """Before the rules are tried at a node. Says whether the node was replaced."""
        return False

    def finish(self) -> None:
        """Whenever nothing else is left to do."""


class Stopped(Exception):
    """The engine has made as many firings as it was allowed."""


@dataclass
class Hooks:
    check: Callable[[Rule, Edit], Verdict] | None = None  # of a user's rule, before it fires; raises CheckFailed
    on_visit: Callable[[Node, Phase], None] | None = None
    on_progress: Callable[[int], None] | None = None  # with the number of firings so far
    most_firings: float = inf


class Engine:
    def __init__(
        self,
        model: Model,
        dialects: dict[str, Dialect],
        steps: Callable[[str], type[Step]],
        max_growth: float,
        hooks: Hooks,
    ) -> None:
        self.model, self.dialects, self.hooks = model, dialects, hooks
        self.editor = Editor(model, dialects, max_growth)
        self.log = Log()
        self.worklist = Worklist([], False)
        self._step_class = steps
        self._steps: dict[str, Step] = {}
        self._settled: set[Rule] = set()  # rules that are known not to match anywhere
        self._hopeless: set[Rule] = set()  # rules that need a later opset, which the log has said once
        self._tried_as_sibling: dict[tuple[Rule, Node], bool] = {}
        self._present: set[str] = set()
        self._firings_at: Counter[int] = Counter()
        self._patience = 0
        self._source = self._target = dialects[model.format.dialect]

    def infer(self) -> None:
        """Bring every type up to date."""
        for node in renumber(self.model.graph):
            if node.stale and self.dialects[node.dialect].refresh(node):
                for later in followers(node):
                    later.stale = True
                    if later.graph and later is later.graph.sink and later.graph.owner:
                        later.graph.owner.stale = True

    def run(self, phase: Phase, source: Dialect, target: Dialect) -> None:
        """Rewrite the nodes of `source` to a fixpoint."""
        self._source, self._target, start = source, target, perf_counter()
        steps, started = self._start_steps(phase.steps)
        if not steps:
            self.infer()  # with steps, the sweep infers as it goes, and sees what they have folded
        nodes = renumber(self.model.graph)
        self._present = {node.op for node in nodes}
        self._patience = limits.FIRINGS_IN_ONE_PLACE + 2 * max((len(node.inputs) for node in nodes), default=0)
        self._firings_at.clear()
        self._tried_as_sibling.clear()
        self.log.rules.update({rule.name: rule for rule in phase.rules})

        every_rule = Index(phase.rules, source, self._present)
        unsettled = [rule for rule in phase.rules if rule not in self._settled]
        new_rules = every_rule if len(unsettled) == len(phase.rules) else Index(unsettled, source, self._present)
        self.worklist = work = Worklist(nodes, all_woken=started or new_rules is every_rule)
        visitors = [step for step in steps if type(step).visit is not Step.visit]
        while work:
            while work:
                node, woken = work.pop()
                if node.graph is not None:
                    self._visit(node, phase, visitors if woken else (), every_rule if woken else new_rules)
            work.spread(every_rule.depths())
            for step in steps:
                if not work:
                    self._timed(step.name, step.finish)
        self._settled = set(phase.rules)
        self.log.engine_seconds += perf_counter() - start

    def replace(self, name: str, root: Node, wishes: dict[Value, Value], may_grow: bool = False) -> bool:
        """For steps. Says whether it was done; if it was declined, the log says why."""
        try:
            edit = self.editor.plan(root, wishes, (), self._target)
            if edit and not may_grow:
                self.editor.check_growth(edit)
        except Declined as reason:
            self.decline(name, None, root, str(reason))
            return False
        if edit:
            self._commit(name, None, edit, BUILT_IN)
        return edit is not None

    def record(self, name: str, place: str, removed: Sequence[Node] = (), replaced: Mapping[Value, Value] = {}) -> None:
        """For a step that has changed the graph by other means."""
        self._append(Firing(name, None, place, removed, (), (), dict(replaced), BUILT_IN))

    def decline(self, name: str, rule: Rule | None, node: Node, reason: str) -> None:
        self.log.declines[name, node] = Decline(name, rule, node.label, reason)

    def revisit_all(self) -> None:
        """After a change that may let any rule match anywhere."""
        self._settled = set()

    def restart_steps(self) -> None:
        """After a change from outside, which steps may have kept notes on."""
        self._settled, self._steps = set(), {}

    def _start_steps(self, names: Sequence[str]) -> tuple[list[Step], bool]:
        earlier = {name: step for name, step in self._steps.items() if step.dialect is self._source}
        self._steps = {name: earlier.get(name) or self._step_class(name)(self, self._source) for name in names}
        fresh = [step for name, step in self._steps.items() if name not in earlier]
        for step in fresh:
            self.log.rules[step.name] = None
            self._timed(step.name, step.start)
        return list(self._steps.values()), any(type(step).visit is not Step.visit for step in fresh)

    def _timed(self, name: str, action: Callable[[], None]) -> None:
        start = perf_counter()
        action()
        self.log.seconds[name] += perf_counter() - start

    def _visit(self, node: Node, phase: Phase, steps: Collection[Step], index: Index) -> None:
        if node.stale and self.dialects[node.dialect].refresh(node):
            for value in node.outputs:
                for reader in value.readers:
                    reader.stale = True
                self.worklist.wake(value.readers)
        if node.dialect != self._source.name:
            return
        if self.hooks.on_visit:
            self.hooks.on_visit(node, phase)
        seconds, start = self.log.seconds, perf_counter()
        for step in steps:
            done = step.visit(node)
            seconds[step.name] -= start - (start := perf_counter())
            if done:
                return
        for rule in index.candidates(node):
            done = rule not in self._hopeless and self._try(rule, node)
            seconds[rule.name] -= start - (start := perf_counter())
            if done:
                return

    def _try(self, rule: Rule, node: Node) -> bool:
        if self._tried_as_sibling.pop((rule, node), False):
            return False
        attempt = Attempt(node.graph, self.model.spill)
        try:
            if self._fire(rule, node, attempt):
                return True
        except RuleError as error:
            if not rule.builtin:
                raise
            self.decline(rule.name, rule, node, error.reason)  # a graph too wide for a pack's rule is no fault
        if attempt.siblings:  # or each of n siblings would look at all n
            self._tried_as_sibling.update(dict.fromkeys(((rule, other) for other in attempt.siblings), True))
        return False

    def _fire(self, rule: Rule, node: Node, attempt: Attempt) -> bool:
        for scope in rule.matches(node, attempt):
            try:
                edit = self.editor.plan(node, rule.build(scope), list(dict.fromkeys(attempt.nodes)), self._target)
                if edit is None:
                    continue
                if not rule.is_lowering:
                    self.editor.check_growth(edit)
            except Declined as reason:
                self.decline(rule.name, rule, node, str(reason))
                if rule.builtin and isinstance(reason, Unavailable) and rule.always_builds(reason.op):
                    self._hopeless.add(rule)
                    return False
                continue
            verdict = self.hooks.check(rule, edit) if self.hooks.check and not rule.builtin else BUILT_IN
            for built in edit.built:
                built.origin, built.built_by = node.origin, rule.text
            self._commit(rule.name, rule, edit, verdict)
            self._guard_termination(edit)
            return True
        if attempt.mishap and not rule.builtin:
            self.decline(rule.name, rule, node, attempt.mishap)
        return False

    def _commit(self, name: str, rule: Rule | None, edit: Edit, verdict: Verdict) -> None:
        if len(self.log.firings) >= self.hooks.most_firings:
            raise Stopped
        place = edit.root.label
        removed = self.editor.commit(edit)
        inputs = [tuple(node.inputs) for node in edit.built]
        self._present.update(node.op for node in edit.built)
        self.log.declines.pop((name, edit.root), None)
        self._append(Firing(name, rule, place, removed, edit.built, inputs, edit.replaced, verdict))

    def _append(self, firing: Firing) -> None:
        firings = self.log.firings
        firings.append(firing)
        self.worklist.wake(self.editor.touched)
        self.editor.touched = []
        if self.hooks.on_progress and not len(firings) & 63:
            self.hooks.on_progress(len(firings))

    def _guard_termination(self, edit: Edit) -> None:
        """Every new node stands in the place of an original one, so an endless run rewrites some place endlessly."""
        origin = edit.root.origin
        self._firings_at[origin] += 1 + len(edit.built) // 20
        if self._firings_at[origin] > self._patience + len(edit.built):
            here = [f for f in self.log.firings if f.rule and any(node.origin == origin for node in f.added)]
            names = list(dict.fromkeys(firing.name for firing in here[len(here) // 2 :]))
            culprits = (
                f"the rules {', '.join(names)} undo or feed each other"
                if names[1:]
                else (f"the rule {names[0]} matches its own result; tag it [once] if that is meant")
            )
            raise CheckFailed(f"rewriting never ends at {here[0].place}: {culprits}")
