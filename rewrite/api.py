"""The Python interface."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewrite.backends.base import Arrays, CannotRun
from rewrite.dialects.onnx.package import onnx
from rewrite.errors import InputError, RewriteError
from rewrite.frontends import detect
from rewrite.frontends.onnx.format import from_proto
from rewrite.frontends.registry import FORMATS
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.job import Checks, Job
from rewrite.options import Options, Settings, setting_pairs
from rewrite.pipeline import Pipeline
from rewrite.report import views
from rewrite.report.record import ModelStats
from rewrite.report.views import Report
from rewrite.rulebook import RuleSource
from rewrite.support import handles, resources
from rewrite.support.files import require_writable
from rewrite.support.gc import paused_gc

if TYPE_CHECKING:
    from rewrite.comparing.diff import Diff
    from rewrite.probing.runtime import RuntimeOption
    from rewrite.verify.inputs.feeds import Feed

__all__ = ["Model", "Report", "apply", "diff", "join", "load", "run"]

FileName = str | PathLike[str]


def load(model: FileName | onnx.ModelProto, weights: FileName | None = None) -> Model:
    """Read a model. Its weights stay on disk, so its files must not change until it has been saved."""
    with resources.explained(), paused_gc(), handles.scope() as opened:
        if isinstance(model, onnx.ModelProto):
            return from_proto(model).alias(opened)
        loaded = detect.load(Path(model), Path(weights) if weights else None)
        loaded.name = Path(model).absolute().name
        return loaded.alias(opened)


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
    report_paths, destination = [*map(Path, _listed(report))], None if output is None else Path(output)
    for path in report_paths:
        require_writable(path, "a report", views.SUFFIXES)
    model, rules = clone_model(model) if dry_run else model.alias(), rules or ("optimize",)
    result = Report(model.name, [*map(str, rules)], ModelStats.of(model))
    job = Job(model, result, progress, explains=bool(report_paths))
    checks = Checks(verify, _listed(feed), runtime, runtime_timeout, runtime_tolerance)
    try:
        if destination:
            to = _dialect_to_write(destination, model.format.dialect, to)
        job.run(rules, Options.parse(to=to, **options), checks, None if dry_run else destination)
    except (RewriteError, OSError) as error:
        if report_paths:
            result.error = str(error)
            with suppress(RewriteError, OSError):  # the first failure is the one to tell of
                job.finish()
                result.save_all(report_paths)
        raise
    job.finish()
    result.save_all(report_paths)
    return result


@resources.explained()
@handles.scope()
def run(model: Model, feed: Feed | None = None, *rules: RuleSource, **options: Any) -> Arrays:
    """The model's outputs, by name, from ONNX Runtime. Rule files may supply lowerings; no other rule fires."""
    from rewrite.verify.inputs.feeds import read_feed
    from rewrite.verify.running.executable import Executable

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


@resources.explained()
@handles.scope()
def diff(first: Model, second: Model) -> Diff:
    """How two models differ. It prints as `rewrite diff` does, and both models stay as they are."""
    from rewrite.comparing.diff import compare

    with paused_gc():
        return compare(first, second)


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | PathLike | Mapping) else [*(given or ())]


def _dialect_to_write(path: Path, own: str, to: str | None) -> str:
    dialects = ["onnx"] if to == "onnx" else [own] if to else [own, "onnx"]
    suffixes = {suffix: dialect for dialect in dialects for suffix in FORMATS[dialect].suffixes}
    require_writable(path, "this model", list(suffixes))
    return to or suffixes[path.suffix.lower()]
