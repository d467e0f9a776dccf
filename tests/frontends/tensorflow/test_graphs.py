"""What survives a round trip, and how a user's rules and options meet a GraphDef."""

from pathlib import Path

import numpy as np
import pytest
from graphdef_text import constant, node, placeholder
from support import op_counts, run, write_rules

import rewrite
from rewrite.errors import CheckFailed, InputError

CASES = Path(__file__).with_name("cases")
X = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
              attr { key: "shape" value { shape { dim { size: 2 } } } } }"""
T = 'attr { key: "T" value { type: DT_FLOAT } }'


def case(name):
    return rewrite.load(CASES / name / "model.pb")


def from_text(folder, text):
    (folder / "in.pbtxt").write_text(X + text)
    return rewrite.load(folder / "in.pbtxt")


def nodes_of(model):
    return {node.name: node for node in model.to_proto().node}


@pytest.mark.parametrize("name", ["tf1_while", "custom_op", "cond_const_branches", "tf2_partitioned_call"])
def test_a_round_trip_changes_no_node(name):
    model = case(name)
    original, written = model.format.header, model.to_proto()
    assert written.library == original.library
    assert {node.name: node for node in written.node} == {node.name: node for node in original.node}


def test_a_one_line_rule(tmp_path):
    rules = write_rules(tmp_path, "BiasAdd(x,b) => Add(x,b)")
    last, first = case("biasadd_nhwc"), case("biasadd_nchw_c_eq_w")
    for model in (last, first):
        rewrite.apply(model, rules)
    assert nodes_of(last)["y"].op == "Add"
    assert nodes_of(first)["y"].op == "BiasAdd"


def test_a_wrong_rule_is_caught(tmp_path):
    with pytest.raises(CheckFailed, match="is wrong at BiasAdd"):
        rewrite.apply(case("biasadd_nhwc"), write_rules(tmp_path, "BiasAdd(x,b) => Sub(x,b)"))


def test_a_user_supplies_a_lowering(tmp_path):
    text = 'dialect tf to onnx\nop AcmeGate(x, flavour="")\nrule gate: *AcmeGate(x, flavour=_) => Relu(x), Neg(x)'
    model = case("custom_op")
    rewrite.apply(model, write_rules(tmp_path, text), to="onnx")
    assert op_counts(model.to_proto())["Conv"] == 2


def test_a_declared_operator_is_written_with_its_type(tmp_path):
    model = from_text(tmp_path, f'node {{ name: "y" op: "Relu" input: "x" {T} }}')
    rewrite.apply(model, write_rules(tmp_path, "op Gate(x, gain=1.0) -> like(x)\nRelu(x) => Gate(x, gain=2.0)"))
    gate = nodes_of(model)["y"]
    assert (gate.op, gate.attr["gain"].f, gate.attr["T"].type) == ("Gate", 2.0, 1)


def test_a_constant_that_a_rule_adds_to_a_loop_is_tied_to_it(tmp_path):
    model = case("tf1_while")
    rewrite.apply(model, write_rules(tmp_path, "rule shift [once]: Less(a, b) => Less(Sub(a, 0), b)"))
    nodes = nodes_of(model)
    (shift,) = (node for node in nodes.values() if node.op == "Sub" and "Less" in node.name)
    assert nodes[shift.input[1]].input == [f"^{shift.input[0]}"]


def test_a_loop_keeps_its_back_edges_when_the_graph_is_cut():
    model = case("tf1_while")
    rewrite.apply(model, outputs="while/Exit")
    nodes = nodes_of(model)
    merges = [node for node in nodes.values() if node.op == "Merge"]
    assert [[nodes[name].op for name in merge.input] for merge in merges] == [["Enter", "NextIteration"]] * 2


def test_no_sum_reads_a_switch_twice():
    """TensorFlow's own optimizer would turn such a graph into one that gives no result."""
    model = case("operators_doubling")
    rewrite.apply(model)
    nodes = nodes_of(model)
    doubled = [node.input[0] for node in nodes.values() if node.op == "AddV2" and node.input[0] == node.input[1]]
    assert [nodes[name.partition(":")[0]].op for name in doubled] == ["Identity"] * 2


