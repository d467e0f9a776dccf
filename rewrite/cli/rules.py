"""`rewrite rules`: list packs and rules, or print one rule."""

from collections.abc import Sequence

import click

from rewrite.authoring.catalogue import as_source, as_text, chapters
from rewrite.authoring.standalone import StandaloneRules
from rewrite.cli import echo, options
from rewrite.cli.check import dialect_option
from rewrite.conversion.empty_tensors import EMPTY_TENSOR_RULES
from rewrite.conversion.legalization.fusions import FUSIONS
from rewrite.conversion.legalization.legalizer import OPERATOR_RULES, RANK_RULES, TYPE_RULES
from rewrite.conversion.legalization.request import built_in_targets
from rewrite.language.load import LIBRARY, PACKS
from rewrite.options import load_functions
from rewrite.rulebook import require_rule_names

_LEGALIZATIONS = (OPERATOR_RULES, RANK_RULES, TYPE_RULES, EMPTY_TENSOR_RULES, FUSIONS)
_QUANTIZATIONS = ("onnx/quantize/standard.rules", "onnx/quantize/onnxruntime.rules")


@click.command("rules")
@click.argument("words", metavar="[RULES]... [RULE]...", nargs=-1)
@dialect_option
@options.functions
def command(words: Sequence[str], dialect: str | None, functions: Sequence[str]) -> None:
    """List the rules of files or packs, by default of every pack. Given a rule or a built-in target, print it."""
    if len(words) == 1 and words[0] in (targets := built_in_targets()):
        echo(targets[words[0]].read_text(encoding="utf-8").rstrip())
        return
    names = [word for word in words if word not in PACKS and _is_rule_name(word)]
    sources = [word for word in words if word not in names] or [
        *PACKS,
        *(str(LIBRARY / name) for name in (_LEGALIZATIONS + _QUANTIZATIONS if names else ())),
    ]
    standalones = [
        StandaloneRules(source, dialect, load_functions(functions), trusts_library=True) for source in sources
    ]
    listed = [chapter for standalone in standalones for chapter in chapters(standalone)]
    entries = [entry for chapter in listed for entry in chapter.entries]
    require_rule_names(names, [*PACKS, *(entry.name for entry in entries)])
    chosen = dict.fromkeys(as_source(entry) for entry in entries if entry.name in names)
    echo("\n\n".join(chosen) if names else as_text(listed) or "No rules.")


def _is_rule_name(word: str) -> bool:
    """Whether a word names a rule rather than a file. A rule without a name is known as FILE:LINE."""
    return word.isidentifier() or word.rpartition(":")[2].isdecimal()
