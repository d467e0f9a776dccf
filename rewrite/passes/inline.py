"""Inlining calls, and branches whose condition is a constant."""

from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node
from rewrite.graph.order import running_order
from rewrite.rewriting.rewriter import Pass


class Inline(Pass):
    """Replaces each call by its function's body, and an If with a constant condition by the branch that it takes."""

    name = "inline"

    def start(self) -> None:
        pending = list(self.model.graph.walk())[::-1]
        while pending:
            call = pending.pop()
            results = self.model.format.expand_call(self.model, call) if call.graph else None
            if results and (firing := self.replace(call, dict(zip(call.outputs, results)), may_grow=True)):
                pending += reversed(firing.added)

    def visit(self, node: Node) -> bool:
        taken = self.dialect.branch_taken(node) if node.bodies else None
        if taken is None or not node.is_read():
            return False
        branch, cloner = node.bodies[taken], Cloner()
        clones = cloner.nodes(running_order(branch))
        results = {old: cloner[new] for old, new in zip(node.outputs, branch.outputs)}
        with_effects = [clone for clone in clones if not self.dialect.is_removable(clone)]
        return bool(self.replace(node, results, may_grow=True, also_built=with_effects))
