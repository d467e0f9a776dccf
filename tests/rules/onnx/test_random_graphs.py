"""The packs on seeded random graphs. Set RANDOM_GRAPHS to a larger number for a long run."""

import os
from functools import lru_cache

import onnx
import pytest
from random_graphs import empty_feed, in_a_loop, random_graph
from support import assert_close, op_counts, rewritten, run, session

SEEDS = range(int(os.environ.get("RANDOM_GRAPHS", "100")))
TRIES = 50  # each test takes the first of this many graphs that suits it


def candidates(seed):
    return map(cached_graph, range(seed, seed + TRIES * 10**6, 10**6))


@lru_cache(1024)
def cached_graph(seed):
    return random_graph(seed)


def valid_graph(seed):
    """A random graph that ONNX and the runtime accept as a whole, with its feeds and their results."""
    for model, feeds in candidates(seed):
        if seed % 4 == 0:
            model, feeds = in_a_loop(model), [{f"{name}_outer": data for name, data in f.items()} for f in feeds]
        try:
            onnx.checker.check_model(model, full_check=True)
            runtime = session(model)
            return model, feeds, [runtime.run(None, feed) for feed in feeds]
        except Exception:
            continue
    pytest.fail("the generator made no valid graph")


def graph_that_takes_an_empty_batch(seed):
    for model, feeds in candidates(seed):
        feed = empty_feed(model, feeds[0])
        try:
            return model, feed, run(model, feed)
        except Exception:
            continue
    pytest.fail("the generator made no graph that takes an empty batch")


def settled(model, opset):
    """The optimized model, in which no rule fires any more."""
    once, report = rewritten(model, opset=opset)
    assert not [note for note in report.notes if "still firing" in note]
    assert rewritten(once)[1].fired == {}
    return once


@pytest.mark.parametrize("seed", SEEDS)
def test_empty_batch_stays_accepted(seed):
    model, feed, expected = graph_that_takes_an_empty_batch(seed)
    assert_close(expected, run(rewritten(model, skip=["fuse_attention"])[0], feed), tolerance=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_packs_keep_results_and_a_second_optimize_finds_nothing(seed):
    model, feeds, expected = valid_graph(seed)
    optimized, raised = (settled(model, opset) for opset in (None, 23))
    primitive, _ = rewritten(raised, "decompose", "canonicalize")
    for result in (optimized, raised, primitive):
        onnx.checker.check_model(result, full_check=True)
        runtime = session(result)
        for feed, outputs in zip(feeds, expected):
            assert_close(outputs, runtime.run(None, feed), tolerance=2e-3)
    assert op_counts(optimized).total() <= op_counts(model).total()
