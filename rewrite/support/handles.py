"""Open files, which close with the last reference to them and step aside while their path is replaced."""

import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from threading import RLock
from typing import BinaryIO

LOCK = RLock()  # threads share a stream's position
_named: "weakref.WeakSet[Handle]" = weakref.WeakSet()
_scope: ContextVar["list[Handle] | None"] = ContextVar("scope", default=None)


class Handle:
    """The stream of one file, if it is open. `path` is None if the file has no name, or has lost it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.stream: BinaryIO | None = None
        if path:
            with LOCK:
                _named.add(self)

    def close(self) -> None:
        if self.stream:
            self.stream.close()
            self.stream = None

    __del__ = close


@contextmanager
def scope() -> Iterator[list[Handle]]:
    """Own the handles that are `lent` inside the block, so that garbage with cycles cannot keep them open after it."""
    owned: list[Handle] = []
    token = _scope.set(owned)
    try:
        yield owned
    finally:
        _scope.reset(token)
        owned.clear()


def lent(handles: list[Handle]) -> list[Handle]:
    """Give the handles to the current scope. Outside any scope, return them for the caller to own."""
    if (owned := _scope.get()) is None:
        return handles
    owned += handles
    return []


@contextmanager
def closed_around(targets: Sequence[Path]) -> Iterator[None]:
    """Close the files in the folders of targets that are about to be replaced, as Windows demands, and reopen them.

    The handle of a replaced file goes on reading the old contents, which then have no name.
    """
    folders = {target.parent for target in targets if target.exists()}
    with LOCK, ExitStack() as stack:
        spares: dict[Path, Path] = {}
        for handle in list(_named):
            path = handle.path
            if path is None or folders.isdisjoint(path.parents) or not path.exists():
                continue
            status = path.stat()
            if handle.stream and not os.path.samestat(status, os.fstat(handle.stream.fileno())):
                continue  # another program has replaced it
            if path in targets and path not in spares:
                spares[path] = path.with_name(f"rewrite.{os.urandom(4).hex()}.backup")
                stack.callback(spares[path].unlink, missing_ok=True)
                _duplicate(path, spares[path])
            stack.callback(_reopen, handle, status, spares.get(path), handle.stream is not None)
            handle.close()
        yield


def _duplicate(path: Path, spare: Path) -> None:
    try:
        spare.hardlink_to(path)
    except OSError:  # FAT and many network drives have no links
        import shutil

        shutil.copy2(path, spare)


def _reopen(handle: Handle, status: os.stat_result, spare: Path | None, was_open: bool) -> None:
    assert handle.path
    if spare and not (handle.path.exists() and os.path.samestat(status, handle.path.stat())):
        deletable = getattr(os, "O_TEMPORARY", 0)  # without it, Windows cannot delete a file that is open
        handle.stream = open(spare, "rb", 0, opener=lambda name, flags: os.open(name, flags | deletable))  # noqa: SIM115
        handle.path = None
    elif was_open:
        handle.stream = handle.path.open("rb", buffering=0)
