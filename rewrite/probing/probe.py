"""A runtime as a target: a node is illegal if the runtime fails on it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from rewrite.graph.nodes import Node
from rewrite.probing.judge import Judge, NoReference
from rewrite.probing.kinds import kind
from rewrite.probing.runtime import Fault
from rewrite.probing.trace import Trace


@dataclass
class Probe:
    """The constraint that the runtime gets a node right by itself. It is asked once for each kind of node."""

    trace: Trace
    judge: Judge
    answers: dict[Hashable, Fault | None]  # by kind
    on_question: Callable[[Node], None]
    _unanswerable: dict[Node, str] = field(default_factory=dict)

    def objection(self, node: Node) -> str | None:
        key = kind(node)
        if key not in self.answers and node not in self._unanswerable:
            self.on_question(node)
            try:
                outputs = [value for value in node.outputs if not value.is_omitted]
                self.answers[key] = self.judge.fault(self.trace.case([node], outputs))
            except NoReference as reason:
                self._unanswerable[node] = str(reason)
        if key in self.answers:
            return str(fault) if (fault := self.answers[key]) else None
        # The whole model will vouch for a node that it has, but nothing does for a new one.
        return None if node.graph else self._unanswerable[node]
