"""Finds the runs of the whole model in which a firing changed its own values."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np

from rewrite.backends.base import CannotRun
from rewrite.graph.clone import Cloner, clone_model, clone_value, counterparts
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.rewriter import Hooks
from rewrite.verify.firings.probes import Observed
from rewrite.verify.firings.replay import rewrite_again
from rewrite.verify.hunt.rule_check import nodes_of
from rewrite.verify.hunt.sides import FragmentPair, NotChecked, Runner
from rewrite.verify.outputs.allowance import Allowance
from rewrite.verify.outputs.baseline import Baseline
from rewrite.verify.outputs.difference import difference
from rewrite.verify.running.executable import Executable


def runs_that_differ(
    original: Executable, baselines: Sequence[Baseline], allowances: Sequence[Allowance], indices: Collection[int]
) -> dict[int, list[Baseline]]:
    """Run both sides of each firing on the operands of each baseline, and list those on which they differ.

    A difference counts only beyond the outputs' allowances, as the outputs would agree in spite of a smaller one.
    A firing is left out if its operands cannot be read from the original.
    """
    pairs, rulebook = _pairs(original, indices), original.pipeline.rulebook
    runner, allowance = Runner(rulebook, rulebook.backend), Allowance.joining(allowances)
    found: dict[int, list[Baseline]] = {index: [] for index in pairs}
    with Observed.like(original, original.model) as observed:
        observed.values = {leaf for pair in pairs.values() for leaf in pair.leaves if not leaf.tensor}
        for baseline in baselines if pairs else ():
            with suppress(CannotRun):
                operands = observed.arrays(baseline.feed)
                for index in (index for index, pair in pairs.items() if _differs(pair, operands, runner, allowance)):
                    found[index].append(baseline)
    return found


def _pairs(original: Executable, indices: Collection[int]) -> dict[int, FragmentPair]:
    """Replay the firings, and copy the sides of each onto constants and the values of the original's main graph."""
    graph, model = original.model.graph, clone_model(original.model)
    origins = {value: own for value, own in counterparts(model, original.model).items() if own.producer in graph.nodes}
    origins.update(zip(model.graph.inputs, graph.inputs))
    pairs = {}

    def record(index: int, edit: Edit) -> None:
        if index in indices and (pair := _pair(edit, origins)):
            pairs[index] = pair
        for old, new in edit.replaced.items():
            if old in origins and new.producer in edit.built:
                origins[new] = origins[old]

    rewrite_again(original.pipeline, model, Hooks(on_edit=record, most_firings=max(indices) + 1))
    return pairs


def _pair(edit: Edit, origins: Mapping[Value, Value]) -> FragmentPair | None:
    """Both sides, with the nodes that compute any operand that has no origin. None if a loop supplies one."""

    def lacks_origin(node: Node) -> bool:
        return any(value.readers and value not in origins for value in node.outputs)

    old, new, own = list(edit.replaced), list(edit.replaced.values()), nodes_of(edit)
    feeding = [value.producer for value in new if value.producer and lacks_origin(value.producer)]
    inside = topological_sort([*own, *feeding], lambda node: node in own or lacks_origin(node))
    pair = FragmentPair.cut(old, new, set(inside))
    if any(node.bodies for node in pair.nodes) or not all(leaf.tensor or leaf in origins for leaf in pair.leaves):
        return None
    cloner = Cloner({leaf: clone_value(leaf) if leaf.tensor else origins[leaf] for leaf in pair.leaves})
    nodes = cloner.nodes(pair.nodes)
    old, new, leaves = ([cloner[value] for value in values] for values in (old, new, pair.leaves))
    return FragmentPair(old, new, nodes, leaves)


def _differs(pair: FragmentPair, operands: Mapping[Value, np.ndarray], runner: Runner, allowance: Allowance) -> bool:
    """Whether the pattern runs on these operands, and the replacement fails or gives something else."""
    if not all(leaf.tensor or leaf in operands for leaf in pair.leaves):
        return False
    constants = {leaf: Value.constant(leaf.tensor) if leaf.tensor else Value.of(operands[leaf]) for leaf in pair.leaves}

    def run(values: Sequence[Value]) -> list[np.ndarray]:
        side = runner.side([copies[value] for value in values])
        return side.run({value: np.asarray(value.tensor.array(), order="C") for value in side.inputs if value.tensor})

    try:
        copies = runner.as_onnx(pair.nodes, constants)
        expected = run(pair.old)
    except (CannotRun, NotChecked):
        return False
    try:
        results = zip(expected, run(pair.new))
    except CannotRun as error:
        return not error.lacks_kernel
    except NotChecked:
        return False
    return any(difference(*both, allowance) for both in results if all(isinstance(r, np.ndarray) for r in both))
