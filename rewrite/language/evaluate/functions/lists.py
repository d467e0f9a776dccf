"""Lists and strings."""

from functools import cmp_to_key
from typing import Any

import numpy as np

from rewrite.errors import Unknown
from rewrite.graph.sizes import Size
from rewrite.language.evaluate import values
from rewrite.language.evaluate.functions.facts import shape
from rewrite.language.evaluate.functions.registry import builtin
from rewrite.language.evaluate.infix import INFIX
from rewrite.language.evaluate.values import check_length, is_tensor, items, plain, same, stored


@builtin
def len_(xs: Any) -> Any:
    """The length of a list, a string, or a tensor's first axis."""
    return shape(xs)[0] if is_tensor(xs) else len(items(xs))


@builtin
def list_(xs: Any) -> tuple:
    """A tensor's rows or a string's letters, as a list."""
    return tuple(items(xs))


@builtin
def range_(*bounds: Any) -> tuple:
    """`range(stop)`, `range(start, stop)` or `range(start, stop, step)`, as in Python."""
    numbers = range(*[bound if type(bound) is int else plain(stored(bound)) for bound in bounds])
    check_length(len(numbers))
    return tuple(numbers)


@builtin
def zip_(*lists: Any) -> tuple:
    """The lists' first items, their second items, and so on."""
    return tuple(zip(*map(items, lists)))


@builtin
def enumerate_(xs: Any) -> tuple:
    """Each position with its item."""
    return tuple(enumerate(items(xs)))


@builtin
def sorted_(xs: Any) -> tuple:
    """The items in rising order."""
    listed = items(xs)
    if Size in map(type, listed):
        return tuple(sorted(listed, key=cmp_to_key(lambda a, b: -1 if INFIX["<="](a, b) else 1)))
    return tuple(sorted(listed))


@builtin
def reversed_(xs: Any) -> tuple:
    """The items, last first."""
    return tuple(items(xs))[::-1]


@builtin
def unique(xs: Any) -> tuple:
    """The items without repeats."""
    return tuple(dict.fromkeys(items(xs)))


@builtin
def index(xs: Any, x: Any) -> int:
    """The first position of x in the list."""
    for position, other in enumerate(items(xs)):
        if same(other, x):
            return position
    raise Unknown(f"{values.describe(x)} is not in {values.describe(xs)}")


@builtin
def inverse(order: Any) -> tuple:
    """The permutation that undoes this one."""
    return tuple(np.argsort(stored(order)).tolist())


@builtin
def split(text: str, separator: str) -> tuple:
    """The pieces of a string between separators."""
    return tuple(str.split(text, separator))


@builtin
def replace(text: str, old: str, new: str) -> str:
    """The string with each `old` turned into `new`."""
    check_length(len(text) + str.count(text, old) * len(new))
    return text.replace(old, new)
