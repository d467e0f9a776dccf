"""Each folder under `cases` holds a model, with inputs and the outputs that TensorFlow gave for them."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_close, run

import rewrite
from rewrite.errors import InputError

CASES = sorted(Path(__file__).with_name("cases").iterdir())
RESTRICTED = re.compile("addn|^bias|^bn_|conv_bn|deconv|folds|same|tf2_while")  # where `canonicalize` has work
# No rule of TensorFlow's own dialect knows these operators, so writing them back would add time and test nothing new.
ONLY_LOWERED = re.compile(
    "_(boxes|crops|colors|segments|counts|matrices|sparse|spectra|scans|chance|other_versions|of_floats|integers)$"
)
WRITTEN_BACK = [case for case in CASES if not ONLY_LOWERED.search(case.name)]
# The other catalogues of operators have no calls, control flow, names or folds that a second run could find.
WHOLE_MODELS = [case for case in CASES if not re.match("operators_(?!control|branch|fold|legacy|shape)", case.name)]
WITHOUT_LOWERING = {"custom_op": "AcmeGate"}


def notes(case):
    return json.loads((case / "case.json").read_text()) if (case / "case.json").exists() else {}


def rewritten(case, path, pack, **options):
    feeds, expected = np.load(case / "inputs.npz"), np.load(case / "outputs.npz")
    model = rewrite.load(path or next(case.glob("*model*")))
    shapes = {name: feeds[name].shape for name in feeds} if notes(case).get("unknown_rank") else None
    rewrite.apply(model, pack, inputs=list(feeds), outputs=list(expected), input_shape=shapes, **options)
    return model


def output_nodes(model):
    return {value.name.partition(":")[0] for value in model.graph.outputs}


def assert_lowers_to_recorded(case, path=None, pack="prune", **options):
    if case.name in WITHOUT_LOWERING:
        with pytest.raises(InputError, match=f"{WITHOUT_LOWERING[case.name]}: no lowering"):
            rewritten(case, path, pack, to="onnx")
        return
    lowered = rewritten(case, path, pack, to="onnx", **options).to_proto()
    onnx.checker.check_model(lowered, full_check=True)
    assert_close(np.load(case / "outputs.npz").values(), run(lowered, dict(np.load(case / "inputs.npz"))))
    for declared in lowered.graph.input:
        if declared.name in notes(case).get("dynamic", ()):
            assert not all(dim.HasField("dim_value") for dim in declared.type.tensor_type.shape.dim)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_lowering_gives_the_recorded_outputs(case):
    assert_lowers_to_recorded(case)


@pytest.mark.parametrize(
    ("case", "pack"),
    [(case, "optimize") for case in WRITTEN_BACK]
    + [(case, "canonicalize") for case in CASES if RESTRICTED.search(case.name)],
    ids=lambda word: getattr(word, "name", word),
)
def test_what_is_written_back_means_the_same(case, pack, tmp_path):
    model, path = rewritten(case, None, pack), tmp_path / ("out.pb" if pack == "optimize" else "out.pbtxt")
    model.save(path)
    counts = rewrite.load(path).operator_counts()
    assert not [op for op in notes(case).get("gone", {}).get(pack, ()) if counts[op]]
    assert all(counts[op] >= count for op, count in notes(case).get("keeps", {}).items())
    assert_lowers_to_recorded(case, path)


@pytest.mark.parametrize("case", WHOLE_MODELS, ids=lambda case: case.name)
def test_what_is_written_back_keeps_its_outputs_and_is_finished(case, tmp_path):
    model = rewrite.load(next(case.glob("*model*")))
    rewrite.apply(model)
    model.save(tmp_path / "out.pb")
    reloaded = rewrite.load(tmp_path / "out.pb")
    assert output_nodes(reloaded) == output_nodes(model)
    assert rewrite.apply(reloaded).fired == {}


def test_what_hides_the_rank_of_a_band_from_tensorflow_is_written_back():
    nodes = {
        node.name: node
        for node in rewritten(CASES[0].with_name("operators_matrices"), None, "optimize").to_proto().node
    }
    assert nodes[nodes["set_diag"].input[1]].op == "PlaceholderWithDefault"


@pytest.mark.parametrize("name", ["empty_batches", "diagonals", "non_finite"])
def test_optimizing_the_lowered_model_keeps_its_edge_cases(name):
    assert_lowers_to_recorded(CASES[0].with_name(f"operators_{name}"), pack="optimize")


@pytest.mark.parametrize("name", ["conv_bn_relu", "saved_model_keras", "operators_control_flow"])
@pytest.mark.parametrize("opset", [13, 21])
def test_other_opsets(name, opset):
    assert_lowers_to_recorded(CASES[0].with_name(name), pack="optimize", opset=opset)
