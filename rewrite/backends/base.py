"""Defines the interface of a runtime for ONNX models."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


class CannotRun(Exception):
    """Says that a backend refused a model, or failed while running it."""

    def __init__(self, reason: str, lacks_kernel: bool = False) -> None:
        super().__init__(reason)
        self.lacks_kernel = lacks_kernel  # if so, no other input would fare better


class CannotLoad(CannotRun):
    """Says that a backend refused a model before it saw any input."""


class Session(ABC):
    """Runs one loaded model."""

    @abstractmethod
    def run(self, feeds: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        """Compute the named outputs, by default all. Raises CannotRun."""


class Backend(ABC):
    """Loads models into a runtime."""

    @abstractmethod
    def load(self, model: bytes | Path) -> Session:
        """Load a serialized fragment or a model's file, to run without optimizing it. Raises CannotLoad."""

    @abstractmethod
    def trace(self, model: Path, feeds: Mapping[str, np.ndarray]) -> set[str]:
        """Run a model's file once, and return the names of the nodes that ran. Raises CannotRun."""

    @abstractmethod
    def newest_opset(self) -> int:
        """Give the newest opset that the backend loads."""

    @abstractmethod
    def has_kernel(self, op: str, opset: int) -> bool:
        """Tell whether the backend can run a standard operator at this opset, for some element type."""

    @abstractmethod
    def lags(self, op: str, opset: int) -> bool:
        """Tell whether the backend has a kernel for a standard operator, but not for its version at this opset."""

    def kernel_types(self, op: str, opset: int) -> Mapping[str, Collection[str]]:
        """Give the element types that a standard operator runs in, for each type variable that is known to matter."""
        return {}
