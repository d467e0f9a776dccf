"""Random arrays at unit scale."""

import numpy as np

from rewrite.graph.nodes import Value
from rewrite.graph.tensor import is_float, numpy_type

_SIGNED = (-20, 21)

Range = tuple[float, float]  # from the first up to, but not including, the second


class Sampler:
    """Draws random arrays, the same ones in every run."""

    def __init__(self, integers: Range = _SIGNED, seed: int = 0) -> None:
        self.integers = integers
        self.random = np.random.default_rng(seed)

    def draw(self, value: Value, within: Range | None = None) -> np.ndarray:
        """Draw signed numbers at unit scale, or within a range."""
        dtype, shape, random = value.dtype or "", np.array(value.shape, np.int64).tolist(), self.random
        numbers: np.ndarray
        if dtype == "string":
            return np.asarray(random.choice(["a", "b", "ab", ""], shape), object)
        if dtype == "bool":
            numbers = random.random(shape) < 0.5
        elif not is_float(dtype):
            low, high = map(int, within or self.integers)
            numbers = random.integers(max(low, 0) if dtype.startswith("u") else low, high, shape)
        elif within:
            numbers = random.uniform(*within, shape)
        else:
            numbers = random.standard_normal(shape, np.float32)
        with np.errstate(over="ignore"):  # an example's range may be too wide for float16
            return np.asarray(numbers).astype(numpy_type(dtype))
