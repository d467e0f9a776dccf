"""The Python interface."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

import onnx

from rewrite.dialects import RuleSource
from rewrite.engine import Hooks
from rewrite.frontends import detect
from rewrite.frontends.onnx.format import from_proto
from rewrite.graph.copy import copy_model
from rewrite.graph.model import Model
from rewrite.options import Options
from rewrite.pipeline import Pipeline, without_collector
from rewrite.report.advice import advise
from rewrite.report.record import Census, Report

__all__ = ["Model", "Report", "apply", "load"]


def load(model: str | PathLike[str] | onnx.ModelProto, weights: str | PathLike[str] | None = None) -> Model:
    """Read a model. Its weights stay on disk, so its files must not change until it has been saved."""
    with without_collector():
        if isinstance(model, onnx.ModelProto):
            return from_proto(model)
        return detect.load(Path(model), Path(weights) if weights else None)


def apply(
    model: Model,
    *rules: RuleSource,
    dry_run: bool = False,
    progress: Callable[[int], None] | None = None,
    **options: Any,
) -> Report:
    """Rewrite the model in place with rule files and packs, by default `optimize`.

    The keywords are the command line's options, and `to="onnx"` lowers the model.
    """
    if dry_run:
        model = copy_model(model)
    pipeline = Pipeline(model, rules or ["optimize"], Options.parse(**options), Hooks(on_progress=progress))
    before, start = Census.of(model), perf_counter()
    pipeline.prepare()
    pipeline.rewrite()
    pipeline.enforce_forbidden()
    sources, nodes = [str(source) for source in pipeline.book.sources], list(model.graph.walk())
    for advice in list(advise(pipeline, before.opset)):
        model.note(advice)
    return Report(pipeline.log, sources, before, Census.of(model), nodes, perf_counter() - start, model.notes)
