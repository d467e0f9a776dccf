"""Keeping the clean-up after legalization from making a node illegal."""

from rewrite.conversion.legalization.bridges import Bridges
from rewrite.conversion.legalization.target import Target
from rewrite.dialects.base import Dialect
from rewrite.errors import Declined
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node
from rewrite.rewriting.edit import Edit


def require_no_harm(edit: Edit, target: Target, dialect: Dialect, bridges: Bridges) -> None:
    """Raise Declined if the edit builds an illegal node, or makes one of a node that reads its results."""
    for node in edit.built:
        is_merging_bridges = node in bridges and edit.root in bridges
        if not is_merging_bridges and (reason := _objection(node, target, dialect)):
            raise Declined(f"its {node.op} would be illegal: {reason}")
    for reader in dict.fromkeys(reader for old in edit.replaced for reader in old.readers):
        if reader.outputs and not reader.bodies:
            changed = Cloner(edit.replaced).node(reader)
            if (reason := _objection(changed, target, dialect)) and not _objection(reader, target, dialect):
                raise Declined(f"{reader} would be illegal: {reason}")


def _objection(node: Node, target: Target, dialect: Dialect) -> str | None:
    if node.stale:
        dialect.fill_canonical_form(node)
    return target.objection(node)
