"""Conditions, loops, recurrent layers and state, against the outputs that `record_loops.py` got from TensorFlow."""

from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_close, run

import rewrite
from rewrite.errors import InputError

CASES = Path(__file__).with_name("loop_cases")
GRAPHS = sorted(path.parent.name for path in CASES.glob("*/model.pb"))
LAYERS = {  # how many Loop, LSTM, GRU and RNN nodes there are
    "tf1_cells": (0, 2, 4, 1),
    "keras2_layers": (0, 2, 3, 1),
    "keras3_layers": (0, 2, 3, 1),
    "keras2_masks": (0, 1, 2, 0),
    "keras3_masks": (0, 1, 2, 0),
    "tf1_broadcast": (0, 0, 0, 1),
    "tf1_masked_broadcast": (0, 0, 0, 3),
    "tf1_empty_sequences": (0, 2, 5, 0),
    "cudnn": (0, 1, 1, 0),
    "tf2_blocks": (1, 2, 0, 0),
}


def recorded(name):
    return dict(np.load(CASES / name / "inputs.npz")), dict(np.load(CASES / name / "outputs.npz"))


def rewritten(name, pack, path=None, **options):
    feeds, expected = recorded(name)
    model = rewrite.load(path or CASES / name / "model.pb")
    rewrite.apply(model, pack, inputs=list(feeds), outputs=list(expected), **options)
    return model


@cache
def converted(name):
    return rewritten(name, "optimize" if name.startswith(("tf1", "keras3")) else "prune", to="onnx")


def assert_gives_recorded_outputs(model, name):
    feeds, expected = recorded(name)
    onnx.checker.check_model(model.to_proto(), full_check=True)
    assert_close(expected.values(), run(model.to_proto(), feeds))


@pytest.mark.parametrize("name", GRAPHS)
def test_conversion_gives_the_recorded_outputs(name):
    model = converted(name)
    assert_gives_recorded_outputs(model, name)
    if name in LAYERS:
        assert tuple(model.operator_counts()[op] for op in ("Loop", "LSTM", "GRU", "RNN")) == LAYERS[name]


def test_arrays_that_exchange_their_flows_are_refused():
    with pytest.raises(InputError, match="used with the flow of another"):
        rewritten("refused/tf1_swapped_arrays", "prune", to="onnx")


def test_empty_sequences_run_at_an_older_opset():
    model = rewritten("tf1_empty_sequences", "prune", to="onnx", opset=13)
    assert_gives_recorded_outputs(model, "tf1_empty_sequences")


def test_cells_are_recognised_without_room_to_grow():
    assert rewritten("keras2_masks", "prune", to="onnx", max_growth=0).operator_counts()["Loop"] == 0


def test_verifying_accepts_a_loop_that_became_a_layer():
    assert rewritten("tf1_broadcast", "optimize", to="onnx", verify=True).operator_counts()["Loop"] == 0


@pytest.mark.parametrize("feed", [None, {"x": np.ones(2, np.float32)}], ids=["made up", "given"])
def test_verifying_ignores_the_placeholders_that_freezing_a_loop_leaves(feed, tmp_path):
    (tmp_path / "model.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape { dim { size: 2 } } } } }
        node { name: "unused" op: "Placeholder" attr { key: "dtype" value { type: DT_VARIANT } } }
        node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    """)
    model = rewrite.load(tmp_path / "model.pbtxt")
    rewrite.apply(model, to="onnx", verify=True, feed=feed)
    assert [value.name for value in model.graph.inputs] == ["x:0"]


def test_a_case_is_written_back_with_its_branches(tmp_path):
    rewritten("tf2_conditions", "optimize").save(tmp_path / "out.pb")
    assert rewrite.load(tmp_path / "out.pb").operator_counts()["StatelessCase"] == 2
    assert_gives_recorded_outputs(
        rewritten("tf2_conditions", "prune", tmp_path / "out.pb", to="onnx"), "tf2_conditions"
    )


def test_a_cell_stays_in_a_loop_that_sees_more_of_it_than_a_layer_gives():
    graph = converted("tf2_odd_cells").graph
    assert [node.graph is graph for node in graph.walk() if node.op == "LSTM"].count(True) == 1


def test_a_map_stacks_its_results_without_copying_the_list_in_each_trip():
    model = converted("tf1_maps")
    loops = [node for node in model.graph.nodes if node.op == "Loop"]
    copying = [loop for loop in loops if any(node.op == "ScatterND" for node in loop.inner_nodes())]
    assert (len(loops), len(copying)) == (5, 2)  # the scans start at the second item, and at the last


@pytest.mark.parametrize("is_written_back", [False, True])
def test_changed_variables_become_inputs_and_outputs(is_written_back, tmp_path):
    model = rewrite.load(CASES / "state/saved_model")
    if is_written_back:
        model.save(tmp_path / "out.pb")
        model = rewrite.load(tmp_path / "out.pb")
    rewrite.apply(model, to="onnx")
    inputs, outputs = ([value.name for value in side] for side in (model.graph.inputs, model.graph.outputs))
    assert [name.removesuffix(":0") for name in inputs] == ["x", "seed", "total"]
    feeds, expected = recorded("state")
    state = {}  # the first call takes the checkpoint's values
    for x, y in zip(feeds["x"], expected["y"]):
        results = {
            name.removesuffix(":0"): result
            for name, result in zip(outputs, run(model.to_proto(), {inputs[0]: x, **state}))
        }
        assert_close([y], [results["y"]])
        state = {name: results[name.removesuffix(":0") + "_out"] for name in inputs[1:]}


def test_options_choose_among_the_states():
    model = rewrite.load(CASES / "state/saved_model")
    rewrite.apply(model, to="onnx", inputs=["x", "total"], outputs=["total_out"])
    assert [value.name for value in (*model.graph.inputs, *model.graph.outputs)] == ["x", "total", "total_out"]
    assert any("seed changes in each call, but keeps its saved value" in note for note in model.notes)


def test_a_variable_that_changes_inside_a_condition_is_refused():
    with pytest.raises(InputError, match="changes it inside a condition or a loop"):
        rewrite.apply(rewrite.load(CASES / "state/saved_model"), signature="nested")
