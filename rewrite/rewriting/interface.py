"""Giving a model the inputs and outputs that the user asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rewrite.errors import InputError
from rewrite.graph.nodes import Value
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.input_shapes import requested_shapes


@dataclass
class Interface:
    """The options that change what a model takes and gives."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    input_shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    freeze_initializers: bool = False
    signature: str | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)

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
        if self.input_shapes or self.sizes:
            editor.resize_inputs(requested_shapes(model, self.input_shapes, self.sizes))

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
