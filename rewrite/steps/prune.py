from rewrite.engine import Step


class Prune(Step):
    """Removes the nodes whose results nothing reads."""

    name = "prune"

    def start(self) -> None:
        for node in [node for node in self.model.graph.walk() if not node.is_read()]:
            if removed := self.engine.editor.release([node]):
                self.engine.record(self.name, node.label, removed)
