"""`rewrite diff`: show how two models differ."""

from pathlib import Path

import click

import rewrite
from rewrite.cli import echo, options
from rewrite.support.files import require_writable


@click.command("diff")
@click.argument("first", type=options.PATH)
@click.argument("second", type=options.PATH)
@click.option("--weights", nargs=2, type=options.PATH, help="The weights of two Caffe or Caffe2 models.")
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write a page on which to explore both.")
@click.option("--all", "in_full", is_flag=True, help="List every place, not just the first of each kind.")
def command(first: Path, second: Path, weights: tuple[Path, Path] | None, report: Path | None, in_full: bool) -> None:
    """Compare the interfaces, operators and graphs of FIRST and SECOND. Neither is run."""
    if report:
        require_writable(report, "a comparison", [".html"])
    difference = rewrite.diff(*map(rewrite.load, (first, second), weights or (None, None)))
    if report:
        difference.save(report)
    echo(difference.text(in_full))
