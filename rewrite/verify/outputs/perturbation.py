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
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor
from rewrite.verify.outputs.allowance import ARITHMETIC_TYPES, Allowance
from rewrite.verify.running.executable import Executable

_PERTURBED_BYTES = range(64, 16 << 20)  # a smaller constant may be a scale or an exponent, and a larger one is slow
# The operators that round their result to a grid, each with the slot of that grid's scale.
_SCALE_SLOTS = {
    "QuantizeLinear": 1,
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "com.microsoft.QLinearAdd", "com.microsoft.QLinearMul"), 6),
}


class Perturbations:
    """The original's perturbed results for some feeds. All run at once when one is wanted, since loading costs most."""

    def __init__(self, original: Executable, feeds: Sequence[Arrays]) -> None:
        self._original, self._feeds = original, feeds
        self._runs: dict[tuple[float, bool], list[Arrays]] = {}  # by the arguments of `_run`

    @property
    def were_needed(self) -> bool:
        return bool(self._runs)

    def results(self, feed: Arrays, name: str, allowance: Allowance) -> list[np.ndarray]:
        """One output for one of the feeds, perturbed by the allowance's step in each of two directions."""
        ways = [(step, not allowance.is_unchecked) for step in (allowance.step, -allowance.step)]
        self._runs |= {way: self._run(*way) for way in ways if way not in self._runs}
        index = next(index for index, other in enumerate(self._feeds) if other is feed)
        runs = (self._runs[way][index] for way in ways)
        return [results[name] for results in runs if name in results]

    def _run(self, step: float, breaks_ties: bool) -> list[Arrays]:
        """The results for each feed."""
        model = self._original.model
        moved = {
            value: Value.constant(Tensor(tensor.dtype, tensor.shape, recipe=partial(perturb, tensor, step)), value.name)
            for value in model.flow.constants()
            if (tensor := value.tensor) and tensor.dtype in ARITHMETIC_TYPES and tensor.nbytes in _PERTURBED_BYTES
        }
        runs = []
        with _Rescaled.like(self._original, clone_model(model, replacing=moved)) as executable:
            executable.factor = 1 + 2 * step * breaks_ties
            for feed in self._feeds:
                try:
                    runs.append(executable.run({name: perturb(Tensor.of(array), step) for name, array in feed.items()}))
                except CannotRun:
                    runs.append({})
        return runs


class _Rescaled(Executable):
    """Multiplies the scale of each quantization by `factor`, so that a number on a tie rounds the other way.

    Perturbing inputs and weights cannot do that where they are integers.
    """

    factor = 1.0

    def _instrument(self, editor: Editor) -> None:
        for node in [node for node in editor.model.graph.walk() if node.op in _SCALE_SLOTS and self.factor != 1]:
            inputs, slot = list(node.inputs), _SCALE_SLOTS[node.op]
            if (scale := inputs[slot]) and scale.tensor and scale.dtype in ARITHMETIC_TYPES:
                array = scale.tensor.array()
                inputs[slot] = Value.of(np.asarray(array * self.factor).astype(array.dtype))
                editor.commit(Edit(node, updated={node: Update(inputs)}))


def perturb(tensor: Tensor, step: float, seed: int = 0) -> np.ndarray:
    """Move floats by up to three steps. Whole numbers are left alone: they are exact, and may be masks or indices."""
    array = tensor.array()
    if tensor.dtype not in ARITHMETIC_TYPES:
        return array
    offsets = (np.random.default_rng(seed).random(array.shape, np.float32) - 0.5) * (6 * step)
    with np.errstate(all="ignore"):
        moved = np.asarray(array + array * offsets).astype(array.dtype, copy=False)
        return np.where(np.isfinite(moved) & (array != np.rint(array)), moved, array)
