"""What exactness may not cost an ordinary model, and what the user is told where it cannot be had."""

import subprocess
import sys
from pathlib import Path

import pytest
from graphdef_text import constant, node, placeholder
from support import op_counts

import rewrite
from rewrite.dialects.tensorflow.signatures import is_rare
from rewrite.errors import InputError
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.rulebook import Rulebook

CASES = Path(__file__).with_name("cases")


def lowered(folder, *nodes, **options):
    (folder / "in.pbtxt").write_text("\n".join(nodes))
    model = rewrite.load(folder / "in.pbtxt")
    rewrite.apply(model, to="onnx", **options)
    return model.to_proto()


def test_an_exact_gelu_is_fused(tmp_path):
    numbers = [constant(name, f"dtype: DT_FLOAT float_val: {n}") for name, n in (("half", 0.5), ("k", 0.70710678))]
    gate = [node("n", "Neg", "x"), node("z", "Mul", "n", "k"), node("e", "Erfc", "z")]
    product = [node("h", "Mul", "half", "x"), node("y", "Mul", "h", "e")]
    assert op_counts(lowered(tmp_path, placeholder("x", 2), *numbers, *gate, *product, opset=20)) == {"Gelu": 1}


def test_an_exact_gelu_is_fused_though_it_shares_a_node():
    model = rewrite.load(CASES / "gelu_decomposed/model.pb")
    rewrite.apply(model, to="onnx")
    assert not op_counts(model.to_proto())["Exp"]


def test_a_mish_of_16_bits_is_fused(tmp_path):
    half = {"T": "type: DT_HALF"}
    mish = [node("s", "Softplus", "x", **half), node("t", "Tanh", "s", **half), node("y", "Mul", "x", "t", **half)]
    assert op_counts(lowered(tmp_path, placeholder("x", 2, dtype="HALF"), *mish, opset=18)) == {"Mish": 1}


@pytest.mark.parametrize("reduction", ["Mean", "Max"])
def test_the_check_of_a_pool_leaves_no_transposes(tmp_path, reduction):
    w = constant(
        "w", "dtype: DT_FLOAT tensor_shape { dim { size: 1 } dim { size: 1 } dim { size: 1 } dim { size: 2 } }"
    )
    conv = node("c", "Conv2D", "x", "w", strides="list { i: [1, 2, 2, 1] }", padding='s: "SAME"')
    axes = constant("axes", "dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: [1, 2]")
    nodes = [placeholder("x", -1, -1, -1, 1), w, conv, node("r", "Relu", "c"), axes, node("y", reduction, "r", "axes")]
    assert op_counts(lowered(tmp_path, *nodes))["Transpose"] <= 1  # that of the input


@pytest.mark.parametrize("axis", [1, 2])
def test_a_softmax_that_is_spelt_out_is_fused(tmp_path, axis):
    kept = {"keep_dims": "b: true"}
    shift = [constant("a", f"dtype: DT_INT32 int_val: {axis}"), node("m", "Max", "x", "a", **kept)]
    powers = [node("d", "Sub", "x", "m"), node("e", "Exp", "d"), node("s", "Sum", "e", "a", **kept)]
    nodes = [placeholder("x", -1, 3, 4), *shift, *powers, node("y", "RealDiv", "e", "s")]
    assert op_counts(lowered(tmp_path, *nodes)) == {"Softmax": 1}


def test_a_normalization_over_open_sizes_is_not_checked_for_emptiness(tmp_path):
    mean = [constant("axis", "dtype: DT_INT32 int_val: 1"), node("m", "Mean", "x", "axis", keep_dims="b: true")]
    assert op_counts(lowered(tmp_path, placeholder("x", 2, -1), *mean, node("y", "Sub", "x", "m"))).total() == 2


@pytest.mark.parametrize(("inputs", "expected"), [([], ["x:0"]), (["x", "labels"], ["x", "labels"])])
def test_an_unread_placeholder_is_an_input_only_if_it_is_asked_for(tmp_path, inputs, expected):
    nodes = [placeholder("x", 2), placeholder("labels", 2), node("y", "Neg", "x")]
    assert [value.name for value in lowered(tmp_path, *nodes, inputs=inputs).graph.input] == expected


def test_a_type_without_a_stand_in_is_an_error_that_names_the_node(tmp_path):
    window = "list { i: [1, 2, 2, 1] }"
    pool = node("pool", "MaxPool", "x", T="type: DT_INT64", ksize=window, strides=window, padding='s: "VALID"')
    with pytest.raises(InputError, match=r"cannot be int64.*\(pool\)"):
        lowered(tmp_path, placeholder("x", 1, 2, 2, 1, dtype="INT64"), pool)


def test_quantized_weights_stay_small_and_need_no_transposes():
    model = rewrite.load(CASES / "operators_quantized/model.pb")
    rewrite.apply(model, to="onnx")
    assert op_counts(model.to_proto()) == {"Transpose": 2, "Conv": 2, "Relu": 1, "DequantizeLinear": 2, "Add": 4}


def test_a_loss_of_precision_is_noted():
    notes = rewrite.apply(rewrite.load(CASES / "operators_element_types/model.pb"), to="onnx").notes
    assert any("Conv is computed in float32" in note for note in notes)


def test_a_plain_model_is_lowered_without_the_runtime():
    path = str(CASES / "conv_bn_relu/model.pb")
    code = f"import sys, rewrite; rewrite.apply(rewrite.load({path!r}), to='onnx'); print('onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(("case", "is_read"), [("conv_bn_relu", False), ("operators_colors", True)])
def test_rare_lowerings_are_read_only_when_needed(case, is_read):
    pipeline = Pipeline(rewrite.load(CASES / case / "model.pb"), ["optimize"], Options.parse(to="onnx"))
    assert ("lower_adjust_hue" in pipeline.rulebook.loader.names) == is_read
    pipeline.require_rules(["lower_adjust_hue"])


def test_the_operators_of_rare_lowerings_are_marked():
    whole, common = Rulebook([], "tf", 18), Rulebook([], "tf", 18)
    common.omit(["tf/lower/rare.rules"])
    every, usual = ({op for rule in book.lowering_rules for op in rule.root_operators} for book in (whole, common))
    assert every > usual
    assert all(is_rare(op) or op in whole.own.declared for op in every - usual)
