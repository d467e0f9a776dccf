"""Lowering an ONNX model's opset.

The legalizer works at the model's own opset, and rewrites each node that `OlderOpset` objects to. Then all nodes
are respelt at once, so the model is valid at every step.
"""

from dataclasses import dataclass

from rewrite.conversion import respell
from rewrite.conversion.legalization.legalizer import Legalizer
from rewrite.conversion.legalization.target import Target
from rewrite.dialects.onnx import extensions, history
from rewrite.dialects.onnx.emit import emit
from rewrite.dialects.onnx.inference import INVALID
from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import schema
from rewrite.dialects.onnx.validity import objection
from rewrite.errors import Declined, OpsetTooOld
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.clone import clone_value
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.rewriting.edit import Edit, Update


@dataclass
class OlderOpset:
    """The constraint that a node can be written for this opset with the same meaning."""

    model: Model
    opset: int

    def objection(self, node: Node) -> str | None:
        format = self.model.format
        assert isinstance(format, OnnxFormat)
        if format.opset <= self.opset:
            return None
        if format.functions and node.source and functions.callee(node.source) in format.functions:
            return "it calls a function that cannot be inlined"
        try:
            _backdated(node, format.opset, self.opset)
        except OpsetTooOld as cause:
            return f"it needs opset {cause.needed}"
        except Declined as cause:
            return str(cause)
        return None


def with_older_opset(target: Target | None, model: Model, opset: int) -> Target:
    return Target([OlderOpset(model, opset)]) & (target or Target())


def lower_opset(legalizer: Legalizer, opset: int) -> None:
    """Legalize the model and give it this opset, which its target must demand, unless nodes stay illegal."""
    engine, editor, model, dialect = legalizer.engine, legalizer.editor, legalizer.model, legalizer.dialect
    format = model.format
    assert isinstance(format, OnnxFormat)
    legalizer.run()
    if legalizer.illegal_nodes():
        return
    drafts = {node: draft for node in editor.infer_types() if (draft := _backdated(node, format.opset, opset))}
    dialect.opset = format.opset = opset
    for node, draft in drafts.items():
        if draft.op == node.op:
            update = Update(draft.inputs, attributes=draft.attributes, source=draft.source)
            editor.commit(Edit(node, updated={node: update}))
    # These come last, as they replace values that the other drafts read.
    for node, draft in reversed(drafts.items()):
        if draft.op != node.op:
            editor.commit(Edit(node, dict(zip(node.outputs, draft.outputs)), [draft]))
    # An old Constant node takes few types, and an initializer takes all.
    editor.forget_sources(value for value in model.flow.constants() if isinstance(value.source, onnx.NodeProto))
    engine.reset()


def _backdated(node: Node, own: int, older: int) -> Node | None:
    """A detached node that says the same at the older opset. None if the node itself does; raises Declined."""
    if not respell.has_new_schema(node, older, own) or (current := schema(node.op, own)) is None:
        return None
    if current.since > history.REVIEWED:
        raise Declined(f"it changed at opset {current.since}, and only the changes up to {history.REVIEWED} are known")
    if node.opaque:
        raise Declined(f"it {node.opaque}")
    try:
        draft = None if node.bodies and schema(node.op, older) else _respelt(node, older)
        for extension in extensions.used_since(node, older, own):
            raise Declined(f"{node.op} {extension.use} needs opset {extension.since}")
    except INVALID:
        raise Declined("it is malformed") from None
    _check_results(draft or node, older)
    if draft and (problem := objection(draft, older)) and not objection(node, own):  # an invalid node may never run
        raise Declined(problem)
    return draft


def _respelt(node: Node, opset: int) -> Node:
    """The node's canonical form, spelt for the opset. An attribute that the file wrote at its default stays written."""
    attributes = respell.written_attributes(node)
    draft = Node(node.dialect, node.op, list(node.canonical_inputs), list(map(clone_value, node.outputs)), attributes)
    since, predecessor = history.PREDECESSORS.get(node.op, (0, ""))
    if opset < since:
        draft.inputs, draft.attributes = emit(draft, since)
        draft.op = predecessor
    draft.inputs, draft.attributes = emit(draft, opset)
    draft.source = respell.annotated(draft.op, draft.attributes, opset, like=node.source)
    return draft


def _check_results(node: Node, opset: int) -> None:
    """Raise Declined for a result of a type that the operator could not yet give, as a Cast to float8."""
    found = schema(node.op, opset)
    assert found
    for slot, value in enumerate(node.outputs):
        if value.dtype in TYPE_CODES and value.dtype not in found.allowed[found.output_variable(slot)]:
            raise Declined(f"{node.op} cannot give {value.dtype} at opset {opset}")
