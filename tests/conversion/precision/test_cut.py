import random

import networkx as nx

from rewrite.conversion.precision.half.cut import Network


def test_the_cut_is_the_one_that_networkx_finds():
    for seed in range(100):
        draw, network, graph = random.Random(seed), Network(), nx.empty_graph(["source", "sink"], nx.DiGraph)
        for vertex in range(12):
            network.supply[vertex] = supply = draw.randint(-8, 8)
            graph.add_edge(*(("source", vertex) if supply > 0 else (vertex, "sink")), capacity=abs(supply))
        for tail, head in nx.gnm_random_graph(12, 24, seed, directed=True).edges:
            network.connect(tail, head, capacity := draw.choice([1, 3, 8, 1000]))
            graph.add_edge(tail, head, capacity=capacity)
        assert network.sink_side() == nx.minimum_cut(graph, "source", "sink")[1][1] - {"sink"}
