"""Shrinking a counterexample to a few plain numbers, and putting it into words."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from rewrite.graph.nodes import Value
from rewrite.verify.hunt.judge import Mismatch, spelt
from rewrite.verify.hunt.rounds import Arrays

_MOST_TRIES = 150
_MOST_ELEMENTS = 1 << 24  # in all tries together
_SHOWN = 4  # numbers of one input


class Counterexample:
    """Inputs on which the sides differ. `retry` gives the mismatch on others, if they are allowed and have one."""

    def __init__(self, arrays: Arrays, mismatch: Mismatch, retry: Callable[[Arrays], Mismatch | None]) -> None:
        self.arrays, self.mismatch, self._retry = arrays, mismatch, retry
        self._inputs = [value for value, array in arrays.items() if not value.tensor and array.size]
        self._tries = min(_MOST_TRIES, _MOST_ELEMENTS // (1 + sum(array.size for array in arrays.values())))

    def shrink(self) -> None:
        """Give each input one number throughout, or else as few as will do. Then drop digits."""
        if not self._try({value: self._spread(value) for value in self._inputs}):
            for value in (value for value in self._inputs if value.dtype != "string"):
                if not any(self._try({value: np.full_like(self.arrays[value], fill)}) for fill in (0, 1)):
                    self._clear(value)
        for value in self._inputs:
            if self.arrays[value].dtype.kind == "f":
                any(self._try({value: _rounded(self.arrays[value], digits)}) for digits in (1, 2, 3))

    def _spread(self, value: Value) -> np.ndarray:
        """The input, filled with the element that an elementwise rewrite would have gone wrong at."""
        array = self.arrays[value]
        element = array.flat[0]
        with suppress(ValueError):
            element = np.ravel(np.broadcast_to(array, self.mismatch.shape)[self.mismatch.element or ()])[0]
        return np.full_like(array, element)

    def _clear(self, value: Value) -> None:
        """Set ever shorter stretches of an input to zero, as long as the sides still differ."""
        stretches = [(0, self.arrays[value].size)]
        while stretches and self._tries > 0:
            start, end = stretches.pop()
            for first, last in ((start, (start + end) // 2), ((start + end) // 2, end)):
                cleared = self.arrays[value].copy()
                if np.any(cleared.flat[first:last]):
                    cleared.flat[first:last] = 0
                    if not self._try({value: cleared}) and last - first > 1:
                        stretches.append((first, last))

    def _try(self, changes: Arrays) -> bool:
        self._tries -= 1
        if self._tries < 0 or not (mismatch := self._retry(self.arrays | changes)):
            return False
        self.arrays, self.mismatch = self.arrays | changes, mismatch
        return True

    def describe(self, names: Mapping[Value, str]) -> str:
        """As in "at x = 2.5 the pattern gives 2 and the replacement 3 (x: float32[3, 8])"."""
        text, index, _ = self.mismatch
        inputs = {names.get(value, str(value)): self.arrays[value] for value in self._inputs}
        if index is not None and inputs:
            text = f"at {' and '.join(_contents(name, array) for name, array in inputs.items())} {text}"
        is_uniform = all(len(np.unique(array)) == 1 for array in inputs.values())
        details = [f"{names.get(v, v)}: {v.dtype}{list(v.shape or ())}" for v in self.arrays if not v.tensor]
        details += [f"element {list(index)} of the result"] if index and (any(index) or not is_uniform) else []
        return f"{text} ({', '.join(details)})" if details else text


def _rounded(array: np.ndarray, digits: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        unit = 10 ** (np.floor(np.log10(np.abs(array, dtype=float))) + 1 - digits)
        rounded = np.asarray(np.round(array / unit) * unit).astype(array.dtype)
    return np.where(np.isfinite(rounded), rounded, array)


def _contents(name: str, array: np.ndarray) -> str:
    if len(np.unique(array)) == 1:
        return f"{name} = {spelt(array.flat[0])}"
    if array.ndim == 1 and array.size <= _SHOWN:
        return f"{name} = [{', '.join(map(spelt, array))}]"
    places = np.argwhere(array)
    shown = [f"{name}{place.tolist()} = {spelt(array[tuple(place)])}" for place in places[:_SHOWN]]
    return f"{', '.join(shown)}, {'0 elsewhere' if len(places) <= _SHOWN else '...'},"
