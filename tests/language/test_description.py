"""The `target`, `legal` and `illegal` statements."""

import pytest
from support import op_counts, parse, rewritten, write_rules

import rewrite
from rewrite.errors import InputError
from rewrite.options import Options
from rewrite.pipeline import Pipeline

GRAPH = """(float[1, 2, 4, 4] x, float[2, 2, 1, 1] w) => (float[1, 2, 4, 4] soft, int64[1, 2, 4, 4] where)
    <float[2, 2, 1, 1] k = {1, 2, 3, 4}> {
    fixed = Conv(x, k)  free = Conv(fixed, w)  left, right = Split<axis = 1>(free)  both = Concat<axis = 1>(right, left)
    pooled, where = MaxPool<kernel_shape = [1, 1]>(both)  soft = Softmax(pooled) }"""
ALL = {"fixed", "free", "left", "both", "pooled", "soft"}


def legal_nodes(folder, text):
    pipeline = Pipeline(rewrite.load(parse(GRAPH)), [], Options.parse(target=write_rules(folder, text)))
    return ALL - {node.label for node in pipeline.fitting.legalizer.illegal_nodes()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("legal _", ALL),
        ("target [rank=4]", ALL),
        ("target [rank=3]", set()),
        ("target [static, types=[float32]]", ALL - {"pooled"}),
        ("legal Conv, MaxPool", {"fixed", "free", "pooled"}),
        ("legal Conv(_, const)", {"fixed"}),
        ("legal y: Conv(x, _), Softmax(x) if rank(x) == 4", {"fixed", "free", "soft"}),
        ("legal Conv(x, _) if rank(x) == 3", set()),
        ("legal Softmax(_, axis=-1)\nlegal Concat(*_, axis=0)", {"soft"}),
        ("legal Split(_, axis=_)", {"left"}),
        ("legal MaxPool(_, **_)", set()),
        ("legal *MaxPool(_, **_)", {"pooled"}),
        ("illegal Conv(_, const)", ALL - {"fixed"}),
        ("legal Conv\nillegal Conv(_, const)", {"free"}),
        ("legal Pointwise(_)\npattern Pointwise(x) = Conv(x, const) | Softmax(x)", {"fixed", "soft"}),
    ],
)
def test_what_is_legal(tmp_path, text, expected):
    assert legal_nodes(tmp_path, text) == expected


def test_a_file_adjusts_a_target_that_it_uses(tmp_path):
    write_rules(tmp_path, "target [rank=3]\nlegal Conv, Softmax", "base.rules")
    assert legal_nodes(tmp_path, 'use "base.rules"\ntarget [rank=4]\nillegal Conv\nlegal Split') == {"soft", "left"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("legal Convv", "did you mean Conv"),
        ("legal Conv(x, _, strids=_)", "did you mean strides"),
        ("legal Relu(x) if rank(y) == 1", "y is not bound"),
        ("legal Relu(Conv(_, _))", "one node at a time"),
        ("target [rnak=4]", "did you mean rank"),
        ("target [rank=0]", r"as in \[rank=4\]"),
        ("target [types=float32]", "as in"),
        ("target [types=[float]]", "float is not an element type"),
    ],
)
def test_mistakes(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        legal_nodes(tmp_path, text)


def test_the_new_words_stay_names(tmp_path):
    text = """
        target: Neg(legal) let illegal = [legal, target] => Sub(Mul(illegal[0], 0), legal)
        legal: Abs(target) if shape(legal) == shape(target) => Max(target, Mul(target, -1),)
        rule target: Relu(legal) let target = [0] => Max(legal, target[0])
        illegal: Tanh(x) if rank(illegal) == 9 => x"""
    before = parse("(float[3] x) => (float[3] y) { n = Neg(x)  a = Abs(n)  y = Relu(a) }")
    after, _ = rewritten(before, write_rules(tmp_path, text))
    assert op_counts(after) == {"Sub": 1, "Mul": 2, "Max": 2}
