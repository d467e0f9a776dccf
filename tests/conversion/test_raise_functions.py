"""Raising the opset of models with local functions, or that do not import the standard operators themselves."""

import onnx
import pytest
from support import assert_same_results, op_counts, rewritten

import rewrite

MEAN = '<domain: "local", opset_import: ["" : 13]> Mean (a) => (b) { b = ReduceMean<axes=[1]>(a) }'


def model(imports, body, functions=""):
    return onnx.parser.parse_model(
        f"<ir_version: 8, opset_import: [{imports}]> m (float[3,2] x) => (float[3,?] y) {{ {body} }} {functions}"
    )


@pytest.mark.parametrize(
    "original",
    [
        model('"" : 13, "local" : 1', "y = local.Mean(x)", MEAN),
        model('"" : 13, "local" : 1', "y = Relu(x)", MEAN),
        model('"" : 13, "local" : 1', "unread = local.Mean(x)  y = Relu(x)", MEAN),
        model('"local" : 1', "y = local.Mean(x)", MEAN.replace("ReduceMean<axes=[1]>", "Relu")),
        model('"ai.onnx.ml" : 1', "y = ai.onnx.ml.LinearRegressor<coefficients=[2.0, 3.0], intercepts=[1.0]>(x)"),
    ],
    ids=["called", "uncalled", "unread", "imported by the function alone", "ml alone"],
)
def test_no_function_is_left_at_the_old_opset(original):
    result, _ = rewritten(original, "cse", opset=18)
    assert_same_results(original, result)
    assert not result.functions
    assert {entry.domain: entry.version for entry in result.opset_import}[""] == 18


def test_a_call_that_cannot_be_inlined_is_named():
    outer = '<domain: "local", opset_import: ["" : 18, "local" : 1]> Outer (a) => (b) { b = local.Mean(a) }'
    original = model('"" : 18, "local" : 1', "y = local.Outer(x)", f"{MEAN} {outer}")
    with pytest.raises(rewrite.InputError, match=r"local\.Mean y: .* ReduceMean of opset 13"):
        rewritten(original, opset=21)


def test_a_function_that_is_already_at_the_new_opset_is_no_obstacle():
    function = '<domain: "local", opset_import: ["" : 14]> Act (a) => (b) { b = Relu(a) }'
    original = model('"" : 13, "local" : 1', "y = local.Act(x)", function)
    result, _ = rewritten(original, opset=14)
    assert_same_results(original, result)
    assert op_counts(result) == {"Relu": 1}
