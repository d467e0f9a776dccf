"""`optimize` on models from ONNX Runtime's static quantizer."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_static
from support import assert_same_results, op_counts, parse, random_feeds, rewritten

CHANNELS_LAST = """(float[1, 4, 6, 6] x) => (float[1, 5] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, first)
    b = Transpose<perm=[0, 2, 3, 1]>(a)
    c = Tanh(b)
    d = Add(b, c)
    e = Transpose<perm=[0, 3, 1, 2]>(d)
    f = Conv<pads=[1, 1, 1, 1]>(e, second)
    g = Conv<pads=[1, 1, 1, 1]>(e, third)
    h = Add(f, g)
    rows = Constant<value_ints=[4, 36]>()
    row = Constant<value_ints=[1, 144]>()
    i = Reshape(h, rows)
    j = Reshape(i, row)
    y = MatMul(j, last)
}"""
PAIR = ("QuantizeLinear", "DequantizeLinear")


@pytest.mark.parametrize("extra", [{}, {"DedicatedQDQPair": True}, {"AddQDQPairToWeight": True}], ids=str)
def test_pairs_stay_while_transposes_and_reshapes_merge_through_them(tmp_path, extra):
    model, random = parse(CHANNELS_LAST, 21), np.random.default_rng(0)
    for name, shape in {**dict.fromkeys(["first", "second", "third"], (4, 4, 3, 3)), "last": (144, 5)}.items():
        model.graph.initializer.append(numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    onnx.save(model, tmp_path / "float.onnx")
    samples = iter([random_feeds(model), None])
    reader = SimpleNamespace(get_next=samples.__next__)
    quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", reader, per_channel=True, extra_options=extra)
    before = onnx.load(tmp_path / "int8.onnx")

    after, _ = rewritten(before)
    assert_same_results(before, after)
    counts = op_counts(after)
    assert [counts[op] for op in PAIR] == [op_counts(before)[op] for op in PAIR]
    assert (counts["Transpose"], counts["Reshape"]) == (0, 1)
    makers = {name: node.op_type for node in after.graph.node for name in node.output}
    products = [node for node in after.graph.node if node.op_type in ("Conv", "MatMul")]
    assert {makers[name] for node in products for name in node.input} == {"DequantizeLinear"}
