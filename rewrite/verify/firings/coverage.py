"""Makes sure that each firing was exercised by the comparison of the models, or else compares it by itself."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice, zip_longest

import networkx as nx

from rewrite.backends.base import CannotRun
from rewrite.errors import CheckFailed, InputError
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.passes.inline import Inline
from rewrite.pipeline import Pipeline
from rewrite.support.text import counted
from rewrite.verify.firings.observed_changes import runs_that_differ
from rewrite.verify.firings.own_values import compare_own_values
from rewrite.verify.firings.probes import Disturbed, Traced
from rewrite.verify.firings.replay import describe_fault, describe_firing
from rewrite.verify.firings.sites import Sites
from rewrite.verify.hunt.rule_check import Objection
from rewrite.verify.outputs.allowance import Allowance
from rewrite.verify.outputs.baseline import Baseline
from rewrite.verify.running.executable import Executable

# How many firings are disturbed. Each takes a run of the whole model, so a small model gets more.
_FEW_DISTURBED, _MOST_DISTURBED = 8, 64
_SMALL_NODES, _SMALL_BYTES = 256, 1 << 20

# Why a firing was not exercised, each with the input that would exercise it.
_BLOCKED = "what it computes or feeds cannot run in ONNX Runtime", "No input can exercise it, so run without --verify."
_UNINFORMATIVE = "each output that it reaches was empty or not finite", "Give --feed inputs for which one is not."
_IDLE = "it is in a branch or a loop that was not seen to run", "Give --feed inputs that run it."
_INERT = "no output depended on its values", "Give --feed inputs for which one does."
_UNSEEN = (
    "no input that the model ran on made them differ clearly",
    "Give --feed inputs that do. If the model never gets any, say what it gets: `assume x > 0`.",
)
_IN_LOOP = (
    "its operands are inside a loop or a nested branch, where they cannot be read",
    "Let the pattern also match what undoes the change, or say what the model gets: `assume x > 0`.",
)
_ONE_SIZE = "the model ran at only one of its sizes", "Give --feed inputs of two sizes, or fix it with --input-shape."


class Coverage:
    """Which firings the comparison of the two models vouches for."""

    def __init__(
        self, original: Executable, sites: Sites, baselines: Sequence[Baseline], allowances: Sequence[Allowance]
    ) -> None:
        self._original, self._sites = original, sites.of_firing
        self._baselines, self._allowances = baselines, allowances
        self._firings = original.pipeline.log.firings
        self.by_outputs = self.by_own_values = 0  # how many firings were compared in each way
        self.absorbed: list[str] = []  # the rules that change their own values, though not the outputs

    def check(self, has_stuck_size: bool) -> None:
        """Raises CheckFailed for a wrong firing, and InputError for one that nothing can compare."""
        firings, original = self._firings, self._original
        changed = self._changed_values()
        unreached = self._unreached(changed)
        checked = {index for index in unreached if firings[index].verdict.checked}
        unchecked = {index for index in changed if firings[index].is_unchecked}
        objections = compare_own_values(original.pipeline, original.model, (unreached.keys() - checked) | unchecked)

        doubtful = {index: objection for index, objection in objections.items() if index not in unreached}
        unreached |= dict.fromkeys(doubtful, _ONE_SIZE) if has_stuck_size else self._unvouched(doubtful, changed)
        if failed := {index: objection for index, objection in objections.items() if index in unreached}:
            raise self._error(failed, unreached)
        self.by_outputs, self.by_own_values = len(changed) - len(unreached), len(unreached)
        self.absorbed = list(dict.fromkeys(firings[index].name for index in doubtful if objections[index].differs))

    def _unvouched(
        self, doubtful: dict[int, Objection], changed: dict[int, frozenset[Value]]
    ) -> dict[int, tuple[str, str]]:
        """The doubtful firings for which it proves nothing that the outputs agree, each with the reason.

        An unchecked rule may change its own values on purpose. That passes if they did change in some run, and the
        outputs of that run depend on them.
        """
        differing = {index for index, objection in doubtful.items() if objection.differs}
        runs = runs_that_differ(self._original, self._baselines, self._allowances, differing) if differing else {}
        reasons = dict.fromkeys(differing - runs.keys(), _IN_LOOP)
        by_runs = defaultdict(list)
        for index, baselines in runs.items():
            by_runs[tuple(baselines)].append(index)
        for shared, indices in by_runs.items():
            reached = self._reached({value for index in indices for value in changed[index]}, shared)
            reasons |= {index: _UNSEEN for index in indices if not changed[index] <= reached}
        sample = self._sample([index for index in doubtful if index not in reasons])
        return reasons | {i: _INERT for i in sample if not self._has_effect(changed[i], runs.get(i, self._baselines))}

    def _changed_values(self) -> dict[int, frozenset[Value]]:
        """The original's values that each firing changed. Dead code and the lowering to ONNX are left out."""
        model, pipeline = self._original.model, self._original.pipeline
        dialects = pipeline.rulebook.dialects
        with_effects = [node for node in model.graph.walk() if not dialects[node.dialect].is_removable(node)]
        live = _upstream(model, [model.graph.sink, model.kept.sink, *with_effects])
        compared = _compared_rules(pipeline)
        return {
            index: site.values & live
            for index, site in self._sites.items()
            if (compared is None or self._firings[index].name in compared) and (site.values & live or not site.values)
        }

    def _unreached(self, changed: dict[int, frozenset[Value]]) -> dict[int, tuple[str, str]]:
        """The firings whose values reach no compared value through code that ran, each with the reason."""
        model = self._original.model
        runnable = _upstream(model, self._original.outputs)
        witnessed = _upstream(model, {value for baseline in self._baselines for value in baseline.witnesses})
        reached = self._reached({value for values in changed.values() for value in values} & witnessed, self._baselines)
        reasons = ((runnable, _BLOCKED), (witnessed, _UNINFORMATIVE), (reached, _IDLE))
        return {
            index: next((reason for found, reason in reasons if not values <= found), _IDLE)
            for index, values in changed.items()
            if self._sites[index].is_hidden or not values <= reached
        }

    def _reached(self, wanted: set[Value], baselines: Sequence[Baseline]) -> set[Value]:
        """Those of the values that reach a witness in some run, without passing through a body that did not run."""
        model = self._original.model
        bodies = {body for node in model.graph.walk() for body in node.bodies.values()} - self._inlined_bodies()
        runs = {frozenset(baseline.witnesses): baseline for baseline in baselines}
        pending = wanted.difference(*(_upstream(model, witnesses, bodies) for witnesses in runs))
        if pending and baselines:
            with Traced.like(self._original, model) as traced:
                for baseline in baselines:
                    if pending and baseline.witnesses:
                        pending -= _upstream(model, baseline.witnesses, traced.idle_bodies(baseline.feed) & bodies)
        return wanted - pending

    def _inlined_bodies(self) -> set[Graph]:
        """The branches of each If that was inlined. One always runs, and the other is not in the result."""
        sites = (site for index, site in self._sites.items() if self._firings[index].name == Inline.name)
        owners = (value.producer for site in sites if not site.is_hidden for value in site.values)
        return {body for owner in owners if owner for body in owner.bodies.values()}

    def _sample(self, indices: list[int]) -> Iterable[int]:
        """A few of the firings, taken from each rule in turn and spread over its firings."""
        model, by_rule = self._original.model, defaultdict(list)
        is_small = model.format.stored_bytes <= _SMALL_BYTES and sum(model.operator_counts().values()) <= _SMALL_NODES
        most = _MOST_DISTURBED if is_small else _FEW_DISTURBED
        for index in indices:
            by_rule[self._firings[index].name].append(index)
        spread = (own[:: -(-len(own) // most)] for own in by_rule.values())
        return islice((index for index in chain(*zip_longest(*spread)) if index is not None), most)

    def _has_effect(self, values: Collection[Value], baselines: Sequence[Baseline]) -> bool:
        """Whether a compared value changes in one of the runs when these values do."""
        with Disturbed.like(self._original, self._original.model) as disturbed:
            disturbed.values = values
            try:
                return any(
                    baseline.is_moved(disturbed.run(baseline.feed), self._allowances) or not disturbed.is_disturbed
                    for baseline in baselines
                )
            except CannotRun:
                return True

    def _error(self, failed: dict[int, Objection], reasons: dict[int, tuple[str, str]]) -> Exception:
        """The error for the first firing that is wrong, or else for the first that could not be compared."""
        index = min(failed, key=lambda index: (not failed[index].differs, index))
        firing, objection, (why, advice) = self._firings[index], failed[index], reasons[index]
        if objection.differs:
            can_pass = firing.is_unchecked and reasons[index] != _BLOCKED
            return CheckFailed(
                f"--verify: a firing changes its own values: {objection.reason}\n"
                f"The outputs could not show whether that matters, as {why}.\n"
                + (f"{advice}\n" if can_pass else "")
                + f"The firing at fault is {index + 1:,} of {len(self._firings):,}: {describe_fault(firing)}"
            )
        return InputError(
            f"--verify could not exercise {counted(len(failed), 'firing')}, such as {describe_firing(firing)}: {why}.\n"
            f"Nor could its own values be compared: {objection.reason}.\n{advice}"
        )


def _compared_rules(pipeline: Pipeline) -> set[str] | None:
    """The names of the rules and passes that only the result has gone through. None if that is all of them."""
    phases = [*pipeline.own_phases, *pipeline.onnx_phases]
    names = {name for phase in phases for name in (*phase.passes, *(rule.name for rule in phase.rules))}
    return names if pipeline.lowers else None


def _upstream(model: Model, ends: Collection[Value | Node], idle: Collection[Graph] = ()) -> set[Value]:
    """The values that these depend on, and they themselves, without entering the idle bodies."""
    backward = model.flow.digraph.reverse(copy=False)
    entered = nx.restricted_view(backward, [body.sink for body in idle], []) if idle else backward
    layers = nx.bfs_layers(entered, [end for end in ends if end in entered])
    return {vertex for layer in layers for vertex in layer if isinstance(vertex, Value)}
