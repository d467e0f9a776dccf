"""Inputs to try a model on, and whether two results agree."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from rewrite.backends.base import Arrays, CannotLoad
from rewrite.errors import InputError
from rewrite.graph.model import Model
from rewrite.graph.tensor import Tensor
from rewrite.pipeline import Pipeline
from rewrite.verify.inputs.feeds import Feed, read_feed
from rewrite.verify.inputs.search import InputSearch
from rewrite.verify.outputs.allowance import Allowance
from rewrite.verify.outputs.difference import difference
from rewrite.verify.outputs.perturbation import perturb
from rewrite.verify.precision import precision
from rewrite.verify.running.executable import Executable

_SIZES = 2  # at how many sizes a dynamic model is tried
_PERTURBATIONS, _LEAST_STEP = 4, 1e-6
_MASKED = 1000  # a negative number this many times the largest positive one is taken for a masked score


def feeds_for(pipeline: Pipeline, given: Sequence[Feed]) -> list[Arrays]:
    """The user's inputs for the pipeline's model, or made-up ones that ONNX Runtime accepts."""
    if given:
        return [read_feed(feed, pipeline.model) for feed in given]
    try:
        with Executable(pipeline.model, pipeline) as executable:
            feeds = [baseline.feed for baseline in InputSearch(executable).baselines]
    except CannotLoad as error:
        raise InputError(f"--runtime needs ONNX Runtime to load the model, to tell what is right: {error}") from None
    except InputError as error:
        raise InputError(str(error).replace("--verify", "--runtime")) from None
    by_shapes = {tuple(array.shape for array in feed.values()): feed for feed in reversed(feeds)}
    return [*by_shapes.values()][::-1][:_SIZES]


def rounding_error(model: Model) -> float:
    """The relative rounding error of the coarsest type that the model computes in."""
    results = (value for node in model.graph.walk() for value in node.outputs)
    return precision([value.dtype for value in results if value.dtype in ("float16", "bfloat16")] + ["float32"])


def perturbed_feeds(feed: Arrays, epsilon: float) -> Iterator[Arrays]:
    """Copies of a feed that are off by a few rounding errors."""
    for seed in range(_PERTURBATIONS):
        yield {name: perturb(Tensor.of(array), max(epsilon, _LEAST_STEP), seed) for name, array in feed.items()}


def disagreement(
    expected: np.ndarray, actual: np.ndarray, tolerance: float, perturbed: Callable[[], Iterable[np.ndarray]]
) -> str | None:
    """How two results of one shape differ, if they do. The tolerance is a share of the result's magnitude.

    Their element types may differ, as some runtimes hold all numbers in one. `perturbed` gives the expected result
    for perturbed inputs, which shows where rounding is amplified.
    """
    if expected.dtype.kind in "OUS" or actual.dtype.kind not in "biuf":
        return None if np.array_equal(expected.astype(str), actual.astype(str)) else "the values differ"
    common = np.result_type(expected.dtype, actual.dtype, np.int8)
    wanted, got = expected.astype(common, copy=False), actual.astype(common, copy=False)
    if expected.dtype.kind != "f":
        return difference(wanted, got, Allowance(epsilon=0), perturbed)
    finite = np.isfinite(wanted)
    if not np.array_equal(wanted[np.isinf(wanted)], got[np.isinf(wanted)]):
        return "an infinity became something else"
    unmasked = finite & (wanted > -_MASKED * float(wanted.max(where=finite, initial=1)))
    scale = float(np.abs(wanted).max(where=unmasked, initial=0)) or 1
    with np.errstate(invalid="ignore"):
        got = np.where(np.abs(got - wanted) <= tolerance * np.maximum(scale, np.abs(wanted)), wanted, got)
    return difference(wanted, got, Allowance(epsilon=0), perturbed)
