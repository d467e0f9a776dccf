"""Each trap holds a hazard for optimizers. Its header may give `dims:`, a `feed:`, `options:` and `max-bytes:`."""

import json
import re
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import pytest
from support import all_nodes, assert_close, random_feeds, rewritten, run

TRAPS = sorted(Path(__file__).with_name("traps").glob("*.onnxtxt"))


def feeds_for(model, text):
    dims = dict(re.findall(r"(\w+)=([\d,]+)", " ".join(re.findall(r"^# dims:(.*)", text, re.M))))
    dtypes = {v.name: onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in model.graph.input}
    given = {
        name: np.array(json.loads(data), dtypes[name]) for name, data in re.findall(r"^# feed: (\w+)=(.*)", text, re.M)
    }
    for choice in product(*(sizes.split(",") for sizes in dims.values())):
        for seed in range(3):
            yield random_feeds(model, seed, **dict(zip(dims, map(int, choice)))) | given


def draws(model):
    inlined = onnx.inliner.inline_local_functions(model)
    return Counter(node.op_type for node in all_nodes(inlined.graph) if node.op_type.startswith("Random"))


def interface(model):
    stored = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else ()
    values = [value for value in (*model.graph.input, *model.graph.output) if value.name not in stored]
    return (
        [(value.name, value.type.tensor_type.elem_type) for value in values],
        model.metadata_props[:],
        model.doc_string,
    )


@pytest.mark.parametrize("opset", [None, 23])
@pytest.mark.parametrize("trap", TRAPS, ids=lambda path: path.stem)
def test_trap_comes_out_unharmed(trap, opset):
    text = trap.read_text()
    original = onnx.parser.parse_model(text)
    options = " ".join(re.findall(r"^# options:(.*)", text, re.M))
    opset = max([opset or 0, *map(int, re.findall(r"--opset (\d+)", options))])
    opset = min(opset, 21) if draws(original) else opset  # ONNX Runtime has no later kernels for random operators
    is_newer = all(opset > entry.version for entry in original.opset_import if not entry.domain)
    result, _ = rewritten(original, *re.findall(r"-r (\w+)", options), opset=opset if opset and is_newer else None)

    onnx.checker.check_model(result)
    assert interface(result) == interface(original)
    assert draws(result) == draws(original)
    for limit in re.findall(r"^# max-bytes: (\d+)", text, re.M):
        assert result.ByteSize() <= int(limit)
    if trap.stem == "dropout-training-mode":
        assert "Dropout" in {node.op_type for node in result.graph.node}
    elif not draws(original):
        for feeds in feeds_for(original, text):
            assert_close(run(original, feeds), run(result, feeds))
