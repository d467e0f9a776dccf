"""Taking a model of another format to ONNX."""

from rewrite.conversion.contradictions import first_contradiction, first_misfit
from rewrite.conversion.finalize import finalize_lowering
from rewrite.conversion.kernels import FitKernels, missing_kernels
from rewrite.errors import InputError
from rewrite.language.load import Phase
from rewrite.stages.runner import Runner
from rewrite.stages.surgery import operate


def rewrite_and_lower(runner: Runner) -> None:
    """Run the rules of the model's own dialect and lower it, unless a new batch has needed that already."""
    if runner.model.format.dialect == "onnx":
        return
    rulebook, own, budget = runner.rulebook, runner.rulebook.own, runner.editor.budget
    runner.run(runner.own_phases, own)
    runner.format.prepare_lowering(runner.editor)
    runner.engine.reset()
    runner.run(rulebook.preparation(), own)
    remaining = budget.remaining
    runner.run(rulebook.lowering, own, runner.onnx)
    budget.remaining = remaining  # what lowerings add does not count
    finalize_lowering(runner.editor, runner.onnx.opset, rulebook.lowering_rules, runner.engine.log)
    runner.onnx.widens = False  # ONNX's own rules count on being declined for a type
    operate(runner)
    _tidy(runner)


def fit_kernels(runner: Runner) -> None:
    """Avoid the types that ONNX Runtime lacks. This follows the rules, as any of them may build such a node."""
    if any(missing_kernels(node, runner.onnx) for node in runner.editor.infer_types()):
        _tidy(runner)
        runner.engine.run(Phase([FitKernels.name]), runner.onnx, runner.onnx)
        _tidy(runner)


def require_runnable(runner: Runner) -> None:
    """Raise InputError if the lowered model cannot run, as when a layer of the original does not suit its operands."""
    if not runner.model.graph.outputs:
        raise InputError("the model has no output; name one with --outputs")
    if found := first_contradiction(runner.editor) or first_misfit(runner.editor):
        raise InputError("the model cannot run: {} {}".format(*found))


def _tidy(runner: Runner) -> None:
    runner.run(runner.rulebook.load("lower", runner.onnx, runner.onnx))
