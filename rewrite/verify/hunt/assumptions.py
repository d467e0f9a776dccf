"""Keeping a hunt to the inputs that a rule's `assume` clauses allow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rewrite.errors import Declined, Unknown
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Size, substitute
from rewrite.language.evaluate.expressions import compile_expression
from rewrite.language.evaluate.scope import Attempt, Scope
from rewrite.language.evaluate.values import MISTAKES, stored
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.verify.hunt.rounds import Arrays
from rewrite.verify.hunt.sizes import Sizing

_REPAIRS = 40
_MILD_CHANGES = (np.abs, np.negative, np.rint, np.abs)  # in turn; they keep the round's magnitudes


class Assumption:
    """One condition, with what its names stood for in one match."""

    def __init__(self, condition: s.Syntax, rule: Rule, names: Mapping[str, Any]) -> None:
        self._evaluate = compile_expression(condition, rule.context)
        self._names = {name: names[name] for name in condition.names_in() if name in names}
        self.values = [value for value in _flattened(tuple(self._names.values())) if isinstance(value, Value)]
        literals = [part.value for part in condition.walk() if isinstance(part, s.Literal)]
        self.numbers = [abs(number) for number in literals if isinstance(number, int | float) and number]

    def holds(self, sizing: Sizing, known: Mapping[Value, Value]) -> np.ndarray | None:
        """Where it holds, element by element if it is about a tensor. None if that cannot be told from `known`."""

        def concrete(item: Any) -> Any:
            if isinstance(item, Size):
                return substitute(item, sizing.chosen.__getitem__)
            if isinstance(item, Value):
                return known.get(item, item)
            return tuple(map(concrete, item)) if type(item) is tuple else item

        with suppress(Unknown, Declined, *MISTAKES), np.errstate(all="ignore"):
            scope = Scope(Attempt(), {name: concrete(item) for name, item in self._names.items()})
            return stored(self._evaluate(scope)).astype(bool)
        return None


def assumptions_of(rule: Rule, names: Mapping[str, Any]) -> list[Assumption]:
    return [Assumption(part, rule, names) for condition in rule.text.assumptions for part in _conjuncts(condition)]


def _conjuncts(condition: s.Syntax) -> Iterator[s.Syntax]:
    """Split `a and all(b)` into a and b, so that each tells which elements fail it."""
    match condition:
        case s.Binary(operator="and"):
            yield from (*_conjuncts(condition.left), *_conjuncts(condition.right))
        case s.Call(callee=s.Name(name="all"), arguments=[s.Binary() as inner]):
            yield from _conjuncts(inner)
        case _:
            yield condition


def _flattened(item: Any) -> Iterator[Any]:
    if type(item) is tuple:
        yield from (part for inner in item for part in _flattened(inner))
    else:
        yield item


def broken_by_sizes(assumptions: Sequence[Assumption], sizing: Sizing) -> int:
    """How many assumptions fail whatever the data is."""
    outcomes = (assumption.holds(sizing, sizing.stand_ins) for assumption in assumptions)
    return sum(outcome is not None and not outcome.all() for outcome in outcomes)


def repaired(
    arrays: Arrays, failures: Callable[[Arrays], Mapping[Value, np.ndarray] | None], spares: Iterator[Arrays]
) -> Arrays | None:
    """Replace the elements that break an assumption until none does, or give up and return None.

    `failures` gives those elements for each input, or None if all is well. `spares` has the numbers to try instead.
    """
    for attempt in range(_REPAIRS):
        if (failing := failures(arrays)) is None:
            return arrays
        if not failing:
            break
        arrays, spare = dict(arrays), next(spares)
        for value, mask in failing.items():
            array, allowed = arrays[value], arrays[value][~mask]
            if attempt < len(_MILD_CHANGES) and array.dtype.kind in "if":
                others = _MILD_CHANGES[attempt](array).astype(array.dtype)
            else:
                others = np.resize(allowed, array.shape) if allowed.size and attempt % 3 == 0 else spare[value]
            arrays[value] = np.where(mask, others, array)
    return None
