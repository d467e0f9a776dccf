"""Past a Loop, a Scan or a sequence, a batch is freed only if no input can make its items mix."""

import numpy as np
import pytest
from support import assert_close, parse, rewritten, run

from rewrite.errors import CheckFailed

CONSTANTS = """int64 n = {2}, float high = {5000}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] ten = {10},
    float[4] blank = {0, 0, 0, 0}"""


def loop(step="u = Tanh(s)"):
    return f"""v = Loop<body = b (int64 i, bool on, float[?, ?, ?] s) => (bool more, float[?, ?, ?] u)
        {{ more = Identity(on) {step} }}>(n, "", x)"""


def rarely(mixed, value="v", result="y"):
    """Nodes whose result rests on `mixed` only where that is beyond all made-up inputs."""
    return f"m = {mixed} g = Greater(m, high) {result} = Where(g, high, {value})"


SCAN = """last, v = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
    body = b (float[?, ?] s, float[?, ?] t) => (float[?, ?] u, float[?, ?] w) { u = Add(s, t) w = Tanh(u) }>(h, x)"""
SCAN = f"h = ReduceMax<axes=[1], keepdims=0>(x) {SCAN}"
SEQUENCE = "l = SplitToSequence<axis=1>(x) v = ConcatFromSequence<axis=1>(l)"
ITEM_BY_ITEM = """count = Shape<end=1>(x) trips = Squeeze(count, zero)
    y = Loop<body = b (int64 i, bool on) => (bool more, float[?, ?] u)
        { more = Identity(on) item = Gather(x, i) u = Softmax<axis=0>(item) }>(trips, "")"""
FROM_ITEM_TO_ITEM = f"""last, y = Scan<num_scan_inputs=1,
    body = b (float[?] s, float[?, ?] t) => (float[?] u, float[?, ?] w)
    {{ u = ReduceMax<axes=[0], keepdims=0>(t) {rarely("Identity(s)", "t", "w")} }}>(blank, x)"""


def freed(body):
    original = parse(f"(float[1, 12, 4] x) => (float[1, ?, ?] y) <{CONSTANTS}> {{ {body} }}")
    return original, rewritten(original, input_shape="x=N,12,4")[0]


@pytest.mark.parametrize(
    "body",
    [
        f"{loop()} y = Softmax<axis=1>(v)",
        f"{loop()} y = Slice(v, zero, ten, one)",
        f"{loop(rarely('ReduceMax<axes=[1, 2]>(s)', 's', 'u'))} y = Neg(v)",
        f"{SCAN} {rarely('ReduceMax<axes=[1]>(v)')}",
        f"{SEQUENCE} y = Softmax(v)",
        ITEM_BY_ITEM,
    ],
)
def test_items_that_stay_apart_get_what_they_got(body):
    original, result = freed(body)
    x = np.random.default_rng(0).standard_normal((13, 12, 4), np.float32)
    x[3] *= 1e5
    expected = np.concatenate([run(original, {"x": item[None]})[0] for item in x])
    assert_close([expected], run(result, {"x": x}))


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        (f"{loop()} {rarely('ReduceMax(v)')}", "ReduceMax m"),
        (f"{loop()} {rarely('Gather(v, zero)')}", "Gather m"),
        (f"{loop()} y = Slice(v, zero, ten, zero)", "Slice y"),
        (f"{loop(rarely('ReduceMax<axes=[0]>(s)', 's', 'u'))} y = Neg(v)", "ReduceMax m"),
        (f"{SCAN} {rarely('ReduceSum(v, zero)')}", "ReduceSum m"),
        (f"{SEQUENCE} {rarely('ReduceMax(v)')}", "ReduceMax m"),
        (f"{SEQUENCE} y = Slice(v, zero, ten, zero)", "with a batch of 11"),
        (FROM_ITEM_TO_ITEM, "Scan last carries"),
    ],
)
def test_items_that_mix_on_rare_inputs_are_refused(body, culprit):
    with pytest.raises(CheckFailed, match=culprit):
        freed(body)
