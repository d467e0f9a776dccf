"""Typing TensorLists on the way to ONNX."""

from rewrite.dialects.tensorflow.signatures import WHILES
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.rewriting.rewriter import Pass


class TypeLists(Pass):
    """Gives each TensorList, before lowering, the type of the stacked tensor that will stand for it."""

    name = "lists"

    def visit(self, node: Node) -> bool:
        if node.op.startswith("TensorList") and node.outputs[0].dtype == "variant":
            dtype = node.attributes.get("element_dtype")
            if isinstance(dtype, str) and dtype != "variant":
                self._retype(node.outputs[0], dtype, node.outputs[0].shape)
        elif node.op in WHILES:
            for body in node.bodies.values():
                for first, carried in zip(node.reads(), body.inputs):
                    if carried.dtype == "variant" and first.dtype != "variant" and first.shape is not None:
                        self._retype(carried, first.dtype, tuple(sizes.unknown() for _ in first.shape))
        return False

    def _retype(self, value: Value, dtype: str | None, shape: sizes.Shape | None) -> None:
        self.rewriter.worklist.mark_dirty(self.editor.retype(value, dtype, shape))
