"""The tables of built-in functions and constants."""

import math
from collections.abc import Callable
from typing import Any

FUNCTIONS: dict[str, Callable[..., Any]] = {}
NONLOCAL: set[Callable[..., Any]] = set()

_TYPES = ("float16", "bfloat16", "float32", "float64", "bool", "string")
CONSTANTS: dict[str, Any] = {
    "true": True,
    "false": False,
    "none": None,
    "inf": math.inf,
    "pi": math.pi,
    **{name: name for name in (*_TYPES, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)))},
}


def builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Register a function under its own name, less a trailing underscore."""
    FUNCTIONS[function.__name__.removesuffix("_")] = function
    return function


def nonlocal_builtin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Register a function that looks beyond the match. A rule that called one and missed is tried again later."""
    NONLOCAL.add(function)
    return builtin(function)
