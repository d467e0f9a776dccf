"""Matching a node: its output, its operands and its attributes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any

from rewrite.dialects.base import Dialect, Operator
from rewrite.graph.nodes import Node, Value
from rewrite.language.evaluate.scope import Scope
from rewrite.language.evaluate.values import Axis, describe, plain
from rewrite.language.match.matchers import MATCH, Matches, Pattern, each_in_turn, origin
from rewrite.language.match.sequences import SequenceMatcher
from rewrite.language.syntax import tree as s

NodePattern = Callable[[Node, Scope], Matches]
AttributePattern = tuple[Pattern, Callable[[Node], Any]]  # a pattern, and the getter of its subject


def one_output(call: s.NodeCall, op: str, slot: int, what: str, compile_node: Callable[[], NodePattern]) -> Pattern:
    """A pattern for the value that is output `slot` of a matching node, which is compiled once the operator is met."""
    node_pattern = None

    def match(subject: Any, scope: Scope) -> Iterator[None]:
        nonlocal node_pattern
        node, attempt = subject.producer if type(subject) is Value else None, scope.attempt
        if node is not None and node.op == op and slot < len(node.outputs) and node.outputs[slot] is subject:
            attempt.reached.append(subject)
            node_pattern = node_pattern or compile_node()
            yield from node_pattern(node, scope)
            attempt.reached.pop()
        elif attempt.misses is not None:
            reason = f"{what} is {origin(subject)}, not from {op}"
            if node is not None and node.op == op:
                reason = f"{what} is output {node.outputs.index(subject)} of {op}, not output {slot}"
            attempt.miss(call.callee, reason, scope)

    return match


def all_outputs(call: s.NodeCall, op: str, node_pattern: NodePattern) -> NodePattern:
    """A node pattern that covers all of the node's outputs, as `*Op(...)` does."""

    def match(node: Node, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        if node.op == op:
            mark = attempt.mark()
            attempt.reached += node.outputs
            yield from node_pattern(node, scope)
            attempt.rewind(mark)
        elif attempt.misses is not None:
            attempt.miss(call.callee, f"the values are from {node.op}, not from {op}", scope)

    return match


def closed(
    call: s.NodeCall, dialect: Dialect, operands: NodePattern, attribute_patterns: Sequence[AttributePattern]
) -> NodePattern:
    """Match the operands and attributes of a node whose operator has been checked.

    Every attribute that the call leaves out must be at its default.
    """
    mentioned = frozenset(attribute.name for attribute in call.attributes)

    def match(node: Node, scope: Scope) -> Iterator[None]:
        attempt = scope.attempt
        if node.stale and node.dialect == dialect.name:
            dialect.fill_canonical_form(node)
        if node.graph is not attempt.graph or node.dialect != dialect.name or node.bodies or node.opaque:
            if attempt.misses is not None:
                attempt.miss(call, f"{node} {_why_unmatchable(node, dialect)}", scope)
            return
        attempt.spend()
        attempt.nodes.append(node)
        if not node.nondefault_attributes or call.rest or node.nondefault_attributes.keys() <= mentioned:
            for _ in operands(node, scope):
                yield from (
                    each_in_turn([(p, read(node)) for p, read in attribute_patterns], scope)
                    if attribute_patterns
                    else MATCH
                )
        elif attempt.misses is not None:
            attempt.miss(
                call, _left_out({k: v for k, v in node.nondefault_attributes.items() if k not in mentioned}), scope
            )
        attempt.nodes.pop()

    return match


def _why_unmatchable(node: Node, dialect: Dialect) -> str:
    if node.bodies:
        return "has a body, which a pattern cannot describe"
    if node.opaque:
        return node.opaque
    return "is outside this body" if node.dialect == dialect.name else "is already lowered"


def _left_out(attributes: Mapping[str, Any]) -> str:
    details = " and ".join(f"{name} is {describe(value)}" for name, value in sorted(attributes.items()))
    return f"{details}, and the pattern leaves {'them' if len(attributes) > 1 else 'it'} out"


def attribute_reader(name: str, operator: Operator) -> Callable[[Node], Any]:
    if name == "outputs":
        return lambda node: len(node.outputs)
    if name in operator.axes:
        return lambda node: _as_axes(node.canonical_attributes.get(name), node)
    return lambda node: node.canonical_attributes.get(name)


def _as_axes(axes: Any, node: Node) -> Any:
    return axes if node.axis_rank is None else Axis.of(axes, node.axis_rank)


def in_order(sequence: SequenceMatcher, axis_slots: Collection[int]) -> NodePattern:
    """Match the operands in order. Those in `axis_slots` are compared as axes, so that -1 can mean the last."""
    if not axis_slots:
        return lambda node, scope: sequence(node.canonical_inputs, 0, node.significant_inputs, scope)

    def match(node: Node, scope: Scope) -> Matches:
        values = [
            _as_axes(plain(value), node) if slot in axis_slots and value and value.tensor else value
            for slot, value in enumerate(node.canonical_inputs)
        ]
        return sequence(values, 0, node.significant_inputs, scope)

    return match


def in_any_order(sequence: SequenceMatcher, singles: int, has_splat: bool) -> NodePattern:
    """Match the operands of a commutative operator in every order. `sequence` has its single patterns first."""

    def match(node: Node, scope: Scope) -> Iterator[None]:
        values = node.canonical_inputs
        if len(values) == 2:
            yield from sequence(values, 0, 2, scope)
            if values[0] is not values[1]:
                yield from sequence(values[::-1], 0, 2, scope)
        elif len(values) == singles or (has_splat and len(values) > singles):
            for picks in permutations(range(len(values)), singles):
                scope.attempt.spend(2 * singles + len(values) // 16)
                others = [value for slot, value in enumerate(values) if slot not in picks]
                yield from sequence([values[slot] for slot in picks] + others, 0, len(values), scope)
        else:
            yield from sequence(values, 0, len(values), scope)

    return match
