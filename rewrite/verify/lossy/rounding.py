"""Running a model as hardware with 16-bit floats would.

ONNX Runtime's CPU provider computes such nodes in float32 and skips the rounding between them, which hides overflow.
"""

from rewrite.conversion.precision.half.operators import SHAPE_READERS
from rewrite.conversion.precision.half.retyping import changed_slots, retyped
from rewrite.dialects.onnx.dialect import OnnxDialect, cast
from rewrite.errors import Declined
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.options import HALF_PRECISIONS
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor
from rewrite.verify.running.executable import Executable


class Rounded(Executable):
    """Computes each half-precision node in float32, and rounds each of its results."""

    def _instrument(self, editor: Editor) -> None:
        dialect = editor.dialects["onnx"]
        assert isinstance(dialect, OnnxDialect)
        self._editor, self._dialect = editor, dialect
        self._singles: dict[tuple[Value, Graph | None], Value] = {}
        for node in editor.infer_types():
            types = {value.dtype for value in (*node.reads(), *node.outputs)}
            for dtype in HALF_PRECISIONS:
                if dtype in types and node.graph and node.op not in SHAPE_READERS:
                    self._widen(node, dtype)
        self._widen_boundary()

    def _widen(self, node: Node, dtype: str) -> None:
        try:
            inputs, outputs = changed_slots(node, dtype, "float32", self._dialect.opset)
        except Declined:
            return
        copy = retyped(node, {slot: self._single(node.inputs[slot], node.graph) for slot in inputs}, outputs, "float32")
        self._dialect.fill_canonical_form(copy)
        results = [cast(v, dtype, self._dialect) if slot in outputs else v for slot, v in enumerate(copy.outputs)]
        if replaced := {old: new for old, new in zip(node.outputs, results) if old.readers}:
            self._editor.commit(Edit(node, replaced, detached_nodes(replaced.values())))

    def _single(self, half: Value | None, graph: Graph | None) -> Value:
        """The value in float32. The runtime would drop a pair of Casts, so an Identity stands between them."""
        assert half
        if (half, graph) not in self._singles:
            barrier = self._dialect.build("Identity", [half], {}, 1)
            self._dialect.refresh(barrier)
            self._singles[half, graph] = cast(half if half.tensor else barrier.outputs[0], "float32", self._dialect)
        return self._singles[half, graph]

    def _widen_boundary(self) -> None:
        """The runtime takes and gives no arrays of bfloat16."""
        editor, graph = self._editor, self._editor.model.graph
        singles = {old: Value(old.name, "float32", old.shape) for old in graph.inputs if old.dtype == "bfloat16"}
        inputs = {old: cast(new, "bfloat16", self._dialect) for old, new in singles.items()}
        editor.set_inputs([singles.get(value, value) for value in graph.inputs])
        editor.rename(dict.fromkeys(singles))
        editor.commit(Edit(graph.sink, inputs, detached_nodes(inputs.values())))
        outputs = [self._single(value, graph) if value.dtype == "bfloat16" else value for value in graph.outputs]
        editor.commit(Edit(graph.sink, built=detached_nodes(outputs), updated={graph.sink: Update(outputs)}))
