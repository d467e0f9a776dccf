"""The one record of what the engine did. Every report is a view of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rewrite.graph.nodes import Node, Value
from rewrite.language.rule import Rule


class Verdict(NamedTuple):
    checked: bool
    reason: str = ""  # why not


BUILT_IN = Verdict(False, "built in")


class Firing(NamedTuple):
    """A removed node keeps the inputs that it had. An added node may be rewired later, hence `added_inputs`."""

    name: str
    rule: Rule | None  # None for a step
    place: str
    removed: Sequence[Node]
    added: Sequence[Node]
    added_inputs: Sequence[Sequence[Value | None]]
    replaced: dict[Value, Value]
    verdict: Verdict


class Decline(NamedTuple):
    name: str
    rule: Rule | None
    place: str
    reason: str


@dataclass
class Log:
    firings: list[Firing] = field(default_factory=list)
    declines: dict[tuple[str, Node], Decline] = field(default_factory=dict)  # the latest for each rule and node
    rules: dict[str, Rule | None] = field(default_factory=dict)  # every rule and step that took part
    engine_seconds = 0.0  # of all phases, without loading the rules or the model
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
