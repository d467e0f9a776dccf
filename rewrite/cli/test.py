"""`rewrite test`: run the examples written beside the rules."""

from collections.abc import Sequence

import click

from rewrite.authoring.examples import VARIATIONS, Grade, run_examples
from rewrite.authoring.standalone import StandaloneRules
from rewrite.cli import echo, options
from rewrite.cli.check import dialect_option, sources_argument
from rewrite.errors import CheckFailed
from rewrite.options import load_functions
from rewrite.rulebook import require_rule_names
from rewrite.support.text import counted


@click.command("test")
@sources_argument
@click.option("-k", "--rule", "names", multiple=True, metavar="NAME", help="Only this rule; repeat for several.")
@click.option(
    "--variations",
    type=click.IntRange(0),
    default=VARIATIONS,
    show_default=True,
    metavar="N",
    help="Also try up to N graphs like each example, with other types, ranks, sizes and constants.",
)
@dialect_option
@options.functions
def command(
    sources: Sequence[str], names: Sequence[str], variations: int, dialect: str | None, functions: Sequence[str]
) -> None:
    """Run the `fires` and `skips` examples in rule files or packs, and compare results in ONNX Runtime."""
    own_functions = load_functions(functions)
    standalones = [StandaloneRules(source, dialect, own_functions) for source in sources]
    rules = [rows[0] for standalone in standalones for _, rows in standalone.rules()]
    require_rule_names(names, [rule.name for rule in rules])
    total = failed = 0
    for outcome in (outcome for standalone in standalones for outcome in run_examples(standalone, names, variations)):
        total += 1
        failed += outcome.failed
        if outcome.failed:
            echo(outcome, err=True)
        elif outcome.grade is Grade.UNCOMPARED:
            echo(f"{outcome.example.place}: rule {outcome.rule.name} fires, but is not checked: {outcome.detail}")
    if untested := [rule.name for rule in rules if not rule.text.examples and (not names or rule.name in names)]:
        echo(f"Without examples: {', '.join(untested)}")
    if failed:
        raise CheckFailed(f"{failed} of {counted(total, 'example')} failed")
    echo(f"{counted(total, 'example')} passed.")
