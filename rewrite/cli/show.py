"""`rewrite show`: print a model's graph in the rule language."""

from pathlib import Path
from typing import Any

import click

import rewrite
from rewrite.cli import echo, options
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.report.listing import Listing
from rewrite.support.gc import paused_gc


@click.command("show")
@options.model_files
@click.option("--around", metavar="NODE", help="Only what is near this node or value.")
@click.option("--depth", type=click.IntRange(0), default=2, show_default=True, help="How far --around reaches.")
@options.supplements
@options.targets
@options.interface
def command(
    model: Path, weights: Path | None, around: str | None, depth: int, rules: list[str], **keywords: Any
) -> None:
    """Print MODEL's graph, one node a line, as patterns to paste into a rule. A target marks what it lacks."""
    with paused_gc():
        pipeline = Pipeline(rewrite.load(model, weights), rules, Options.parse(**keywords))
        pipeline.prepare()
        pipeline.editor.infer_types()
        illegal = pipeline.fitting.legalizer.illegal_nodes() if pipeline.fitting.legalizer else None
        echo("\n".join(Listing(pipeline.model, pipeline.rulebook.dialects, illegal).lines(around, depth)))
