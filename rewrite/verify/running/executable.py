"""A whole model of any format, ready to run in ONNX Runtime."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from rewrite.backends.base import Arrays, CannotLoad, CannotRun, Session
from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import RANDOM
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.onnx.functions import all_nodes
from rewrite.graph.clone import clone_model, counterparts
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import numpy_type
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.verify.running.scratch import ScratchModel

InputShapes = Mapping[str, tuple[int, ...]]


class Executable(ExitStack):
    """Runs a copy of a model. The copy reaches the backend as temporary files, so its size does not matter."""

    def __init__(
        self, model: Model, pipeline: Pipeline, seeded: bool = False, cut: Sequence[str] | None = None
    ) -> None:
        """`pipeline` supplies the user's lowerings, and `cut` names values to compute in place of the outputs.

        If `seeded`, random operators draw the same numbers in every run.
        """
        super().__init__()
        self.model, self.pipeline, self.seeded, self.cut = model, pipeline, seeded, cut
        self.outputs = model.graph.outputs if cut is None else model.format.find(model, cut)
        self._base: ScratchModel | None = None
        self._file: ScratchModel | None = None
        self._onnx: Model | None = None
        self._shapes: InputShapes = {}
        self._session: Session | None = None
        self._is_saved = self._is_random = False

    @classmethod
    def like(cls, other: "Executable", model: Model) -> Self:
        """A variant of another's model. It runs in the same way, and reads the weights that the other has written."""
        variant = cls(model, other.pipeline, other.seeded, other.cut)
        variant._base = other._file
        return variant

    def as_onnx(self, shapes: InputShapes) -> Model:
        """An ONNX copy with its types inferred. Other formats are lowered for these shapes, as some operators need."""
        lowers = self.model.format.dialect != "onnx"
        if self._onnx is None or (lowers and shapes != self._shapes):
            clone, given = clone_model(self.model), self.pipeline.options
            copies = counterparts(self.model, clone)
            options = Options(
                to="onnx", opset=given.opset if lowers else None, functions=given.functions, lowerings_only=True
            )
            if lowers and self.cut is None:
                options.surgery = given.surgery
            lowering = Pipeline(clone, self.pipeline.rulebook.sources if lowers else [], options)
            if self.cut is not None:
                Interface(outputs=self.cut).apply(lowering.editor)
            if lowers:
                lowering.editor.set_input_shapes({v: shapes.get(str(v.name), v.shape) for v in clone.graph.inputs})
            lowering.rewrite()
            self._copies = _lowered(copies, lowering) if lowers else copies
            self._is_random = self.seeded and _seed_random_operators(lowering.editor)
            self._instrument(lowering.editor)
            self._onnx, self._shapes, self._is_saved, self._session = clone, shapes, False, None
        return self._onnx

    def counterpart(self, value: Value) -> Value | None:
        """What stands for a node's result in the latest ONNX copy, if anything does."""
        copy = self._copies.get(value)
        return copy if copy and copy.producer and copy.producer.graph else None

    def run(self, feed: Arrays) -> Arrays:
        """The outputs by the model's own names. Raises CannotRun."""
        return {name: array for arrays in self.results(feed) for name, array in arrays.items()}

    def results(self, feed: Arrays) -> list[Arrays]:
        """The arrays of each output, of which a sequence has several. Raises CannotRun."""
        lowered, path, feed = self._prepare(feed)
        if self._session is None or self._is_random:  # only a new session resets the random generators
            self.unload()
            self._session = self.pipeline.rulebook.backend.load(path)
        names = [str(value.name) for value in lowered.graph.outputs]
        results = self._session.run(feed, names)
        return [dict(_flattened(str(value.name), result)) for value, result in zip(self.outputs, results)]

    def never_loads(self, error: CannotRun) -> bool:
        """Whether no feed would fare better. Another format is lowered for each feed's shapes, so one might."""
        return isinstance(error, CannotLoad) and (error.lacks_kernel or self.model.format.dialect == "onnx")

    def unload(self) -> None:
        """Free the backend's memory until the next run."""
        self._session = None

    def _instrument(self, editor: Editor) -> None:
        """Change the ONNX copy before it runs. This is for subclasses."""

    def _prepare(self, feed: Arrays) -> tuple[Model, Path, Arrays]:
        """The ONNX copy for a feed, its file, and the part of the feed that it takes."""
        lowered = self.as_onnx({name: array.shape for name, array in feed.items()})
        if self._file is None:
            parent = self._base.path.parent if self._base else None
            folder = parent or Path(self.enter_context(TemporaryDirectory(prefix="rewrite-")))
            self._file = ScratchModel(folder, self._base)
            self.callback(self._file.delete)
            self.callback(self.unload)
        if not self._is_saved:
            self._file.write(lowered)
            self._is_saved = True
        taken = {str(v.name): _as_declared(feed[v.name], v) for v in lowered.graph.inputs if v.name in feed}
        return lowered, self._file.path, taken


def _lowered(copies: dict[Value, Value], lowering: Pipeline) -> dict[Value, Value]:
    """Follow each copy through the firings that lowered it. One whose body was cloned is found by its name."""
    replaced = {old: new for firing in lowering.log.firings for old, new in firing.replaced.items()}
    named = {value.name: value for node in lowering.model.graph.walk() for value in node.outputs}
    lowered = {}
    for value, copy in copies.items():
        while copy in replaced:
            copy = replaced[copy]
        lowered[value] = copy if copy.producer and copy.producer.graph else named.get(copy.name, copy)
    return lowered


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
