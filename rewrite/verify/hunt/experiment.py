"""Comparing the two sides of a rewrite at one set of sizes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from rewrite.backends.base import CannotRun
from rewrite.dialects.intervals import Interval
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import Tensor
from rewrite.verify.hunt.assumptions import Assumption, repaired
from rewrite.verify.hunt.comparison import StatedAccuracy, Yardstick
from rewrite.verify.hunt.judge import Mismatch, mismatch_on
from rewrite.verify.hunt.rounds import Arrays, Rounds
from rewrite.verify.hunt.shrink import Counterexample
from rewrite.verify.hunt.sides import FED_TYPES, FragmentPair, Runner
from rewrite.verify.hunt.sizes import Sizing

_TAKE_EMPTY = ("Concat", "Pad", "Shape", "Size", "ScatterND", "ScatterElements")


@dataclass
class Claim:
    """That a pair's sides agree to some accuracy, on the inputs that the model can give and the assumptions allow."""

    pair: FragmentPair
    accuracy: StatedAccuracy = field(default_factory=StatedAccuracy)
    intervals: Mapping[Value, Interval] = field(default_factory=dict)  # by leaf; the others hold any finite number
    assumptions: Sequence[Assumption] = ()
    names: Mapping[Value, str] = field(default_factory=dict)  # what to call the leaves in a counterexample

    @cached_property
    def weights(self) -> dict[Tensor, np.ndarray]:
        """The floating-point constants among the leaves, read once for all experiments."""
        tensors = (leaf.tensor for leaf in self.pair.leaves if leaf.tensor and leaf.dtype in FED_TYPES)
        return {tensor: _read(tensor) for tensor in tensors}


class Experiment:
    """A claim at one sizing, ready to run rounds. Creating one may raise NotChecked."""

    def __init__(self, claim: Claim, sizing: Sizing, runner: Runner) -> None:
        self.claim, self.sizing, self.rounds_run = claim, sizing, 0
        pair, stand_ins = claim.pair, sizing.stand_ins
        copies = runner.as_onnx(pair.nodes, stand_ins)
        before, after = (runner.side([copies[value] for value in values]) for values in (pair.old, pair.new))
        self.before, self.after = before, after
        self._yardstick = Yardstick(before, after, claim.accuracy, runner)
        self.nodes = [*before.nodes, *after.nodes]
        self._assumed = list(dict.fromkeys(v for each in claim.assumptions for v in each.values if not v.tensor))
        self._watcher = runner.side([copies[value] for value in self._assumed])

        inputs = {**before.inputs, **after.inputs, **self._watcher.inputs}
        self._constants = {
            value: claim.weights[tensor] if tensor in claim.weights else _read(tensor)
            for value in inputs
            if (tensor := value.tensor)
        }
        expected = frozenset(text for node in self.nodes for text in _tested_for(node))
        intervals = {stand_ins[leaf]: claim.intervals.get(leaf, Interval()) for leaf in pair.leaves}
        self.rounds = Rounds(
            {v: each._replace(non_finite=each.non_finite | expected) for v, each in intervals.items() if not v.tensor},
            sizing.guess.integers,
        )

    @property
    def sizes_depend_on_data(self) -> bool:
        """If they do, a large input could ask for any amount of memory."""
        return not all(is_static(v.shape) for node in self.nodes for v in node.outputs if not v.is_omitted)

    @property
    def is_telling_when_empty(self) -> bool:
        """Whether the pattern's results have elements, as with an empty cache, and none is computed from nothing.

        Runtimes disagree on such things as the mean of nothing, and few models are meant for an empty batch.
        """
        readers = (
            node for node in self.before.nodes if node.op not in _TAKE_EMPTY and any(map(_is_empty, node.reads()))
        )
        stays_empty = all(any(map(_is_empty, node.outputs)) for node in readers if node.op not in _TAKE_EMPTY)
        return stays_empty and all(is_static(value.shape) and not _is_empty(value) for value in self.before.outputs)

    def fault(self, rounds: Iterable[Arrays]) -> str | None:
        """Describe the first counterexample among the rounds. Raises CannotRun if the very first does not run."""
        for drawn in rounds:
            try:
                arrays = self._allowed(drawn | self._constants)
                mismatch = None if arrays is None else mismatch_on(arrays, self._yardstick)
            except CannotRun:
                if not self.rounds_run:
                    raise
                continue
            self.rounds_run += arrays is not None
            if arrays is not None and mismatch:
                found = Counterexample(arrays, mismatch, self._retry)
                if mismatch.element is not None:
                    found.shrink()
                names = self.claim.names
                return found.describe({v: names[leaf] for leaf, v in self.sizing.stand_ins.items() if leaf in names})
        return None

    def _retry(self, arrays: Arrays) -> Mismatch | None:
        for value, interval in self.rounds.intervals.items():
            array = arrays[value]
            if array.dtype.kind != "O" and not interval.holds(array[np.isfinite(array)].astype(float)).all():
                return None
        with suppress(CannotRun):
            return mismatch_on(arrays, self._yardstick) if self._failures(arrays) is None else None
        return None

    def _allowed(self, arrays: Arrays) -> Arrays | None:
        """The round, changed as little as it takes to meet the assumptions."""
        if not self.claim.assumptions:
            return arrays
        numbers = [number for assumption in self.claim.assumptions for number in assumption.numbers]
        rounds = self.rounds

        def spares() -> Iterator[Arrays]:
            while True:
                for corner in rounds.corners(self.sizing.lengths, may_be_large=False):
                    yield from (corner, *islice(rounds.at_landmarks(numbers), 1))
                yield from rounds.ordinary()

        return repaired(arrays, self._failures, spares())

    def _failures(self, arrays: Arrays) -> dict[Value, np.ndarray] | None:
        """For the first assumption that the round breaks, the inputs' elements that are to blame. None if all hold."""
        results = self._watcher.run(arrays) if self._assumed else []
        known = dict(zip(self._assumed, map(Value.of, results)))
        for assumption in self.claim.assumptions:
            holds = assumption.holds(self.sizing, known)
            if holds is None:
                return {}
            if not holds.all():
                inputs = [self.sizing.stand_ins.get(value) for value in assumption.values]
                blamed = [value for value in inputs if value in self.rounds.intervals] or list(self.rounds.intervals)
                return {v: ~holds if v.shape == holds.shape else np.ones(arrays[v].shape, bool) for v in blamed if v}
        return None


def _read(tensor: Tensor) -> np.ndarray:
    return np.asarray(tensor.array(), order="C")


def _is_empty(value: Value) -> bool:
    return 0 in (value.shape or ())


def _tested_for(node: Node) -> tuple[str, ...]:
    """A rewrite that tests for NaN or for infinities expects to meet them."""
    is_self_comparison = node.op == "Equal" and node.inputs[0] is node.inputs[1]
    return ("nan",) if node.op == "IsNaN" or is_self_comparison else ("inf", "-inf") if node.op == "IsInf" else ()
