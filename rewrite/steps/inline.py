from rewrite import limits
from rewrite.engine import Step
from rewrite.errors import InputError
from rewrite.graph.nodes import Node

_DEEPEST = 100


class Inline(Step):
    """Puts a function's body in place of each call, and the branch taken in place of a choice that is constant."""

    name = "inline"

    def start(self) -> None:
        pending, count = [(node, 0) for node in self.model.graph.walk()][::-1], 0
        while pending:
            call, depth = pending.pop()
            results = self.model.format.expand_call(self.model, call) if call.graph else None
            if results is None or not self.engine.replace(self.name, call, dict(zip(call.outputs, results)), True):
                continue
            added = self.engine.log.firings[-1].added
            added = [*added, *(inner for node in added for body in node.bodies.values() for inner in body.walk())]
            pending += [(node, depth + 1) for node in reversed(added)]
            count += len(added)
            if depth > _DEEPEST or count > limits.INLINED_NODES:
                raise InputError(f"{call.op} calls itself, or functions expand to over {limits.INLINED_NODES:,} nodes")

    def visit(self, node: Node) -> bool:
        taken = self.dialect.branch_taken(node) if node.bodies else None
        if taken is None or node.graph is None or not any(value.readers for value in node.outputs):
            return False
        body = node.bodies[taken]
        for inner in body.nodes:
            inner.graph = node.graph
        node.graph.nodes.update(body.nodes)
        self.engine.worklist.wake(body.nodes)
        body.nodes = {}
        return self.engine.replace(self.name, node, dict(zip(node.outputs, body.outputs)), may_grow=True)
