"""Narrowing a model that fails down to the few nodes that it takes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from rewrite.graph.nodes import Node, Value
from rewrite.probing.excerpt import Case
from rewrite.probing.judge import Judge, NoReference
from rewrite.probing.runtime import Fault
from rewrite.probing.trace import Trace

_FIRST_PREFIX = 4  # nodes


class Culprit(NamedTuple):
    """Nodes of a model, and the same as a case that fails."""

    nodes: Sequence[Node]
    case: Case
    fault: Fault


def smallest_failing(whole: Culprit, trace: Trace, judge: Judge) -> Culprit:
    """Find where the model first goes wrong, and then leave out the earlier nodes that make no difference."""

    def attempt(part: Sequence[Node]) -> Culprit | None:
        with suppress(NoReference):
            case = trace.case(part, _results(part))
            if found := judge.fault(case):
                return Culprit(part, case, found)
        return None

    return _without_bystanders(_shortest_prefix(whole, attempt), attempt)


def _shortest_prefix(whole: Culprit, attempt: Callable[[Sequence[Node]], Culprit | None]) -> Culprit:
    """Short prefixes are tried first: they are quick, and a network that repeats its layers fails in the first."""
    failing: dict[int, Culprit | None] = {len(whole.nodes): whole}

    def fails(length: int) -> bool:
        failing[length] = attempt(whole.nodes[:length])
        return failing[length] is not None

    passing, length = 0, _FIRST_PREFIX
    while length < len(whole.nodes) and not fails(length):
        passing, length = length, 2 * length
    end = min(length, len(whole.nodes))
    return failing[bisect_left(range(end), True, lo=min(passing + 1, end), key=fails)] or whole


def _without_bystanders(culprit: Culprit, attempt: Callable[[Sequence[Node]], Culprit | None]) -> Culprit:
    """Leave out ever shorter runs of nodes, for as long as the symptom stays. The last node always stays."""
    run = len(culprit.nodes) - 1
    while run:
        start = 0
        while start < (last := len(culprit.nodes) - 1):
            smaller = attempt([*culprit.nodes[:start], *culprit.nodes[min(start + run, last) :]])
            if smaller and smaller.fault.symptom == culprit.fault.symptom:
                culprit = smaller
            else:
                start += run
        run = min(run, len(culprit.nodes)) // 2
    return culprit


def _results(nodes: Sequence[Node]) -> list[Value]:
    """The values that the nodes compute for the rest of the model."""
    inside = {part for node in nodes for part in (node, *node.inner_nodes())}
    inside |= {body.sink for part in inside for body in part.bodies.values()}
    return [value for node in nodes for value in node.outputs if not inside.issuperset(value.readers)]
