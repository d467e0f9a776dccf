"""Says which of the names in a rule the model lacks, and what became of them."""

from collections.abc import Iterable, Iterator

from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.language.evaluate.values import names_of
from rewrite.language.match.labels import spelling
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.rewriting.log import Firing, Log
from rewrite.support import wildcards
from rewrite.support.text import one_line, some_of, suggestion

_NAMES_SHOWN = 8


def missing_names(rule: Rule, model: Model, log: Log) -> Iterator[str]:
    """A sentence for each name on the left side of a rule that has run, if nothing had that name by then."""
    text, side = rule.text, rule.text.interface_side
    patterns = [*text.left, *(clause for clause in text.clauses if isinstance(clause, s.Where))]
    labels = [part for tree in patterns for part in tree.walk() if isinstance(part, s.Label)]
    if not labels:
        return
    ran_before = set(list(log.rules)[: list(log.rules).index(rule.name)]) if rule.name in log.rules else set()
    present = _names_in([*model.values(), *(value for node in model.graph.walk() for value in node.outputs)])
    present.update(*(_removed_names(firing) for firing in log.firings if firing.name not in ran_before))
    for wanted in dict.fromkeys(spelling(label, rule.context) for label in labels):
        if _has(present, wanted):
            continue
        lack = f'{rule.name} needs the name "{wanted}"'
        if remover := next((firing for firing in log.firings if _has(_removed_names(firing), wanted)), None):
            remedy = "" if side else f" Put {rule.name} first, or protect the value with --keep."
            yield one_line(f"{lack}, which went when {remover.name} fired.{remedy}")
        elif side:
            own = [str(value) for value in (model.graph.inputs if side == "input" else model.graph.outputs)]
            yield one_line(f"{lack}, and the model's {side}s are {some_of(own, _NAMES_SHOWN)}.")
        else:
            yield one_line(f"{lack}, which the model does not have{suggestion(wanted, sorted(present)) or '.'}")


def _has(names: Iterable[str], wanted: str) -> bool:
    return any(wildcards.matches(wanted, name) for name in names)


def _names_in(values: Iterable[Value]) -> set[str]:
    return {name for value in values for name in names_of(value)}


def _removed_names(firing: Firing) -> set[str]:
    constants = (value for node in firing.removed for value in node.reads() if value.tensor and not value.readers)
    return _names_in([*constants, *(value for node in firing.removed for value in node.outputs)])
