"""The options that give a model other inputs and outputs."""

from dataclasses import replace

from rewrite.conversion.surgery.request import Surgery
from rewrite.rewriting.interface import Interface
from rewrite.stages.runner import Runner


def set_interface(runner: Runner) -> None:
    """Afterwards the runner's options hold only the part of the surgery that must wait for the lowering."""
    model, editor, format, options = runner.model, runner.editor, runner.format, runner.options
    interface = options.surgery.spelt_out(options.interface, model)
    format.set_interface(editor, interface)
    if interface != Interface():
        editor.invalidate_shapes()
    if keep := options.surgery.names(options.keep, model):
        format.prepare_names(editor, keep)
        editor.keep(format.find(model, keep))
    runner.options = replace(options, surgery=operate(runner))


def operate(runner: Runner) -> Surgery:
    """Carry out the surgery, and return the part of it that must wait."""
    if runner.options.surgery == Surgery():
        return Surgery()
    from rewrite.conversion.surgery import surgeon

    pending = surgeon.operate(runner.editor, runner.options.surgery, runner.onnx)
    runner.engine.reset()
    return pending
