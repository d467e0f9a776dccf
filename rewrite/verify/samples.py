"""Random arrays at unit scale, for made-up inputs, the weights of examples, and a hunt's ordinary rounds."""

from collections.abc import Sequence

import numpy as np

from rewrite.graph.nodes import Value
from rewrite.graph.tensor import is_float, numpy_type

SIGNED = (-20, 21)

Range = tuple[float, float]  # from the first up to, but not including, the second


class Sampler:
    """Draws random arrays, the same ones in every run. Integers come from `integers`, unless a draw has a range."""

    def __init__(self, integers: Range = SIGNED, seed: int = 0) -> None:
        self.integers = integers
        self.random = np.random.default_rng(seed)

    def draw(self, value: Value, within: Range | None = None) -> np.ndarray:
        """Draw an array of the value's type and shape."""
        dtype = value.dtype or ""
        numbers = self.numbers(dtype, np.array(value.shape, np.int64).tolist(), within)
        with np.errstate(over="ignore"):  # an example's range may be too wide for float16
            return np.asarray(numbers).astype(object if dtype == "string" else numpy_type(dtype))

    def numbers(self, dtype: str, shape: Sequence[int], within: Range | None = None) -> np.ndarray:
        """Draw elements that suit a type, but are not rounded to it yet."""
        if dtype == "string":
            return self.random.choice(["a", "b", "ab", ""], shape)
        if dtype == "bool":
            return self.random.random(shape) < 0.5
        if is_float(dtype):
            return self.random.uniform(*within, shape) if within else self._normal(dtype, shape)
        low, high = map(int, within or self.integers)
        return self.random.integers(max(low, 0) if dtype.startswith("u") else low, high, shape)

    def _normal(self, dtype: str, shape: Sequence[int]) -> np.ndarray:
        return self.random.standard_normal(shape, np.float64 if dtype == "float64" else np.float32)
