"""Which nodes the worklist hands out again after a change."""

from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import renumber
from rewrite.rewriting.worklist import Worklist

DEPTHS = {"Neg": 3}


def chain(length):
    graph, nodes = Graph(), []
    graph.inputs = [value := Value("x")]
    for _ in range(length):
        nodes.append(Node("onnx", "Neg", [value], [value := Value()]))
    graph.fill(nodes, [value])
    return renumber(Model(OnnxFormat.blank(18), graph).graph)


def visited_after(work, *touched):
    work.mark_dirty(touched)
    return [node for node, _ in work.drain()]


def propagated(work):
    work.propagate(DEPTHS)
    return visited_after(work)


def test_a_change_wakes_the_roots_whose_patterns_reach_it():
    work, nodes = Worklist(), chain(5)
    assert visited_after(work, nodes[0]) == nodes[:1]
    assert propagated(work) == nodes[1:3]


def test_a_root_that_was_visited_before_the_change_is_woken():
    work, nodes = Worklist(), chain(3)
    visited_after(work, nodes[2])
    visited_after(work, nodes[0])
    assert propagated(work) == nodes[1:]


def test_a_root_that_was_visited_after_the_change_is_not():
    work, nodes = Worklist(), chain(3)
    visited_after(work, nodes[0], nodes[2])
    assert propagated(work) == nodes[1:2]
