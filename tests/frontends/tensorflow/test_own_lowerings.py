"""A user's lowering wins over the library's, even where that begins by replacing the operator with stand-ins."""

import re
from pathlib import Path

import pytest
from graphdef_text import constant, node, placeholder
from support import op_counts, write_rules

import rewrite
from rewrite.errors import InputError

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


def custom_operator(folder, op, operands):
    """A graph with an operator of the user's own. The transform beside it makes the rare lowerings load."""
    spectrum(folder, "ComplexAbs")
    with open(folder / "in.pbtxt", "a") as file:
        file.write(f'node {{ name: "own" op: "{op}" input: {operands} }}')
    return rewrite.load(folder / "in.pbtxt")


CUSTOM = {"Fitted": ["x", "n"], "Fourier": ["x", "x"], "RealFourier": ["x"], "UncheckedMean": ["x", "n"]}


@pytest.mark.parametrize("op", CUSTOM)
def test_a_custom_operator_is_not_taken_for_a_stand_in(tmp_path, op):
    with pytest.raises(InputError, match=f" {op}: no lowering"):
        rewrite.apply(custom_operator(tmp_path, op, CUSTOM[op]), to="onnx")


@pytest.mark.parametrize("op", CUSTOM)
def test_the_lowering_of_a_custom_operator_leaves_the_stand_ins_alone(tmp_path, op):
    counts = lowered(custom_operator(tmp_path, op, CUSTOM[op]), tmp_path, f"op {op}(*xs)  {op}(x, *_) => Atan(x)")
    assert counts["Atan"] == counts["MatMul"] == 1


def test_no_stand_in_has_a_name_that_tensorflow_allows():
    files = Path(rewrite.__file__).with_name("rules").glob("tf/**/*.rules")
    names = [name for file in files for name in re.findall(r"^op ([\w.]+)", file.read_text("utf-8"), re.MULTILINE)]
    assert names and all("." in name for name in names)
