"""Each trap holds a hazard for optimizers. Its header may give `dims:`, a `feed:`, `options:` and `max-bytes:`."""

import json
import re
from collections import Counter
from itertools import product
from math import inf
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import pytest
from support import all_nodes, assert_close, random_feeds, rewritten, session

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


def opsets_for(model, options):
    """The opset that the options ask for, and that or 23. None stands for one that is no newer than the model's own."""
    asked = max([0, *map(int, re.findall(r"--opset (\d+)", options))])
    own = max([0, *(entry.version for entry in model.opset_import if not entry.domain)])
    newest = 21 if draws(model) else inf  # ONNX Runtime has no later kernels for random operators
    opsets = (min(opset, newest) for opset in (asked, max(asked, 23)))
    return dict.fromkeys(opset if opset > own else None for opset in opsets)


def interface(model):
    stored = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else ()
    values = [value for value in (*model.graph.input, *model.graph.output) if value.name not in stored]
    return (
        [(value.name, value.type.tensor_type.elem_type) for value in values],
        model.metadata_props[:],
        model.doc_string,
    )


@pytest.mark.parametrize("trap", TRAPS, ids=lambda path: path.stem)
def test_trap_comes_out_unharmed(trap):
    text = trap.read_text()
    original = onnx.parser.parse_model(text)
    options = " ".join(re.findall(r"^# options:(.*)", text, re.M))
    rules = re.findall(r"-r (\w+)", options)
    results = [rewritten(original, *rules, opset=opset)[0] for opset in opsets_for(original, options)]

    for result in results:
        onnx.checker.check_model(result)
        assert interface(result) == interface(original)
        assert draws(result) == draws(original)
        for limit in re.findall(r"^# max-bytes: (\d+)", text, re.M):
            assert result.ByteSize() <= int(limit)
    if trap.stem == "dropout-training-mode":
        assert all("Dropout" in {node.op_type for node in result.graph.node} for result in results)
    elif not draws(original):
        before, *afters = map(session, [original, *results])
        for feeds, after in product(feeds_for(original, text), afters):
            assert_close(before.run(None, feeds), after.run(None, feeds))
