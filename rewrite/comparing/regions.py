"""The places where two graphs differ: the unpaired nodes of both, between nodes that they share."""

from collections.abc import Hashable
from typing import NamedTuple

from networkx.utils import UnionFind

from rewrite.comparing.matching import Matching
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value

_MOST_READERS = 4  # a value with more, such as a mask for all layers, does not tie their regions together


class Region(NamedTuple):
    first: list[Node]
    second: list[Node]
    ends: dict[Value, Value]  # what the nodes after it read in either model
    readers: list[Node]  # those nodes, in the first model


def regions(matching: Matching, first: Model, second: Model) -> list[Region]:
    """A value that has the same name in both models ends a region too, which keeps regions small."""
    ours, theirs = ([node for node in side if not matching.is_paired(node)] for side in matching.sides)
    unpaired = {*ours, *theirs}
    named = {value.name: value for node in theirs for value in node.outputs if value.name}
    ends: list[tuple[Value, Value, Node | None]] = [
        (value, named[value.name], None) for node in ours for value in node.outputs if value.name in named
    ]
    cuts = {value for pair in ends for value in pair[:2]}
    cuts.update(value for node in (*ours, *theirs) for value in node.outputs if len(value.readers) > _MOST_READERS)

    def parts_ways(x: Value, y: Value) -> bool:
        """Also where they are computed alike, but one model has a duplicate for that."""
        return not matching.agree(x, y) or x.producer in unpaired or y.producer in unpaired

    for a, b in (*matching.nodes.items(), (first.graph.sink, second.graph.sink)):
        ends += [(x, y, a) for x, y in matching.operand_pairs(a, b) if x and y and parts_ways(x, y)]

    groups: UnionFind[Hashable] = UnionFind()
    for node in unpaired:
        groups.union(node, *unpaired.intersection(value.producer for value in node.reads() if value not in cuts))
        groups.union(node, *unpaired.intersection(node.inner_nodes()))
    for x, y, _ in ends:
        groups.union((x, y), *unpaired.intersection([x.producer, y.producer]))

    found: dict[Hashable, Region] = {}

    def region_of(member: Hashable) -> Region:
        return found.setdefault(groups[member], Region([], [], {}, []))

    for node in ours:
        region_of(node).first.append(node)
    for node in theirs:
        region_of(node).second.append(node)
    for x, y, reader in ends:
        region_of((x, y)).ends[x] = y
        region_of((x, y)).readers.extend([reader] if reader else [])
    return list(found.values())
