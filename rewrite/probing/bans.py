"""What to forbid when a few nodes fail together, though the runtime gets each kind of them right."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from rewrite.dialects.base import Dialect
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.probing.bisection import Culprit
from rewrite.probing.kinds import exact_kind, kind
from rewrite.probing.runtime import Fault
from rewrite.rewriting.edit import plan_replacement
from rewrite.rewriting.rewriter import Rewriter
from rewrite.support import limits

_SEPARATE = "separate_neighbours"  # what the log calls it


@dataclass
class Ban:
    """The constraint against a kind of node that reads certain others or, with none, against one at its exact sizes."""

    op: str
    key: Hashable
    producers: Mapping[int, Hashable]  # the kinds of those others, by operand
    reason: str = field(compare=False)
    separates: bool = False  # whether an Identity between them is the way out, and not a rule

    def objection(self, node: Node) -> str | None:
        if node.op != self.op or self.key != (kind(node) if self.producers else exact_kind(node)):
            return None
        makers = [value and value.producer for value in node.inputs]
        has_company = all((maker := makers[slot]) and kind(maker) == key for slot, key in self.producers.items())
        return self.reason if has_company else None

    def separate(self, rewriter: Rewriter, dialect: Dialect) -> None:
        """Put an Identity before each banned node, so that the runtime does not fuse it with its neighbours."""
        for node in [node for node in rewriter.editor.infer_types() if self.objection(node)]:
            copies = {value: dialect.build(dialect.identity, [value], {}, 1) for value in self._operands(node)}
            clone = Cloner({value: copy.outputs[0] for value, copy in copies.items()}, blank=True).node(node)
            for new in (*copies.values(), clone):
                dialect.refresh(new)
            if edit := plan_replacement(rewriter.model, dialect, node, dict(zip(node.outputs, clone.outputs)), [node]):
                rewriter.log.rules[_SEPARATE] = None
                rewriter.commit(_SEPARATE, edit)

    def _operands(self, node: Node) -> list[Value]:
        return [value for slot in self.producers if (value := node.inputs[slot])]


def possible_bans(culprit: Culprit) -> Iterator[Ban]:
    """The bans that might repair a culprit, the mildest first."""
    suspects = culprit.nodes[::-1][: limits.RUNTIME_SUSPECTS]
    in_company = [ban for node in suspects if (ban := _ban_on(node, culprit.nodes, culprit.fault)).producers]
    yield from (replace(ban, separates=True) for ban in in_company)
    yield from in_company
    yield from (_ban_on(node, (), culprit.fault) for node in suspects)


def _ban_on(node: Node, company: Collection[Node], fault: Fault) -> Ban:
    makers = (value and value.producer for value in node.inputs)
    producers = {slot: kind(maker) for slot, maker in enumerate(makers) if maker and maker in company}
    return Ban(node.op, kind(node) if producers else exact_kind(node), producers, str(fault))
