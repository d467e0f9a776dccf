"""What a run did. Making a report costs little; each of its views is built when it is asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.log import Log
from rewrite.report.summary import summarize


class Census(NamedTuple):
    """A model at one moment."""

    dialect: str
    opset: int | None
    operators: Counter[str]
    constant_bytes: int

    @classmethod
    def of(cls, model: Model) -> "Census":
        constants = [*model.flow.constants(), *model.defaults.values()]
        size = sum(value.tensor.nbytes for value in constants if value.tensor)
        return cls(model.format.dialect, getattr(model.format, "opset", None), model.operator_counts(), size)


@dataclass(repr=False)
class Report:
    log: Log
    sources: Sequence[str]  # the rule files and packs, as they were named
    before: Census
    after: Census
    nodes: Sequence[Node]  # of the result
    seconds: float
    notes: list[str] = field(default_factory=list)
    verification: dict[str, Any] | None = None

    @cached_property
    def fired(self) -> Counter[str]:
        return Counter(map(attrgetter("name"), self.log.firings))

    @property
    def never_fired(self) -> list[str]:
        """Of the user's own rules."""
        return [name for name, rule in self.log.rules.items() if rule and not rule.builtin and name not in self.fired]

    def __str__(self) -> str:
        return summarize(self)
