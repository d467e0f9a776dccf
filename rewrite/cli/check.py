import click

from rewrite.dialects import DIALECTS

dialect_option = click.option(
    "--dialect",
    type=click.Choice(list(DIALECTS)),
    help="The dialect of a file that names none, if its operators do not tell; or which of a pack's dialects.",
)
