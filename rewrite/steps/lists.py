from rewrite.engine import Step
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.ops.tensorflow.signatures import WHILES


class TypeLists(Step):
    """Before lowering: gives each TensorList the type of the stacked tensor that will stand for it."""

    name = "lists"

    def visit(self, node: Node) -> bool:
        if node.op.startswith("TensorList") and node.outputs[0].dtype == "variant":
            dtype = node.attributes.get("element_dtype")
            if isinstance(dtype, str) and dtype != "variant":
                self._retype(node.outputs[0], dtype)
        elif node.op in WHILES:
            for body in node.bodies.values():
                for first, carried in zip(node.reads(), body.inputs):
                    if carried.dtype == "variant" != first.dtype and first.shape is not None:
                        carried.shape = tuple(sizes.unknown() for _ in first.shape)
                        self._retype(carried, first.dtype)
        return False

    def _retype(self, value: Value, dtype: str | None) -> None:
        value.dtype = dtype
        around = [*filter(None, [value.producer]), *value.readers]
        for node in around:
            node.stale = True
        self.engine.worklist.wake(around)
