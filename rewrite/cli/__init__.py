"""The command line: one module for each command, imported only when that command runs."""

import sys
from importlib import import_module

import click

from rewrite.errors import RewriteError, printable

COMMANDS = {
    "apply": "Rewrite a model with rules.",
    "why": "Say why a rule did not fire.",
    "check": "Find mistakes in rule files, without a model.",
    "test": "Run the examples written beside the rules.",
    "rules": "List packs and rules, or print one rule.",
    "show": "Print a model's graph in the rule language.",
    "run": "Evaluate a model on an .npz file.",
    "lsp": "Serve editors over the Language Server Protocol.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"rewrite.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group("rewrite", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nn-rewrite")
def commands() -> None:
    """Optimize ONNX, TensorFlow, Caffe and Caffe2 models with rules that are written as text."""


def echo(text: object, err: bool = False) -> None:
    """Names come from strangers' files, so everything is printed through here."""
    click.echo(printable(str(text)), err=err)


def main() -> None:
    try:
        commands()
    except RewriteError as error:
        echo(f"error: {error}", err=True)
        sys.exit(error.status)
    except OSError as error:
        echo(f"error: {error}", err=True)
        sys.exit(2)
