"""`rewrite diff`."""

import copy
import random

import onnx
import pytest
from onnx import helper
from random_graphs import random_graph
from support import all_nodes, command_line, parse, rewritten

import rewrite

BASE = """(float[N, 2] x, bool c) => (float[N, 2] y) <float[2] w = {1, 2}> {
    a = Mul(x, w)  b = LeakyRelu<alpha=0.1>(a)  d = Sub(b, a)
    y = If(c) <then_branch = t () => (float[N, 2] p) { p = Tanh(d) },
               else_branch = e () => (float[N, 2] q) { q = Neg(d) }>
}"""


def diff(first, second):
    return rewrite.diff(rewrite.load(first), rewrite.load(second))


@pytest.mark.parametrize(
    "old, new, places",
    [
        ("Mul(x, w)", "Mul(w, x)", {}),
        ("alpha=0.1", "alpha=0.2", {"another LeakyRelu": ["b: alpha 0.1 → 0.2"]}),
        ("{1, 2}", "{1, 3}", {"another Mul": ["a: operand 1 [1.0, 2.0] → [1.0, 3.0]"]}),
        ("Sub(b, a)", "Sub(a, b)", {"another operand": ["d: b → a", "d: a → b"]}),
        ("d = Sub(b, a)", "e = Identity(b) d = Sub(e, a)", {"nothing → Identity": ["e"]}),
        ("d = Sub(b, a)", "e = Mul(x, w) d = Sub(b, e)", {"nothing → Mul": ["e"]}),
        ("Tanh(d)", "Erf(d)", {"Tanh → Erf": ["p"]}),
    ],
)
def test_each_change_is_found_where_it_is(old, new, places):
    found = diff(parse(BASE), parse(BASE.replace(old, new)))
    assert (found.places, found.interface, bool(found)) == (places, [], bool(places))


@pytest.mark.parametrize(
    "old, new, sentence",
    [
        ("float[N, 2] x", "float[1, 2] x", "The input x: float32[N, 2] is x: float32[1, 2] in the second."),
        ("bool c", "bool c, int32 more", "Only the second has the input more: int32[]."),
        ("float[N, 2] x, bool c", "bool c, float[N, 2] x", "The inputs are in another order."),
    ],
)
def test_changes_of_the_interface_are_named(old, new, sentence):
    found = diff(parse(BASE), parse(BASE.replace(old, new)))
    assert (found.interface[0], found.places) == (sentence, {})


IF = """y = If(c) <then_branch = t () => (float[2] p) { %s p = Neg(a) },
                  else_branch = e () => (float[2] q) { q = Abs(x) }>"""
RANDOM = "a = RandomUniformLike(x) b = RandomUniformLike(x) d = Sub(a, %s) y = Mul(d, b)"


@pytest.mark.parametrize(
    "first, second, differ",
    [
        ("a = Relu(x) " + IF % "", IF % "a = Relu(x)", True),
        (RANDOM % "a", RANDOM % "b", True),
        ("y, b = acme.Split(x)", "y, b, d = acme.Split(x)", True),
        ("a = Add(v, w) y = Mul(x, a)", "a = Add(w, v) y = Mul(x, a)", False),
    ],
)
def test_graphs_are_the_same_only_if_they_are(first, second, differ):
    frame = "(float[2] x, bool c) => (float[2] y) <float v = {1}, float w = {2}> { %s }"
    assert bool(diff(*(parse(frame % body, more=', "acme" : 1') for body in (first, second)))) == differ


def test_a_sequence_of_another_type_is_named():
    graph = "(seq(%s[2]) x) => (int64 y) { y = SequenceLength(x) }"
    found = diff(parse(graph % "float"), parse(graph % "int32"))
    assert found.interface == ["The input x is another sequence, map or optional in the second."]


def calling(version, op=None):
    """A call of acme.F. With an `op` that is a function at an older opset, which cannot be inlined."""
    model = parse("(float[2] x) => (float[2] y) { y = acme.F(x) }", more=f', "acme" : {version}')
    if op:
        body, opsets = [helper.make_node(op, ["a"], ["b"])], [helper.make_opsetid("", 11)]
        model.functions.append(helper.make_function("acme", "F", ["a"], ["b"], body, opsets))
    return model


def test_an_operator_that_is_defined_differently_is_a_difference():
    assert not diff(calling(1, "Relu"), calling(1, "Relu"))
    for first, second, words in (
        (calling(1), calling(2), "The domain acme has version 1 in the first, and 2 in the second."),
        (calling(1, "Relu"), calling(1, "Neg"), "The function F cannot be inlined, and is written differently"),
    ):
        found = diff(first, second)
        assert found and words in str(found) and "The graphs are the same" not in str(found)


@pytest.mark.parametrize("seed", range(30))
def test_names_and_order_make_no_difference_and_a_rewrite_does(seed):
    model = random_graph(seed)[0]
    other = copy.deepcopy(model)
    inner = {name for node in other.graph.node for name in node.output} - {output.name for output in other.graph.output}
    for names in (names for node in all_nodes(other.graph) for names in (node.input, node.output)):
        names[:] = [f"other/{name}" if name in inner else name for name in names]
    nodes = random.Random(seed).sample(list(other.graph.node), len(other.graph.node))
    other.graph.ClearField("node")
    other.graph.node.extend(nodes)
    assert not (found := diff(model, other)), str(found)
    result, report = rewritten(model)
    assert diff(model, result) or report.before.operators == report.after.operators


def test_the_command_prints_all_three_parts(tmp_path):
    paths = tmp_path / "a é.onnx", tmp_path / "b.onnx"
    for path, text, opset in zip(paths, (BASE, BASE.replace("Tanh", "Erf")), (13, 17)):
        onnx.save(parse(text, opset), path)
    done = command_line("diff", *paths, "--report", tmp_path / "d.html")
    assert done.returncode == 0 and (tmp_path / "d.html").exists()
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[:4] == [
        "first: a é.onnx, onnx at opset 13",
        "second: b.onnx, onnx at opset 17",
        "",
        "The inputs and outputs are the same.",
    ]
    assert "Erf 0 1 +1" in lines
    assert lines[-3:] == ["The graphs share 5 nodes, and differ in 1 place.", "1 Tanh → Erf", "at p"]
