"""Comparing a whole model before and after its rewriting."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from rewrite.backends.base import CannotLoad, CannotRun
from rewrite.errors import CheckFailed, InputError
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.pipeline import Pipeline
from rewrite.support.text import shortened, some_of
from rewrite.verify.firings.coverage import Coverage
from rewrite.verify.firings.replay import blame
from rewrite.verify.firings.sites import Sites
from rewrite.verify.inputs.feeds import Feed, describe, read_feed
from rewrite.verify.inputs.search import InputSearch
from rewrite.verify.inputs.sizes import numbers_by_name
from rewrite.verify.outputs.allowance import Allowance, allowances
from rewrite.verify.outputs.baseline import Baseline
from rewrite.verify.outputs.difference import Accuracy
from rewrite.verify.outputs.perturbation import Perturbations
from rewrite.verify.running.executable import Executable
from rewrite.verify.running.runnable_subgraph import missing_operators, runnable_subgraph


class Verifier:
    """Implements --verify. Create it after `Pipeline.prepare`, and call `check` after `Pipeline.rewrite`."""

    executable = Executable  # how both models run

    def __init__(self, pipeline: Pipeline, feeds: Sequence[Feed], progress: Callable[[str], None]) -> None:
        self.pipeline, self.progress = pipeline, progress
        self.original = clone_model(pipeline.model)
        self.feeds = [read_feed(feed, self.original) for feed in feeds]
        self.sites = Sites(pipeline.model, self.original)
        pipeline.engine.hooks.on_edit = self.sites.record

    def check(self) -> dict[str, Any]:
        """Compare the two models, and return a summary for the report.

        Raises CheckFailed if they differ, and InputError if some change could not be compared.
        """
        rulebook = self.pipeline.rulebook
        missing = missing_operators(self.original, rulebook) | missing_operators(self.pipeline.model, rulebook)
        with suppress(CannotLoad):
            return self._check_without(missing)
        with Executable(self.original, self.pipeline) as original:  # it may lack a standard operator, for some type
            missing |= missing_operators(original.as_onnx({}), rulebook, doubts_standard=True)
        try:
            return self._check_without(missing)
        except CannotLoad as error:
            raise InputError(f"--verify needs ONNX Runtime to load the original model: {error}") from None

    def _check_without(self, missing: set[str]) -> dict[str, Any]:
        """Compare what needs none of the missing operators. Raises CannotLoad if the original is refused even so."""
        names, left_out = runnable_subgraph(self.original, self.pipeline.model, missing)
        if self.original.format.dialect != "onnx":
            left_out.append("the lowering to ONNX itself, as both models go through it")
        with self.executable(self.original, self.pipeline, seeded=True, cut=names) as original:
            self.progress("running the original")
            baselines, single_sizes, has_stuck_size = self._baselines(original) if names != [] else ([], [], False)
            original.unload()
            self.progress("running the result")
            accuracy, findings = self._judge(original, baselines, has_stuck_size)

        for baseline in baselines:
            left_out += [f"{name}, as {why}" for name, why in baseline.left_out.items() if name not in accuracy]
        if not accuracy and not findings.get("firings_compared_alone") and self._has_changed():
            reasons = "".join(f"\nNot compared: {reason}." for reason in dict.fromkeys(left_out))
            advice = "Give --feed inputs for which an output has finite numbers, or run" if baselines else "Run"
            raise InputError(f"--verify found nothing that it can compare.{reasons}\n{advice} without --verify.")
        return {
            "compared": list(accuracy),
            "outputs": [{"name": name, **measured._asdict()} for name, measured in accuracy.items()],
            "inputs": list(dict.fromkeys(describe(baseline.feed) for baseline in baselines if baseline.feed)),
            "largest_difference": max((measured.largest_difference for measured in accuracy.values()), default=0.0),
            "amplifies_rounding": False,
            "firings_exercised": 0,
            "firings_compared_alone": 0,
            "absorbed_rules": [],
            "not_compared": list(dict.fromkeys([*left_out, *single_sizes])),
            **findings,
        }

    def _has_changed(self) -> bool:
        """Whether the result may differ from the original at all."""
        before, after = ((model.format.dialect, model.format.opset) for model in (self.original, self.pipeline.model))
        return before != after or len(self.pipeline.log.firings) > self.pipeline.prepared_firings

    def _judge(
        self, original: Executable, baselines: list[Baseline], has_stuck_size: bool
    ) -> tuple[dict[str, Accuracy], dict[str, Any]]:
        """The accuracy of each value that was compared, and what else was found. Raises CheckFailed."""
        allowed = allowances(original, self.sites) if baselines else []
        perturbations = Perturbations(original, [baseline.feed for baseline in baselines])
        accuracy = self._compare(original, baselines, allowed, perturbations)
        self.progress("looking at each firing")
        coverage = Coverage(original, self.sites, baselines, allowed)
        coverage.check(has_stuck_size)
        return accuracy, {
            "amplifies_rounding": perturbations.were_needed,
            "firings_exercised": coverage.by_outputs,
            "firings_compared_alone": coverage.by_own_values,
            "absorbed_rules": coverage.absorbed,
        }

    def _baselines(self, original: Executable) -> tuple[list[Baseline], list[str], bool]:
        """Run the original. Also describe the open sizes that had one number, and say if the search for two failed."""
        if not self.feeds:
            search = InputSearch(original)
            single = _other_sizes(search.fixed, "the graph allows no other")
            single += _other_sizes(search.stuck, "the model accepts no other that was tried; --feed can give one")
            return search.baselines, single, bool(search.stuck)
        try:
            baselines = [Baseline(original, feed) for feed in self.feeds]
        except CannotRun as error:
            if original.never_loads(error):
                raise
            raise InputError(f"the original model fails on the inputs in --feed: {error}") from None
        shapes = [{name: array.shape for name, array in feed.items()} for feed in self.feeds]
        once = {name: min(seen) for name, seen in numbers_by_name(self.original, shapes).items() if len(seen) == 1}
        return baselines, _other_sizes(once, "--feed gives no other"), False

    def _compare(
        self, original: Executable, baselines: list[Baseline], allowed: list[Allowance], perturbations: Perturbations
    ) -> dict[str, Accuracy]:
        """Run the result on each baseline's feed, and return the worst accuracy of each value that was compared."""

        def fail(baseline: Baseline, fault: str, result_runs: bool) -> NoReturn:
            def is_wrong(model: Model) -> bool:
                try:
                    with Executable.like(original, model) as earlier:
                        actual = earlier.run(baseline.feed)
                except (CannotRun, InputError):
                    return not result_runs  # else it was stopped halfway to a new opset or dialect
                return baseline.fault(actual, allowed, perturbations) is not None

            given = [f"  on {shortened(describe(baseline.feed))}"] if baseline.feed else []
            culprit = blame(self.pipeline, self.original, is_wrong, self.progress)
            raise CheckFailed("\n".join([f"--verify: {fault}", *given, culprit])) from None

        results = []
        with Executable.like(original, self.pipeline.model) as result:
            for baseline in baselines:
                try:
                    results.append(result.run(baseline.feed))
                except (CannotRun, InputError) as error:
                    result.unload()
                    fail(baseline, f"the result fails in ONNX Runtime, where the original runs: {error}", False)

        measured = defaultdict(list)
        for baseline, actual in zip(baselines, results):
            if fault := baseline.fault(actual, allowed, perturbations):
                fail(baseline, fault, True)
            for name, accuracy in baseline.accuracy(actual).items():
                measured[name].append(accuracy)
        return {name: Accuracy.worst(measures) for name, measures in measured.items()}


def _other_sizes(numbers: dict[str, int], why: str) -> list[str]:
    listed = some_of([f"{name} = {number}" for name, number in numbers.items()], 5)
    return [f"sizes other than {listed}, as {why}"] if numbers else []
