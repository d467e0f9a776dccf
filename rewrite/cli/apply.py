from pathlib import Path
from typing import Any

import click

import rewrite
from rewrite.cli import echo, options


@click.command("apply")
@options.model_files
@click.option("-o", "--output", type=options.PATH, help="Where to write. An .onnx name lowers any format to ONNX.")
@options.rewriting
@click.option("--forbid", multiple=True, metavar="OP,...", help="Fail if any of these operators is left.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write no model.")
def command(
    model: Path, weights: Path | None, output: Path | None, rules: list[str], dry_run: bool, **rest: Any
) -> None:
    """Rewrite MODEL with rules, and say which fired."""
    if output is None and not dry_run:
        raise click.UsageError("say where to write with -o, or ask for --dry-run")
    loaded = rewrite.load(model, weights)
    to = "onnx" if output and output.suffix.lower() in (".onnx", ".onnxtxt") else None
    report = rewrite.apply(loaded, *rules, to=to, **rest)
    if output and not dry_run:
        loaded.save(output)
    echo(report)
