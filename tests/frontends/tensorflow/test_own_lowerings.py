"""A user's lowering wins over the library's, even where that begins by replacing the operator with stand-ins."""

from pathlib import Path

import pytest
from graphdef_text import constant, node, placeholder
from support import op_counts, write_rules

import rewrite

LENGTH = constant("n", "dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 2")


def lowered(model, folder, rules):
    rewrite.apply(model, "optimize", write_rules(folder, f"dialect tf to onnx\n{rules}"), to="onnx")
    return op_counts(model.to_proto())


def spectrum(folder, reader):
    transform = 'node { name: "z" op: "RFFT" input: ["x", "n"] }'
    nodes = placeholder("x", 3, 2), LENGTH, transform, node("y", reader, "z", T="type: DT_COMPLEX64")
    (folder / "in.pbtxt").write_text("\n".join(nodes))
    return rewrite.load(folder / "in.pbtxt")


@pytest.mark.parametrize("reader", ["ComplexAbs", "Angle"])
def test_a_transform(tmp_path, reader):
    rules = f"op {reader}(z) op RFFT(x, n) {reader}(RFFT(x, _), **_) => Sin(x)"
    assert lowered(spectrum(tmp_path, reader), tmp_path, rules) == {"Sin": 1}


def test_a_lowering_of_something_else_leaves_transforms_to_the_library(tmp_path):
    counts = lowered(spectrum(tmp_path, "ComplexAbs"), tmp_path, "Sqrt(x) => Sin(x)  Cast(x, DstT=bool) => Sin(x)")
    assert counts["Sin"] == counts["MatMul"] == 1


def test_a_lookup(tmp_path):
    model = rewrite.load(Path(__file__).with_name("saved_model_table"))
    counts = lowered(model, tmp_path, "LookupTableFindV2(_, x, _) => Sin(Cast(x, to=float32))")
    assert (counts["Sin"], counts["LabelEncoder"]) == (1, 0)
