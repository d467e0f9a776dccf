"""Compares what a firing replaced with what it built, on random operands, apart from the rest of the model."""

from collections.abc import Collection, Mapping
from typing import Any

from rewrite.graph.model import Model
from rewrite.language.rule import Rule
from rewrite.pipeline import Pipeline
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import BUILT_IN, Verdict
from rewrite.rewriting.rewriter import Hooks
from rewrite.verify.firings.replay import replay
from rewrite.verify.hunt.rule_check import MatchHunter, Objection, nodes_of


def compare_own_values(pipeline: Pipeline, original: Model, indices: Collection[int]) -> dict[int, Objection]:
    """Compare the firings with these indices in the log, and return the objections."""
    objections: dict[int, Objection] = {}
    hunter = MatchHunter(pipeline.rulebook)
    bound: Mapping[str, Any] = {}  # by the rule that is firing

    def note_names(rule: Rule, edit: Edit, names: Mapping[str, Any]) -> Verdict:
        nonlocal bound
        bound = names
        return BUILT_IN

    def compare(index: int, edit: Edit) -> None:
        if index not in indices:
            return
        rule = pipeline.log.firings[index].rule
        if any(node.bodies for node in nodes_of(edit)):
            objections[index] = Objection("it moves whole branches or loops", differs=False)
        elif objection := hunter.objection(rule, edit, bound if rule else {}):
            objections[index] = objection

    if indices:
        replay(pipeline, original, Hooks(check=note_names, on_edit=compare, most_firings=max(indices) + 1))
    return objections
