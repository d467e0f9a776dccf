"""Dead code elimination."""

from rewrite.rewriting.edit import Edit
from rewrite.rewriting.rewriter import Pass


class Prune(Pass):
    """Removes the nodes whose results nothing reads."""

    name = "prune"

    def start(self) -> None:
        for node in [node for node in self.model.graph.walk() if not node.is_read()]:
            if self.editor.is_dead(node):
                self.commit(Edit(node, deleted=[node]))
