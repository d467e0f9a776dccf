"""The call graph of a model's functions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TypeVar

import networkx as nx

from rewrite.errors import InputError

Function = TypeVar("Function", bound=Hashable)


def call_graph(calls: Mapping[Function, Iterable[Function]]) -> nx.MultiDiGraph[Function]:
    """A graph with a vertex for each function and an edge for each call. Callees not in `calls` are left out."""
    graph: nx.MultiDiGraph[Function] = nx.MultiDiGraph()
    graph.add_nodes_from(calls)
    graph.add_edges_from((caller, callee) for caller in calls for callee in calls[caller] if callee in calls)
    return graph


def reachable(graph: nx.MultiDiGraph[Function], called: Collection[Function]) -> set[Function]:
    """These functions, and all that they call in turn."""
    return {function for layer in nx.bfs_layers(graph, list(called)) for function in layer} if called else set()


def callees_first(
    graph: nx.MultiDiGraph[Function], called: Collection[Function], name_of: Callable[[Function], str]
) -> list[Function]:
    """The reachable functions, each after those that it calls. Raises InputError if one calls itself."""
    part = graph.subgraph(reachable(graph, called))
    try:
        return list(nx.topological_sort(part))[::-1]
    except nx.NetworkXUnfeasible:
        raise InputError(f"the function {min(name_of(edge[0]) for edge in nx.find_cycle(part))} calls itself") from None
