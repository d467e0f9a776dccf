"""Deciding whether a changed size can be followed as a batch, and readying the graph for that."""

from collections.abc import Callable
from typing import NamedTuple

from rewrite.conversion.resizing.batch import BatchPlan, Obstacle
from rewrite.conversion.resizing.changes import Change, with_sizes
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.rewriter import Rewriter

FOLD = "onnx/resizing/fold.rules"
_TAKE_SHAPES = ("Reshape", "Expand", "ConstantOfShape", "Tile", "Resize", "Split")
_TAKE_POSITIONS = ("Range", "Slice")


class Workbench(NamedTuple):
    """A model with the means to change it."""

    rewriter: Rewriter
    run: Callable[[str], None]  # a rule file of the library, on an ONNX model
    lower: Callable[[], None] | None  # take it to ONNX now, if it is on its way there
    onnx_copy: Callable[[], "Workbench"]  # raises InputError if there is no lowering


def find_obstacle(bench: Workbench, change: Change) -> Obstacle | None:
    """Try to follow a change as a batch. This works on a copy, since it takes folding at the old sizes."""
    copy = bench.onnx_copy()
    try:
        _refuse_arithmetic(copy.rewriter.editor, change)
        plan_batch(copy, change)
    except Obstacle as obstacle:
        return obstacle
    return None


def has_leading_batch(bench: Workbench, like: Value) -> bool:
    """Whether the leading axis of this input, and of the others of its length, may be the model's batch."""
    copy, length = bench.onnx_copy(), (like.shape or ())[0]
    editor, size = copy.rewriter.editor, length if isinstance(length, int) else 2
    shapes = {
        value: shape
        for value in editor.model.graph.inputs
        if (shape := value.shape) and (sizes.name_of(shape[0]) or shape[0]) == (sizes.name_of(length) or length)
    }
    change = Change(size, size, [(value, 0) for value in shapes])
    editor.set_input_shapes(with_sizes(shapes, [(change, size)]))
    try:
        plan_batch(copy, change)
    except Obstacle as obstacle:
        return not obstacle.is_certain
    return True


def plan_batch(bench: Workbench, change: Change) -> BatchPlan:
    """Fold an ONNX model at its present sizes, and follow the batch through it. Raises Obstacle."""
    model = bench.rewriter.model
    axes = batch_axes(model, change)
    reached = model.flow.descendants(value for value in axes if value.readers)
    makers = [value.producer if value in reached else None for value in model.graph.outputs]
    bench.run(FOLD)
    plan = BatchPlan(bench.rewriter.editor.infer_types(), model.graph.inputs, axes, change.old)
    for maker, value in zip(makers, model.graph.outputs):
        if maker and plan.place(value) is None:
            raise Obstacle(maker, "gives an output that is computed from the batch's size", is_certain=False)
    return plan


def batch_axes(model: Model, change: Change) -> dict[Value, int]:
    """Where the change is in the inputs of a model, which may be a copy."""
    names = change.axes_by_name
    return {value: names[value.name] for value in model.graph.inputs if value.name in names}


def _refuse_arithmetic(editor: Editor, change: Change) -> None:
    """Raise Obstacle where the model computes with the size, as a mean does. Folding would keep the old number."""
    nodes = editor.infer_types()
    before = {value: value.contents.tolist() for node in nodes for value in node.outputs if value.contents is not None}
    if not before:
        return
    axes = batch_axes(editor.model, change)
    shapes = {value: value.shape or () for value in axes}
    editor.set_input_shapes(with_sizes(shapes, [(change._replace(axes=[*axes.items()]), sizes.unknown(low=1))]))
    editor.infer_types()
    harmless = (*_TAKE_SHAPES, *(_TAKE_POSITIONS if change.is_leading else ()))
    for value, contents in before.items():
        if value.contents is None or value.contents.tolist() != contents:
            for reader in value.readers:
                if reader.op not in harmless and any(result not in before for result in reader.outputs):
                    raise Obstacle(reader, "computes with the size of the batch", is_certain=False)
    editor.set_input_shapes(shapes)
