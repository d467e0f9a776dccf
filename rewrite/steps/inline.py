from rewrite.engine import Step
from rewrite.graph.nodes import Node


class Inline(Step):
    """Puts a function's body in place of each call, and the branch taken in place of a choice that is constant."""

    name = "inline"

    def start(self) -> None:
        pending = list(self.model.graph.walk())[::-1]
        while pending:
            call = pending.pop()
            results = self.model.format.expand_call(self.model, call) if call.graph else None
            if results and self.engine.replace(self.name, call, dict(zip(call.outputs, results)), may_grow=True):
                for node in reversed(self.engine.log.firings[-1].added):
                    pending += [node, *node.inner_nodes()]

    def visit(self, node: Node) -> bool:
        taken = self.dialect.branch_taken(node) if node.bodies else None
        if taken is None or node.graph is None or not node.is_read():
            return False
        body = node.bodies[taken]
        for inner in body.nodes:
            inner.graph = node.graph
        node.graph.nodes.update(body.nodes)
        self.engine.worklist.wake(body.nodes)
        body.nodes = {}
        return self.engine.replace(self.name, node, dict(zip(node.outputs, body.outputs)), may_grow=True)
