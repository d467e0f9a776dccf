"""Runs models in a user's runtime, which is reached through a command or a Python function."""

import os
import shlex
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from time import monotonic
from typing import Any
from zipfile import BadZipFile

import numpy as np

from rewrite.backends.base import Arrays
from rewrite.errors import InputError
from rewrite.support import limits
from rewrite.support.text import one_line
from rewrite.verify.inputs.feeds import write_npz

RuntimeOption = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Callable[[str, Arrays], Any]

# In seconds. Once the command has answered, its own pace tells a hang from slow work sooner.
_FIRST_TIMEOUT, _LEAST_TIMEOUT, _TIMES_SLOWEST, _PER_MEGABYTE = 60, 5, 10, 1
_LAST_BYTES, _LAST_WORDS = 4096, 200  # of what a failing command printed: how much is read, and how much is shown


class Symptom(Enum):
    REFUSAL = "the runtime refuses it"
    CRASH = "the runtime crashes on it"
    HANG = "the runtime hangs on it"
    WRONG_RESULT = "the runtime gets it wrong"


class Fault(Exception):
    """What a runtime did wrong with a model."""

    def __init__(self, symptom: Symptom, detail: str) -> None:
        super().__init__(f"{symptom.value}: {detail}")
        self.symptom = symptom

    @property
    def advice(self) -> list[str]:
        """The option that helps if this is no fault after all, as a line or none."""
        if self.symptom is Symptom.HANG:
            return ["If it is only slow, --runtime-timeout gives it longer."]
        is_numeric = self.symptom is Symptom.WRONG_RESULT and "values differ" in str(self)
        return ["If it computes in fewer bits, --runtime-tolerance allows for that."] * is_numeric


class Runtime(ABC):
    """A runtime that may refuse a model, crash, hang, or compute something wrong."""

    def run(self, model: Path, feed: Arrays, outputs: Sequence[str]) -> list[np.ndarray]:
        """The named outputs, found by name if the runtime gives those names and otherwise by position.

        Scratch files go beside the model. Raises Fault.
        """
        results = self._results(model, feed)
        if results.keys() >= set(outputs):
            return [results[name] for name in outputs]
        if len(results) != len(outputs):
            raise Fault(Symptom.WRONG_RESULT, f"it gives {len(results)} of {len(outputs)} outputs")
        return list(results.values())

    @abstractmethod
    def _results(self, model: Path, feed: Arrays) -> Arrays: ...


def runtime_from(given: RuntimeOption, timeout: float | None = None) -> Runtime:
    """The runtime that a user means by a command line, a list of words or a function."""
    if callable(given):
        return Function(given)
    try:
        words = shlex.split(given) if isinstance(given, str) else [given] if isinstance(given, os.PathLike) else given
    except ValueError as error:
        raise InputError(f"--runtime cannot be split into words: {str(error).lower()}") from None
    return Command([os.fspath(word) for word in words], timeout)


class Function(Runtime):
    """Calls `function(path, feed)`, which returns a mapping, pairs of a name and an array, or arrays in order."""

    def __init__(self, function: Callable[[str, Arrays], Any]) -> None:
        self._function = function

    def _results(self, model: Path, feed: Arrays) -> Arrays:
        try:
            return _named(self._function(str(model), {name: array.copy() for name, array in feed.items()}))
        except Exception as error:  # each runtime has exceptions of its own
            raise Fault(Symptom.REFUSAL, _last_words(f"{type(error).__name__}: {error}")) from None


class Command(Runtime):
    """Runs `WORDS MODEL.onnx IN.npz OUT.npz` without a shell, one call at a time, as it may drive a board."""

    def __init__(self, words: Sequence[str], timeout: float | None) -> None:
        if not words or not shutil.which(words[0]):
            raise InputError(f"--runtime must start with a program, and there is none named {''.join(words[:1])!r}")
        self._words, self._timeout = words, timeout
        self._slowest: float | None = None  # of the calls that succeeded

    def _results(self, model: Path, feed: Arrays) -> Arrays:
        inputs, outputs, log = (model.with_name(name) for name in ("inputs.npz", "outputs.npz", "log"))
        write_npz(inputs, feed)
        outputs.unlink(missing_ok=True)
        seconds, start = self._timeout or self._patience(model.parent), monotonic()
        status = self._call([model, inputs, outputs], log, seconds)
        if status is None:
            raise Fault(Symptom.HANG, f"no answer in {seconds:.0f} seconds")
        if status < 0:
            raise Fault(Symptom.CRASH, signal.strsignal(-status) or f"signal {-status}")
        if status > 0:
            raise Fault(Symptom.REFUSAL, _last_words(_end_of(log)) or f"exit status {status}")
        self._slowest = max(self._slowest or 0, monotonic() - start)
        try:
            with np.lib.npyio.NpzFile(outputs.open("rb"), own_fid=True) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, BadZipFile):
            raise Fault(Symptom.REFUSAL, "it writes no .npz file of plain arrays to its last argument") from None

    def _patience(self, folder: Path) -> float:
        """How many seconds a call on the files in this folder may take."""
        seconds = _FIRST_TIMEOUT if self._slowest is None else _LEAST_TIMEOUT + _TIMES_SLOWEST * self._slowest
        return seconds + _PER_MEGABYTE * sum(file.stat().st_size for file in folder.iterdir()) / limits.MB

    def _call(self, arguments: Sequence[Path], log: Path, seconds: float) -> int | None:
        """The exit status, or None if time ran out. A call that is given up takes its child processes with it."""
        with log.open("wb") as stream:
            try:
                process = subprocess.Popen(
                    [*self._words, *arguments], stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, process_group=0
                )
            except OSError as error:
                raise InputError(f"--runtime cannot start {self._words[0]}: {error.strerror}") from None
        try:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(seconds)
            return None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _named(results: Mapping[str, Any] | Iterable[Any]) -> Arrays:
    items = results.items() if isinstance(results, Mapping) else [results] if hasattr(results, "shape") else results
    pairs = (item if isinstance(item, tuple) else (f"arr_{slot}", item) for slot, item in enumerate(items))
    return {name: np.asarray(array) for name, array in pairs}


def _end_of(log: Path) -> str:
    with log.open("rb") as stream:
        stream.seek(max(log.stat().st_size - _LAST_BYTES, 0))
        return stream.read().decode(errors="replace")


def _last_words(text: str) -> str:
    """The end of a message, on one line. A Python traceback's frames are left out."""
    lines = text.splitlines()
    frames = [index for index, line in enumerate(lines) if line.startswith(('  File "', "    "))]
    is_traceback = any(line.startswith('  File "') for line in lines)
    words = " ".join(" ".join(lines[frames[-1] + 1 :] if is_traceback else lines).split())
    return one_line(words if len(words) <= _LAST_WORDS else f"...{words[-_LAST_WORDS:]}")
