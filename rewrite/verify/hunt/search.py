"""The order of a hunt: which sizes are tried, and which rounds at each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import chain, islice

from rewrite.backends.base import Backend, CannotRun
from rewrite.backends.isolated import IsolatedRuntime
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import is_integer
from rewrite.rulebook import Rulebook
from rewrite.verify.hunt import landmarks
from rewrite.verify.hunt.assumptions import broken_by_sizes
from rewrite.verify.hunt.experiment import Claim, Experiment
from rewrite.verify.hunt.rounds import Arrays
from rewrite.verify.hunt.sides import NoLowering, NotChecked, Runner
from rewrite.verify.hunt.sizes import Sizing, emptied, first_sizings, other_ranks, variants

_FIRST_SIZINGS = 3
_MOST_VARIANTS = 80
_LARGEST_SIZE = 1 << 17
_MOST_PRODUCTS = 1 << 28  # an open size takes another axis's length only if multiplying by the weights stays cheap
_PAST_NARROW_TYPES = [2051]  # neither float16 nor a byte can count this far


class Effort(Enum):
    BRIEF = auto()  # ordinary numbers, and those around the rewrite's floating-point ones, at one set of sizes
    FULL = auto()  # also every corner case, and other sizes


class Unrunnable(NotChecked):
    """The runtime has the operators of the first side, but accepts none of the inputs that were tried."""


class Unmet(NotChecked):
    """The assumptions contradict each other, cannot be computed, or are too narrow to be met by chance."""


class Hunter:
    """Looks for a counterexample to a claim.

    An open size is tried at 0 where that is telling, or with `tries_empty` everywhere.
    """

    def __init__(self, rulebook: Rulebook, backend: Backend, tries_empty: bool = False) -> None:
        self._runner, self._tries_empty = Runner(rulebook, backend), tries_empty
        # An empty tensor can crash ONNX Runtime.
        self._isolated = self._runner if isinstance(backend, IsolatedRuntime) else Runner(rulebook, IsolatedRuntime())

    def counterexample(self, claim: Claim, effort: Effort = Effort.FULL) -> str | None:
        """Describe an input on which the sides differ, if one is found. Raises NotChecked."""
        leaves = claim.pair.leaves
        is_dynamic = any(not is_static(leaf.shape) or leaf.contents is not None for leaf in leaves)
        wanted = _FIRST_SIZINGS if is_dynamic and effort is Effort.FULL else 1
        assumed = [number for assumption in claim.assumptions for number in assumption.numbers]
        seen: set[tuple] = set()
        passed: list[Experiment] = []
        obstacle = (
            Unmet("no input was found that meets its assumptions")
            if claim.assumptions
            else NotChecked("its inputs are too large")
        )
        for sizing in _distinct((_fitted(claim, sizing, assumed) for sizing in first_sizings(leaves)), seen):
            try:
                experiment = Experiment(claim, sizing, self._runner)
                fault = experiment.fault(experiment.rounds.ordinary())
            except NoLowering as error:  # perhaps only for these sizes
                obstacle = error
                continue
            except CannotRun as error:
                kind = NotChecked if error.lacks_kernel else Unrunnable
                obstacle = kind(f"ONNX Runtime cannot run what it matched: {error}")
                if error.lacks_kernel:
                    break
                continue
            if fault:
                return fault
            passed += [experiment] if experiment.rounds_run else []
            if len(passed) == wanted:
                break
        if not passed:
            raise obstacle
        numbers = [*assumed, *landmarks.numbers_in(passed[0].nodes)]
        fault = passed[0].fault(_rounds(passed[0], numbers, effort))
        if fault or effort is Effort.BRIEF:
            return fault
        return self._try_sizes(passed[0], numbers, seen) or self._try_empty(passed[0], seen)

    def _try_sizes(self, first: Experiment, numbers: Sequence[float], seen: set[tuple]) -> str | None:
        lengths = [length for length in first.sizing.lengths if length * first.sizing.weights <= _MOST_PRODUCTS]
        sizes = [0] * self._tries_empty + landmarks.sizes_around([*numbers, *lengths], _LARGEST_SIZE)
        sizes += _PAST_NARROW_TYPES if any(node.op == "Cast" for node in first.nodes) else []
        sizings = chain(other_ranks(first.sizing), variants(first.sizing, sizes))
        for sizing in islice(_distinct(_allowed(first.claim, sizings), seen), _MOST_VARIANTS):
            with suppress(CannotRun, NoLowering):
                experiment = Experiment(first.claim, sizing, self._runner)
                if fault := experiment.fault(islice(experiment.rounds.ordinary(), 2)):
                    return fault
        return None

    def _try_empty(self, first: Experiment, seen: set[tuple]) -> str | None:
        for sizing in _distinct(_allowed(first.claim, emptied(first.sizing)), seen):
            with suppress(CannotRun, NotChecked):
                experiment = Experiment(first.claim, sizing, self._isolated)
                if experiment.is_telling_when_empty and (fault := experiment.fault(experiment.rounds.ordinary())):
                    return fault
        return None


def _rounds(experiment: Experiment, numbers: Sequence[float], effort: Effort) -> Iterator[Arrays]:
    """The rounds that follow the ordinary ones."""
    rounds, may_be_large = experiment.rounds, not experiment.sizes_depend_on_data
    if effort is Effort.FULL or not all(isinstance(number, int) for number in numbers):
        yield from rounds.at_landmarks([number for number in numbers if may_be_large or 1 / 16 <= number <= 16])
    if effort is Effort.FULL:
        yield from rounds.corners(experiment.sizing.lengths, may_be_large)
        yield from rounds.non_finite()
    if may_be_large:  # past a bound that both sides have, such numbers would only overflow the arithmetic
        old, new = (landmarks.bounds_in(side.nodes) for side in (experiment.before, experiment.after))
        yield from rounds.past_bounds(old ^ new)
    yield from rounds.with_strings(landmarks.strings_in(experiment.nodes))


def _fitted(claim: Claim, sizing: Sizing, numbers: Sequence[float]) -> Sizing | None:
    """Change one size after another until none breaks an assumption, or give up and return None."""
    sizes = [*landmarks.sizes_around(numbers, _LARGEST_SIZE), *sizing.chosen.values()] if claim.assumptions else []
    while broken := broken_by_sizes(claim.assumptions, sizing):
        better = (other for other in variants(sizing, sizes) if broken_by_sizes(claim.assumptions, other) < broken)
        if (found := next(better, None)) is None:
            return None
        sizing = found
    return sizing


def _allowed(claim: Claim, sizings: Iterator[Sizing | None]) -> Iterator[Sizing]:
    return (sizing for sizing in sizings if sizing and not broken_by_sizes(claim.assumptions, sizing))


def _distinct(sizings: Iterator[Sizing | None], seen: set[tuple]) -> Iterator[Sizing]:
    """Leave out the sizings that would repeat an experiment."""
    for sizing in filter(None, sizings):
        inputs = [value for value in sizing.stand_ins.values() if not value.tensor]
        has_integers = any(is_integer(value.dtype) for value in inputs)
        key = (*sizing.chosen.values(), *(value.shape for value in inputs), has_integers and sizing.guess.integers)
        if key not in seen:
            seen.add(key)
            yield sizing
