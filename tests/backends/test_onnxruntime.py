"""Checks that fragments run in an ONNX Runtime that is older than the installed onnx."""

import numpy as np
import onnx
import pytest
from support import op_counts, parse, rewritten, write_rules

from rewrite.backends.base import CannotLoad
from rewrite.backends.older_opset import at_older_opset
from rewrite.backends.onnxruntime import OnnxRuntime, newest_opset
from rewrite.dialects.onnx.schemas import NEWEST
from rewrite.errors import CheckFailed

RELU = "(float[8] x) => (float[8] y) { y = Relu(x) }"


def test_the_newest_opset_is_the_last_that_loads(tmp_path):
    onnx.save(parse(RELU, newest_opset()), tmp_path / "known.onnx")
    onnx.save(parse(RELU, newest_opset() + 1), tmp_path / "unknown.onnx")
    assert OnnxRuntime().load(tmp_path / "known.onnx").run({"x": np.full(8, -1, np.float32)})[0].max() == 0
    with pytest.raises(CannotLoad):
        OnnxRuntime().load(tmp_path / "unknown.onnx")


def test_a_wrong_rule_is_caught_at_the_newest_opset_of_onnx(tmp_path):
    with pytest.raises(CheckFailed, match="the pattern gives"):
        rewritten(parse(RELU, NEWEST), write_rules(tmp_path, "Relu(x) => Abs(x)"))


def test_the_runtime_folds_at_the_newest_opset_of_onnx():
    graph = "(float[1] x) => (float[1] y) <float[1,2,2] k = {1, 2, 3, 4}> { d = Det(k) y = Add(x, d) }"
    after, _ = rewritten(parse(graph, NEWEST))
    assert op_counts(after) == {"Add": 1}
    assert onnx.numpy_helper.to_array(after.graph.initializer[0]) == pytest.approx(-2)


@pytest.mark.parametrize(
    ("body", "opset", "older", "is_same"),
    [
        ("y = Relu(x)", 14, 13, True),  # only its element types changed
        ("y = Softmax(x)", 13, 12, False),
        ("y = GroupNormalization<num_groups=1>(x, x, x)", 21, 20, False),
        ("y = Gelu(x)", 20, 19, False),
        (
            "y = If(c) <then_branch = a () => (p) { p = Gelu(x) }, else_branch = b () => (q) { q = Neg(x) }>",
            20,
            19,
            False,
        ),
    ],
)
def test_an_older_opset_serves_only_if_it_means_the_same(body, opset, older, is_same):
    model = parse(f"(float[8] x, bool c) => (float[8] y) {{ {body} }}", opset)
    assert (at_older_opset(model, older) is not None) == is_same
