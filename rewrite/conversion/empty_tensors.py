"""Lets the Reshapes that rules have built take an empty tensor, at an opset without `allowzero`."""

from collections.abc import Callable, Collection

from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.engine import Engine
from rewrite.errors import Declined
from rewrite.graph.nodes import Node
from rewrite.language.load import Phase
from rewrite.rewriting.edit import Edit

EMPTY_TENSOR_RULES = "onnx/legalize/empty_tensors.rules"
_ALLOWZERO_OPSET = 14

LoadRules = Callable[[str], list[Phase]]  # from a file of the library


def allow_empty_tensors(engine: Engine, dialect: OnnxDialect, load: LoadRules, given: Collection[Node]) -> None:
    """Those `given` stay as they are. So does one whose edit the rewriter's present vet declines."""
    if dialect.opset >= _ALLOWZERO_OPSET:
        return
    built = {node for node in engine.model.graph.walk() if node.op == "Reshape" and node not in given}
    if all(node.reads()[1].tensor for node in built):
        return
    outer_vet = engine.rewriter.vet

    def vet(edit: Edit) -> None:
        if edit.root not in built:
            raise Declined("the model came with it")
        outer_vet(edit)

    with engine.rewriter.vetting(vet):
        for phase in load(EMPTY_TENSOR_RULES):
            engine.run(phase, dialect, dialect)
