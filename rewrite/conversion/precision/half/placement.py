"""Choosing the type of each node that could have either, so that few Casts are needed. This is a minimum cut."""

from collections.abc import Collection, Sequence

import networkx as nx
from networkx.utils import UnionFind

from rewrite.conversion.precision.half.ends import after_last_product
from rewrite.conversion.precision.half.operators import NORMALIZATIONS, floats
from rewrite.graph.nodes import Node, Value

# Costs. A Cast is worth leaving some light nodes in float32, but not a large weight.
_CAST, _NODE, _BYTES_PER_UNIT = 8, 1, 4096
_HALF, _SINGLE = "half", "single"


def place(nodes: Sequence[Node], halves: Collection[Node], free: Collection[Node]) -> set[Node]:
    """The free nodes that are to have half precision. The others have it if they are among `halves`."""

    def end(node: Node | None) -> Node | str:
        return node if node and node in free else _HALF if node in halves else _SINGLE

    # A value needs one Cast if its producer and its readers are not all of one type.
    nets: dict[Value, list[Node | str]] = {}
    regions: UnionFind[Node] = UnionFind(node for node in nodes if node in free)
    for value in (value for node in nodes if node in free for value in (*floats(node), *node.outputs)):
        if value.dtype == "float32" and not value.tensor and value not in nets:
            readers = (reader for reader in value.readers if value in floats(reader))
            nets[value] = ends = list(dict.fromkeys(map(end, (value.producer, *readers))))
            regions.union(*(each for each in ends if isinstance(each, Node)))

    # Products divide a model into small regions, which are cut one by one.
    networks: dict[Node, nx.DiGraph] = {}
    last = after_last_product(nodes)
    for node in (node for node in nodes if node in free):
        if (region := regions[node]) not in networks:
            networks[region] = nx.empty_graph([_HALF, _SINGLE], nx.DiGraph)
        weights = sum(value.tensor.nbytes for value in floats(node) if value.tensor) // _BYTES_PER_UNIT
        if node in last:
            networks[region].add_edge(node, _SINGLE, capacity=_NODE)
        leaning = 0 if node in last or node.op in NORMALIZATIONS else _NODE
        networks[region].add_edge(_HALF, node, capacity=leaning + weights)
    for value, ends in nets.items():
        if not (_HALF in ends and _SINGLE in ends):
            _add_net(networks[regions[next(each for each in ends if isinstance(each, Node))]], value, ends)
    cuts = (nx.minimum_cut(each, _HALF, _SINGLE, flow_func=nx.flow.boykov_kolmogorov) for each in networks.values())
    return {node for _, (side, _) in cuts for node in side if isinstance(node, Node)}


def _add_net(network: nx.DiGraph, value: Value, ends: list[Node | str]) -> None:
    """Make it cost one Cast to part the ends, however many there are. An edge without a capacity cannot be cut."""
    network.add_edge((value, "in"), (value, "out"), capacity=_CAST)
    network.add_edges_from(edge for each in ends for edge in ((each, (value, "in")), ((value, "out"), each)))
