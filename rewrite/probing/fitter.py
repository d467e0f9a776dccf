"""Implements `--runtime`: tries the model, repairs what the runtime fails on, and tries it again."""

from collections.abc import Callable, Hashable, Sequence
from math import inf
from pathlib import Path
from tempfile import mkdtemp
from typing import NoReturn

from rewrite.conversion.legalization.explain import shape_options
from rewrite.conversion.legalization.legalizer import Legalizer
from rewrite.conversion.legalization.target import Limits, Target
from rewrite.errors import CheckFailed, InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.clone import clone_model
from rewrite.graph.order import running_order
from rewrite.graph.tensor import numpy_type
from rewrite.pipeline import Pipeline
from rewrite.probing.arrays import feeds_for
from rewrite.probing.bans import Ban, possible_bans
from rewrite.probing.bisection import Culprit, smallest_failing
from rewrite.probing.capabilities import limits_of, opset_to_write
from rewrite.probing.excerpt import Case
from rewrite.probing.judge import Judge, NoReference
from rewrite.probing.probe import Probe
from rewrite.probing.runtime import Fault, RuntimeOption, runtime_from
from rewrite.probing.trace import Trace
from rewrite.support import limits
from rewrite.support.text import counted, some_of
from rewrite.verify.inputs.feeds import Feed, describe, write_npz

_NODES_SHOWN = 10


