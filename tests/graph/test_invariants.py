"""The checker must notice each kind of damage, or running it after every firing proves nothing."""

import pytest
from support import parse

import rewrite
from rewrite.graph.invariants import violations
from rewrite.graph.nodes import Value

GRAPH = """(bool c, float[2] x) => (float[2] y) { a = Relu(x)  b = Neg(a)
    y = If(c) <then_branch = t () => (float[2] p) { p = Abs(b) },
               else_branch = e () => (float[2] q) { q = Exp(b) }> }"""

DAMAGE = {
    "use list": lambda model, n: n["Neg"].inputs.__setitem__(0, model.graph.inputs[1]),
    "cycle": lambda model, n: model.flow.redirect(model.graph.inputs[1], n["Neg"].outputs[0]),
    "not defined in its scope": lambda model, n: model.flow.rewire(n["Exp"], n["Abs"].outputs),
    "nothing defines": lambda model, n: model.flow.rewire(n["Relu"], [Value("ghost")]),
    "ordered before": lambda model, n: setattr(n["Relu"], "order", 5),
    "graph that holds it": lambda model, n: setattr(n["Abs"], "graph", model.graph),
    "its producer": lambda model, n: setattr(n["Relu"].outputs[0], "producer", n["Neg"]),
    "its owner": lambda model, n: setattr(n["If"].bodies["then_branch"], "owner", n["Neg"]),
    "more than once": lambda model, n: model.graph.inputs.append(n["Relu"].outputs[0]),
    "only one of": lambda model, n: model.graph.nodes.pop(n["Relu"]),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_damage_is_noticed(complaint):
    model = rewrite.load(parse(GRAPH))
    assert violations(model) == []
    DAMAGE[complaint](model, {node.op: node for node in model.graph.walk()})
    assert any(complaint in problem for problem in violations(model))
