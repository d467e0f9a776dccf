"""Compares what a firing replaced with what it built, on random operands, apart from the rest of the model."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from rewrite.dialects.intervals import IntervalAnalysis
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.order import topological_sort
from rewrite.graph.tensor import Tensor
from rewrite.pipeline import Pipeline
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.rewriter import Hooks
from rewrite.verify.hunt.judge import Accuracy
from rewrite.verify.hunt.search import Hunter
from rewrite.verify.hunt.sides import FragmentPair, NotChecked
from rewrite.verify.hunt.trial import Claim
from rewrite.verify.replay import replay


class Objection(NamedTuple):
    """Why a firing's own values do not show that it is right."""

    reason: str
    differs: bool  # if not, they could not be compared


def compare_own_values(pipeline: Pipeline, original: Model, indices: Collection[int]) -> dict[int, Objection]:
    """Compare the firings with these indices in the log, one of each kind, and return the objections."""
    objections: dict[int, Objection] = {}
    by_kind: dict[Hashable, Objection | None] = {}
    hunter, intervals = Hunter(pipeline.rulebook, pipeline.rulebook.backend), IntervalAnalysis()

    def compare(index: int, edit: Edit) -> None:
        if index not in indices:
            return
        firing, pair = pipeline.log.firings[index], _pair(edit)
        if (kind := (firing.name, _kind(pair))) not in by_kind:
            accuracy = Accuracy.of(firing.rule) if firing.rule else Accuracy()
            ranges = {leaf: intervals.of(leaf) for leaf in pair.leaves if not leaf.tensor}
            by_kind[kind] = _objection(hunter, Claim(pair, accuracy, ranges, [], {}))
        if objection := by_kind[kind]:
            objections[index] = objection

    if indices:
        replay(pipeline, original, Hooks(on_edit=compare, most_firings=max(indices) + 1))
    return objections


def _objection(hunter: Hunter, claim: Claim) -> Objection | None:
    if any(node.bodies for node in claim.pair.nodes):
        return Objection("it moves whole branches or loops", differs=False)
    try:
        fault = hunter.counterexample(claim)
    except NotChecked as reason:
        return Objection(str(reason), differs=False)
    return Objection(fault, differs=True) if fault else None


def _pair(edit: Edit) -> FragmentPair:
    old, new = list(edit.replaced), list(edit.replaced.values())
    inside = {*edit.matched, *edit.built}
    if not edit.matched:  # a pass has no pattern; it looks at the node that it replaces, and at one that it reuses
        reused = (value for node in edit.built for value in node.reads())
        inside.update(value.producer for value in (*old, *new, *reused) if value.producer)
        if all(value.tensor for value in new) and old[0].contents is None:  # folding may have computed a whole chain
            inside.update(topological_sort(inside, lambda node: True))
    return FragmentPair.cut(old, new, inside)


def _kind(pair: FragmentPair) -> Hashable:
    """A key that is equal for pairs that differ only in their weights' numbers, as a model's layers do."""
    values = [*pair.leaves, *(value for node in pair.nodes for value in node.outputs)]
    numbers: dict[Value | None, int] = {value: number for number, value in enumerate(values)}
    leaves = [leaf.literal_key or (leaf.dtype, str(leaf.shape), str(leaf.contents)) for leaf in pair.leaves]
    settings = [(k, v.key if isinstance(v, Tensor) else repr(v)) for n in pair.nodes for k, v in n.attributes.items()]
    nodes = [(node.op, len(node.attributes), *map(numbers.get, node.inputs)) for node in pair.nodes]
    return *leaves, *settings, *nodes, *map(numbers.get, pair.new)
