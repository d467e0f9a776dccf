import numpy as np

from rewrite.engine import Step
from rewrite.graph.nodes import Node, Value


class TakeBranch(Step):
    """Removes the side of a Switch that a constant rules out, up to the Merges where the two sides meet."""

    name = "switches"

    def visit(self, node: Node) -> bool:
        if node.op != "Switch" or node.after:
            return False
        data, predicate = node.reads()
        if predicate.tensor is None or predicate.tensor.nbytes != 1:
            return False
        side = int(predicate.tensor.array().any())
        dead, merges = _never_arriving(node.outputs[1 - side])
        if any(reader.graph and reader is reader.graph.sink for value in dead for reader in value.readers):
            self.engine.decline(self.name, None, node, "an output lies on the side that is not taken")
            return False
        alive = {merge: [value for value in merge.inputs if value not in dead] for merge in merges}
        if any(merge.after or (len(rest) > 1 and merge.outputs[1].readers) for merge, rest in alive.items()):
            self.engine.decline(self.name, None, node, "a Merge has control edges, or its value_index would change")
            return False

        for merge, rest in alive.items():
            self._shrink(merge, rest)
        doomed = list(dict.fromkeys(value.producer for value in dead if value.producer and value.producer is not node))
        removed = self.engine.editor.release(list(doomed), set(doomed))
        self.engine.record(self.name, node.label, removed)
        if node.graph and not self.engine.replace(self.name, node, {node.outputs[side]: data}):
            self.engine.editor.release([node])
        return True

    def _shrink(self, merge: Node, rest: list[Value | None]) -> None:
        index = Value.of(np.array(merge.inputs.index(rest[0]), np.int32))
        self.model.flow.rewire(merge, rest)
        merge.attributes, merge.source = {}, None
        if len(rest) == 1:
            self.engine.replace(self.name, merge, dict(zip(merge.outputs, (*merge.reads(), index))))


def _never_arriving(first: Value) -> tuple[dict[Value, None], list[Node]]:
    """The values that depend on this one, and the Merges that can do without them."""
    dead, pending, merges = {first: None}, [first], dict[Node, None]()
    while pending:
        for reader in pending.pop().readers:
            if reader.op == "Merge" and not all(value in dead for value in reader.inputs if value):
                merges[reader] = None
                continue
            merges.pop(reader, None)
            fresh = [value for value in reader.outputs if value not in dead]
            dead.update(dict.fromkeys(fresh))
            pending += fresh
    return dead, list(merges)
