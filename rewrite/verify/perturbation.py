"""Runs a model with its inputs and weights slightly off.

This shows how much it amplifies rounding, which quantized and very deep nets do a great deal.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rewrite.backends.base import Arrays, CannotRun
from rewrite.graph.clone import clone_model
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import Tensor
from rewrite.verify.allowance import ARITHMETIC_TYPES
from rewrite.verify.executable import Executable

_PERTURBED_BYTES = range(64, 16 << 20)  # a smaller constant may be a scale or an exponent, and a larger one is slow


class Perturbations:
    """The original's perturbed results for some feeds. All run at once when one is wanted, since loading costs most."""

    def __init__(self, original: Executable, feeds: Sequence[Arrays]) -> None:
        self._original, self._feeds = original, feeds
        self._runs: dict[float, list[Arrays]] = {}  # by signed step, the results for each feed

    @property
    def were_needed(self) -> bool:
        return bool(self._runs)

    def results(self, feed: Arrays, name: str, step: float) -> list[np.ndarray]:
        """One output for one of the feeds, perturbed by a relative step in each of two directions."""
        if step not in self._runs:
            self._runs |= {signed: self._run(signed) for signed in (step, -step)}
        index = next(index for index, other in enumerate(self._feeds) if other is feed)
        runs = (self._runs[signed][index] for signed in (step, -step))
        return [results[name] for results in runs if name in results]

    def _run(self, step: float) -> list[Arrays]:
        model = self._original.model
        moved = {
            value: Value.constant(Tensor(tensor.dtype, tensor.shape, recipe=partial(perturb, tensor, step)), value.name)
            for value in model.flow.constants()
            if (tensor := value.tensor) and tensor.dtype in ARITHMETIC_TYPES and tensor.nbytes in _PERTURBED_BYTES
        }
        runs = []
        with Executable.like(self._original, clone_model(model, replacing=moved)) as executable:
            for feed in self._feeds:
                try:
                    runs.append(executable.run({name: perturb(Tensor.of(array), step) for name, array in feed.items()}))
                except CannotRun:
                    runs.append({})
        return runs


def perturb(tensor: Tensor, step: float, seed: int = 0) -> np.ndarray:
    """Move floats by up to three steps. Whole numbers are left alone: they are exact, and may be masks or indices."""
    array = tensor.array()
    if tensor.dtype not in ARITHMETIC_TYPES:
        return array
    offsets = (np.random.default_rng(seed).random(array.shape, np.float32) - 0.5) * (6 * step)
    with np.errstate(all="ignore"):
        moved = np.asarray(array + array * offsets).astype(array.dtype, copy=False)
        return np.where(np.isfinite(moved) & (array != np.rint(array)), moved, array)