def test_a_constant_for_a_loop_is_written_once_and_then_left_alone(tmp_path):
    model = case("operators_doubling")
    assert rewrite.apply(model).fired["fix_reshape_target"]
    model.save(tmp_path / "out.pb")
    reloaded = rewrite.load(tmp_path / "out.pb")
    assert not [value for value in reloaded.graph.outputs if value.tensor]
    assert rewrite.apply(reloaded).fired == {}


@pytest.mark.parametrize(
    ("name", "outputs"),
    [("switch_merge_const", "first:0,first:1,second:0,second:1"), ("bn_secondary_outputs", "y:0,bn:1,bn:2")],
)
def test_the_copies_that_name_later_outputs_are_left_alone(tmp_path, name, outputs):
    model = case(name)
    rewrite.apply(model, outputs=outputs.split(","))
    model.save(tmp_path / "out.pb")
    assert rewrite.apply(rewrite.load(tmp_path / "out.pb"), outputs=outputs.split(",")).fired == {}


def test_constants_stay_in_their_branches():
    model = case("cond_const_branches")
    rewrite.apply(model)
    nodes = nodes_of(model)
    for merge in (each for each in nodes.values() if each.op == "Merge"):
        assert len({nodes[name].input[0] for name in merge.input}) == 2


def test_an_assert_is_kept_or_dropped_with_a_note():
    model = case("control_dependencies")
    rewrite.apply(model)
    nodes = nodes_of(model)
    (check,) = (name for name, node in nodes.items() if node.op == "Assert")
    assert any(f"^{check}" in node.input for node in nodes.values())
    rewrite.apply(model, to="onnx")
    assert any("Assert" in note for note in model.notes)


def test_an_unread_no_op_is_no_output(tmp_path):
    model = from_text(tmp_path, f'node {{ name: "y" op: "Neg" input: "x" {T} }} node {{ name: "go" op: "NoOp" }}')
    rewrite.apply(model)
    assert [value.name for value in model.graph.outputs] == ["y:0"]
    assert "go" in nodes_of(model)


def test_colocation_with_a_removed_node_is_forgotten(tmp_path):
    beside = 'attr { key: "_class" value { list { s: "loc:@copy" s: "loc:@x" } } }'
    text = (
        f'node {{ name: "y" op: "Neg" input: "copy" {T} {beside} }} node {{ name: "copy" op: "Identity" input: "x" }}'
    )
    model = from_text(tmp_path, text)
    rewrite.apply(model)
    assert nodes_of(model)["y"].attr["_class"].list.s == [b"loc:@x"]


def test_a_later_output_stays_fetchable(tmp_path):
    model = from_text(tmp_path, 'node { name: "both" op: "IdentityN" input: "x" input: "x" '
                                'attr { key: "T" value { list { type: [DT_FLOAT, DT_FLOAT] } } } }')  # fmt: skip
    rewrite.apply(model, outputs="both:1")
    assert (nodes_of(model)["both"].op, len(nodes_of(model)["both"].input)) == ("IdentityN", 2)


def test_a_default_is_an_input_unless_left_out():
    model = case("switch_merge_bn_default")
    rewrite.apply(model)
    assert len(model.graph.inputs) == 2
    assert model.operator_counts()["Switch"]
    rewrite.apply(model, inputs="x")
    assert not model.operator_counts()["Switch"]


def test_an_unknown_rank_is_asked_for_unless_a_reader_tells_it(tmp_path):
    with pytest.raises(InputError, match="--input-shape"):
        rewrite.apply(case("unknown_rank"), to="onnx")
    text = f"""node {{ name: "a" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} }}
               node {{ name: "y" op: "MatMul" input: "a" input: "a" {T} }}"""
    model = from_text(tmp_path, text)
    rewrite.apply(model, inputs="a", to="onnx")
    assert run(model.to_proto(), {"a": np.eye(3, dtype=np.float32)})[0].shape == (3, 3)


def test_a_bias_of_a_type_that_add_lacks_becomes_an_add_v2():
    model = case("operators_folds")
    rewrite.apply(model, "canonicalize")
    uint64 = 23
    assert {node.op for node in nodes_of(model).values() if node.attr["T"].type == uint64} == {"AddV2"}


