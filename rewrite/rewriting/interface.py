"""Giving a model the inputs and outputs that the user asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rewrite.errors import InputError
from rewrite.graph import sizes
from rewrite.graph.nodes import Value
from rewrite.rewriting.editor import Editor
from rewrite.support import limits


@dataclass
class Interface:
    """The options that change what a model takes and gives."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    input_shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    freeze_initializers: bool = False
    signature: str | None = None

    def apply(self, editor: Editor) -> None:
        model = editor.model
        if self.signature:
            raise InputError("--signature is for TensorFlow SavedModels")
        if self.freeze_initializers:
            editor.bind_inputs({v: default for v, default in model.defaults.items() if v.name not in self.inputs})
        if self.inputs and not set(model.graph.inputs).issuperset(model.format.find(model, self.inputs)):
            editor.infer_types()  # a value that becomes an input keeps its type
        if self.inputs or self.outputs:
            self._cut(editor)
        if self.input_shapes:
            self._set_shapes(editor)

    def _cut(self, editor: Editor) -> None:
        model, graph = editor.model, editor.model.graph
        starts, outputs = model.format.find(model, self.inputs), model.format.find(model, self.outputs)
        if len(set(starts)) < len(starts) or len(set(outputs)) < len(outputs):
            raise InputError("--inputs and --outputs may name each value once")
        if outputs:
            editor.set_outputs(outputs, graph.sink.control_inputs)
            editor.rename(dict(zip(outputs, self.outputs)))
        inputs = [value if value in graph.inputs else Value(None, value.dtype, value.shape) for value in starts]
        for value, new_input in zip(starts, inputs):
            if new_input is not value:
                editor.cut_at(value, new_input)
        editor.rename(dict.fromkeys(starts) | dict(zip(inputs, self.inputs)))
        editor.delete_all_but_ancestors([graph.sink])
        others = [value for value in graph.inputs if value.readers and value not in inputs]
        if inputs and (missing := [str(value) for value in others if value not in model.defaults]):
            raise InputError(f"the outputs also depend on {', '.join(missing)}; add that to --inputs")
        editor.set_inputs(inputs + others)

    def _set_shapes(self, editor: Editor) -> None:
        model, inputs = editor.model, editor.model.graph.inputs
        named: dict[str, sizes.Dim] = {}
        shapes: dict[Value, sizes.Shape | None] = {}
        for value, (name, wanted) in zip(model.format.find(model, self.input_shapes), self.input_shapes.items()):
            if value not in inputs:
                raise InputError(f"{name} is not an input; the inputs are {', '.join(map(str, inputs))}")
            if value.shape is not None and len(value.shape) != len(wanted):
                raise InputError(f"{name} has {len(value.shape)} axes, and --input-shape gives {len(wanted)}")
            if len(wanted) > limits.RANK or any(isinstance(size, int) and size > sizes.LARGEST for size in wanted):
                raise InputError(f"the shape given for {name} is too large")
            shapes[value] = tuple(_size(size, named) for size in wanted)
        editor.set_input_shapes(shapes)


def _size(wanted: int | str, named: dict[str, sizes.Dim]) -> sizes.Dim:
    if isinstance(wanted, int):
        return wanted if wanted >= 0 else sizes.unknown()
    return sizes.unknown() if wanted in ("", "?") else named.setdefault(wanted, sizes.unknown(wanted))
