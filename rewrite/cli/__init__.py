"""The command line: one module for each command, imported only when that command runs."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import TextIOWrapper

import click

from rewrite.errors import RewriteError
from rewrite.support import resources
from rewrite.support.text import printable

COMMANDS = {
    "apply": "Rewrite a model with rules.",
    "why": "Say why a rule did not fire.",
    "check": "Find mistakes in rule files, without a model.",
    "test": "Run the examples written beside the rules.",
    "rules": "List packs and rules, or print one rule.",
    "show": "Print a model's graph in the rule language.",
    "run": "Evaluate a model on an .npz file.",
    "diff": "Show how two models differ.",
    "join": "Feed one model's outputs to another's inputs.",
    "lsp": "Serve editors over the Language Server Protocol.",
}


class _LazyGroup(click.Group):
    """A command group that imports a command's module only when it is needed."""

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
    """Print text with control characters escaped. All output goes through here, as names come from untrusted files."""
    lines = str(text).split("\n")
    click.echo("\n".join(line if line.isprintable() else printable(line) for line in lines), err=err)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that nothing here needs
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(lambda: _exit_without_teardown(status))  # registered first, so it runs last
    status: object = None
    try:
        with _unwinding_on_signals(), resources.explained():
            commands()
    except SystemExit as request:
        status = request.code
        raise
    except (RewriteError, OSError) as error:
        echo(f"error: {error}", err=True)
        sys.exit(getattr(error, "status", 2))
    finally:
        gc.freeze()  # or the interpreter would walk the whole graph once more on its way out


def _exit_without_teardown(status: object) -> None:
    """After a success, skip the interpreter's teardown. All files are closed, and it takes a tenth of a short run."""
    if status == 0:
        sys.stdout.flush()
        os._exit(0)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn a signal to stop into SystemExit, so that unfinished files are removed, and exit as shells expect."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        sys.exit()

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        yield
    finally:
        if received:  # an extension module may have turned SystemExit into another exception
            sys.exit(128 + received[0])
