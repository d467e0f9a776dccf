"""Running out of memory or of disk space.

Inside a run these travel as MemoryError and NoSpace. Code that tries something and catches InputError therefore cannot
take them for a fault of the model or the rule. They become an InputError only where they leave the package.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rewrite.errors import InputError

FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_NO_MEMORY = "out of memory; close other programs, raise the memory limit, or take part of the model with --outputs"
# These failures to allocate have no class of their own: those of protobuf, of threads, and of loading a library.
_MEMORY_MARKS = {
    "DecodeError": ("alloc failed", "out of memory"),
    "EncodeError": ("failed to serialize",),
    "RuntimeError": ("can't start new thread", "bad_alloc"),
    "ImportError": ("failed to map segment", "cannot allocate memory", "bad_alloc"),
}
_is_explained: ContextVar[bool] = ContextVar("is_explained", default=False)


class NoSpace(OSError):
    """A file could not be written in full."""

    def __init__(self, what: str, cause: OSError, advice: str) -> None:
        if cause.errno == errno.EFBIG:
            advice = f"raise the limit on a file's size (ulimit -f), or {advice}"
        elif cause.errno in FULL:
            advice = f"free some space, or {advice}"
        super().__init__(f"cannot write {what}: {cause.strerror}; {advice}")
        self.cause = cause


@contextmanager
def temporary_space() -> Iterator[None]:
    """Blame the temporary folder for the files that the block fails to write."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise
        cause = error.cause if isinstance(error, NoSpace) else error
        raise NoSpace("a temporary file", cause, "set TMPDIR to a folder with more space") from None


@contextmanager
def explained() -> Iterator[None]:
    """Turn a lack of memory or space into an InputError, unless an outer block is going to."""
    if _is_explained.get():
        yield
        return
    token = _is_explained.set(True)
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:  # it may have been taken for something else on its way, such as a damaged file
            if isinstance(cause, NoSpace):
                raise InputError(str(cause)) from None
            if _is_lack_of_memory(cause):
                raise InputError(_NO_MEMORY) from None
            cause = cause.__context__ if cause.__cause__ or cause.__suppress_context__ else None
        raise
    finally:
        _is_explained.reset(token)


def _is_lack_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return any(mark in str(error).lower() for mark in _MEMORY_MARKS.get(type(error).__name__, ()))
