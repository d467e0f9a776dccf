"""Comparing a whole model before and after its rewriting, and finding the firing at fault."""

import gc
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from math import prod
from typing import Any

from rewrite.backends.base import CannotLoad, CannotRun
from rewrite.errors import CheckFailed, InputError
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.pipeline import Pipeline
from rewrite.rewriting.log import Firing
from rewrite.rewriting.rewriter import Hooks
from rewrite.verify.baseline import Baseline
from rewrite.verify.executable import Executable, InputShapes
from rewrite.verify.feeds import Feed, describe, read_feed
from rewrite.verify.input_generation import INTEGERS, generate_inputs, shapes_to_try
from rewrite.verify.runnable_subgraph import runnable_subgraph
from rewrite.verify.samples import Range, Sampler

_SIZES = 2
_FEW = 64  # elements: fewer could agree by chance, so they are drawn several times
_DRAWS = 4


class Verifier:
    """Implements --verify. Create it after `Pipeline.prepare`, and call `check` after `Pipeline.rewrite`."""

    def __init__(self, pipeline: Pipeline, feeds: Sequence[Feed], progress: Callable[[str], None]) -> None:
        self.pipeline, self.progress = pipeline, progress
        self.original = clone_model(pipeline.model)
        self.feeds = [read_feed(feed, self.original) for feed in feeds]

    def check(self) -> dict[str, Any]:
        """Compare the two models, and return a summary for the report. Raises CheckFailed."""
        self.runnable_subgraph = runnable_subgraph(self.original, self.pipeline.model, self.pipeline.rulebook.dialects)
        self.left_out = list(self.runnable_subgraph.left_out)
        if self.original.format.dialect != "onnx":
            self.left_out.append("the lowering to ONNX itself, as both models go through it")
        self.progress("running the original")
        baselines = self._baselines() if self.runnable_subgraph.names != [] else []
        self.progress("running the result")
        largest = self._compare(baselines)

        compared = [name for baseline in baselines for name in baseline.expected if name not in baseline.left_out]
        for baseline in baselines:
            self.left_out += [f"{name}, as {why}" for name, why in baseline.left_out.items() if name not in compared]
        return {
            "compared": list(dict.fromkeys(compared)),
            "inputs": list(dict.fromkeys(describe(baseline.feed) for baseline in baselines if baseline.feed)),
            "largest_difference": largest,
            "amplifies_rounding": any(baseline.amplifies_rounding for baseline in baselines),
            "not_compared": list(dict.fromkeys(self.left_out)),
        }

    def _executable(self, model: Model) -> Executable:
        return Executable(
            self.runnable_subgraph.cut(model, self.pipeline.rulebook.dialects), self.pipeline, seeded=True
        )

    def _baselines(self) -> list[Baseline]:
        rules = {firing.rule for firing in self.pipeline.log.firings}
        tolerance = max((rule.tags.get("tolerance", 0) for rule in rules if rule), default=0)
        with self._executable(self.original) as original:
            if not self.feeds:
                return self._generated_baselines(original, tolerance)
            try:
                return [Baseline(original, feed, tolerance) for feed in self.feeds]
            except CannotRun as error:
                raise InputError(f"the original model fails on the inputs in --feed: {error}") from None

    def _generated_baselines(self, original: Executable, tolerance: float) -> list[Baseline]:
        try:
            candidates = shapes_to_try(original.as_onnx({}))
        except InputError:  # it may be lowered once its sizes are fixed
            candidates = shapes_to_try(original.model)
        sampler, baselines, failures, sizes = Sampler(), [], [], 0
        for shapes in candidates:
            try:
                baselines += _baselines_at(shapes, original, sampler, tolerance)
                sizes += 1
            except (CannotRun, InputError) as error:
                if isinstance(error, CannotLoad) and original.model.format.dialect == "onnx":
                    raise InputError(f"--verify needs ONNX Runtime to load the original model: {error}") from None
                failures.append(error)
            if sizes == _SIZES:
                return baselines
        if not sizes:
            raise InputError(f"the original model fails on made-up inputs; --feed can give real ones: {failures[0]}")
        if failures:
            self.left_out.append("a second size, as the model accepts no other that was tried; --feed can give one")
        return baselines

    def _compare(self, baselines: list[Baseline]) -> float:
        largest, failed = 0.0, None
        with self._executable(self.pipeline.model) as result:
            for baseline in baselines:
                try:
                    actual = result.run(baseline.feed)
                except (CannotRun, InputError) as error:
                    failed = baseline, f"the result fails in ONNX Runtime, where the original runs: {error}", False
                    break
                if fault := baseline.fault(actual):
                    failed = baseline, fault, True
                    break
                largest = max(largest, baseline.largest_difference(actual))
        if failed:
            baseline, fault, runs = failed
            given = [f"  on {describe(baseline.feed)}"] if baseline.feed else []
            raise CheckFailed("\n".join([f"--verify: {fault}", *given, self._blame(baseline, runs)]))
        return largest

    def _blame(self, baseline: Baseline, result_runs: bool) -> str:
        """Bisect for the first firing that makes the model wrong, and describe it.

        Runs are deterministic, so stopping one early reproduces the model as it was after any firing.
        """
        firings = self.pipeline.log.firings
        last: dict[int, Firing] = {}

        @cache
        def is_wrong_after(count: int) -> bool:
            self.progress(f"looking for the fault: firing {count:,} of {len(firings):,}")
            gc.collect()  # the previous copies
            rulebook, hooks = self.pipeline.rulebook, Hooks(most_firings=count)
            replay = Pipeline(clone_model(self.original), rulebook.sources, self.pipeline.options, hooks)
            replay.rewrite()
            if 0 < count <= len(replay.log.firings):
                last[count] = replay.log.firings[count - 1]
            try:
                with self._executable(replay.model) as trial:
                    return baseline.fault(trial.run(baseline.feed)) is not None
            except (CannotRun, InputError):
                return not result_runs  # else it was stopped halfway to a new opset or dialect

        # Try the user's own rules first: they are few, and the most likely to be wrong.
        suspects = [n for n, firing in enumerate(firings, 1) if firing.rule and not firing.rule.builtin]
        first = bisect_left(suspects, True, key=is_wrong_after)
        if first < len(suspects) and not is_wrong_after(suspects[first] - 1):
            count = suspects[first]
        else:
            count = bisect_left(range(len(firings) + 1), True, key=is_wrong_after)
        if count in last:
            return _blame_message(last[count], count, len(firings))
        if count == 0 and self.pipeline.options.opset:
            return f"No rule is at fault: raising the opset to {self.pipeline.options.opset} is enough to cause it."
        return "No single firing could be found at fault."


