"""A whole model of any format, ready to run in ONNX Runtime."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.onnx.functions import all_nodes
from rewrite.graph.copy import copy_model
from rewrite.graph.model import Model
from rewrite.ops.dialect import forget_types
from rewrite.ops.onnx.schemas import RANDOM
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.runtime import CannotRun, Runner

Arrays = dict[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]


class CannotLoad(Exception):
    """ONNX Runtime refuses the model, whatever its inputs."""


class Executable(ExitStack):
    """It reaches the runtime as a temporary file, so its size does not matter. The model is left as it is.

    `pipeline` supplies the user's lowerings. If `seeded`, random operators draw the same numbers in every run.
    """

    def __init__(self, model: Model, pipeline: Pipeline, seeded: bool = False) -> None:
        super().__init__()
        self.model, self.pipeline, self.seeded = model, pipeline, seeded
        self._path = Path(self.enter_context(TemporaryDirectory(prefix="rewrite-")), "model.onnx")
        self.callback(self._unload)
        self._onnx: Model | None = None
        self._shapes: Shapes = {}
        self._runner: Runner | None = None
        self._is_saved = self._is_random = False

    def as_onnx(self, shapes: Shapes) -> Model:
        """A copy with its types inferred. Another format is lowered for these very shapes, as some operators need."""
        lowers = self.model.format.dialect != "onnx"
        if self._onnx is None or (lowers and shapes != self._shapes):
            twin, given = copy_model(self.model), self.pipeline.options
            if lowers:
                for value in twin.graph.inputs:
                    value.shape = shapes.get(str(value.name), value.shape)
                forget_types(twin.graph.walk())
            options = Options(to="onnx", opset=given.opset if lowers else None, functions=given.functions)
            lowering = Pipeline(twin, self.pipeline.book.sources if lowers else [], options)
            lowering.own_phases = lowering.onnx_phases = []
            lowering.rewrite()
            self._is_random = self.seeded and _seed_random_operators(twin)
            self._onnx, self._shapes, self._is_saved, self._runner = twin, shapes, False, None
        return self._onnx

    def run(self, feed: Arrays) -> Arrays:
        """The outputs by the model's own names. Raises CannotLoad, or CannotRun."""
        lowered = self.as_onnx({name: array.shape for name, array in feed.items()})
        if not self._is_saved:
            lowered.save(self._path)
            self._is_saved = True
        if self._runner is None or self._is_random:  # a generator starts afresh only with its session
            self._unload()
            try:
                self._runner = Runner(str(self._path), threads=0)
            except CannotRun as error:
                raise CannotLoad(str(error).rpartition(f"{self._path} failed:")[2]) from None
        names = {str(new.name): str(old.name) for old, new in zip(self.model.graph.outputs, lowered.graph.outputs)}
        wanted = {value.name for value in lowered.graph.inputs}
        results = self._runner.run({name: array for name, array in feed.items() if name in wanted}, list(names))
        return dict(entry for name, result in zip(names.values(), results) for entry in _flattened(name, result))

    def _unload(self) -> None:
        self._runner = None


def _seed_random_operators(model: Model) -> bool:
    """Says whether there are any. Left alone, the runtime seeds each by its position, which rewriting changes."""
    format, found = model.format, False
    assert isinstance(format, OnnxFormat)
    for node in model.graph.walk():
        if seed := _seed_for(node.op, len(node.inputs)):
            node.attributes, node.source, found = {**node.attributes, "seed": seed}, None, True
    format.functions = deepcopy(format.functions)
    for message in all_nodes(node for function in format.functions.values() for node in function.node):
        if seed := _seed_for(message.op_type, len(message.input)):
            if all(attribute.name != "seed" for attribute in message.attribute):
                message.attribute.append(onnx.helper.make_attribute("seed", seed))
            found = True
    return found


def _seed_for(op: str, inputs: int) -> int | float | None:
    """Dropout is random only with its third input, and its seed alone is an integer."""
    return 1.0 if op in RANDOM else 1 if op == "Dropout" and inputs == 3 else None


def _flattened(name: str, result: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The items of a sequence or a map count as outputs of their own."""
    if isinstance(result, list | dict):
        for key, item in result.items() if isinstance(result, dict) else enumerate(result):
            yield from _flattened(f"{name}[{key}]", item)
    elif result is not None:
        yield name, np.asarray(result)
