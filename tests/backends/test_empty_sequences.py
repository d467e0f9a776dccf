"""Checks that an empty input of an LSTM or a GRU does not end the process, as it does in ONNX Runtime alone."""

import numpy as np
import pytest
from support import op_counts, parse, rewritten

from rewrite.backends.base import CannotRun
from rewrite.backends.onnxruntime import OnnxRuntime
from rewrite.errors import InputError

LAYER = "{op}<hidden_size=1>(x, w, w)"
BRANCH = "g () => (float[T,1,B,1] z) {{ z = " + LAYER + " }}"
NESTED = f"If<then_branch={BRANCH}, else_branch={BRANCH}>(yes)"


def layer(op, source=LAYER):
    gates = {"LSTM": 4, "GRU": 3}[op]
    constants = f"float[1,{gates},1] w = {{{','.join(['0.5'] * gates)}}}, bool yes = {{1}}"
    body = f"h = {source.format(op=op)} y = Identity(h)"
    return parse(f"(float[T,B,1] x) => (float[T,1,B,1] y) <{constants}> {{ {body} }}")


def ones(steps, batch):
    return {"x": np.ones((steps, batch, 1), np.float32)}


@pytest.mark.parametrize("source", [LAYER, NESTED], ids=["plain", "nested"])
@pytest.mark.parametrize(("op", "steps", "batch"), [("LSTM", 2, 0), ("LSTM", 0, 0), ("GRU", 2, 0), ("GRU", 0, 2)])
def test_an_empty_input_is_an_ordinary_failure(op, steps, batch, source):
    session = OnnxRuntime().load(layer(op, source).SerializeToString())
    assert session.run(ones(3, 2))[0].shape == (3, 1, 2, 1)
    with pytest.raises(CannotRun, match=f"{op} needs an input that is not empty"):
        session.run(ones(steps, batch))


def test_an_lstm_still_runs_over_no_steps():
    assert OnnxRuntime().load(layer("LSTM").SerializeToString()).run(ones(0, 2))[0].shape == (0, 1, 2, 1)


def test_verifying_reports_an_empty_feed():
    with pytest.raises(InputError, match="GRU needs an input that is not empty"):
        rewritten(layer("GRU"), verify=True, feed=ones(0, 2))


def test_verifying_leaves_no_guard_in_the_result():
    after, _ = rewritten(layer("GRU"), verify=True)
    assert op_counts(after) == {"GRU": 1}
