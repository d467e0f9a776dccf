"""An embedding and its transposed copy are stored once."""

import numpy as np
import onnx
import pytest
from support import assert_close, op_counts, parse, rewritten, run, write_rules

from rewrite.graph import tensor

TABLE = np.random.default_rng(0).standard_normal((300, 16), np.float32)


def language_model(folder, head, product="MatMul(e, head)"):
    model = parse(f"(int64[N] ids) => (float[N, 300] y) {{ e = Gather(table, ids)  y = {product} }}")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (TABLE, head), ("table", "head")))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("product", ["MatMul(e, head)", "Gemm<alpha = 2.0>(e, head)"])
def test_a_transposed_copy_goes_for_good(tmp_path, product):
    before = language_model(tmp_path, TABLE.T, product)
    after, _ = rewritten(before, max_growth="200%", report=tmp_path / "report.html")
    assert [stored.name for stored in after.graph.initializer] == ["table"]
    assert_close(*(run(model, {"ids": np.array([0, 299, 7])}) for model in (before, after)))
    assert rewritten(after)[1].fired == {}


@pytest.mark.parametrize("row", [0, 1, 150, 299])
def test_one_different_number_keeps_both(tmp_path, monkeypatch, row):
    monkeypatch.setattr(tensor, "CHUNK", 1024)
    head = TABLE.T.copy()
    head[15, row] += 1
    assert "tie" not in rewritten(language_model(tmp_path, head))[1].fired


def test_a_target_that_needs_constant_weights_gets_the_copy(tmp_path):
    target = write_rules(tmp_path, "legal Gather, MatMul(_, const)")
    after, _ = rewritten(language_model(tmp_path, TABLE.T), target=target)
    assert op_counts(after) == {"Gather": 1, "MatMul": 1}
