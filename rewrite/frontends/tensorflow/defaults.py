"""Replacing the optional inputs that are not fed by their defaults."""

from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.editor import Editor


def use_defaults(editor: Editor, fed: list[Value]) -> None:
    """Replace each PlaceholderWithDefault that is not fed by an Identity of its default."""
    model = editor.model
    editor.bind_inputs({value: _copy(default, value) for value, default in model.defaults.items() if value not in fed})
    for node in [node for node in model.graph.nodes if node.op == "PlaceholderWithDefault"]:
        if (old := node.outputs[0]) not in fed and not _hides_band(old):
            new = _copy(node.reads()[0], old, node)
            editor.commit(Edit(node, {old: new}, detached_nodes([new])))


def _hides_band(value: Value) -> bool:
    """Whether it keeps a band's rank from MatrixSetDiag. TensorFlow miscounts such axes, and then refuses the graph."""
    is_read = any(reader.op in ("MatrixSetDiagV2", "MatrixSetDiagV3") for reader in value.readers)
    return is_read and value.producer is not None and value.producer.reads()[0].tensor is None


def _copy(value: Value, like: Value, replaced: Node | None = None) -> Value:
    """The output of a new Identity of `value`, named after `like` and with the control inputs of `replaced`."""
    node = Node("tf", "Identity", [value], [Value(like.name, value.dtype or like.dtype, value.shape)])
    if replaced:
        node.name, node.control_inputs = replaced.name, list(replaced.control_inputs)
    return node.outputs[0]
