"""Inferring the shapes of the values that loops carry."""

from collections.abc import Sequence

from rewrite.dialects.tensorflow.signatures import REPEAT
from rewrite.graph import sizes
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import running_order
from rewrite.graph.sizes import Shape
from rewrite.rewriting.rewriter import Pass


class TypeLoops(Pass):
    """Gives each value that a loop carries the sizes that it starts with, as far as the loop's body keeps them."""

    name = "carried"

    def visit(self, node: Node) -> bool:
        types = self._carried_types(node) if "body" in node.bodies else ()
        changed = [
            (value, dtype, shape) for value, dtype, shape in types if (dtype, shape) != (value.dtype, value.shape)
        ]
        for value, dtype, shape in changed:
            node.stale = True
            self.rewriter.worklist.mark_dirty([*self.editor.retype(value, dtype, shape), node])
        return bool(changed)  # other passes then see the loop after its body

    def _carried_types(self, loop: Node) -> list[tuple[Value, str | None, Shape | None]]:
        """Assume that no shape changes, and then give up what a trip through the body does not confirm."""
        skipped = int(loop.op == REPEAT)  # its count, and its body's step
        body = loop.bodies["body"]
        carried = body.inputs[skipped:]
        initial = loop.reads()[skipped : len(body.inputs)]
        known = [value.shape for value in carried]
        shapes = [_refined(old, first.shape) for old, first in zip(known, initial)]
        # What an assumed size falls back on, if a trip changes it.
        loose = [
            old if old is not None else new and tuple(sizes.unknown() for _ in new) for old, new in zip(known, shapes)
        ]
        while shapes != known:
            assumed = {value: Value(None, first.dtype, shape) for value, first, shape in zip(carried, initial, shapes)}
            after = self._infer(body, assumed)
            confirmed = list(map(_confirmed, shapes, (value.shape for value in after), known, loose))
            if confirmed == shapes:
                break
            shapes = confirmed
        return [
            (value, first.dtype or value.dtype, shape)
            for each in loop.bodies.values()
            for value, first, shape in zip(each.inputs[skipped:], initial, shapes)
        ]

    def _infer(self, body: Graph, inputs: dict[Value, Value]) -> Sequence[Value]:
        """The outputs of a typed copy of the body that has these inputs."""
        cloner = Cloner(inputs)
        for node in running_order(body):
            clone = cloner.node(node)
            if "body" in clone.bodies:
                for value, dtype, shape in self._carried_types(clone):
                    value.dtype, value.shape = dtype, shape
            for each in clone.bodies.values():
                each.sink.inputs = [*self._infer(each, {})]
            self.dialect.refresh(clone)
        return [cloner[value] for value in body.outputs]


def _refined(known: Shape | None, first: Shape | None) -> Shape | None:
    """The first shape of a carried value, with the numbers that are known to hold in every trip."""
    if known is None or first is None or len(known) != len(first):
        return first if known is None else known
    return tuple(old if isinstance(old, int) else new for old, new in zip(known, first))


def _confirmed(assumed: Shape | None, after: Shape | None, known: Shape | None, loose: Shape | None) -> Shape | None:
    """An assumed shape, with the `loose` sizes where a trip changes it, or the `known` one if its rank may change."""
    if assumed is None or after is None or loose is None or len(assumed) != len(after):
        return known
    return tuple(size if size == later else other for size, later, other in zip(assumed, after, loose))