def test_layout_transposes_cancel():
    model = case("conv_bn_relu")
    rewrite.apply(model, to="onnx")
    assert op_counts(model.to_proto()) == {"Transpose": 2, "Conv": 2, "Relu": 1, "Clip": 1}


def test_signatures_name_inputs_and_outputs():
    model = rewrite.load(CASES / "saved_model_recurrent/saved_model")
    assert [value.name for value in (*model.graph.inputs, *model.graph.outputs)] == ["ids", "ids_out", "state"]
    rewrite.apply(model, signature="double", input_shape="x=")
    assert (nodes_of(model)["x"].op, nodes_of(model)["twice"].op) == ("Placeholder", "Mul")


def integers(name, *values):
    return constant(name, f"dtype: DT_INT32 tensor_shape {{ dim {{ size: {len(values)} }} }} int_val: {list(values)}")


@pytest.mark.parametrize(
    "nodes",
    [
        [placeholder("z", 4), node("y", "AddV2", "x", "z")],
        [placeholder("z", 4, 5), node("y", "MatMul", "x", "z")],
        [integers("axes", 5), node("y", "Sum", "x", "axes")],
        [integers("shape", 4, 2), node("y", "Reshape", "x", "shape")],
    ],
)
def test_a_graph_that_cannot_run_is_not_converted(nodes, tmp_path):
    (tmp_path / "in.pbtxt").write_text("\n".join([placeholder("x", 2, 3), *nodes]))
    with pytest.raises(InputError, match=r"cannot run: .*y"):
        rewrite.apply(rewrite.load(tmp_path / "in.pbtxt"), output=tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_a_top_k_of_nothing_is_converted(tmp_path):
    count = constant("k", "dtype: DT_INT32 int_val: 0")
    last = constant("axis", "dtype: DT_INT32 int_val: 1")
    joined = node("y", "ConcatV2", "top", "x", "axis", N="i: 2")
    nodes = [placeholder("x", 2, 3), count, last, node("top", "TopKV2", "x", "k"), joined]
    (tmp_path / "in.pbtxt").write_text("\n".join(nodes))
    rewrite.apply(rewrite.load(tmp_path / "in.pbtxt"), output=tmp_path / "out.onnx")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", {"x:0": x})[0], x)


def branch(name, *nodes):
    """A function of x, whose result is that of the node y."""
    signature = f'name: "{name}" input_arg {{ name: "x" type: DT_FLOAT }} output_arg {{ name: "y" type: DT_FLOAT }}'
    body = " ".join(text.replace("node", "node_def", 1) for text in nodes)
    return f'function {{ signature {{ {signature} }} {body} ret {{ key: "y" value: "y:output:0" }} }}'


def test_a_branch_that_cannot_run_at_the_new_shape_goes(tmp_path):
    rows = branch("rows", integers("shape", 32, -1), node("y", "Reshape", "x", "shape:output:0"))
    same = branch("same", node("y", "Identity", "x"))
    types = dict.fromkeys(["Tin", "Tout"], "list { type: DT_FLOAT }")
    branches = {"then_branch": 'func { name: "rows" }', "else_branch": 'func { name: "same" }'}
    nodes = [placeholder("x", -1, 3), placeholder("training", dtype="BOOL")]
    nodes += [node("cond", "StatelessIf", "training", "x", **types, **branches), node("y", "Neg", "cond")]
    (tmp_path / "in.pbtxt").write_text("\n".join([*nodes, f"library {{ {rows} {same} }}", "versions { producer: 27 }"]))
    rewrite.apply(rewrite.load(tmp_path / "in.pbtxt"), input_shape="x=2,3", output=tmp_path / "out.onnx")
    x = np.ones((2, 3), np.float32)
    np.testing.assert_array_equal(run(tmp_path / "out.onnx", {"x:0": x, "training:0": np.array(False)})[0], -x)


def test_an_unknown_signature_is_refused():
    with pytest.raises(InputError, match="one of count, double"):
        rewrite.apply(rewrite.load(CASES / "saved_model_recurrent/saved_model"), signature="other")
