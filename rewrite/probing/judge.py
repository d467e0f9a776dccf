"""Running one model in ONNX Runtime and in the user's runtime, and comparing the results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from math import sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rewrite.backends.base import Arrays, Backend, CannotRun
from rewrite.dialects.onnx.schemas import RANDOM
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.probing.arrays import disagreement, perturbed_feeds, rounding_error
from rewrite.probing.excerpt import Case
from rewrite.probing.runtime import Fault, Runtime, Symptom

_ROUNDINGS = 128  # how many rounding errors one node may be off by; those of several nodes add up at random
_COARSEST = 2e-2  # what 16-bit floats and quantized activations are held to
_QUANTIZERS = {"QuantizeLinear", "DynamicQuantizeLinear"}


class NoReference(Exception):
    """ONNX Runtime gives no tensors for a case, so there is nothing to compare with."""


class Judge:
    """Tries cases in a runtime. ONNX Runtime says what is right."""

    def __init__(self, runtime: Runtime, reference: Backend, tolerance: float | None) -> None:
        self._runtime, self._reference, self._tolerance = runtime, reference, tolerance
        self.count = 0  # of the calls to the runtime

    def expected(self, case: Case) -> list[np.ndarray]:
        """The case's results in ONNX Runtime. Raises NoReference."""
        with _saved(case.model) as path:
            return self._expected(path, case.feed)

    def fault(self, case: Case) -> Fault | None:
        """What the runtime does wrong with the case, if anything. Raises NoReference."""
        with _saved(case.model) as path:
            expected = self._expected(path, case.feed)
            self.count += 1
            try:
                actual = self._runtime.run(path, case.feed, [str(value.name) for value in case.model.graph.outputs])
            except Fault as fault:
                return fault.with_traceback(None)  # it is kept, and its frames hold arrays
            found = next(self._differences(case, path, expected, actual), None)
        return Fault(Symptom.WRONG_RESULT, found) if found else None

    def _expected(self, path: Path, feed: Arrays) -> list[np.ndarray]:
        try:
            results = self._reference.load(path).run(feed)
        except CannotRun as error:
            raise NoReference(f"ONNX Runtime cannot run it: {error}") from None
        if not all(isinstance(result, np.ndarray) for result in results):
            raise NoReference("it gives something other than tensors")
        return results

    def _differences(
        self, case: Case, path: Path, expected: Sequence[np.ndarray], actual: Sequence[np.ndarray]
    ) -> Iterator[str]:
        @cache
        def perturbed_runs() -> list[list[np.ndarray]]:
            session, runs = self._reference.load(path), []
            for feed in perturbed_feeds(case.feed, rounding_error(case.model)):
                with suppress(CannotRun):
                    runs.append(session.run(feed))
            return runs

        def perturbed(slot: int) -> list[np.ndarray]:
            return [results[slot] for results in perturbed_runs()]

        tolerance, random = self._tolerance or _usual_tolerance(case.model), _random_values(case.model)
        for slot, (value, wanted, got) in enumerate(zip(case.model.graph.outputs, expected, actual)):
            if wanted.squeeze().shape != got.squeeze().shape:  # some runtimes have no tensors of fewer than two axes
                yield f"the shape is {list(got.shape)}, and not {list(wanted.shape)}"
            elif value not in random and (
                found := disagreement(wanted, got.reshape(wanted.shape), tolerance, partial(perturbed, slot))
            ):
                yield found


@contextmanager
def _saved(model: Model) -> Iterator[Path]:
    with TemporaryDirectory(prefix="rewrite-") as folder:
        notes, path = list(model.notes), Path(folder, "model.onnx")
        model.save(path)
        model.notes = notes  # what saving has to say is about a scratch file
        yield path


def _usual_tolerance(model: Model) -> float:
    operators = model.operator_counts()
    if operators.keys() & _QUANTIZERS:
        return _COARSEST
    return min(_ROUNDINGS * rounding_error(model) * sqrt(operators.total() or 1), _COARSEST)


def _random_values(model: Model) -> set[Node | Value]:
    """All that depends on a random operator. Two runtimes agree only on its shape."""
    return model.flow.descendants(node for node in model.graph.walk() if _is_random(node))


def _is_random(node: Node) -> bool:
    training = node.inputs[2] if node.op == "Dropout" and len(node.inputs) > 2 else None
    return node.op in RANDOM or (training is not None and not (training.tensor and not training.tensor.array().any()))
