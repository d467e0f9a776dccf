"""Carries out a Surgery, once the model has been cut and given its shapes."""

from rewrite.conversion.surgery.constants import fix_inputs
from rewrite.conversion.surgery.element_types import set_element_types
from rewrite.conversion.surgery.renaming import rename
from rewrite.conversion.surgery.request import Surgery
from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.frontends.base import FileFormat
from rewrite.rewriting.editor import Editor


def operate(editor: Editor, surgery: Surgery, onnx: OnnxDialect) -> Surgery:
    """Return what must wait until a model of another format has been lowered: the types, which take ONNX's Cast."""
    model, graph, format = editor.model, editor.model.graph, editor.model.format
    assert isinstance(format, FileFormat)
    if names := surgery.names(surgery.added_outputs, model):
        format.prepare_names(editor, names)
        taken, returned = set(graph.inputs), set(graph.outputs)
        added = {value: name for value, name in zip(format.find(model, names), names) if value not in returned}
        editor.set_outputs([*graph.outputs, *added], graph.sink.control_inputs)
        editor.rename({value: name for value, name in added.items() if value not in taken})
    if surgery.input_values:
        fix_inputs(editor, surgery.select("--input-value", surgery.input_values, model, "input"))
    inputs = surgery.select("--input-type", surgery.input_types, model, "input")
    outputs = surgery.select("--output-type", surgery.output_types, model, "output")
    if format.dialect == "onnx" and (inputs or outputs):
        set_element_types(editor, onnx, inputs, outputs)
    if surgery.renames:
        rename(editor, surgery.renames)
    if format.dialect == "onnx":
        return Surgery()
    return Surgery(
        input_types={str(value.name): dtype for value, dtype in inputs.items()},
        output_types={str(value.name): dtype for value, dtype in outputs.items()},
    )
