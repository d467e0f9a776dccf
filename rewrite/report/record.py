"""What a run did. Making a report costs little; each of its views is built when it is asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from rewrite import files
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.log import Log
from rewrite.report.summary import summarize
from rewrite.targets import require_target

SUFFIXES = (".json", ".html")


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

    def to_dict(self) -> dict[str, Any]:
        """Everything, as the JSON file holds it."""
        from rewrite.report.document import document

        return document(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .json or an .html file."""
        import json

        from rewrite.report.page import page

        path = Path(path)
        require_target(path, "a report", SUFFIXES)
        text = (page if path.suffix.lower() == ".html" else json.dumps)(self.to_dict())
        with files.replacing(path) as (stream,):
            stream.write(f"{text}\n".encode())

    def __str__(self) -> str:
        return summarize(self)
