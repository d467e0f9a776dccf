"""Whether two sides agree on one round of inputs, and how to say so if they do not."""

from typing import NamedTuple

import numpy as np

from rewrite.backends.base import CannotRun
from rewrite.graph.tensor import type_name
from rewrite.verify.hunt.comparison import Comparison, Yardstick, distance
from rewrite.verify.hunt.rounds import Arrays
from rewrite.verify.hunt.sides import NotChecked

_SNR_MARGIN = 20  # decibels: in a corner case a few numbers dominate, so the ratio varies widely


class Mismatch(NamedTuple):
    """What the two sides give, in words, and where."""

    text: str
    element: tuple[int, ...] | None = None  # the index of one that differs, if the fault is in the numbers
    shape: tuple[int, ...] = ()  # of the result


def mismatch_on(arrays: Arrays, yardstick: Yardstick) -> Mismatch | None:
    """Run both sides. The first round must be an ordinary one. Raises CannotRun if the original refuses the inputs."""
    expected = yardstick.before.run(arrays)
    try:
        actual = yardstick.after.run(arrays)
    except CannotRun as error:
        if error.lacks_kernel:
            raise NotChecked(f"ONNX Runtime cannot run what it built: {error}") from None
        return Mismatch(f"the pattern runs and the replacement fails ({error})")
    with np.errstate(all="ignore"):
        found = (_compare(slot, *pair, arrays, yardstick) for slot, pair in enumerate(zip(expected, actual)))
        return next(filter(None, found), None)


def _compare(slot: int, old: np.ndarray, new: np.ndarray, arrays: Arrays, yardstick: Yardstick) -> Mismatch | None:
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return None if type(old) is type(new) else Mismatch(_gives(type(old).__name__, type(new).__name__))
    if old.dtype != new.dtype:
        return Mismatch(_gives(type_name(old.dtype), type_name(new.dtype)))
    if old.shape != new.shape:
        return Mismatch(_gives(f"shape {list(old.shape)}", f"{list(new.shape)}"))
    is_ordinary = yardstick.ordinary.setdefault(slot, old) is old
    wrong, is_text = np.asarray(old != new), old.dtype.kind == "O"
    if wrong.any() and not is_text:
        comparison, stated = Comparison(yardstick, slot, old, new, arrays), yardstick.accuracy.snr
        if stated is not None and (ratio := comparison.snr()) < stated - (0 if is_ordinary else _SNR_MARGIN):
            return Mismatch(f"the signal-to-noise ratio is {ratio:.1f} dB, where the rule states {stated:g}")
        wrong = comparison.wrong()
    if not wrong.any():
        return None
    gaps = 1 if is_text else np.nan_to_num(distance(old, new), nan=np.inf)
    worst = np.unravel_index(np.argmax(np.where(wrong, gaps, -1)), old.shape)
    return Mismatch(_gives(spelt(old[worst]), spelt(new[worst])), tuple(map(int, worst)), old.shape)


def spelt(number: np.generic | str) -> str:
    """A number with the fewest digits that identify it in its type."""
    return repr(number) if isinstance(number, str) else str(number).lower().removesuffix(".0")


def _gives(old: str, new: str) -> str:
    return f"the pattern gives {old} and the replacement {new}"
