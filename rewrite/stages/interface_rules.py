"""Firing the rules that change a model's inputs and outputs."""

from collections.abc import Sequence

from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.errors import InputError
from rewrite.language.rule import Rule
from rewrite.stages.fitting import Fitting
from rewrite.stages.runner import Runner


def fire_interface_rules(runner: Runner, fitting: Fitting) -> None:
    phases = (*runner.own_phases, *runner.onnx_phases, *fitting.phases)
    rules = dict.fromkeys(rule for phase in phases for rule in phase.rules if rule.text.interface_side)
    for text in dict.fromkeys(rule.text for rule in rules if rule.name not in runner.options.skip):
        _fire(runner, fitting, [rule for rule in rules if rule.text is text])


def _fire(runner: Runner, fitting: Fitting, rows: Sequence[Rule]) -> None:
    """Fire one rule. The opset is raised ahead of time only if the rule may need that."""
    from rewrite.rewriting.interface_rules import change_interface

    name, onnx, rewriter, log = rows[0].name, runner.onnx, runner.engine.rewriter, runner.engine.log
    declines = dict(log.declines)
    if rows[0].context.source is not onnx and runner.format.dialect == "onnx":
        raise InputError(f"the model was lowered for its new batch, so rule {name} must be under `dialect onnx`")
    if onnx.opset >= OLDEST and (change_interface(rewriter, rows) or log.declines == declines):
        return
    if not runner.lowers and (fitting.versions.working_opset or 0) > onnx.opset:
        log.declines = declines
        fitting.raise_opset()
        runner.model.note(f"The opset was raised for {name}, so --verify does not cover that step.")
        change_interface(rewriter, rows)