class Fitter:
    """Create it before the pipeline rewrites, so that a wrong option shows early, and call `fit` after."""

    def __init__(
        self,
        pipeline: Pipeline,
        runtime: RuntimeOption,
        timeout: float | None,
        tolerance: float | None,
        progress: Callable[[str], None],
    ) -> None:
        if not pipeline.lowers and not isinstance(pipeline.model.format, OnnxFormat):
            raise InputError("--runtime is for ONNX results")
        for name, number in {"timeout": timeout, "tolerance": tolerance}.items():
            if number is not None and not 0 < number < inf:
                raise InputError(f"--runtime-{name} must be a positive number")
        self.pipeline, self.model, self.progress = pipeline, pipeline.model, progress
        self.judge = Judge(runtime_from(runtime, timeout), pipeline.rulebook.backend, tolerance)
        self.answers: dict[Hashable, Fault | None] = {}
        self.bans: list[Ban] = []

    def fit(self, given: Sequence[Feed], output: Path | None) -> None:
        """Rewrite the model until the runtime gets all of it right, or raise CheckFailed.

        The smallest model that fails is then saved beside `output`, or without one in a temporary folder.
        """
        self.feeds = feeds_for(self.pipeline, given)
        failure = self._failure()
        if failure and self._lower_versions():
            failure = self._failure()
        if failure and self._meet_limits(failure.case):
            failure = self._failure()
        if failure:
            self._repair(failure.case, output)
        inputs = " and on ".join(dict.fromkeys(describe(feed) or "no inputs" for feed in self.feeds))
        calls = counted(self.judge.count, "call")
        self.model.note(f"After {calls}, the runtime gives ONNX Runtime's results on {inputs}.")

    def _failure(self) -> Culprit | None:
        """The whole model with the first feed on which it fails in the runtime, if there is one."""
        self.progress("trying the model in the runtime")
        for case in (Case(self.model, feed) for feed in self.feeds):
            try:
                if fault := self.judge.fault(case):
                    return Culprit(running_order(self.model.graph), case, fault)
            except NoReference as reason:
                raise InputError(f"--runtime has nothing to compare the model with, as {reason}") from None
        return None

    def _lower_versions(self) -> bool:
        """Lower the opset and the IR version if the runtime reads no model that has them. Say if it was so."""
        pipeline, format = self.pipeline, self.model.format
        assert isinstance(format, OnnxFormat)
        own = f"opset {format.opset} with IR version {format.ir_version}"
        if (opset := opset_to_write(format, self.judge)) is None:
            return False
        pipeline.fitting.aim_for(pipeline.fitting.versions._replace(working_opset=None, opset=opset))
        pipeline.fitting.legalize()
        pipeline.enforce_legality()
        self.model.note(f"The runtime does not read {own}, so the result has {opset} with {format.ir_version}.")
        return True

    def _meet_limits(self, whole: Case) -> bool:
        """Lower the ranks and change the element types that the runtime lacks altogether. Say if there were any."""
        pipeline = self.pipeline
        found = limits_of(self.model, self.judge, self._probe(Trace(whole, self.judge)))
        if found == Limits():
            return False
        # The limits are the first constraint too, so that the runtime is not asked about nodes beyond them.
        pipeline.fitting.aim_for(pipeline.fitting.versions, Target([found], found))
        pipeline.fitting.legalize()
        if found.static:
            pipeline.enforce_legality()
        if found.rank:
            self.model.note(f"The runtime takes at most {found.rank} axes.")
        types = {value.name: value.dtype for value in self.model.graph.inputs}
        self.feeds = [
            {name: array.astype(numpy_type(types[name])) for name, array in feed.items()} for feed in self.feeds
        ]
        return True

    def _probe(self, trace: Trace) -> Probe:
        return Probe(trace, self.judge, self.answers, lambda node: self.progress(f"asking the runtime: {node.op}"))

    def _repair(self, whole: Case, output: Path | None) -> None:
        """Replace the nodes that fail alone. While the whole still fails, find the nodes at fault and ban one."""
        trace = Trace(whole, self.judge)
        for _ in range(limits.RUNTIME_REPAIRS):
            legalizer = self._legalize(self.pipeline, trace, self.bans)
            if not (failure := self._failure()):
                return
            if failure.case.feed is not whole.feed:
                whole, trace = failure.case, Trace(failure.case, self.judge)
            self.progress("looking for the nodes at fault")
            culprit = smallest_failing(failure, trace, self.judge)
            ban = next(
                (ban for ban in possible_bans(culprit) if ban not in self.bans and self._helps(ban, culprit)), None
            )
            if ban is None:
                break
            self.bans.append(ban)
        self._give_up(culprit, legalizer, output)

    def _legalize(self, pipeline: Pipeline, trace: Trace, bans: Sequence[Ban]) -> Legalizer:
        """Repair what can be. A node that stays illegal may yet work in the whole model, as part of a fusion."""
        known = self.pipeline.fitting.legalizer.target if self.pipeline.fitting.legalizer else Target()
        legalizer = pipeline.fitting.legalizer_for(known & Target([*bans, self._probe(trace)]))
        illegal = legalizer.illegal_nodes()
        for ban in bans:
            if ban.separates:
                ban.separate(pipeline.engine.rewriter, pipeline.rulebook.onnx)
        legalizer.run()
        for op, reason in {node.op: reason for node, reason in illegal.items() if node.graph is None}.items():
            pipeline.model.note(f"Repaired {op}, as {reason}")
        return legalizer

    def _helps(self, ban: Ban, culprit: Culprit) -> bool:
        """Whether the culprit works once it obeys the ban. This is tried on a copy, so the model comes to no harm."""
        case = Case(clone_model(culprit.case.model), culprit.case.feed)
        rehearsal = Pipeline(case.model, self.pipeline.rulebook.sources, self.pipeline.options)
        self._legalize(rehearsal, Trace(case, self.judge), [*self.bans, ban])
        try:
            return bool(rehearsal.log.firings) and not self.judge.fault(case)
        except NoReference:
            return False

    def _give_up(self, culprit: Culprit, legalizer: Legalizer, output: Path | None) -> NoReturn:
        folder = Path(mkdtemp(prefix=f"{output.stem if output else 'rewrite'}-failure-", dir=output and output.parent))
        model, feed = culprit.case
        model.save(folder / "model.onnx")
        write_npz(folder / "inputs.npz", feed)
        names = (str(value.name) for value in model.graph.outputs)
        write_npz(folder / "expected.npz", dict(zip(names, self.judge.expected(culprit.case))))
        nodes = some_of([*map(str, culprit.nodes)], _NODES_SHOWN)
        lines = [
            f"no rule repairs the model for the runtime. The smallest part that fails is {nodes}",
            f"  {culprit.fault}",
            f"That part is in {folder}, with its inputs and the results that it should give.",
            *culprit.fault.advice,
        ]
        try:
            legalizer.require_legal()
        except CheckFailed as listing:
            lines.append(f"Tried one by one, {listing}")
        if (sizes := shape_options(self.model)) and sizes not in lines[-1]:
            lines.append(f"Many runtimes need fixed sizes; put numbers into {sizes}")
        raise CheckFailed("\n".join(lines))
