"""The roles of a node's operands. An old opset may have them in other slots than today's operator, or as attributes."""

from collections.abc import Sequence
from typing import Any

from rewrite.graph.nodes import Node
from rewrite.report.notation import literal


def operand_fields(node: Node, names: Sequence[str]) -> dict[str, Any]:
    """A node's `operands` in the report, and any `implied_operands`. `names` are those of today's operator."""
    canonical = node.canonical_inputs
    if canonical is node.inputs or max(len(canonical), len(node.inputs)) > len(names):
        return {"operands": names}
    slots = [
        canonical.index(value) if value and value in canonical and value not in canonical[slot : slot + 1] else slot
        for slot, value in enumerate(node.inputs)
    ]
    implied = {
        names[slot].strip("*?"): literal(value.tensor)
        for slot, value in enumerate(canonical[: node.significant_inputs])
        if value and value.tensor and slot not in slots
    }
    return {"operands": [names[slot] for slot in slots], **({"implied_operands": implied} if implied else {})}
