"""Checks in a runtime that a model works at its inputs' new shapes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf, prod

import numpy as np

from rewrite.backends.base import CannotRun
from rewrite.conversion.resizing.claims import Claim, Runs, SameItems
from rewrite.conversion.resizing.places import Place
from rewrite.dialects.onnx.operand_queries import numbers, operand
from rewrite.dialects.onnx.schemas import RANDOM
from rewrite.errors import CheckFailed, InputError, Unknown
from rewrite.graph.model import Model
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import type_name
from rewrite.pipeline import Pipeline
from rewrite.verify.inputs.numbers import InputGenerator
from rewrite.verify.inputs.search import InputSearch
from rewrite.verify.outputs.allowance import HALF_TYPES, Allowance
from rewrite.verify.outputs.baseline import Baseline
from rewrite.verify.outputs.difference import Accuracy, difference
from rewrite.verify.running.executable import Executable
from rewrite.verify.samples import Sampler

_MOST_ELEMENTS = 1 << 26  # in one value of a model that is run only to see that it runs
_BATCH_AXES, _LONGEST_BATCH = 2, 1024  # a batch that was lost from sight is looked for on the first two axes
_ROUNDING = Allowance(is_changed=True, is_unchecked=True)
# The signal-to-noise ratio in decibels that will do where kernels round differently at another batch.
_DECIBELS, _COARSE_DECIBELS = 70, 20


def check_claims(pipeline: Pipeline, progress: Callable[[str], None]) -> None:
    """Raise CheckFailed unless the claims of the pipeline's resizing hold. Note those that cannot be checked."""
    while pipeline.claims:
        claim = pipeline.claims.pop(0)
        progress("checking the new input shapes")
        if isinstance(claim, SameItems):
            _check_items(claim, pipeline)
        else:
            _check_runs(claim, pipeline)


def _check_runs(claim: Runs, pipeline: Pipeline) -> None:
    shapes = [value.shape or () for value in claim.result.values() if not value.tensor and is_static(value.shape)]
    if max(map(prod, shapes), default=0) > _MOST_ELEMENTS:  # type: ignore[type-var, operator]
        _note_unchecked(pipeline, "they are too large to try")
    elif failure := _failure(claim.result, pipeline):
        if (reason := _failure(claim.original, pipeline)) is None:
            raise _refusal(claim, f"the result fails in ONNX Runtime: {failure}")
        _note_unchecked(pipeline, reason)


def _failure(model: Model, pipeline: Pipeline) -> str | None:
    with Executable(model, pipeline) as executable:
        try:
            InputSearch(executable)
        except (CannotRun, InputError) as error:
            return _cause(error)
    return None


def _check_items(claim: SameItems, pipeline: Pipeline) -> None:
    """Run the original at its own batch, and the result on two other batches that are made of the same items."""
    size, obstacle = claim.change.old, claim.obstacle
    with Executable(claim.original, pipeline) as original:
        try:
            baselines = _baselines(original, claim, 3 if size == 1 else 2)
        except (CannotRun, InputError) as error:
            if claim.suspect or (obstacle and obstacle.is_certain):
                raise _refusal(claim, claim.suspect or str(obstacle)) from None
            _note_unchecked(pipeline, _cause(error))
            return
        original.unload()
        with Executable.like(original, claim.result) as result:
            for items in _batches(claim, size * len(baselines), result):
                if fault := _fault(claim, result, baselines, items):
                    cause = f"{culprit}; " if (culprit := obstacle or claim.suspect) else ""
                    raise _refusal(claim, f"{cause}with a batch of {len(items)}, {fault}")
            is_random = _is_random(original.as_onnx({name: a.shape for name, a in baselines[0].feed.items()}))
    if is_random and obstacle and obstacle.is_certain:
        raise _refusal(claim, str(obstacle))
    if is_random:
        pipeline.model.note("The model is random, so only the shapes of its results were checked at the new batch.")
    elif obstacle:
        pipeline.model.note(
            f"The batch could not be followed through {obstacle.place}; it was checked only by running."
        )


def _is_random(model: Model) -> bool:
    return any(op in RANDOM for op in model.operator_counts())


def _least_snr(model: Model) -> float:
    """How closely, in decibels, the model's results must agree. Those of a random model need not at all."""
    if _is_random(model):
        return -inf
    is_quantized = any("Quantize" in op for op in model.operator_counts())
    return _COARSE_DECIBELS if is_quantized or any(v.dtype in HALF_TYPES for v in model.values()) else _DECIBELS


