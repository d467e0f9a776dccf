"""Judging results of lower precision by their signal-to-noise ratio."""

from math import inf, log10

import numpy as np

from rewrite.backends.base import Arrays
from rewrite.graph.model import Model
from rewrite.verify.outputs.difference import Accuracy

# In decibels. bfloat16 has three bits fewer than float16, and each bit is worth six.
LEAST_SNR = {"float16": 35, "bfloat16": 17, "int8": 15, "int4": 3}

_MASKED = -1e4
_SELECTING = frozenset({"NonMaxSuppression", "NonZero", "Compress", "Unique"})


def decibels(expected: np.ndarray, actual: np.ndarray) -> float:
    """The signal-to-noise ratio. It is minus infinity if a finite number is so no longer.

    An index that changes is not a little off, so integers are judged by the share of them that change.
    """
    if expected.shape != actual.shape:
        return -inf
    if expected.dtype.kind != "f":
        changed = np.count_nonzero(expected != actual)
        return 40 * log10(expected.size / changed) if changed else inf
    if (np.isfinite(expected) & ~np.isfinite(actual)).any():
        return -inf
    is_signal = (expected > _MASKED) | (expected != actual)  # a masked score would drown any noise in the others
    ratio = Accuracy.of(expected[is_signal], actual[is_signal]).snr
    return inf if ratio is None else ratio


def ratios(expected: Arrays, actual: Arrays, model: Model) -> dict[str, float]:
    """The ratio of each result, but for those whose shapes have changed in a model that selects by thresholds."""
    if len(expected) != len(actual):
        return dict.fromkeys(expected, -inf)
    selects = not _SELECTING.isdisjoint(model.operator_counts())
    pairs = zip(expected.items(), actual.values())
    return {name: decibels(old, new) for (name, old), new in pairs if old.shape == new.shape or not selects}


def in_words(ratio: float) -> str:
    return "is no longer finite, or has another shape" if ratio == -inf else f"has {ratio:.0f} dB of signal to noise"
