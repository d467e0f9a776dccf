"""`rewrite apply`: rewrite a model with rules."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

import click

import rewrite
from rewrite.cli import echo, options

_QUIET_SECONDS = 1.0  # a short run shows no progress
_REDRAW_SECONDS = 0.1


@click.command("apply")
@options.model_files
@click.option("-o", "--output", type=options.PATH, help="Where to write. An .onnx name lowers any format to ONNX.")
@options.rewriting
@click.option("--forbid", multiple=True, metavar="OP,...", help="Fail if any of these operators is left.")
@click.option("--runtime", metavar="COMMAND", help="Repair what `COMMAND MODEL.onnx IN.npz OUT.npz` fails on.")
@click.option("--runtime-timeout", type=float, metavar="SECONDS", help="When to take that command for hung.")
@click.option("--runtime-tolerance", type=float, metavar="SHARE", help="How far off its results may be, such as 0.01.")
@click.option("--verify", is_flag=True, help="Compare the whole model before and after in ONNX Runtime.")
@click.option("--feed", multiple=True, metavar="IN.npz", help="Verify on these inputs instead of made-up ones.")
@click.option("--report", multiple=True, metavar="FILE", help="Write every firing to a .json or .html file.")
@click.option("--value-info/--no-value-info", default=True, help="Write the inferred shapes.  [default: yes]")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write no model.")
def command(model: Path, weights: Path | None, rules: Sequence[str], **keywords: Any) -> None:
    """Rewrite MODEL with rules, and say which fired."""
    if keywords["output"] is None and not keywords["dry_run"]:
        raise click.UsageError("say where to write with -o, or ask for --dry-run")
    gc.disable()  # nearly every object created from here on lives until the end
    with _status_line() as progress:
        report = rewrite.apply(_load(model, weights, keywords["report"]), *rules, progress=progress, **keywords)
    echo(report)


def _load(model: Path, weights: Path | None, reports: Sequence[str]) -> "rewrite.Model":
    """A model that cannot be read gets its reports too, so that an earlier run's cannot pass for them."""
    try:
        return rewrite.load(model, weights)
    except rewrite.InputError as error:
        rewrite.Report(model.name, (), error=str(error)).save_all(map(Path, reports))
        raise


@contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """One line on a terminal, which is overwritten as the work goes on and erased at the end."""
    due, shown = monotonic() + _QUIET_SECONDS, ""

    def draw(status: str) -> None:
        nonlocal shown
        click.echo(f"\r{' ' * len(shown)}\r{status}", nl=False, err=True)
        shown = status

    def show(status: str) -> None:
        nonlocal due
        is_new_stage = shown and status.partition(":")[0] != shown.partition(":")[0]
        if (monotonic() >= due or is_new_stage) and sys.stderr.isatty():
            due = monotonic() + _REDRAW_SECONDS
            draw(status)

    try:
        yield show
    finally:
        if shown:
            draw("")
