"""Caffe and Caffe2 models give the results that their frameworks gave, whichever way they take."""

import errno
from pathlib import Path
from random import Random

import pytest
from blob_nets import WRITTEN, cases, lowered
from damage import MUTATIONS, mutated, outcome
from support import write_rules

import rewrite
from rewrite.errors import CheckFailed, InputError

every_case = pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(name, case, id=f"{framework}-{name}")
        for framework in ("caffe", "caffe2")
        for name, case in cases(framework).items()
    ],
)


@every_case
def test_lowered(tmp_path, name, case):
    case.assert_lowers(case.files(tmp_path), "prune", opset=16 if name.startswith("regions") else 13)


@every_case
def test_lowered_with_open_sizes(tmp_path, name, case):
    shapes = {blob: [None] * len(shape) for blob, shape in case.shapes().items()}
    if name.startswith("sized_"):
        with pytest.raises(InputError, match="--input-shape"):
            lowered(case.files(tmp_path), "prune", input_shape=shapes)
    else:
        case.assert_lowers(case.files(tmp_path), "prune", input_shape=shapes)


@every_case
@pytest.mark.parametrize("pack", ["optimize", "canonicalize"])
def test_rewritten_and_written_back(tmp_path, name, case, pack):
    cut = {"outputs": list(case.expected)} if name == "format_phases" else {}  # its TEST net alone
    files = case.written_back(tmp_path, pack, **cut)
    case.assert_lowers(files, "prune")
    if (name.startswith("fold_") and name != "fold_blocked") or (pack == "canonicalize" and name == "fold_blocked"):
        left = rewrite.load(*files).operator_counts()
        assert not left.keys() & {"BatchNorm", "SpatialBN", "AffineChannel", *["Scale", "Bias"] * (pack == "optimize")}


@pytest.mark.parametrize(
    ("framework", "name", "slot"),
    [
        ("caffe", "fold_convolution", 0),
        ("caffe", "fold_convolution", 1),
        ("caffe", "format_v1_layers", 1),
        ("caffe", "format_text_syntax", 0),
        ("caffe2", "fold_conv", 0),
        ("caffe2", "init_computes", 1),
    ],
)
def test_a_mutated_file_gives_a_model_or_a_clear_error(tmp_path, framework, name, slot):
    case, random = cases(framework)[name], Random(0)
    files = case.files(tmp_path)
    outcomes = set()
    for _ in range(100 * MUTATIONS):
        files[slot].write_bytes(mutated(case.contents[slot], random))
        outcomes.add(outcome(files, tmp_path / WRITTEN[framework][0]))
    assert outcomes == {"written", "refused"}


@pytest.mark.parametrize("framework", ["caffe", "caffe2"])
def test_in_place_loses_nothing(tmp_path, framework, monkeypatch):
    case = cases(framework)["fold_convolution" if framework == "caffe" else "fold_conv"]
    files = case.written_back(tmp_path, "prune")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    rename = Path.replace

    def fail_last(source, target):
        if target == files[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr(Path, "replace", fail_last)
        rewrite.apply(rewrite.load(*files), output=files[0])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    rewrite.apply(rewrite.load(*files), output=files[0])
    case.assert_lowers(files, "prune")


@pytest.mark.parametrize("framework", ["caffe", "caffe2"])
def test_without_weights(tmp_path, framework):
    definition, _ = cases(framework)["convolutions"].files(tmp_path)
    with pytest.raises(InputError, match="weights are missing"):
        lowered([definition])
    rewrite.apply(rewrite.load(definition), output=tmp_path / WRITTEN[framework][0])
    assert not (tmp_path / WRITTEN[framework][1]).exists()
    with pytest.raises(InputError, match="cannot write"):
        rewrite.load(definition).save(tmp_path / "out.caffemodel")


@pytest.mark.parametrize(("framework", "op"), [("caffe", "TanH"), ("caffe2", "Tanh")])
def test_a_wrong_rule_is_caught(tmp_path, framework, op):
    files = cases(framework)["view_then_in_place" if framework == "caffe" else "no_ops"].files(tmp_path)
    with pytest.raises(CheckFailed, match="is wrong"):
        rewrite.apply(rewrite.load(*files), write_rules(tmp_path, f"{op}(x) => Sigmoid(x)"))
