"""Tries each model in a process of its own first, for models so odd that ONNX Runtime may crash or hang on them."""

import faulthandler
import pickle
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from rewrite.backends.base import CannotRun, Session
from rewrite.backends.onnxruntime import OnnxRuntime

_SECONDS = 20  # for one call


class IsolatedRuntime(OnnxRuntime):
    """Starts its process at the first call. A crash or a hang raises CannotRun, and the next call starts another."""

    _worker: subprocess.Popen | None = None

    def load(self, model: bytes | Path) -> Session:
        self.call(model)
        return _TriedSession(self, model, super().load(model))

    def call(self, model: bytes | Path, *arguments: Any) -> Any:
        """Have the worker load a model and, given arguments for `Session.run`, run it."""
        if self._worker is None:
            pipe, command = subprocess.PIPE, [sys.executable, "-P", "-m", __name__]
            self._worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            self._stop = weakref.finalize(self, self._worker.communicate)
        requests, replies = self._worker.stdin, self._worker.stdout
        assert requests and replies
        try:
            pickle.dump((model, arguments), requests)
            requests.flush()
            results, failure = pickle.load(replies)
        except (EOFError, OSError):
            self._worker = None
            self._stop()
            raise CannotRun("it crashed, or did not finish") from None
        if failure:
            raise failure
        return results


class _TriedSession(Session):
    """Runs in the worker until that has survived inputs of the same shapes, and then here, which is faster."""

    def __init__(self, backend: IsolatedRuntime, model: bytes | Path, local: Session) -> None:
        self._backend, self._model, self._local = backend, model, local
        self._safe: set[tuple] = set()

    def run(self, feeds: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        shapes = tuple(array.shape for array in feeds.values())
        if shapes in self._safe:
            return self._local.run(feeds, outputs)
        results = self._backend.call(self._model, feeds, outputs)
        self._safe.add(shapes)
        return results


def _serve() -> None:
    load = lru_cache(64)(OnnxRuntime().load)
    while True:
        model, arguments = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(_SECONDS, exit=True)
        try:
            session = load(model)
            reply = session.run(*arguments) if arguments else None, None
        except CannotRun as failure:
            reply = None, failure  # type: ignore[assignment]
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError):  # the parent has finished
        _serve()
