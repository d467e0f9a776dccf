"""Making a model work at its inputs' new shapes."""

from functools import partial

from rewrite.conversion.resizing.claims import Claim
from rewrite.conversion.resizing.dormant import DormantBodies
from rewrite.conversion.resizing.planning import Workbench
from rewrite.conversion.resizing.resizer import Resizer, require_consistent
from rewrite.graph.clone import clone_model
from rewrite.options import Options
from rewrite.rewriting.rewriter import Hooks
from rewrite.stages.lowering import rewrite_and_lower
from rewrite.stages.runner import Runner


def resize(runner: Runner) -> list[Claim]:
    """Return what is left to check in a runtime."""
    claims = Resizer(_workbench(runner), runner.editor.old_input_shapes).run()
    runner.engine.reset()
    return claims


def drop_dormant_bodies(runner: Runner) -> None:
    """The bodies of another format can be judged only once they are lowered."""
    DormantBodies(runner.engine.rewriter, runner.onnx, runner.onnx).start()
    require_consistent(runner.editor, in_bodies=True)
    runner.engine.reset()


def _workbench(runner: Runner) -> Workbench:
    def run(name: str) -> None:
        runner.engine.reset()
        runner.run(runner.library(name))

    def onnx_copy() -> Workbench:
        sources = [] if runner.model.format.dialect == "onnx" else runner.rulebook.sources
        options = Options(to="onnx", functions=runner.options.functions, lowerings_only=True)
        copy = Runner(clone_model(runner.model), sources, options, Hooks())
        rewrite_and_lower(copy)
        return _workbench(copy)

    return Workbench(
        runner.engine.rewriter, run, partial(rewrite_and_lower, runner) if runner.lowers else None, onnx_copy
    )
