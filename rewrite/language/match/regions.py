"""Matching `region(starts)`: all the nodes between some values and the subject, whatever they are."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import reads_with_bodies, topological_sort
from rewrite.language.evaluate.scope import Attempt, Context, Scope
from rewrite.language.match.labels import spelling
from rewrite.language.match.matchers import Pattern, origin
from rewrite.language.syntax import tree as s


class _Region(NamedTuple):
    nodes: list[Node]  # those that depend on a start, upstream ones first
    constant_nodes: list[Node]  # those that feed them from constants alone
    starts: list[Value]
    unlisted: list[Value]  # what else the nodes read that is not computed from constants alone


def region(call: s.Call, starts: Sequence[Pattern], context: Context) -> Pattern:
    """A pattern for a value that is computed from values that match `starts`, and from constants."""

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        attempt.is_nonlocal = attempt.has_region = True
        end = subject.producer if type(subject) is Value else None
        if end is None or end.graph is not attempt.graph:
            if attempt.misses is not None:
                attempt.miss(call, f"the end is {origin(subject)}, not a result of this graph", scope)
            return
        found = _trace(end, starts, scope)
        attempt.passed += 1
        if missing := [tree for tree, p in zip(call.arguments, starts) if not _any_matches(p, found.starts, scope)]:
            start = missing[0]
            name = f'"{spelling(start, context, scope.names)}"' if isinstance(start, s.Label) else start.text
            attempt.refuse(start, f"the region's end is not computed from {name}", scope)
        elif found.unlisted:
            attempt.refuse(call, _not_listed(found.unlisted[0]), scope)
        else:
            mark, may_stay = attempt.mark(), attempt.may_stay
            attempt.nodes += [*reversed(found.nodes), *found.constant_nodes]
            attempt.may_stay = {*may_stay, *found.constant_nodes}
            attempt.reached += [value for node in found.nodes for value in node.outputs]
            yield from assign((), found.starts, scope)
            attempt.rewind(mark)
            attempt.may_stay = may_stay
        attempt.passed -= 1

    def assign(taken: tuple[Value, ...], values: list[Value], scope: Scope) -> Iterator[None]:
        """Every way to match each pattern with a start of its own, such that no start is left over."""
        left = [value for value in values if value not in taken]
        if len(taken) < len(starts):
            for value in left:
                scope.attempt.spend()
                for _ in starts[len(taken)](value, scope):
                    yield from assign((*taken, value), values, scope)
        elif left:
            scope.attempt.refuse(call, _not_listed(left[0]), scope)
        else:
            yield

    return match


def body_readers(node: Node) -> list[Node]:
    """The nodes and the sinks of a node's bodies, which read on its behalf."""
    inner = node.inner_nodes()
    return [*inner, *(body.sink for owner in (node, *inner) for body in owner.bodies.values())]


def _trace(end: Node, patterns: Sequence[Pattern], scope: Scope) -> _Region:
    """Walk upstream from the end. Each path stops at the first value that one of the patterns matches."""
    starts: list[Value] = []
    operands: dict[Node, list[Value]] = {}
    pending, seen = [end], set[Value]()
    while pending:
        if (node := pending.pop()) in operands:
            continue
        operands[node] = _outer_reads(node)
        for value in (value for value in operands[node] if value not in seen):
            seen.add(value)
            scope.attempt.spend()
            if any(_any_matches(pattern, [value], scope) for pattern in patterns):
                starts.append(value)
            elif value.producer and value.producer.graph is end.graph:
                pending.append(value.producer)

    found, inside, constant = _Region([], [], starts, []), set(starts), {value for value in seen if value.tensor}
    for node in topological_sort(reversed(operands), operands.__contains__):
        if not inside.isdisjoint(operands[node]):
            found.nodes.append(node)
            inside.update(node.outputs)
        elif constant.issuperset(operands[node]):
            found.constant_nodes.append(node)
            constant.update(node.outputs)
    known = inside | constant
    found.unlisted.extend(value for node in found.nodes for value in operands[node] if value not in known)
    return found


def _outer_reads(node: Node) -> list[Value]:
    """What a node reads, with what its bodies read from outside them."""
    if not node.bodies:
        return node.reads()
    inner = node.inner_nodes()
    own = {value for part in inner for value in part.outputs}
    own.update(value for owner in (node, *inner) for body in owner.bodies.values() for value in body.inputs)
    return [value for value in reads_with_bodies(node) if value not in own]


def _any_matches(pattern: Pattern, values: Sequence[Value], scope: Scope) -> bool:
    """Whether the pattern matches one of the values. This binds nothing and records no miss."""
    attempt = Attempt(scope.attempt.graph, scope.attempt.spill)
    attempt.steps = scope.attempt.steps
    is_found = any(True for value in values for _ in pattern(value, Scope(attempt, dict(scope.names))))
    scope.attempt.steps = attempt.steps
    return is_found


def _not_listed(value: Value) -> str:
    return f"the region also reads {value}, which is not among its starts"