def _batches(claim: SameItems, count: int, result: Executable) -> list[list[int]]:
    """Two batches of other sizes than the old one, from this many items, and one that a Slice would cut short."""
    size = claim.change.old
    if any("DynamicQuantize" in op for op in claim.original.operator_counts()):
        return [[*range(size)] * times for times in (2, 3)]  # its scale is that of the whole batch, and so must stay
    batches = [[count - 1, 0, count // 2][:batch] for batch in (3, 1, 2) if batch != size][:2]
    if claim.obstacle and (bound := max(_slice_bounds(result.as_onnx({})), default=0)) > 1:
        batches.append([item % count for item in range(bound + 1)])
    return batches


def _slice_bounds(model: Model) -> Iterator[int]:
    """Where Slices start and end on axes that may be the batch, as far as it would pay to try a batch that long."""
    for node in (node for node in model.graph.walk() if node.op == "Slice"):
        with suppress(Unknown):
            axes, shape = numbers(node, 3) if operand(node, 3) else range(_BATCH_AXES), node.reads()[0].shape
            for axis, *bounds in zip(axes, numbers(node, 1), numbers(node, 2)):
                if 0 <= axis < _BATCH_AXES and not (shape and is_static(shape[axis : axis + 1])):
                    yield from (abs(bound) for bound in bounds if abs(bound) <= _LONGEST_BATCH)


def _baselines(original: Executable, claim: SameItems, count: int) -> list[Baseline]:
    """The original's results on this many feeds, which differ only in the inputs with the batch."""
    first, axes = InputSearch(original).baselines[0], claim.change.axes_by_name
    shapes = {name: array.shape for name, array in first.feed.items()}
    generator = InputGenerator(original.as_onnx(shapes), shapes, Sampler(seed=1))
    feeds = (feed for style in generator.styles() for _ in range(count) for feed in generator.feeds(style))
    baselines = [first]
    while len(baselines) < count and (feed := next(feeds, None)) is not None:
        with suppress(CannotRun):
            baselines.append(Baseline(original, first.feed | {name: feed[name] for name in feed if name in axes}))
    return (baselines * count)[:count]


def _fault(claim: SameItems, result: Executable, baselines: list[Baseline], items: list[int]) -> str | None:
    """What goes wrong when the result runs on these of the baselines' items."""
    size, first = claim.change.old, baselines[0]
    feed = dict(first.feed)
    for name, axis in claim.change.axes_by_name.items():
        if name in feed:
            feed[name] = _batch_of([each.feed[name] for each in baselines], Place(axis), size, items)
    try:
        results = result.results(feed)
    except (CannotRun, InputError) as error:
        return f"the result fails in ONNX Runtime: {error}"
    least_snr = _least_snr(result.as_onnx({name: array.shape for name, array in feed.items()}))
    for slot, arrays in enumerate(results):
        for name, actual in arrays.items():
            olds = [each.expected[name] for each in baselines if name in each.expected]
            if len(olds) < len(baselines):
                return f"there is a further result, {name}"
            places = [claim.places[slot]] if claim.places else _possible_places(olds[0], actual, size)
            found = [_difference(olds, actual, place, size, items, least_snr) for place in places]
            if all(found):
                maker = claim.original.graph.outputs[slot].producer
                return f"{name}, from {maker}, is not what the original gives item by item: {found[0]}"
    return None


def _possible_places(old: np.ndarray, new: np.ndarray, size: int) -> list[Place | None]:
    """Where the batch may be in a result, to judge by the axis whose length differs."""
    axes = [axis for axis, (a, b) in enumerate(zip(old.shape, new.shape)) if a != b and a % size == 0]
    places = [Place(axis, outer) for axis in axes[:1] for outer in (1, old.shape[axis] // size)]
    return [*places] or [None]


def _difference(
    olds: list[np.ndarray], actual: np.ndarray, place: Place | None, size: int, items: list[int], least_snr: float
) -> str | None:
    """How a result differs from the items of the old ones. Without a place it must not depend on the items."""
    if len({old.shape for old in olds}) > 1:
        return "its shape depends on the data"
    if place is None:
        return None if all(np.array_equal(old, olds[0]) for old in olds) else "it has no batch"
    expected = _batch_of(olds, place, size, items)
    if expected.shape == actual.shape and least_snr == -inf:
        return None
    found = difference(expected, actual, _ROUNDING.rounded([type_name(expected.dtype)]))
    if found and expected.shape == actual.shape and expected.dtype.kind == "f":
        snr = Accuracy.of(expected, actual).snr
        if snr is not None and snr >= least_snr:
            return None
    return found


def _batch_of(arrays: list[np.ndarray], place: Place, size: int, items: list[int]) -> np.ndarray:
    """One batch of the chosen items, which are counted through batches of this size."""
    shape = arrays[0].shape
    before, length, after = shape[: place.axis], shape[place.axis], shape[place.axis + 1 :]
    outer = place.outer if isinstance(place.outer, int) else length // size
    view = (*before, outer, size, length // (outer * size), *after)
    joined = np.concatenate([array.reshape(view) for array in arrays], place.axis + 1)
    return joined.take(items, place.axis + 1).reshape((*before, length // size * len(items), *after))


def _cause(error: Exception) -> str:
    """The runtime's own words, without the advice for --verify around them."""
    return str(error).rpartition("real ones: ")[2]


def _note_unchecked(pipeline: Pipeline, reason: str) -> None:
    pipeline.model.note(f"The model was not run at its new input shapes: {reason}")


def _refusal(claim: Claim, reason: str) -> CheckFailed:
    return CheckFailed(f"{claim.change}: {reason}")
