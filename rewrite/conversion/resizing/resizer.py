"""Makes a model work at its inputs' new shapes, or says which node cannot."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from rewrite.conversion.builder import Builder
from rewrite.conversion.contradictions import first_contradiction, first_misfit
from rewrite.conversion.resizing.batch import Obstacle
from rewrite.conversion.resizing.builder import BatchBuilder
from rewrite.conversion.resizing.changes import Change, find_changes, is_unknown, with_sizes
from rewrite.conversion.resizing.claims import Claim, Runs, SameItems
from rewrite.conversion.resizing.dormant import DormantBodies
from rewrite.conversion.resizing.lengths import STALE_SHAPE, Lengths
from rewrite.conversion.resizing.mixing import require_items_apart
from rewrite.conversion.resizing.planning import (
    FOLD,
    Workbench,
    batch_axes,
    find_obstacle,
    has_leading_batch,
    plan_batch,
)
from rewrite.errors import CheckFailed, Declined, InputError
from rewrite.graph import sizes
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, renumber
from rewrite.graph.sizes import Dim, Shape, Size
from rewrite.graph.tensor import numpy_type
from rewrite.language.evaluate.materialize_sizes import materialize
from rewrite.passes.inline import Inline
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor

NAME = DormantBodies.name  # of all its firings


class Resizer:
    """Create it once the inputs have their new shapes. `old_shapes` has those that they had."""

    def __init__(self, bench: Workbench, old_shapes: Mapping[Value, Shape | None]) -> None:
        self._bench, self._rewriter = bench, bench.rewriter
        self._editor, self._model = bench.rewriter.editor, bench.rewriter.model
        inputs = set(self._model.graph.inputs)
        old_shapes = {value: shape for value, shape in old_shapes.items() if value in inputs}
        self._wanted = {value: value.shape or () for value in old_shapes}
        self._pending = find_changes(old_shapes)  # those whose axes are kept at their old size for now
        self._claims: list[Claim] = []

    def run(self) -> list[Claim]:
        """Return what is left to check in a runtime. Raises CheckFailed."""
        if self._pending:
            self._change_fixed_sizes()
        self._editor.infer_types()
        if self._is_onnx:
            if any(_may_be_miscounted(node) for node in self._model.graph.walk()):
                self._bench.run("onnx/resizing/pools.rules")
            onnx = self._editor.dialects["onnx"]
            DormantBodies(self._rewriter, onnx, onnx).start()
        require_consistent(self._editor, in_bodies=self._is_onnx)  # a runtime checks those too, on loading
        return self._claims

    def _change_fixed_sizes(self) -> None:
        self._rewriter.log.rules[NAME] = None
        self._set_shapes()
        dialect = self._editor.dialects[self._model.format.dialect]
        Inline(self._rewriter, dialect, dialect).start()  # a function's body may hold a size too
        self._editor.infer_types()  # a fault at the old sizes is not the change's
        outcomes = []
        with suppress(InputError):  # without a lowering, only the shapes can be compared
            outcomes = [(each, find_obstacle(self._bench, each)) for each in self._pending if each.may_be_batch]
        batches = [outcome for outcome in outcomes if self._is_batch(*outcome)]
        if lengths := [change for change in self._pending if all(change is not batch for batch, _ in batches)]:
            with _refusing(lengths[0]):
                self._change_lengths(lengths)
        # Repairs come last, as their folding would keep the old size of a change that is still pending.
        for change, obstacle in sorted(batches, key=lambda outcome: outcome[1] is None):
            with _refusing(change):
                if obstacle or not self._is_onnx:
                    self._leave_or_lower(change, obstacle)
                else:
                    self._change_batch(change)

    def _is_batch(self, change: Change, obstacle: Obstacle | None) -> bool:
        """Whether the items along the axis must stay apart, as they do or as a leading axis suggests."""
        if self._gives_rank_alone(change) and (obstacle or not self._is_onnx):
            return False
        if obstacle:
            return change.is_leading and not obstacle.is_on_signal
        # A sequence of one token passes for a batch too, as there is nothing yet for it to be mixed with.
        value, axis = change.axes[0]
        return change.old > 1 or change.is_leading or axis == 0 or not has_leading_batch(self._bench, value)

    def _gives_rank_alone(self, change: Change) -> bool:
        """Whether all sizes of its inputs are `?`. The model may then fail at other sizes, but not mix items up."""
        return all(is_unknown(size) for value, _ in change.axes for size in self._wanted[value])

    # A batch

    def _change_batch(self, change: Change) -> None:
        """Free the batch, and then give it its new size."""
        original, editor = clone_model(self._model), self._editor
        plan = plan_batch(self._bench, change)
        source, axis = max(change.axes, key=lambda pair: bool(pair[0].readers))
        build = BatchBuilder(editor.dialects["onnx"], source, axis, change.old)
        repairs = {}
        for node in editor.infer_types():
            with _building(node):
                repairs[node] = plan.replacements(node, build)
        places = [plan.place(value) for value in self._model.graph.outputs]
        editor.invalidate_shapes()
        for node, results in reversed(repairs.items()):  # a repair reads old values, which must be replaced after it
            if replaced := {old: new for old, new in zip(node.outputs, results) if old.readers}:
                edit = Edit(node, replaced, detached_nodes(results), [node], changes_results=True)
                self._rewriter.commit(NAME, edit)
        self._pending.remove(change)
        suspect = f"{plan.guesses[0]} reads a constant that differs from item to item" if plan.guesses else ""
        self._claims.append(SameItems(change, original, self._freed(change), places, None, suspect))
        if isinstance(change.new, int):
            self._bench.run(FOLD)

    def _leave_or_lower(self, change: Change, obstacle: Obstacle | None) -> None:
        """Change a batch in a graph that seems to take any. One of another format that does not is lowered first."""
        if obstacle and obstacle.mixes_items:
            raise obstacle
        original = clone_model(self._model)
        lower = self._bench.lower if obstacle is None else None
        try:
            self._follow_lengths([change], [(change, sizes.unknown("batch"))], may_repair=lower is None)
            self._set_shapes([(change, change.new if isinstance(change.new, int) else change.old + 1)])
            if found := first_contradiction(self._editor):
                raise Obstacle(*found)
            takes_any = all(value.shape is not None for value in self._model.graph.outputs)
        except Obstacle as another:
            if lower is None:
                raise (obstacle if obstacle and obstacle.is_certain else another) from None
            takes_any = False
        if lower and not takes_any:
            self._pending.append(change)
            self._set_shapes()
            lower()
            self._model.note("The model was lowered before its batch changed, so --verify starts from there.")
            self._change_batch(change)
        else:
            if obstacle:
                self._require_items_apart(change)
            self._claims.append(SameItems(change, original, self._freed(change), (), obstacle))

    def _require_items_apart(self, change: Change) -> None:
        self._set_shapes([(change, sizes.unknown("batch"))])
        with suppress(InputError):  # a lowering may need the batch's size
            copy = self._bench.onnx_copy().rewriter
            require_items_apart(copy.editor, batch_axes(copy.model, change))

    def _freed(self, change: Change) -> Model:
        """A copy of the model in which the changed size is free."""
        self._set_shapes([(change, sizes.unknown("batch"))])
        copy = clone_model(self._model)
        self._set_shapes()
        return copy

    # Other sizes

    def _change_lengths(self, changes: list[Change]) -> None:
        original = clone_model(self._model)
        self._follow_lengths(changes)
        unknown = [(change, change.old) for change in changes if is_unknown(change.new)]
        if len(unknown) == len(changes):
            return
        free = [change for change in changes if sizes.name_of(change.new)]
        failures = []
        for other in _OTHER_SIZES if free else _OTHER_SIZES[:1]:
            self._set_shapes([*unknown, *((change, other(change.old)) for change in free)])
            if (found := first_contradiction(self._editor)) is None:
                self._claims.append(Runs(changes[0], original, clone_model(self._model)))
                self._set_shapes()
                return
            failures.append(found)
        raise Obstacle(*failures[0])

    def _follow_lengths(
        self, changes: list[Change], others: Iterable[tuple[Change, Dim]] = (), may_repair: bool = True
    ) -> None:
        """Carry out the changes, or take their axes to other sizes, and mend the Reshapes on the way."""
        lengths = Lengths(self._editor.infer_types(), self._model.graph.inputs)
        self._pending = [change for change in self._pending if change not in changes]
        self._set_shapes(others)
        for node in renumber(self._model.graph):
            self._editor.refresh(node)
            try:
                if (needed := lengths.needed_shape(node)) is not None:
                    if not may_repair:
                        raise Obstacle(node, STALE_SHAPE)
                    with _building(node):
                        self._retarget(node, needed)
            except Obstacle:
                if not (_is_harmless_reshape(node) and all(map(self._gives_rank_alone, changes))):
                    raise

    def _retarget(self, node: Node, shape: Shape) -> None:
        """Give a Reshape a new target."""
        data, *others = node.reads()
        dialect = self._editor.dialects[node.dialect]
        if others and sum(isinstance(size, Size) for size in shape) <= 1:
            numbers = [-1 if isinstance(size, Size) else size for size in shape]
            target = Value.of(np.array(numbers, numpy_type(others[0].dtype or "int64")))
        elif others and dialect.size_operators:
            sources = [data, *self._model.graph.inputs]
            target = materialize(shape, sources, dialect.size_operators, Builder(dialect))
        else:
            raise Obstacle(node, STALE_SHAPE)
        update = Update([data, target], node.control_inputs)
        self._rewriter.commit(NAME, Edit(node, built=detached_nodes([target]), updated={node: update}))
        self._editor.retype(node.outputs[0], data.dtype, shape)

    def _set_shapes(self, others: Iterable[tuple[Change, Dim]] = ()) -> None:
        """Give the inputs the wanted shapes, but for the pending changes and these other sizes."""
        held = [(change, change.old) for change in self._pending]
        self._editor.set_input_shapes(with_sizes(self._wanted, [*held, *others]))

    @property
    def _is_onnx(self) -> bool:
        return self._model.format.dialect == "onnx"


# A free size must allow one of these besides the old one. A multiple suits strides, and a half suits tables.
_OTHER_SIZES: Sequence[Callable[[int], int]] = (lambda n: 2 * n or 1, lambda n: n // 2 or 3, lambda n: n + 1)


def require_consistent(editor: Editor, in_bodies: bool = False) -> None:
    """Raise CheckFailed if a node cannot run at the sizes that the inputs now have."""
    if found := first_contradiction(editor, in_bodies) or first_misfit(editor, in_bodies):
        raise CheckFailed("the model cannot run with its new inputs: {} {}".format(*found))


def _is_harmless_reshape(node: Node) -> bool:
    """Whether it is a Reshape that either fails at other sizes, or leaves its leading axis open for the batch."""
    shape = node.outputs[0].shape
    return node.op == "Reshape" and shape is not None and sizes.is_static(shape) == sizes.is_static(shape[:1])


def _may_be_miscounted(node: Node) -> bool:
    """Whether it is a pool whose number of windows ONNX's inference and runtimes may not agree on."""
    is_open = node.outputs and not sizes.is_static((node.outputs[0].shape or ())[2:])
    return bool(node.attributes.get("ceil_mode") and is_open)


@contextmanager
def _building(node: Node) -> Iterator[None]:
    try:
        yield
    except Declined as cause:
        raise Obstacle(node, f"cannot be rewritten, as {cause}") from None


@contextmanager
def _refusing(change: Change) -> Iterator[None]:
    try:
        yield
    except (Obstacle, InputError) as obstacle:  # a dialect may object to weights that no longer fit
        raise CheckFailed(f"{change}: {obstacle}") from None
