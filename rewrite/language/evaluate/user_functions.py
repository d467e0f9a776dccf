"""Users' own lower-case functions, written in Python."""

import runpy
from collections.abc import Callable
from functools import wraps
from os import PathLike, fspath
from typing import Any

import numpy as np

from rewrite.errors import InputError
from rewrite.graph.nodes import Value
from rewrite.language.evaluate.values import is_large, simplified, wide

MARK = "rewrite_function"  # the attribute that `@rewrite.function` sets


def functions_in(source: Any) -> dict[str, Callable[..., Any]]:
    """Load a function, or the decorated functions of a module or a Python file, by name."""
    if callable(source):
        return {source.__name__: _adapted(source)}
    try:
        members = runpy.run_path(fspath(source)) if isinstance(source, str | PathLike) else vars(source)
    except Exception as error:
        raise InputError(f"{source}: {type(error).__name__}: {error}") from error
    found = {name: _adapted(member) for name, member in members.items() if getattr(member, MARK, None) is True}
    if not found:
        raise InputError(f"{source} has no function with the decorator @rewrite.function")
    return found


def _adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = list(map(_to_python, arguments))
        named = {name: _to_python(value) for name, value in keywords.items()}
        try:
            return _from_python(function(*given, **named))
        except Exception as error:
            raise InputError(f"the function {function.__name__} raised {type(error).__name__}: {error}") from error

    return call


def _to_python(value: Any) -> Any:
    """Convert an argument for a user's function. A constant becomes a copy, which the function may change."""
    if isinstance(value, np.ndarray) or is_large(value) or (isinstance(value, Value) and value.tensor):
        return wide(value).copy()
    return list(map(_to_python, value)) if isinstance(value, tuple) else value


def _from_python(value: Any) -> Any:
    return tuple(map(_from_python, value)) if isinstance(value, list | tuple) else simplified(value)
