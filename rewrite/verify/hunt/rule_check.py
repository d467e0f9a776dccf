"""Checking a user's rule as it fires, by a hunt for inputs on which its two sides differ."""

from collections.abc import Hashable, Mapping
from math import frexp
from typing import Any, NamedTuple

import numpy as np

from rewrite.dialects.intervals import IntervalAnalysis
from rewrite.errors import Declined, WrongRule
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.graph.sizes import Dim, Size
from rewrite.graph.tensor import Tensor, is_float
from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import Verdict
from rewrite.rulebook import Rulebook
from rewrite.verify.hunt.assumptions import assumptions_of
from rewrite.verify.hunt.comparison import StatedAccuracy
from rewrite.verify.hunt.experiment import Claim
from rewrite.verify.hunt.search import Effort, Hunter, Unmet
from rewrite.verify.hunt.sides import FragmentPair, NotChecked


class RuleCheck:
    """Checks each firing of a user's rule. Raises WrongRule."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._matches = MatchHunter(rulebook)

    def __call__(self, rule: Rule, edit: Edit, names: Mapping[str, Any]) -> Verdict:
        if "unchecked" in rule.tags:
            rule.context.target.require_valid(edit.built)
            return Verdict(False, "it is tagged [unchecked]")
        if rule.is_lowering:
            return Verdict(False, "it is a lowering")
        objection = self._matches.objection(rule, edit, names)
        if objection and objection.differs:
            raise WrongRule(_message(rule, edit.root, objection.reason), objection.reason)
        if objection and objection.is_unmet:
            raise Declined(objection.reason)
        return Verdict(False, objection.reason) if objection else Verdict(True)


class Objection(NamedTuple):
    """Why a firing's own values do not show that it is right."""

    reason: str
    differs: bool  # if not, they could not be compared
    is_unmet: bool = False  # whether that is because no input met the assumptions


