"""The dataflow as a networkx graph, and the copy that users get."""

import networkx as nx
import pytest
from random_graphs import in_a_loop, random_graph
from support import parse

import rewrite
from rewrite.graph.clone import clone_model
from rewrite.graph.invariants import violations

BRANCHING = """(bool c, float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}> {
    [scale] s = Mul(x, w)  twice = Sub(s, s)
    y = If(c) <then_branch = a () => (float[N,2] p) { p = LeakyRelu<alpha=0.5>(twice) },
               else_branch = b () => (float[N,2] q) { q = Neg(x) }> }"""


@pytest.mark.parametrize("seed", range(20))
def test_algorithms_agree_with_the_ir_after_rewriting(seed):
    original = random_graph(seed)[0]
    model = rewrite.load(in_a_loop(original) if seed % 2 else original)
    rewrite.apply(model)
    for each in (model, clone_model(model)):
        assert violations(each) == []
        place = {vertex: n for n, vertex in enumerate(nx.topological_sort(each.flow.digraph))}
        assert all(place[value] < place[node] for node in each.graph.walk() for value in node.reads())
        assert set(each.graph.outputs) <= nx.ancestors(each.flow.digraph, each.graph.sink)


def test_attributes_cannot_corrupt_the_dataflow():
    model = rewrite.load(parse(BRANCHING))
    flow, x = model.flow.digraph, model.graph.inputs[1]
    reader = next(iter(x.readers))
    for data in (flow.nodes[x], flow.nodes[reader], flow.edges[x, reader]):
        with pytest.raises(TypeError):
            data["cost"] = 1
    with pytest.raises(nx.NetworkXError):
        flow.add_edge(reader, x)
    own = flow.copy()
    own.nodes[x]["cost"] = own.edges[x, reader]["cost"] = 1
    assert nx.get_node_attributes(own, "cost") == {x: 1}
    assert violations(model) == []


def test_to_networkx_gives_names_types_and_slots():
    graph = rewrite.load(parse(BRANCHING)).to_networkx()
    assert nx.is_directed_acyclic_graph(graph)
    assert nx.shortest_path(graph, "w", "y") == ["w", "scale", "s", "Sub", "twice", "LeakyRelu", "p", "If", "y"]
    assert graph.nodes["x"] == {
        "kind": "value", "dtype": "float32", "shape": ("N", 2), "constant": False, "input": True, "output": False,
    }  # fmt: skip
    assert graph.nodes["LeakyRelu"] == {"kind": "node", "op": "LeakyRelu", "attributes": {"alpha": 0.5}, "owner": "If"}
    assert graph.nodes["w"]["constant"] and graph.nodes["y"]["output"]
    assert (graph.edges["w", "scale"]["slots"], graph.edges["s", "Sub"]["slots"]) == ([1], [0, 1])


def test_to_networkx_has_inferred_types_once_rules_have_run():
    model = rewrite.load(parse(BRANCHING))
    rewrite.apply(model, "prune")
    assert model.to_networkx().nodes["twice"]["shape"] == ("N", 2)


def test_changing_the_exported_graph_leaves_the_model_alone():
    model = rewrite.load(parse(BRANCHING))
    before, graph = model.to_proto(), model.to_networkx()
    graph.nodes["x"]["cost"] = 1
    graph.nodes["LeakyRelu"]["attributes"]["alpha"] = 2
    graph.remove_node("scale")
    assert nx.get_node_attributes(graph, "cost") == {"x": 1}
    assert model.to_proto() == before
    assert model.to_networkx().nodes["LeakyRelu"]["attributes"] == {"alpha": 0.5}
