"""Bridges: the conversions between a value that is beyond a target's limits and the one that stands in for it.

A node with too many axes, or of a missing type, is replaced by a legal one between bridges. Those are illegal, but
once the neighbours have theirs too, they meet and cancel. MLIR calls them unrealized conversion casts.
"""

from rewrite.conversion.legalization.remedies import Step
from rewrite.conversion.legalization.target import Limits, values_of
from rewrite.dialects.base import Dialect
from rewrite.dialects.onnx.dialect import cast
from rewrite.graph.nodes import Node, Value


class Bridges:
    """Tells which nodes are bridges, and makes those between types. Rules make the Reshapes between ranks."""

    def __init__(self, limits: Limits, dialect: Dialect) -> None:
        self._limits, self._dialect = limits, dialect
        self._lossless: set[int] = set()  # the serials of Casts from a stand-in. Any other Cast may change a number

    def __contains__(self, node: Node) -> bool:
        limits = self._limits
        if node.op == "Cast":
            return node.serial in self._lossless or self._is_to_stand_in(node)
        if node.op != "Reshape" or any(limits.lacks_type_of(value) or value.shape is None for value in values_of(node)):
            return False
        return any(map(limits.has_too_many_axes, values_of(node)))

    def cast(self, value: Value, dtype: str) -> Value:
        return cast(value, dtype, self._dialect)

    def from_stand_in(self, stand_in: Value, dtype: str) -> Value:
        """The value of this type that `stand_in` stands for."""
        return self.adopt(self.cast(stand_in, dtype))

    def adopt(self, value: Value) -> Value:
        """Take the Cast that gives this value as a bridge, because it is known to lose nothing."""
        assert value.producer and value.producer.op == "Cast"
        self._lossless.add(value.producer.serial)
        return value

    def cancellation(self, node: Node) -> Step | None:
        """If the node casts back what a bridge has cast, the step that bypasses both."""
        earlier = node.reads()[0].producer if node.op == "Cast" and self._is_to_stand_in(node) else None
        if earlier is None or earlier.serial not in self._lossless:
            return None
        return Step("cancel_casts", {node.outputs[0]: earlier.reads()[0]}, [node])

    def _is_to_stand_in(self, node: Node) -> bool:
        (source,), (result,) = node.reads(), node.outputs
        return (
            self._limits.lacks_type_of(source) and result.dtype == self._limits.nearest_type(source.dtype) is not None
        )
