"""Tracks how deeply each value is nested in the conditions and loops of TensorFlow 1.

Inside those a node runs only if its inputs are live, so an input is a control dependency as well as data.
"""

from rewrite.graph.nodes import Node, Value


class Nesting(dict[Value, int]):
    """The nesting depth of each value that is not at the top level."""

    def record(self, node: Node) -> bool:
        """Record the depth of a node's outputs, and return whether it changed. Call it on nodes in running order."""
        if not self and node.op not in ("Switch", "Enter"):
            return False
        depth = max((self.get(value, 0) for value in node.reads()), default=0)
        if node.op in ("Switch", "Enter"):
            depth += 1
        elif node.op == "Exit":
            depth = self.get(node.reads()[0], 0) - 2  # the loop's Enter and its Switch
        elif node.op == "Merge" and None not in node.inputs:  # a loop's Merge lacks its back edge
            depth -= 1
        changed = self.get(node.outputs[0], 0) != max(depth, 0)
        for value in node.outputs:
            if depth > 0:
                self[value] = depth
            else:
                self.pop(value, None)
        return changed
