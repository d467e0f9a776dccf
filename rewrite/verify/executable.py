"""A whole model of any format, ready to run in ONNX Runtime."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from rewrite.backends.base import Arrays, Session
from rewrite.dialects.onnx.schemas import RANDOM
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.onnx.functions import all_nodes
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import numpy_type
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor

InputShapes = Mapping[str, tuple[int, ...]]


class Executable(ExitStack):
    """Runs a copy of a model. The copy reaches the backend as a temporary file, so its size does not matter.

    `pipeline` supplies the user's lowerings. If `seeded`, random operators draw the same numbers in every run.
    """

    def __init__(self, model: Model, pipeline: Pipeline, seeded: bool = False) -> None:
        super().__init__()
        self.model, self.pipeline, self.seeded = model, pipeline, seeded
        self._path = Path(self.enter_context(TemporaryDirectory(prefix="rewrite-")), "model.onnx")
        self.callback(self._unload)
        self._onnx: Model | None = None
        self._shapes: InputShapes = {}
        self._session: Session | None = None
        self._is_saved = self._is_random = False

    def as_onnx(self, shapes: InputShapes) -> Model:
        """An ONNX copy with its types inferred. Other formats are lowered for these shapes, as some operators need."""
        lowers = self.model.format.dialect != "onnx"
        if self._onnx is None or (lowers and shapes != self._shapes):
            clone, given = clone_model(self.model), self.pipeline.options
            options = Options(
                to="onnx", opset=given.opset if lowers else None, functions=given.functions, lowerings_only=True
            )
            lowering = Pipeline(clone, self.pipeline.rulebook.sources if lowers else [], options)
            if lowers:
                lowering.editor.set_input_shapes({v: shapes.get(str(v.name), v.shape) for v in clone.graph.inputs})
            lowering.rewrite()
            self._is_random = self.seeded and _seed_random_operators(lowering.editor)
            self._onnx, self._shapes, self._is_saved, self._session = clone, shapes, False, None
        return self._onnx

    def run(self, feed: Arrays) -> Arrays:
        """The outputs by the model's own names. Raises CannotRun."""
        lowered = self.as_onnx({name: array.shape for name, array in feed.items()})
        if not self._is_saved:
            lowered.save(self._path)
            self._is_saved = True
        if self._session is None or self._is_random:  # only a new session resets the random generators
            self._unload()
            self._session = self.pipeline.rulebook.backend.load(self._path)
        names = {str(new.name): str(old.name) for old, new in zip(self.model.graph.outputs, lowered.graph.outputs)}
        given = {str(v.name): _as_declared(feed[v.name], v) for v in lowered.graph.inputs if v.name in feed}
        results = self._session.run(given, list(names))
        return dict(entry for name, result in zip(names.values(), results) for entry in _flattened(name, result))

    def _unload(self) -> None:
        self._session = None


def _as_declared(array: np.ndarray, declared: Value) -> np.ndarray:
    """A target may have given an input another type than the one that the feed was made for."""
    is_numeric = isinstance(array, np.ndarray) and declared.dtype not in (None, "string")
    return array.astype(numpy_type(declared.dtype), copy=False) if is_numeric else array


def _seed_random_operators(editor: Editor) -> bool:
    """Seed each random operator, and return whether there is one.

    Otherwise the runtime seeds each by its position, which rewriting changes.
    """
    format, found = editor.model.format, False
    assert isinstance(format, OnnxFormat)
    for node in list(editor.model.graph.walk()):
        if seed := _seed_for(node.op, len(node.inputs)):
            editor.commit(Edit(node, updated={node: Update(node.inputs, attributes={**node.attributes, "seed": seed})}))
            found = True
    format.functions = deepcopy(format.functions)
    for message in all_nodes(node for function in format.functions.values() for node in function.node):
        if seed := _seed_for(message.op_type, len(message.input)):
            if all(attribute.name != "seed" for attribute in message.attribute):
                message.attribute.append(onnx.helper.make_attribute("seed", seed))
            found = True
    return found


def _seed_for(op: str, inputs: int) -> int | float | None:
    """The seed to give an operator, or None if it is not random.

    Dropout is random only if it has a third input, and is the only one whose seed is an integer.
    """
    return 1.0 if op in RANDOM else 1 if op == "Dropout" and inputs == 3 else None


def _flattened(name: str, result: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a result as named arrays. Each item of a sequence or a map counts as an output."""
    if isinstance(result, list | dict):
        for key, item in result.items() if isinstance(result, dict) else enumerate(result):
            yield from _flattened(f"{name}[{key}]", item)
    elif result is not None:
        yield name, np.asarray(result)
