"""The original model's results for one input, and how far another model's may differ from them."""

from functools import cached_property, partial

import numpy as np

from rewrite.backends.base import Arrays, CannotRun
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import Tensor, type_name
from rewrite.pipeline import Pipeline
from rewrite.verify.compare import difference, perturb, precision
from rewrite.verify.executable import Executable

_ARITHMETIC_TYPES = ("float16", "bfloat16", "float32", "float64")
_USUAL_ROUNDING = 512  # how many rounding errors a whole model may accumulate without a perturbation test
_PERTURBATION = 1e-6  # the least relative step; it exceeds one rounding error, so that near ties show
_PERTURBED_BYTES = range(64, 16 << 20)  # a smaller constant may be a scale or an exponent, and a larger one is slow


class Baseline:
    """The original model's results for one feed, against which a rewritten model is compared."""

    def __init__(self, original: Executable, feed: Arrays, tolerance: float) -> None:
        """Run the original. `tolerance` is the loosest among the rules that fired."""
        self.model: Model = original.model
        self.pipeline: Pipeline = original.pipeline
        self.feed, self.tolerance = feed, tolerance
        self.expected = original.run(feed)
        self.amplifies_rounding = False  # whether a perturbation test was needed to explain a difference
        self.left_out = {
            name: "none of its numbers is finite"
            for name, array in self.expected.items()
            if array.dtype.kind == "f" and array.size and not np.isfinite(array).any()
        }
        lowered = original.as_onnx({name: array.shape for name, array in feed.items()})
        types = {value.dtype for value in lowered.values() if value.dtype in _ARITHMETIC_TYPES}
        self.epsilon = precision([*types, *map(self.pipeline.nearest_type, types)])

    def fault(self, actual: Arrays) -> str | None:
        """How the results differ by more than rounding explains, if they do."""
        if len(actual) != len(self.expected):
            return f"there were {len(self.expected)} results and there are {len(actual)}"
        for (name, expected), result in zip(self.expected.items(), actual.values()):
            if type_name(result.dtype) == self.pipeline.nearest_type(type_name(expected.dtype)):
                result = result.astype(expected.dtype, copy=False)
            tolerance = self._usual_error(expected) + self.tolerance
            found = difference(expected, result, self.epsilon, tolerance, partial(self._perturbed, name))
            if found is None or name in self.left_out:
                continue
            if any(other.shape != expected.shape for other in self._perturbed(name)):
                self.left_out[name] = "a rounding error is enough to change its shape"
            else:
                return f"{name} differs: {found}"
        return None

    def largest_difference(self, actual: Arrays) -> float:
        with np.errstate(all="ignore"):
            errors = [
                np.abs(result.astype(float) - expected)
                for (name, expected), result in zip(self.expected.items(), actual.values())
                if name not in self.left_out and expected.dtype.kind in "fiub"
            ]
        return max((float(np.max(error, where=np.isfinite(error), initial=0)) for error in errors), default=0.0)

    def _usual_error(self, expected: np.ndarray) -> float:
        """The error allowed by default. It shrinks for small results, such as probabilities, or they would all pass."""
        if expected.dtype.kind != "f":
            return 0
        magnitudes = np.abs(expected[np.isfinite(expected)])
        return min(_USUAL_ROUNDING * self.epsilon, 1e-2) * min(float(magnitudes.max(initial=0)), 1)

    def _perturbed(self, name: str) -> list[np.ndarray]:
        self.amplifies_rounding = True
        return [results[name] for results in self._perturbed_runs if name in results]

    @cached_property
    def _perturbed_runs(self) -> list[Arrays]:
        """The original's results with its inputs and weights perturbed slightly, in each of two directions.

        This shows how much the net amplifies rounding, which quantized and very deep ones do a great deal.
        """
        step = max(self.epsilon, _PERTURBATION, self.tolerance / 16)
        runs = []
        for signed in (step, -step):
            moved = {
                value: Value.constant(
                    Tensor(tensor.dtype, tensor.shape, recipe=partial(_perturb_tensor, tensor, signed)), value.name
                )
                for value in self.model.flow.constants()
                if (tensor := value.tensor) and tensor.dtype in _ARITHMETIC_TYPES and tensor.nbytes in _PERTURBED_BYTES
            }
            clone = clone_model(self.model, replacing=moved)
            runs.append(
                self._run(clone, {name: _perturb_tensor(Tensor.of(array), signed) for name, array in self.feed.items()})
            )
        return runs

    def _run(self, model: Model, feed: Arrays) -> Arrays:
        with Executable(model, self.pipeline, seeded=True) as executable:
            try:
                return executable.run(feed)
            except CannotRun:
                return {}


def _perturb_tensor(tensor: Tensor, step: float) -> np.ndarray:
    """Perturb a float tensor. Whole numbers are left alone: they are exact, and may be masks or indices."""
    array = tensor.array()
    if tensor.dtype not in _ARITHMETIC_TYPES:
        return array
    return np.where(array == np.rint(array), array, perturb(array, step, np.random.default_rng(0)))
