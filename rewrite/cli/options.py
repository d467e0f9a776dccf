"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Any]
PATH = click.Path(path_type=Path)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


model_files = _together(click.argument("model", type=PATH), click.argument("weights", type=PATH, required=False))
functions = click.option("--functions", multiple=True, metavar="FILE.py", help="Your own lower-case functions.")
interface = _together(
    click.option("--input-shape", multiple=True, metavar="x=1,3,H,W", help="Fix, or name, an input's sizes."),
    click.option("--size", multiple=True, metavar="NAME=N", help="Fix a named size wherever it occurs."),
    click.option("--input-value", multiple=True, metavar="NAME=VALUE", help="Make an input a constant."),
    click.option("--input-type", multiple=True, metavar="NAME=TYPE", help="Give an input another element type."),
    click.option("--output-type", multiple=True, metavar="NAME=TYPE", help="Give an output another element type."),
    click.option("--rename", multiple=True, metavar="OLD=NEW", help="Rename an input, an output or a named size."),
    click.option("--add-outputs", multiple=True, metavar="A,B", help="Return these values too."),
    click.option("--inputs", multiple=True, metavar="A,B", help="Cut the graph: start at these values."),
    click.option("--outputs", multiple=True, metavar="C,D", help="Cut the graph: end at these values."),
    click.option("--freeze-initializers", is_flag=True, help="Treat overridable initializers as constants."),
    click.option("--signature", metavar="NAME", help="Which of a SavedModel's signatures."),
)
targets = _together(
    click.option(
        "--target", multiple=True, metavar="NAME|FILE", help="A built-in target, or a file that describes one."
    ),
    click.option("--without", multiple=True, metavar="OP,...", help="A target that lacks just these operators."),
)
rewriting = _together(
    click.option(
        "-r", "--rules", multiple=True, help="A rule file or a pack; repeat to run several.  [default: optimize]"
    ),
    click.option("--opset", type=int, help="Write this ONNX opset. A higher one lets fused operators in."),
    targets,
    click.option("--precision", metavar="TYPE", help="Compute in float16 or bfloat16; store weights in int8 or int4."),
    click.option("--keep-float32", multiple=True, metavar="OP|NAME,...", help="Exempt these nodes from --precision."),
    click.option("--min-snr", type=float, metavar="DB", help="The accuracy that --precision must keep when verified."),
    click.option("--skip", multiple=True, metavar="RULE", help="Leave a rule out."),
    click.option("--keep", multiple=True, metavar="VALUE", help="Protect a value from being rewritten away."),
    click.option("--max-growth", metavar="SIZE", help="What constants may add, such as 10MB or 5%.  [default: 1%]"),
    functions,
    interface,
)
supplements = _together(
    click.option("-r", "--rules", multiple=True, help="A rule file, for its declared operators and lowerings alone."),
    functions,
)
