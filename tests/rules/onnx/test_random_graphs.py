"""Set RANDOM_GRAPHS to a larger number for a long run."""

import os

import onnx
import pytest
from random_graphs import empty_feed, in_a_loop, random_graph
from support import assert_close, op_counts, rewritten, run

SEEDS = range(int(os.environ.get("RANDOM_GRAPHS", "150")))


def accepted(seed):
    """The random graph with its results, unless ONNX or the runtime finds fault with it as a whole."""
    model, feeds = random_graph(seed)
    if seed % 4 == 0:
        model, feeds = in_a_loop(model), [{f"{name}_outer": data for name, data in feed.items()} for feed in feeds]
    try:
        onnx.checker.check_model(model, full_check=True)
        return model, feeds, [run(model, feed) for feed in feeds]
    except Exception:
        pytest.skip("not a valid model")


@pytest.mark.parametrize("seed", SEEDS)
def test_empty_batch_stays_accepted(seed):
    model, feeds = random_graph(seed)
    feed = empty_feed(model, feeds[0])
    try:
        expected = run(model, feed)
    except Exception:
        return
    assert_close(expected, run(rewritten(model, skip=["fuse_attention"])[0], feed), tolerance=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_packs_keep_results(seed):
    model, feeds, expected = accepted(seed)
    optimized, _ = rewritten(model)
    raised, _ = rewritten(model, opset=23)
    primitive, _ = rewritten(raised, "decompose", "canonicalize")
    for result in (optimized, raised, primitive):
        onnx.checker.check_model(result, full_check=True)
        for feed, outputs in zip(feeds, expected):
            assert_close(outputs, run(result, feed), tolerance=2e-3)
    assert op_counts(optimized).total() <= op_counts(model).total()
