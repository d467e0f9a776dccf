"""The one record of what the engine did. Every report is a view of it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.snapshot import Snapshot
from rewrite.language.rule import Rule


class Verdict(NamedTuple):
    """Whether the two sides of a firing were run and compared."""

    checked: bool
    reason: str = ""  # why not


BUILT_IN = Verdict(False, "built in")


class Firing(NamedTuple):
    """One committed edit. An added node may be rewired later, so `added_inputs` has the inputs that it had then."""

    name: str
    rule: Rule | None  # None for a pass
    place: str
    removed: Sequence[Node]
    added: Sequence[Node]
    added_inputs: Sequence[Sequence[Value | None]]
    replaced: Mapping[Value, Value]
    verdict: Verdict
    matched: Collection[Node] = ()  # what a rule's pattern covered. Other removed nodes were only left unread

    @property
    def is_unchecked(self) -> bool:
        """Whether it is of a user's rule whose two sides were not compared as it fired."""
        return self.rule is not None and not self.rule.builtin and not self.verdict.checked


class Decline(NamedTuple):
    """A match, or a pass's plan, that was not committed."""

    name: str
    rule: Rule | None
    place: str
    cause: Declined

    @property
    def reason(self) -> str:
        return str(self.cause)


@dataclass(eq=False, repr=False)
class Log:
    firings: list[Firing] = field(default_factory=list)
    declines: dict[tuple[str, Node], Decline] = field(default_factory=dict)  # the latest for each rule and node
    rules: dict[str, Rule | None] = field(default_factory=dict)  # every rule and pass that took part
    original: Snapshot | None = None  # the graph before the first firing
    engine_seconds = 0.0  # of all phases, without loading the rules or the model
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def enlist(self, name: str, rule: Rule | None) -> None:
        """Note that a rule or a pass takes part. A user's rule keeps its entry against a built-in namesake."""
        known = self.rules.get(name)
        if known is None or known.builtin or (rule and not rule.builtin):
            self.rules[name] = rule
