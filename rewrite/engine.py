"""The driver: it runs each phase's passes and rules over a worklist until nothing changes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.errors import Declined, OpsetTooOld, TooMuchGrowth
from rewrite.graph.nodes import Node
from rewrite.graph.order import renumber
from rewrite.language.evaluate.scope import Attempt
from rewrite.language.index import Index
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.language.syntax.tree import RuleError
from rewrite.rewriting.edit import plan_replacement
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.known_misses import KnownMisses
from rewrite.rewriting.rewriter import Hooks, Pass, Rewriter
from rewrite.rewriting.termination import LoopDetector
from rewrite.support import limits
from rewrite.support.text import some_of


class _Sweep(NamedTuple):
    """What a phase has queued at its start."""

    unsettled: Index  # the rules that are not known to match nowhere
    has_every_node: bool


class Engine:
    def __init__(self, editor: Editor, pass_classes: Mapping[str, type[Pass]], hooks: Hooks) -> None:
        self.editor, self.model, self.hooks = editor, editor.model, hooks
        self.rewriter = Rewriter(editor, hooks)
        self.log, self._worklist = self.rewriter.log, self.rewriter.worklist
        self._pass_classes = pass_classes
        self._loops = LoopDetector(self.log, ())
        self._unavailable: set[Rule] = set()  # rules that always build an operator that the opset lacks
        self.reset()

    def reset(self) -> None:
        """Forget what is known of the graph, after something other than a rule or a pass has changed it."""
        self._passes: dict[str, Pass] = {}
        self._indices: dict[tuple[Rule, ...], Index] = {}
        self._settled: dict[Rule, int] = {}  # the length of the worklist's history when each last matched nowhere
        self._known_misses = KnownMisses()
        # These two map a rule and a node to the number of firings when the rule missed there.
        self._nonlocal_misses: dict[tuple[Rule, Node], int] = {}
        self._sibling_misses: dict[tuple[Rule, Node], int] = {}

    def run(self, phase: Phase, source: Dialect, target: Dialect) -> None:
        """Rewrite the nodes of `source` to a fixpoint. What the rules build is in `target`."""
        self._source, self._target, start = source, target, perf_counter()
        for rule in phase.rules:
            if rule.starts_at_name:
                self._timed(rule.name, partial(self._try_everywhere, rule))
        self._run_phase(phase)
        if phase.then_repeat:
            self._repeat(phase.then_repeat)
        self.log.engine_seconds += perf_counter() - start

    def _try_everywhere(self, rule: Rule) -> None:
        """Try a rule that any operator may start, once at each node, before other rules can remove its names.

        It goes from the outputs up, so that each firing leaves alone the names that the next one needs.
        """
        self.log.enlist(rule.name, rule)
        for node in reversed(self.editor.infer_types()):
            if node.graph and node.dialect == self._source.name:
                if self.hooks.on_visit:
                    self.hooks.on_visit(node, Phase(rules=[rule]))
                self._fire(rule, node, Attempt(node.graph, self.model.spill))

    def _repeat(self, phases: Sequence[Phase]) -> None:
        firings = self.log.firings
        for _ in range(limits.ROUNDS):
            before = len(firings)
            for phase in phases:
                self._run_phase(phase)
            if len(firings) == before:
                return
        names = list(dict.fromkeys(firing.name for firing in firings[before:]))
        self.model.note(f"These rules were still firing after {limits.ROUNDS} rounds: {some_of(names, 10)}.")

    def _run_phase(self, phase: Phase) -> None:
        work, firings = self._worklist, self.log.firings
        sweep = self._start(phase)
        # The number of firings when the passes last finished.
        finished_at = None if sweep.has_every_node else len(firings)
        for rule in phase.rules:
            self.log.enlist(rule.name, rule)
        every_rule = self._index(phase.rules)
        passes = list(self._passes.values())
        visitors = [each for each in passes if each.visits]

        def drain() -> None:
            while work:
                for node, is_dirty in work.drain():
                    if is_dirty:
                        self._visit(node, phase, visitors, every_rule)
                    else:
                        self._visit(node, phase, (), sweep.unsettled)
                work.propagate(every_rule.depths())

        while True:
            drain()
            if finished_at != (count := len(firings)):
                for each in passes:
                    if not work:
                        self._timed(each.name, each.finish)
                finished_at = None if work else count
            if not work and not self._retry_nonlocal_misses(set(phase.rules), drain):
                break
        self._settled.update(dict.fromkeys(phase.rules, len(work.history)))

    def _start(self, phase: Phase) -> _Sweep:
        """Start the phase's new passes, and queue the nodes where its rules may match."""
        work, rewriter = self._worklist, self.rewriter
        new_passes = self._start_passes(phase.passes)
        if any(each.changes_types for each in new_passes):
            self._settled.clear()
        rules = [rule for rule in phase.rules if self._settled.get(rule) != len(work.history)]
        if not new_passes and all(rule in self._settled for rule in rules):
            index = self._index(rules)
            start = min(map(self._settled.__getitem__, rules), default=len(work.history))
            roots = (node for node, _ in work.roots_below(start, index.depths()))
            work.sweep(filter(index.has_rules_for, [*work.history[start:], *roots]), dirty=False)
            return _Sweep(index, has_every_node=False)

        # With passes, the sweep infers types as it goes, and so sees what they have folded.
        nodes = renumber(self.model.graph) if phase.passes else self.editor.infer_types()
        rewriter.operators_present.update(node.op for node in nodes)
        self._loops = LoopDetector(self.log, nodes)
        index = self._index(rules)
        if len(rules) == len(phase.rules) or any(each.visits for each in new_passes):
            work.sweep(nodes, dirty=True)
        else:
            work.sweep([node for node in nodes if node.stale or index.has_rules_for(node)], dirty=False)
        return _Sweep(index, has_every_node=True)

    def _index(self, rules: Sequence[Rule]) -> Index:
        """An index of these rules. It is kept, as it caches its answers and a repeated phase asks again."""
        if (key := tuple(rules)) not in self._indices:
            self._indices[key] = Index(rules, self._source, self.rewriter.operators_present)
        return self._indices[key]

    def _start_passes(self, names: Sequence[str]) -> list[Pass]:
        """Start and return those that the previous phase did not have. The others keep their state."""
        source, target = self._source, self._target
        kept = {name: each for name, each in self._passes.items() if (each.dialect, each.target) == (source, target)}
        self._passes = {
            name: kept.get(name) or self._pass_classes[name](self.rewriter, source, target) for name in names
        }
        started = [each for name, each in self._passes.items() if name not in kept]
        for each in started:
            self.log.enlist(each.name, None)
            self._timed(each.name, each.start)
        return started

    def _retry_nonlocal_misses(self, rules: set[Rule], drain: Callable[[], None]) -> bool:
        """Try again where a miss depended on nodes beyond the match, if anything has fired since. Say if one fires.

        Guards look downstream, so going from the outputs up lets each firing clear the way for the next.
        """
        firings, misses = self.log.firings, self._nonlocal_misses
        count = len(firings)
        due = [key for key, missed_at in misses.items() if missed_at < count and key[0] in rules]
        for rule, node in sorted(due, key=lambda key: -key[1].order):
            del misses[rule, node]
            start = perf_counter()
            fired = node.graph is not None and self._try(rule, node)
            self.log.seconds[rule.name] += perf_counter() - start
            if fired:
                drain()
        return len(firings) > count

    def _timed(self, name: str, action: Callable[[], None]) -> None:
        start = perf_counter()
        action()
        self.log.seconds[name] += perf_counter() - start

    def _visit(self, node: Node, phase: Phase, passes: Sequence[Pass], index: Index) -> None:
        """Refresh the node's types, then try the passes and the rules until one replaces it."""
        if node.stale:
            self._worklist.mark_dirty(self.editor.refresh(node))
        if node.dialect != self._source.name:
            return
        if self.hooks.on_visit:
            self.hooks.on_visit(node, phase)
        seconds, start = self.log.seconds, perf_counter()
        for each in passes:
            is_replaced, end = each.visit(node), perf_counter()
            seconds[each.name] += end - start
            if is_replaced:
                return
            start = end
        missed = None
        for rule in index.candidates(node):
            if rule.is_local:
                missed = self._known_misses.at(node, self._target.opset) if missed is None else missed
                if rule in missed:
                    continue
            is_replaced, end = rule not in self._unavailable and self._try(rule, node, missed), perf_counter()
            seconds[rule.name] += end - start
            if is_replaced:
                return
            start = end

    def _try(self, rule: Rule, node: Node, missed: set[Rule] | None = None) -> bool:
        """Fire the rule at the node if it matches. Otherwise note the miss for a retry, or in `missed` for good."""
        count = len(self.log.firings)
        if self._sibling_misses and (missed_at := self._sibling_misses.pop((rule, node), None)) is not None:
            self._nonlocal_misses[rule, node] = missed_at
            return False
        attempt = Attempt(node.graph, self.model.spill)
        try:
            if self._fire(rule, node, attempt):
                return True
        except RuleError as error:
            if not rule.builtin:
                raise
            # Users cannot mend a shipped rule, so one that goes past a limit just leaves this node alone.
            self.rewriter.decline(rule.name, rule, node, Declined(error.reason))
        if attempt.is_nonlocal:
            self._nonlocal_misses[rule, node] = count
            # The siblings would miss in the same way, and trying each of them would be quadratic.
            self._sibling_misses.update({(rule, sibling): count for sibling in attempt.siblings})
        elif missed is not None and rule.is_local and not attempt.has_matched:
            missed.add(rule)
        return False

    def _fire(self, rule: Rule, node: Node, attempt: Attempt) -> bool:
        """Commit the first match whose replacement is not declined."""
        for scope in rule.matches(node, attempt):
            attempt.has_matched = True
            try:
                # A root that is only a name brings no node of its own into the match.
                matched = list(dict.fromkeys([*attempt.nodes, *(v.producer for v in attempt.roots if v.producer)]))
                edit = plan_replacement(self.model, self._target, node, rule.build(scope), matched)
                if edit is None:
                    continue
                if not rule.is_lowering and "grows" not in rule.tags:
                    self.editor.budget.check(edit)
                self.rewriter.vet(edit)
                self.rewriter.fire(rule, edit, scope.names)
            except Declined as cause:
                self.rewriter.decline(rule.name, rule, node, cause)
                attempt.is_nonlocal |= isinstance(cause, TooMuchGrowth)
                if rule.builtin and isinstance(cause, OpsetTooOld) and rule.always_builds(cause.op):
                    self._unavailable.add(rule)
                    return False
                continue
            self._loops.count(edit)
            return True
        if attempt.clause_error and not rule.builtin:
            self.rewriter.decline(rule.name, rule, node, Declined(attempt.clause_error))
        return False
