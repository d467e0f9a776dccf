"""A neural-network graph optimizer whose rewrites are text.

model = rewrite.load("in.onnx")
report = rewrite.apply(model, "optimize", "my.rules")
model.save("out.onnx")
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from rewrite.errors import CheckFailed, InputError, RewriteError
from rewrite.support.gc import paused_gc

if TYPE_CHECKING:
    from rewrite.api import Model, Report, apply, diff, join, load, run

__all__ = [
    "CheckFailed",
    "InputError",
    "Model",
    "Report",
    "RewriteError",
    "apply",
    "diff",
    "function",
    "join",
    "load",
    "run",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def function(python_function: _Function) -> _Function:
    """Marks a Python function that rules may call, in a file named with `--functions`."""
    python_function.rewrite_function = True  # type: ignore[attr-defined]
    return python_function


def __getattr__(name: str) -> Any:
    """The heavy imports wait until they are needed, which keeps `rewrite --help` quick."""
    if name in __all__:
        with paused_gc():  # importing makes many objects and no garbage
            return getattr(import_module("rewrite.api"), name)
    raise AttributeError(f"module 'rewrite' has no attribute {name!r}")
