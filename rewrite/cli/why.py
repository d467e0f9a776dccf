"""`rewrite why`: explain why a rule did not fire."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import rewrite
from rewrite.authoring.why import MissExplainer
from rewrite.cli import echo, options
from rewrite.options import Options


@click.command("why")
@click.argument("rule")
@options.model_files
@options.rewriting
@click.option("--all", "in_full", is_flag=True, help="List every node, not just a few of the nearest misses.")
def command(rule: str, model: Path, weights: Path | None, rules: Sequence[str], in_full: bool, **keywords: Any) -> None:
    """Say why RULE did not fire on MODEL, nearest misses first. Give the options that `apply` had."""
    explainer = MissExplainer(rule, rewrite.load(model, weights), rules or ["optimize"], Options.parse(**keywords))
    echo(explainer.answer(in_full))