class MatchHunter:
    """Hunts in full at each new kind of match, and briefly where only the numbers are new."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._hunter, self._intervals = Hunter(rulebook, rulebook.backend), IntervalAnalysis()
        self._kinds: set[Hashable] = set()
        self._objections: dict[Hashable, Objection | None] = {}

    def objection(self, rule: Rule | None, edit: Edit, names: Mapping[str, Any]) -> Objection | None:
        """Compare the two sides of an edit that is not committed yet. That of a pass has no rule."""
        claim = self._claim(rule, edit, names)
        kind = (rule and _row_key(rule), _kind_of(claim))
        match = (kind, _numbers_of(claim))
        if match not in self._objections:
            self._objections[match] = self._hunt(claim, Effort.BRIEF if kind in self._kinds else Effort.FULL)
            if self._objections[match] is None:
                self._kinds.add(kind)
        return self._objections[match]

    def _hunt(self, claim: Claim, effort: Effort) -> Objection | None:
        if handles := [leaf for leaf in claim.intervals if leaf.dtype in ("variant", "resource")]:
            if len(claim.pair.leaves) == 1 and all(node.op == "Identity" for node in claim.pair.nodes):
                return None  # both sides can only be the handle itself
            return Objection(f"{handles[0]} is a handle, for which no input can be drawn", differs=False)
        try:
            found = self._hunter.counterexample(claim, effort)
        except NotChecked as reason:
            return Objection(str(reason), differs=False, is_unmet=isinstance(reason, Unmet))
        return Objection(found, differs=True) if found else None

    def _claim(self, rule: Rule | None, edit: Edit, names: Mapping[str, Any]) -> Claim:
        assumptions = assumptions_of(rule, names) if rule else []
        assumed = [value for assumption in assumptions for value in assumption.values]
        pair = FragmentPair.cut(list(edit.replaced), list(edit.replaced.values()), nodes_of(edit), assumed)
        return Claim(
            pair,
            StatedAccuracy.of(rule) if rule else StatedAccuracy(),
            {leaf: self._intervals.of(leaf) for leaf in pair.leaves if not leaf.tensor},
            assumptions,
            {value: name for name, value in names.items() if isinstance(value, Value)},
        )


def nodes_of(edit: Edit) -> set[Node]:
    """The nodes of both sides of an edit."""
    old, new = list(edit.replaced), list(edit.replaced.values())
    nodes = {*edit.matched, *edit.built}
    if not edit.matched:  # a pass has no pattern; it looks at the node that it replaces, and at one that it reuses
        reused = (value for node in edit.built for value in node.reads())
        nodes.update(value.producer for value in (*old, *new, *reused) if value.producer)
        if all(value.tensor for value in new) and old[0].contents is None:  # folding may have computed a whole chain
            nodes.update(topological_sort(nodes, lambda node: True))
    return nodes


def _message(rule: Rule, node: Node, counterexample: str) -> str:
    text = rule.text
    return (
        f"rule {rule.name} ({text.source.path}:{text.line}) is wrong at {node}: {counterexample}\n{text.quote()}\n"
        "If the model never has such inputs, say what it has: `assume x > 0`. If the rule approximates, say how "
        "closely: [tolerance=1e-2] or [snr=40]. If it changes results on purpose, tag it [unchecked]."
    )


def _row_key(rule: Rule) -> Hashable:
    """A key that stays the same when the rule's file is loaded again, as it is for a report's misses."""
    row = (rule.context.constants[name.name] for loop in rule.text.loops for name in loop.names)
    return rule.text.place, *map(repr, row)


def _numbers_of(claim: Claim) -> Hashable:
    """What tells two claims of one kind apart."""
    settings = (v for node in claim.pair.nodes for v in node.attributes.values() if isinstance(v, float))
    return *settings, *(leaf.tensor.key if leaf.tensor else claim.intervals[leaf] for leaf in claim.pair.leaves)


def _kind_of(claim: Claim) -> Hashable:
    """A key that is equal for claims that differ only in floating-point constants of like magnitudes."""
    _, results, nodes, leaves = claim.pair
    numbers = {value: n for n, value in enumerate([*leaves, *(value for node in nodes for value in node.outputs)])}
    unknowns: dict[Size, str] = {}

    def size_key(size: Dim) -> Hashable:
        return unknowns.setdefault(size, f"{len(unknowns)}:{size}") if isinstance(size, Size) else size

    def leaf_key(leaf: Value) -> Hashable:
        if leaf.tensor:
            return _magnitudes(leaf.tensor) if is_float(leaf.dtype) else leaf.literal_key or (leaf.dtype, leaf.shape)
        low, high, non_finite = claim.intervals[leaf]
        contents = [] if leaf.contents is None else leaf.contents.ravel().tolist()
        sizes = map(size_key, [*(leaf.shape or ()), -1, *contents])
        return leaf.dtype, leaf.shape is None, *sizes, _magnitude(low), _magnitude(high), non_finite

    def node_key(node: Node) -> Hashable:
        settings = [(name, _attribute_key(setting)) for name, setting in node.attributes.items()]
        return node.op, len(node.outputs), *settings, *map(numbers.get, node.inputs)  # type: ignore[arg-type]

    return *map(leaf_key, leaves), *map(node_key, nodes), *map(numbers.get, results)


def _attribute_key(setting: Any) -> Hashable:
    if isinstance(setting, float):
        return _magnitude(setting)
    return setting.key if isinstance(setting, Tensor) else repr(setting)


def _magnitudes(tensor: Tensor) -> Hashable:
    extremes = (tensor.array().min(initial=np.inf), tensor.array().max(initial=-np.inf))
    return tensor.dtype, tensor.shape, *(_magnitude(float(number)) for number in extremes)


def _magnitude(number: float) -> Hashable:
    """The number's sign, and its size to within a factor of 16."""
    return (number > 0, frexp(number)[1] // 4) if number and np.isfinite(number) else str(number)
