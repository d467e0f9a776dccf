"""`rewrite check`: find mistakes in rule files."""

from collections import Counter
from collections.abc import Sequence

import click

from rewrite.authoring.lints import Finding, lint
from rewrite.authoring.standalone import StandaloneRules
from rewrite.cli import echo, options
from rewrite.errors import CheckFailed, InputError
from rewrite.frontends.registry import FORMATS
from rewrite.language.syntax.tree import RuleError
from rewrite.options import load_functions
from rewrite.support.text import counted

sources_argument = click.argument("sources", metavar="RULES...", nargs=-1, required=True)
dialect_option = click.option(
    "--dialect",
    type=click.Choice(list(FORMATS)),
    help="The dialect of a file that names none, if its operators do not tell; or which of a pack's dialects.",
)


@click.command("check")
@sources_argument
@dialect_option
@options.functions
def command(sources: Sequence[str], dialect: str | None, functions: Sequence[str]) -> None:
    """Find mistakes in rule files, without a model."""
    own_functions, findings = load_functions(functions), []
    rules: Counter[str] = Counter()
    for source in sources:
        try:
            standalone = StandaloneRules(source, dialect, own_functions, keep_going=True)
        except RuleError as error:
            findings.append(Finding(error.at, error.reason, True))
        else:
            findings += lint(standalone)
            rules.update(section.title for section, _ in standalone.rules())
    for finding in findings:
        echo(finding, err=True)
    if findings:
        failure = InputError if any(finding.is_error for finding in findings) else CheckFailed
        raise failure(f"found {counted(len(findings), 'mistake')}")
    echo(f"No mistakes in {', '.join(counted(count, f'{title} rule') for title, count in rules.items()) or '0 rules'}.")
