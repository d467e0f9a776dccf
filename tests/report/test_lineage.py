"""What the report says became of each node is true."""

import onnx
import pytest
from random_graphs import random_graph
from support import assert_close, parse, rewritten, run


def computed(model, names, feed):
    """The arrays of these top-level values."""
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    del probe.graph.output[:], probe.graph.value_info[:]
    for index, name in enumerate(names):
        probe.graph.node.add(op_type="Identity", input=[name], output=[f"probe{index}"])
        probe.graph.output.add(name=f"probe{index}")
    return run(probe, feed) if names else []


def top_level_names(model):
    graph = model.graph
    return {
        *(name for node in graph.node for name in node.output),
        *(v.name for v in (*graph.input, *graph.initializer)),
    }


@pytest.mark.parametrize("seed", range(40))
def test_a_stand_in_is_in_the_result_and_has_the_same_numbers(seed):
    model, feeds = random_graph(seed)
    result, report = rewritten(model)
    data = report.to_dict()
    nodes, values = data["nodes"], data["values"]
    left = {use["node"] for use in data["result"]}
    alive = {value for use in data["result"] for value in (*use["inputs"], *nodes[use["node"]]["outputs"])}
    originals = [nodes[use["node"]] for use in data["original"]]
    assert all(("fate" in nodes[use["node"]]) != (use["node"] in left) for use in data["original"])
    pairs = [
        (values[v], values[v]["stand_in"]) for node in originals for v in node["outputs"] if "stand_in" in values[v]
    ]
    assert all(new in alive or new in data["after"]["outputs"] for _, new in pairs)
    before, after = top_level_names(model), top_level_names(result)
    names = [
        (old["name"], values[new]["name"])
        for old, new in pairs
        if old["name"] in before and values[new]["name"] in after
    ]
    expected = computed(model, [old for old, _ in names], feeds[0])
    assert_close(expected, computed(result, [new for _, new in names], feeds[0]), tolerance=2e-3)


def histories(graph):
    """For each original node: each step of its fate, and the stand-in of its result."""
    data = rewritten(parse(graph))[1].to_dict()
    found = {}
    for use in data["original"]:
        node, steps = data["nodes"][use["node"]], []
        name, stand_in = node["name"], data["values"][node["outputs"][0]].get("stand_in")
        while node and "fate" in node:
            steps.append(node["fate"]["how"])
            node = data["nodes"][node["fate"]["node"]] if steps[-1] == "rebuilt" else None
        found[name] = steps, None if stand_in is None else data["values"][stand_in]["name"]
    return found


def test_a_target_that_is_left_unread_has_no_stand_in():
    graph = (
        "(float[N, 4] x) => (float[N, 4] y) { a = Relu(x) target = Shape(x) same = Reshape(a, target) y = Tanh(same) }"
    )
    found = histories(graph)
    assert (found["same"], found["target"]) == ((["replaced"], "a"), (["unread"], None))


def test_a_transpose_that_passes_a_relu_does_not_become_it():
    found = histories("""(float[2, 3] x) => (float[2, 3] y) {
        there = Transpose<perm=[1, 0]>(x) active = Relu(there) back = Transpose<perm=[1, 0]>(active) y = Softmax(back)
    }""")
    assert found["there"] == (["rebuilt", "absorbed"], None)
    assert found["active"] == (["rebuilt"], None)
    assert found["back"][0] == ["replaced"] and found["back"][1] is not None


def test_the_nodes_of_an_inlined_branch_live_on():
    found = histories("""(float[2] x) => (float[2] y) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[2] p) { a = Tanh(x) p = Tanh(a) },
                   else_branch = e () => (float[2] q) { q = Tanh(x) }>
    }""")
    assert [found[name][0] for name in "apq"] == [["rebuilt"], ["rebuilt"], ["unread"]]
