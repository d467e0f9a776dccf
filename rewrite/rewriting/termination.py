"""Stopping rules that rewrite without end."""

from collections import Counter
from collections.abc import Iterable

from rewrite.errors import CheckFailed
from rewrite.graph.nodes import Node
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import Log
from rewrite.support import limits


class LoopDetector:
    """Counts the firings at each original node.

    Every new node inherits the origin of the root that it replaces, so a run that never ends must fire without end at
    one origin.
    """

    def __init__(self, log: Log, nodes: Iterable[Node]) -> None:
        self._log = log
        self._counts: Counter[int] = Counter()
        self._limit = limits.FIRINGS_IN_ONE_PLACE + 2 * max((len(node.inputs) for node in nodes), default=0)

    def count(self, edit: Edit) -> None:
        """Count a firing. Past the limit, raise CheckFailed with the names of the rules in the loop."""
        origin = edit.root.origin
        self._counts[origin] += 1 + len(edit.built) // 20
        if self._counts[origin] <= self._limit + len(edit.built):
            return
        here = [f for f in self._log.firings if f.rule and any(node.origin == origin for node in f.added)]
        names = list(dict.fromkeys(firing.name for firing in here[len(here) // 2 :]))
        if len(names) > 1:
            cause = f"the rules {', '.join(names)} undo or feed each other"
        else:
            cause = f"the rule {names[0]} matches its own result; tag it [once] if that is meant"
        raise CheckFailed(f"rewriting never ends at {here[0].place}: {cause}")
