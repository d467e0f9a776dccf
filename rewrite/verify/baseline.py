"""The original model's results for one input, against which another model's are judged."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rewrite.backends.base import Arrays, CannotRun
from rewrite.graph.clone import clone_model
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import Tensor, type_name
from rewrite.verify.allowance import ARITHMETIC_TYPES, Allowance
from rewrite.verify.difference import Accuracy, difference
from rewrite.verify.executable import Executable

_PERTURBED_BYTES = range(64, 16 << 20)  # a smaller constant may be a scale or an exponent, and a larger one is slow


class Baseline:
    """The original model's results for one feed."""

    def __init__(self, original: Executable, feed: Arrays) -> None:
        """Run the original. Raises CannotRun."""
        self.original, self.feed = original, feed
        results = original.results(feed)
        self.expected = {name: array for arrays in results for name, array in arrays.items()}
        self._slots = {name: slot for slot, arrays in enumerate(results) for name in arrays}
        self.amplifies_rounding = False  # whether a perturbation test was needed to explain a difference
        self.left_out = {name: why for name, array in self.expected.items() if (why := _why_uninformative(array))}
        self._perturbed_runs: dict[float, list[Arrays]] = {}  # by step

    @property
    def witnesses(self) -> set[Value]:
        """The values of the original whose comparison says something."""
        return {self.original.outputs[slot] for name, slot in self._slots.items() if name not in self.left_out}

    def fault(self, actual: Arrays, allowances: Sequence[Allowance]) -> str | None:
        """How the results differ by more than rounding and the rules' tolerances explain, if they do."""
        if len(actual) != len(self.expected):
            return f"there were {len(self.expected)} results and there are {len(actual)}"
        for name, result, allowance in self._pairs(actual, allowances):
            expected, perturbed = self.expected[name], partial(self._perturbed, name, allowance.step)
            if found := difference(expected, result, allowance, perturbed):
                if all(other.shape == expected.shape for other in perturbed()):
                    return f"{name} differs: {found}"
                self.left_out[name] = "a rounding error is enough to change its shape"
        return None

    def is_moved(self, actual: Arrays, allowances: Sequence[Allowance]) -> bool:
        """Whether a witness differs by more than its usual bound."""
        return len(actual) != len(self.expected) or any(
            name not in self.left_out and difference(self.expected[name], result, allowance)
            for name, result, allowance in self._pairs(actual, allowances)
        )

    def accuracy(self, actual: Arrays) -> dict[str, Accuracy]:
        pairs = zip(self.expected.items(), actual.values())
        return {name: Accuracy.of(expected, result) for (name, expected), result in pairs if name not in self.left_out}

    def _pairs(self, actual: Arrays, allowances: Sequence[Allowance]) -> Iterator[tuple[str, np.ndarray, Allowance]]:
        for (name, expected), result in zip(self.expected.items(), actual.values()):
            allowance = allowances[self._slots[name]]
            at_least = Allowance().rounded([type_name(expected.dtype)])  # inference may not know the type
            yield name, result, Allowance.joining([allowance, at_least])

    def _perturbed(self, name: str, step: float) -> list[np.ndarray]:
        """One of the original's results with its inputs and weights perturbed slightly, in each of two directions.

        This shows how much the net amplifies rounding, which quantized and very deep ones do a great deal.
        """
        self.amplifies_rounding = True
        if step not in self._perturbed_runs:
            self._perturbed_runs[step] = [self._run_perturbed(step), self._run_perturbed(-step)]
        return [results[name] for results in self._perturbed_runs[step] if name in results]

    def _run_perturbed(self, step: float) -> Arrays:
        model = self.original.model
        moved = {
            value: Value.constant(
                Tensor(tensor.dtype, tensor.shape, recipe=partial(_perturb, tensor, step)), value.name
            )
            for value in model.flow.constants()
            if (tensor := value.tensor) and tensor.dtype in ARITHMETIC_TYPES and tensor.nbytes in _PERTURBED_BYTES
        }
        with Executable.like(self.original, clone_model(model, replacing=moved)) as executable:
            try:
                return executable.run({name: _perturb(Tensor.of(array), step) for name, array in self.feed.items()})
            except CannotRun:
                return {}


def _why_uninformative(array: np.ndarray) -> str | None:
    if not array.size:
        return "it is empty"
    return "none of its numbers is finite" if array.dtype.kind == "f" and not np.isfinite(array).any() else None


def _perturb(tensor: Tensor, step: float) -> np.ndarray:
    """Move floats by up to three steps. Whole numbers are left alone: they are exact, and may be masks or indices."""
    array = tensor.array()
    if tensor.dtype not in ARITHMETIC_TYPES:
        return array
    with np.errstate(all="ignore"):
        moved = np.asarray(array * (1 + step * np.random.default_rng(0).uniform(-3, 3, array.shape))).astype(
            array.dtype
        )
        return np.where(np.isfinite(moved) & (array != np.rint(array)), moved, array)
