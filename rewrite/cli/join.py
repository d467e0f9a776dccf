"""`rewrite join`: feed one model's outputs to another's inputs."""

from pathlib import Path

import click

import rewrite
from rewrite.cli import echo, options
from rewrite.frontends.registry import FORMATS
from rewrite.support.files import require_writable


@click.command("join")
@click.argument("first", type=options.PATH)
@click.argument("second", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="Where to write the ONNX model.")
@click.option("--connect", multiple=True, metavar="OUTPUT=INPUT", help="Which feeds which, if names do not tell.")
def command(first: Path, second: Path, output: Path, connect: list[str]) -> None:
    """Make one model in which FIRST's outputs feed SECOND's inputs. It has the higher of their opsets."""
    require_writable(output, "this model", FORMATS["onnx"].suffixes)
    model = rewrite.join(rewrite.load(first), rewrite.load(second), connect)
    model.save(output)
    echo("\n".join(model.notes))
