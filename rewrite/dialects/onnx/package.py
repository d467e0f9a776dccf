"""The `onnx` package, imported only when more than its messages is needed.

The import takes a tenth of a small model's run, and most runs only read and write messages.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any, TypeVar

from rewrite.errors import InputError
from rewrite.support import cache as disk_cache

__all__ = ["AttributeProto", "TensorProto", "onnx", "remembered"]

_Fact = TypeVar("_Fact")


def _part(name: str) -> Any:
    """The spec of one of the package's modules. Finding it runs none of them."""
    package: Any = find_spec("onnx")
    if package and (found := PathFinder.find_spec(name, package.submodule_search_locations or [])):
        return found
    hider = package and package.origin
    raise InputError(f"{hider} hides the onnx package; rename it" if hider else "the onnx package is not installed")


class _Package:
    def __init__(self) -> None:
        """Protobuf makes one class for each message, so these are the very classes that `import onnx` gives."""
        generated = _part("onnx_ml_pb2")
        generated.loader.exec_module(messages := module_from_spec(generated))
        vars(self).update({name: getattr(messages, name) for name in messages.DESCRIPTOR.message_types_by_name})

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("onnx"), name)


if TYPE_CHECKING:
    import onnx
    from onnx import AttributeProto, TensorProto
else:
    onnx = _Package()
    AttributeProto, TensorProto = onnx.AttributeProto, onnx.TensorProto


def remembered(name: str, ask: Callable[[], _Fact]) -> _Fact:
    """What `ask` finds out about the installed onnx. The cache holds it until that or our own code changes."""
    entry = f"{__file__}: {name}"  # each installation has its own, so two that take turns both keep theirs
    if (fact := disk_cache.read(entry, _versions(), {})) is None:
        disk_cache.write(entry, _versions(), fact := ask())
    return fact


@cache
def _versions() -> tuple:
    library = os.stat(_part("onnx_cpp2py_export").origin)
    ours = disk_cache.code_checksum("dialects/base.py", "dialects/onnx/messages.py", "dialects/onnx/schemas.py")
    return library.st_size, library.st_mtime_ns, ours
