"""Positions in tensors, and the labels of their axes."""

from typing import Any

import numpy as np

from rewrite.language.evaluate.functions.registry import builtin
from rewrite.language.evaluate.values import check_elements, check_length, items, plain, stored


@builtin
def count_to(n: int) -> np.ndarray:
    """`range(n)` as a tensor, which may be far longer than a list."""
    check_elements([count := plain(stored(n))])
    return np.arange(count)


@builtin
def put(x: Any, positions: Any, items: Any) -> np.ndarray:
    """A copy of x with these items at these positions of its first axis. Of two for one position, the later stays."""
    result = stored(x).copy()
    result[stored(positions)] = stored(items)
    return result


@builtin
def runs(positions: Any) -> tuple:
    """The stretches in which the positions rise by 1, each as `[start, stop]`."""
    flat = stored(positions).ravel()
    if not flat.size:
        return ()
    breaks = np.flatnonzero(np.diff(flat) != 1)
    check_length(breaks.size)
    starts, stops = flat[np.append(0, breaks + 1)], flat[np.append(breaks, -1)] + 1
    return tuple(zip(starts.tolist(), stops.tolist()))


@builtin
def subscripts(equation: str, ranks: Any) -> tuple:
    """The labels of each operand's axes in an Einstein summation, and then the result's. `...` becomes ".1", ".0"."""
    left, arrow, right = str.replace(equation, " ", "").partition("->")
    terms = left.split(",")
    unnamed = [rank - len(term.replace("...", "")) for term, rank in zip(terms, items(ranks), strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))

    def labels(term: str, count: int) -> tuple:
        before, dots, after = term.partition("...")
        check_length(count)
        return (*before, *(f".{i}" for i in reversed(range(count if dots else 0))), *after)

    return (*map(labels, terms, unnamed), labels(right, max(unnamed)))
