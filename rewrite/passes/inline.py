"""Inlining calls, and branches that are the only one that can run."""

from collections.abc import Sequence

from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node
from rewrite.graph.order import running_order
from rewrite.rewriting.rewriter import Pass


class Inline(Pass):
    """Replaces each call by its function's body, and an If by its branch when the other cannot run.

    That is so when the condition is a constant, or when the other branch has sizes that never fit together.
    """

    name = "inline"

    def start(self) -> None:
        self._undecided: dict[Node, None] = {}
        pending = list(self.model.graph.walk())[::-1]
        while pending:
            call = pending.pop()
            results = self.model.format.expand_call(self.model, call) if call.graph else None
            if results and (firing := self.replace(call, dict(zip(call.outputs, results)), may_grow=True)):
                pending += reversed(firing.added)

    def visit(self, node: Node) -> bool:
        if not node.bodies or not node.is_read():
            return False
        branches = [node.bodies[name] for name in self._possible_branches(node)]
        if len(branches) > 1:
            self._undecided[node] = None
            branches = [branch for branch in branches if not self._always_fails(branch)]
        if len(branches) != 1:
            return False
        branch, cloner = branches[0], Cloner()
        clones = cloner.nodes(running_order(branch))
        results = {old: cloner[new] for old, new in zip(node.outputs, branch.outputs)}
        with_effects = [clone for clone in clones if not self.dialect.is_removable(clone)]
        return bool(self.replace(node, results, may_grow=True, also_built=with_effects))

    def finish(self) -> None:
        for node in [node for node in self._undecided if node.graph]:
            self.visit(node)

    def _possible_branches(self, node: Node) -> Sequence[str]:
        return self.dialect.possible_branches(node)

    def _always_fails(self, branch: Graph) -> bool:
        """Such a branch must go: once its sizes are folded, a runtime sees the fault and refuses to load the model."""
        return any(self._never_runs(node) for node in branch.nodes if node.is_read() and not node.stale)

    def _never_runs(self, node: Node) -> bool:
        if node.bodies and (names := self._possible_branches(node)):
            return all(self._always_fails(node.bodies[name]) for name in names)
        return any(constraint.is_violated for constraint in self.dialect.size_constraints(node))
