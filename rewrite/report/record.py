"""What a run did: the data that every view of a report is built from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.rewriting.log import Log


class ModelStats(NamedTuple):
    """A model's size and operator counts at one moment."""

    dialect: str
    opset: int | None
    operators: Counter[str]
    constant_bytes: int

    @classmethod
    def of(cls, model: Model) -> "ModelStats":
        constants = [*model.flow.constants(), *model.defaults.values()]
        size = sum(value.tensor.file_bytes for value in constants if value.tensor)
        return cls(model.format.dialect, model.format.opset, model.operator_counts(), size)


def precision_record(dtype: str, kept: Mapping[Node, str]) -> dict[str, Any]:
    """What --precision has left in float32, by reason, the most common first."""
    by_reason = defaultdict(list)
    for node, reason in kept.items():
        by_reason[reason].append({"name": node.label, "op": node.op})
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    return {"type": dtype, "float32": [{"reason": reason, "nodes": nodes} for reason, nodes in groups]}


@dataclass(repr=False)
class RunRecord:
    """The log of a run, with the model's statistics before and after it."""

    log: Log
    sources: Sequence[str]  # the rule files and packs, as they were named
    before: ModelStats
    after: ModelStats
    nodes: Sequence[Node]  # of the result
    seconds: float
    notes: list[str] = field(default_factory=list)
    verification: dict[str, Any] | None = None
    precision: dict[str, Any] | None = None

    @cached_property
    def fired(self) -> Counter[str]:
        return Counter(map(attrgetter("name"), self.log.firings))

    @property
    def never_fired(self) -> list[str]:
        """The names of the user's own rules that did not fire."""
        return [name for name, rule in self.log.rules.items() if rule and not rule.builtin and name not in self.fired]
