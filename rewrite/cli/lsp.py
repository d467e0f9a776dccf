"""`rewrite lsp`: start the language server."""

from collections.abc import Sequence
from importlib.util import find_spec

import click

from rewrite.cli import options
from rewrite.errors import InputError
from rewrite.options import load_functions


@click.command("lsp")
@options.functions
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors always pass it
def command(functions: Sequence[str]) -> None:
    """Serve editors over the Language Server Protocol, on standard input and output."""
    if find_spec("pygls") is None:
        raise InputError("the language server needs pygls: pip install pygls")
    from rewrite.authoring.server import RuleServer

    RuleServer(load_functions(functions)).start_io()
