"""Appending one model's graph to another's."""

from collections.abc import Sequence

from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.clone import Cloner, clone_model, clone_value
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Value
from rewrite.graph.order import running_order
from rewrite.joining.connections import Connections, find_connections
from rewrite.joining.headers import merge_headers
from rewrite.joining.sizes import align_size_names, meet_fixed_sizes
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor
from rewrite.support.text import some_of


def join(first: Model, second: Model, connect: Sequence[tuple[str, str]]) -> Model:
    """A new ONNX model. `connect` pairs names of the first model with those of the second. Neither is changed."""
    first, second = (_brought_to(clone_model(model), None).model for model in (first, second))
    opset = max(OLDEST, *(model.format.opset or 0 for model in (first, second)))
    editor, second_editor = _brought_to(first, opset), _brought_to(second, opset)
    connections = find_connections(first, second, connect)
    meet_fixed_sizes(editor, connections)
    align_size_names(first, second_editor, connections)
    merge_headers(first, second)
    first.notes += [note for note in second.notes if note not in first.notes]
    first.note(f"Connected {some_of([f'{source} to {value}' for value, source in connections.items()], 10)}.")
    _append(editor, second, connections)
    return _brought_to(first, opset, doubts_sizes=True).model


def _brought_to(model: Model, opset: int | None, doubts_sizes: bool = False) -> Editor:
    """Make it an ONNX model of this opset with its types inferred. Functions are inlined, as their names may clash."""
    format = model.format
    rules = ["optimize"] if not isinstance(format, OnnxFormat) else ["inline"] if format.functions else []
    pipeline = Pipeline(model, rules, Options(to="onnx", opset=opset))
    if doubts_sizes:
        pipeline.editor.doubt_sizes(model.graph.inputs)
    pipeline.prepare()
    pipeline.rewrite()
    pipeline.fitting.require_legal()
    return pipeline.editor


def _append(editor: Editor, second: Model, connections: Connections) -> None:
    first, graph = editor.model, editor.model.graph
    leaves = [vertex for vertex in second.flow if isinstance(vertex, Value) and vertex.producer is None]
    cloner = Cloner({value: clone_value(value) for value in (*leaves, *second.graph.inputs)} | connections)
    nodes = cloner.nodes(running_order(second.graph))
    inputs = [value for value in second.graph.inputs if value not in connections]
    connected = set(connections.values())
    unconnected = [value for value in graph.outputs if value not in connected]
    outputs = list(dict.fromkeys([*unconnected, *map(cloner.__getitem__, second.graph.outputs)]))
    editor.set_inputs([*graph.inputs, *map(cloner.__getitem__, inputs)])
    for value in inputs:
        if value in second.defaults:
            editor.set_default(cloner[value], second.defaults[value])
    editor.commit(Edit(graph.sink, built=nodes, updated={graph.sink: Update(outputs)}))

    _separate_names(editor)
    editor.forget_sources(value for node in nodes for part in (node, *node.inner_nodes()) for value in part.outputs)
    editor.invalidate_shapes()
    assert isinstance(first.format, OnnxFormat) and isinstance(second.format, OnnxFormat)
    for value in (value for value in second.graph.outputs if value not in connections):
        first.format.adopt_declaration(cloner[value], second.format, value)


def _separate_names(editor: Editor) -> None:
    """Give each value a name of its own. Inputs and outputs have the first choice."""
    model, names = editor.model, Names()
    public = dict.fromkeys([*model.graph.inputs, *model.graph.outputs, *model.kept.outputs])
    for value in dict.fromkeys([*public, *model.values()]):
        if value.name and (name := names.claim(value.name)) != value.name:
            if value in public:
                model.note(f"Both models have a value named {value}, so the second's is now {name}.")
            editor.rename({value: name})
