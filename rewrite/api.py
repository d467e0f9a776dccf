"""The Python interface."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import onnx

from rewrite.backends.base import Arrays, CannotRun
from rewrite.errors import InputError
from rewrite.frontends import detect
from rewrite.frontends.onnx.format import from_proto
from rewrite.frontends.registry import FORMATS
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.tensor import SMALL, Tensor
from rewrite.options import Options, Settings, setting_pairs
from rewrite.pipeline import Pipeline
from rewrite.report import views
from rewrite.report.advice import advise
from rewrite.report.record import ModelStats, precision_record
from rewrite.report.views import Report
from rewrite.rewriting.rewriter import Hooks
from rewrite.rulebook import RuleSource
from rewrite.support import handles, resources
from rewrite.support.files import require_writable
from rewrite.support.gc import paused_gc
from rewrite.verify.lazy import check_lazily

if TYPE_CHECKING:
    from rewrite.probing.runtime import RuntimeOption
    from rewrite.verify.feeds import Feed
    from rewrite.verify.model import Verifier

__all__ = ["Model", "Report", "apply", "join", "load", "run"]

FileName = str | PathLike[str]
_FIRINGS_PER_STATUS = 64


def load(model: FileName | onnx.ModelProto, weights: FileName | None = None) -> Model:
    """Read a model. Its weights stay on disk, so its files must not change until it has been saved."""
    with resources.explained(), paused_gc(), handles.scope() as opened:
        if isinstance(model, onnx.ModelProto):
            return from_proto(model).alias(opened)
        return detect.load(Path(model), Path(weights) if weights else None).alias(opened)


@resources.explained()
@handles.scope()
def apply(
    model: Model,
    *rules: RuleSource,
    output: FileName | None = None,
    to: str | None = None,
    report: FileName | Iterable[FileName] | None = None,
    verify: bool = False,
    feed: Feed | Iterable[Feed] | None = None,
    runtime: RuntimeOption | None = None,
    runtime_timeout: float | None = None,
    runtime_tolerance: float | None = None,
    dry_run: bool = False,
    progress: Callable[[str], None] = lambda status: None,
    **options: Any,
) -> Report:
    """Rewrite the model in place with rule files and packs, by default `optimize`.

    The keywords are the command line's options, and `to="onnx"` lowers the model.
    """
    start, feeds, report_paths = perf_counter(), _listed(feed), [*map(Path, _listed(report))]
    if output is not None:
        to = _dialect_to_write(Path(output), model.format.dialect, to)
    for path in report_paths:
        require_writable(path, "a report", views.SUFFIXES)
    model = clone_model(model) if dry_run else model.alias()

    def on_firing(count: int) -> None:
        if count % _FIRINGS_PER_STATUS == 0:
            progress(f"rewriting: {count:,} firings")

    hooks = Hooks(on_firing=on_firing)
    pipeline = Pipeline(model, rules or ["optimize"], Options.parse(to=to, **options), hooks)

    hooks.check = check_lazily(pipeline.rulebook)
    before = ModelStats.of(model)
    pipeline.prepare()
    if pipeline.claims:
        from rewrite.verify.resized import check_claims

        with resources.temporary_space():
            check_claims(pipeline, progress)
    pipeline.change_interface()
    fitter = None
    verifier: Verifier | None = None
    if runtime is not None:
        from rewrite.probing.fitter import Fitter

        fitter = Fitter(pipeline, runtime, runtime_timeout, runtime_tolerance, progress)
    if (verify or feeds) and pipeline.options.precision:
        from rewrite.verify.lossy import LossyVerifier

        verifier = LossyVerifier(pipeline, feeds, progress)
    elif verify or feeds:
        from rewrite.verify.model import Verifier

        verifier = Verifier(pipeline, feeds, progress)
    pipeline.rewrite()
    pipeline.enforce_legality()
    if fitter:
        with resources.temporary_space():
            fitter.fit(feeds, None if output is None or dry_run else Path(output))
    pipeline.enforce_forbidden()
    sources, nodes = [*map(str, pipeline.rulebook.sources)], [*model.graph.walk()]
    result = Report(pipeline.log, sources, before, ModelStats.of(model), nodes, perf_counter() - start)
    if precision := pipeline.options.precision:
        result.precision = precision_record(precision, pipeline.kept_float32)
    advice = [*advise(pipeline, before.opset)]
    if verifier:
        with resources.temporary_space():
            result.verification = verifier.check()
    _detach(result)

    progress("writing")
    if output is not None and not dry_run:
        model.save(output)
    result.notes = model.notes + advice
    for path in report_paths:
        result.save(path)
    return result


@resources.explained()
@handles.scope()
def run(model: Model, feed: Feed | None = None, *rules: RuleSource, **options: Any) -> Arrays:
    """The model's outputs, by name, from ONNX Runtime. Rule files may supply lowerings; no other rule fires."""
    from rewrite.verify.executable import Executable
    from rewrite.verify.feeds import read_feed

    pipeline = Pipeline(clone_model(model), rules, Options.parse(to="onnx", **options))
    pipeline.prepare()
    arrays = read_feed({} if feed is None else feed, pipeline.model)
    with resources.temporary_space(), Executable(pipeline.model, pipeline) as executable:
        try:
            return executable.run(arrays)
        except CannotRun as error:
            raise InputError(f"ONNX Runtime cannot run the model: {error}") from None


def join(first: Model, second: Model, connect: Settings = None) -> Model:
    """A new ONNX model, in which the first model's outputs feed the second's inputs.

    `connect` pairs their names, as `{"logits": "scores"}` or `"logits=scores"`, where names and types do not tell.
    """
    from rewrite.joining.join import join

    pairs = setting_pairs(connect, "--connect takes OUTPUT=INPUT")
    with resources.explained(), paused_gc(), handles.scope() as opened:
        return join(first, second, pairs).alias(opened)


def _detach(report: Report) -> None:
    """Let a report outlive its model: read the constants that it may print, and let go of the callers' frames."""
    firings = report.log.firings
    nodes = [*report.nodes, *(node for firing in firings for node in (*firing.removed, *firing.added))]
    values = {value for node in nodes for value in node.inputs}
    values.update(
        value for firing in firings for part in (firing.replaced.values(), *firing.added_inputs) for value in part
    )
    tensors = [value.tensor for value in values if value]
    tensors += [content for node in nodes for content in node.attributes.values() if type(content) is Tensor]
    for tensor in tensors:
        if tensor and tensor.nbytes <= SMALL:
            tensor.array()
    for decline in report.log.declines.values():
        decline.cause.__traceback__ = decline.cause.__context__ = decline.cause.__cause__ = None


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | PathLike | Mapping) else [*(given or ())]


def _dialect_to_write(path: Path, own: str, to: str | None) -> str:
    dialects = ["onnx"] if to == "onnx" else [own] if to else [own, "onnx"]
    suffixes = {suffix: dialect for dialect in dialects for suffix in FORMATS[dialect].suffixes}
    require_writable(path, "this model", list(suffixes))
    return to or suffixes[path.suffix.lower()]
