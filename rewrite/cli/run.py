"""`rewrite run`: evaluate a model in ONNX Runtime."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import rewrite
from rewrite.cli import echo, options
from rewrite.support.files import require_writable
from rewrite.support.text import one_line
from rewrite.verify.inputs.feeds import describe, write_npz


@click.command("run")
@options.model_files
@click.option("--feed", metavar="IN.npz", help="An array for each input, by name.")
@click.option("-o", "--output", type=options.PATH, metavar="OUT.npz", help="Where to write. Without it, print them.")
@options.supplements
@options.interface
def command(
    model: Path, weights: Path | None, feed: str | None, output: Path | None, rules: list[str], **keywords: Any
) -> None:
    """Evaluate MODEL, whatever its format, in ONNX Runtime."""
    if output:
        require_writable(output, "the result", [".npz"])
    results = rewrite.run(rewrite.load(model, weights), feed, *rules, **keywords)
    if output:
        write_npz(output, results)
    for name, array in results.items():
        echo(one_line(describe({name: array})))
        if not output:
            echo(np.array2string(array, threshold=100))
