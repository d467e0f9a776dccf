"""What the user could do to get more out of a run, or should know about its result."""

from collections.abc import Iterator
from dataclasses import replace

from rewrite.conversion.surgery.request import Surgery
from rewrite.errors import OpsetTooOld, RewriteError, TooMuchGrowth
from rewrite.graph.clone import clone_model
from rewrite.pipeline import Pipeline
from rewrite.report.missing_names import missing_names
from rewrite.rewriting.interface import Interface
from rewrite.rewriting.rewriter import Hooks
from rewrite.support.text import counted

_TRIAL_FIRINGS = 8


def advise(pipeline: Pipeline) -> Iterator[str]:
    """The notes for a pipeline that has run."""
    model = pipeline.model
    if unused := sorted(pipeline.rulebook.loader.described - {*map(str, pipeline.options.targets)}):
        yield f"{unused[0]} describes a target, and the model is fitted to it only with --target {unused[0]}."
    elif not pipeline.fitting.legalizer and _has_legalizations(pipeline):
        yield "Rules that are tagged [legalize] are tried only with a target, such as --without OP."
    elif not pipeline.log.rules and not model.notes and not pipeline.fitting.legalizer:
        yield f"None of these rules is for the dialect {model.format.dialect}."
    fired = {firing.name for firing in pipeline.log.firings}
    for name, rule in pipeline.log.rules.items():
        if rule and not rule.builtin and name not in fired:
            yield from missing_names(rule, model, pipeline.log)
    causes = [(node, decline.cause) for (_, node), decline in pipeline.log.declines.items() if node.graph]
    if too_large := {node for node, cause in causes if isinstance(cause, TooMuchGrowth)}:
        yield f"{counted(len(too_large), 'node')} would be rewritten with more room for constants; see --max-growth."
    needs = sorted({(cause.needed, cause.op) for _, cause in causes if isinstance(cause, OpsetTooOld)})
    if needs and not pipeline.fitting.legalizer:
        yield f"--opset {needs[-1][0]} would fuse more ({', '.join(f'{op} needs {opset}' for opset, op in needs)})."
    if any(value.readers for value in model.defaults) and _freezing_helps(pipeline):
        yield (
            f"{counted(len(model.defaults), 'initializer')} can be overridden by a caller, which blocks rules;"
            " --freeze-initializers makes them constants."
        )


def _has_legalizations(pipeline: Pipeline) -> bool:
    phases = (*pipeline.own_phases, *pipeline.onnx_phases)
    return any("legalize" in rule.tags for phase in phases for rule in phase.rules)


def _freezing_helps(done: Pipeline) -> bool:
    """Whether rules would use the overridable weights, found by freezing them in a copy for a few firings."""
    clone = clone_model(done.model)
    weights = set(clone.defaults.values())
    options = replace(
        done.options,
        interface=Interface(freeze_initializers=True),
        surgery=Surgery(),
        opset=None,
        targets=(),
        without=(),
        keep=(),
    )
    try:
        trial = Pipeline(clone, done.rulebook.sources, options, Hooks(most_firings=_TRIAL_FIRINGS))
        trial.prepare()
        trial.rewrite()
    except RewriteError:
        return False
    return any(weights.intersection(node.inputs) for firing in trial.log.firings for node in firing.removed)