def _baselines_at(shapes: InputShapes, original: Executable, sampler: Sampler, tolerance: float) -> list[Baseline]:
    lowered = original.as_onnx(shapes)
    inputs = lowered.graph.inputs
    has_switch = any(value.dtype == "bool" and value.shape in ((), (1,)) for value in inputs)
    draws = _DRAWS if has_switch or 0 < sum(map(prod, shapes.values())) < _FEW else 1

    def baselines(integers: Range) -> list[Baseline]:
        return [
            Baseline(original, generate_inputs(lowered, shapes, sampler, integers), tolerance) for _ in range(draws)
        ]

    *earlier, last = INTEGERS if any("int" in str(value.dtype) for value in inputs) else INTEGERS[:1]
    for integers in earlier:
        with suppress(CannotRun):
            return baselines(integers)
    return baselines(last)


def _blame_message(firing: Firing, number: int, total: int) -> str:
    text = firing.rule.text if firing.rule else None
    where = f" ({text.source.path}:{text.line})" if text else ""
    lines = [f"The first firing at fault is {number:,} of {total:,}: rule {firing.name}{where} at {firing.place}"]
    lines += [text.quote()] if text else []
    if firing.rule and not firing.rule.builtin:
        return "\n".join([*lines, "If it approximates, say how closely with [tolerance=...]."])
    return "\n".join([*lines, f"This is a fault in rewrite itself. Until it is mended, use --skip {firing.name}."])
