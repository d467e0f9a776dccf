"""One `apply` from end to end: the pipeline's run, the checks around it, and the record of both."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from rewrite.conversion.surgery.request import Surgery
from rewrite.errors import RewriteError
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.report.advice import advise
from rewrite.report.beginning import Beginning, keep_original
from rewrite.report.record import precision_record
from rewrite.report.views import Report
from rewrite.rewriting.interface import Interface
from rewrite.rewriting.rewriter import Hooks
from rewrite.rulebook import RuleSource
from rewrite.stages.forbidding import require_none_forbidden
from rewrite.support import resources
from rewrite.verify.lazy import check_lazily

if TYPE_CHECKING:
    from rewrite.probing.runtime import RuntimeOption
    from rewrite.verify.inputs.feeds import Feed
    from rewrite.verify.verifier import Verifier

_FIRINGS_PER_STATUS = 64


class Checks(NamedTuple):
    """What the result is to be compared with, and in which runtime."""

    verify: bool
    feeds: Sequence["Feed"]
    runtime: "RuntimeOption | None"
    runtime_timeout: float | None
    runtime_tolerance: float | None


class Job:
    """Call `run`, and then `finish`, even if it failed. Both fill in the report."""

    def __init__(self, model: Model, report: Report, progress: Callable[[str], None], explains: bool) -> None:
        """With `explains`, the report also gets each rule's nearest misses, which take a second run."""
        self._model, self._report, self._progress, self._explains = model, report, progress, explains
        self._start = perf_counter()
        self._pipeline: Pipeline | None = None
        self._rerun: Callable[[], Pipeline] | None = None  # over a copy of the model as it was loaded
        self._advice: list[str] = []

    def run(self, rules: Sequence[RuleSource], options: Options, checks: Checks, output: Path | None) -> None:
        """Rewrite the model, check it, and write it if there is an `output`."""
        report, hooks = self._report, Hooks(on_firing=self._count, on_illegal=self._note_illegal)
        report.loaded = report.prepared = Beginning.of(self._model.graph)
        self._pipeline = pipeline = Pipeline(self._model, rules, options, hooks)
        report.log, hooks.check = pipeline.log, check_lazily(pipeline.rulebook)
        if self._explains:
            self._plan_rerun(pipeline, rules, options)
        self._prepare(pipeline)
        fitter = None
        if checks.runtime is not None:
            from rewrite.probing.fitter import Fitter

            fitter = Fitter(pipeline, checks.runtime, checks.runtime_timeout, checks.runtime_tolerance, self._progress)
        verifier = self._verifier(pipeline, checks.feeds) if checks.verify or checks.feeds else None

        pipeline.rewrite()
        pipeline.enforce_legality()
        if fitter:
            with resources.temporary_space():
                fitter.fit(checks.feeds, output)
        require_none_forbidden(pipeline)
        report.seconds = perf_counter() - self._start
        self._advice = [*advise(pipeline)]
        if verifier:
            with resources.temporary_space():
                report.verification = verifier.check()
        self._progress("writing")
        if output:
            self._model.save(output)

    def finish(self) -> None:
        report, pipeline = self._report, self._pipeline
        report.seconds = report.seconds or perf_counter() - self._start
        if pipeline and (precision := pipeline.options.precision):
            report.precision = precision_record(precision, pipeline.precision.kept_float32)
        if pipeline and report.illegal:
            self._settle_illegal(pipeline)
        if pipeline and self._explains:
            with suppress(RewriteError):  # an explanation must not change how the run ends
                self._find_misses(pipeline)
        report.notes = self._model.notes + self._advice
        report.seal(self._model, pipeline.rulebook.dialects if pipeline else {})

    def _prepare(self, pipeline: Pipeline) -> None:
        has_surgery = pipeline.options.surgery != Surgery()
        pipeline.prepare()
        keep_original(pipeline.log, self._model)
        if pipeline.options.interface != Interface() or has_surgery:
            self._report.prepared = Beginning.of(self._model.graph)
        if pipeline.claims:
            from rewrite.verify.resized import check_claims

            with resources.temporary_space():
                check_claims(pipeline, self._progress)
        pipeline.change_interface()
        self._report.firings_before_verifying = pipeline.prepared_firings

    def _verifier(self, pipeline: Pipeline, feeds: Sequence["Feed"]) -> "Verifier":
        if pipeline.options.precision:
            from rewrite.verify.lossy.verifier import LossyVerifier

            return LossyVerifier(pipeline, feeds, self._progress)
        from rewrite.verify.verifier import Verifier

        return Verifier(pipeline, feeds, self._progress)

    def _plan_rerun(self, pipeline: Pipeline, rules: Sequence[RuleSource], options: Options) -> None:
        from rewrite.report.misses import own_rules

        if own_rules(pipeline):
            copy, hooks = clone_model(self._model), Hooks(check=pipeline.engine.hooks.check)
            self._rerun = lambda: Pipeline(copy, rules, options, hooks)

    def _find_misses(self, pipeline: Pipeline) -> None:
        from rewrite.report.misses import misses_of_idle_rules, misses_of_own_rules

        self._progress("looking for near misses")
        self._report.misses |= misses_of_idle_rules(pipeline.log, self._model)
        if self._rerun:
            self._report.misses |= misses_of_own_rules(pipeline, self._rerun())

    def _settle_illegal(self, pipeline: Pipeline) -> None:
        """A node of the result stays marked only if the target still objects to it."""
        report = self._report
        report.illegal = {node: objection for node, objection in report.illegal.items() if node.graph is None}
        if report.error and pipeline.fitting.legalizer:
            report.illegal |= pipeline.fitting.legalizer.illegal_nodes()

    def _count(self, firings: int) -> None:
        if firings % _FIRINGS_PER_STATUS == 0:
            self._progress(f"rewriting: {firings:,} firings")

    def _note_illegal(self, node: Node, objection: str) -> None:
        self._report.illegal[node] = objection
