"""The original model's results for one input, against which another model's are judged."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rewrite.backends.base import Arrays
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import type_name
from rewrite.verify.outputs.allowance import Allowance
from rewrite.verify.outputs.difference import Accuracy, difference
from rewrite.verify.outputs.perturbation import Perturbations
from rewrite.verify.running.executable import Executable


class Baseline:
    """The original model's results for one feed."""

    def __init__(self, original: Executable, feed: Arrays) -> None:
        """Run the original. Raises CannotRun."""
        self.original, self.feed = original, feed
        results = original.results(feed)
        self.expected = {name: array for arrays in results for name, array in arrays.items()}
        self._slots = {name: slot for slot, arrays in enumerate(results) for name in arrays}
        self.left_out = {name: why for name, array in self.expected.items() if (why := _why_uninformative(array))}

    @property
    def witnesses(self) -> set[Value]:
        """The values of the original whose comparison says something."""
        return {self.original.outputs[slot] for name, slot in self._slots.items() if name not in self.left_out}

    def fault(self, actual: Arrays, allowances: Sequence[Allowance], perturbations: Perturbations) -> str | None:
        """How the results differ by more than rounding and the rules' tolerances explain, if they do."""
        if len(actual) != len(self.expected):
            return f"there were {len(self.expected)} results and there are {len(actual)}"
        for name, result, allowance in self._pairs(actual, allowances):
            expected, perturbed = self.expected[name], partial(perturbations.results, self.feed, name, allowance)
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
            if type_name(result.dtype) == self.original.pipeline.fitting.nearest_type(type_name(expected.dtype)):
                result = result.astype(expected.dtype, copy=False)  # the target lacks the output's type
            at_least = Allowance().rounded([type_name(expected.dtype)])  # inference may not know the type
            yield name, result, Allowance.joining([allowance, at_least])


def _why_uninformative(array: np.ndarray) -> str | None:
    if not array.size:
        return "it is empty"
    return "none of its numbers is finite" if array.dtype.kind == "f" and not np.isfinite(array).any() else None
