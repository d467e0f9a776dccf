"""Reading the sizes of a value that has too many axes from the values that it was computed from."""

from collections.abc import Iterator

from rewrite.conversion.builder import Builder
from rewrite.conversion.legalization.remedies import Setback, Step, values_above
from rewrite.conversion.legalization.target import Limits
from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.errors import Declined
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.materialize_sizes import materialize


class ShapeReading:
    """The remedy for a Shape of such a value, which would keep the value's bridges from cancelling."""

    name = "read_sizes_upstream"

    def __init__(self, limits: Limits, dialect: OnnxDialect) -> None:
        self._limits, self._dialect = limits, dialect

    def steps(self, node: Node, explaining: bool) -> Iterator[Step | Setback]:
        if node.op != "Shape" or not self._limits.has_too_many_axes(node.reads()[0]):
            return
        result, build = node.outputs[0], Builder(self._dialect)
        if result.contents is None:
            return
        sources = [value for value in values_above(node) if not self._limits.has_too_many_axes(value)]
        try:
            sizes = materialize(tuple(result.contents.flat), sources, self._dialect.size_operators, build)
        except Declined:
            yield Setback(self.name, "no value with fewer axes has these sizes", needs_sizes=True)
        else:
            yield Step(self.name, {result: sizes}, [node])
