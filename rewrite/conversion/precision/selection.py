"""The nodes that `--keep-float32` names."""

from collections.abc import Sequence

from rewrite.dialects.onnx.schemas import schema, split_name
from rewrite.errors import InputError
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.rewriting.log import Log
from rewrite.support import wildcards
from rewrite.support.text import suggestion

NAMED = "--keep-float32 names them"


def selected(words: Sequence[str], model: Model, log: Log) -> set[Node]:
    """The nodes with one of these operators or names, and those that rules have put in the place of such nodes."""
    present = [*model.graph.walk()]
    every = [*present, *(node for firing in log.firings for node in firing.removed)]
    found: set[Node] = set()
    for word in words:
        matching = [node for node in present if word in _operators(node)]
        matching = matching or [node for node in every if word in _operators(node) or _has_name(node, word)]
        if not matching and not schema(word):
            known = {name for node in present for name in (*_operators(node), node.label)}
            raise InputError(f"--keep-float32 finds no operator or node named {word}{suggestion(word, known)}")
        found.update(matching)
    for firing in log.firings:
        if not found.isdisjoint(firing.removed):
            found.update(firing.added)
    found.update([inner for node in found for inner in node.inner_nodes()])
    return found.intersection(present)


def _operators(node: Node) -> tuple[str, str]:
    return node.op, split_name(node.op)[1]


def _has_name(node: Node, pattern: str) -> bool:
    return any(wildcards.matches(pattern, name) for name in (node.name, *(v.name for v in node.outputs)) if name)
