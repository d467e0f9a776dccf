"""Raising an ONNX model's opset. Only the nodes whose spelling changed are touched, and no weight is read."""

from rewrite.dialects.onnx import history
from rewrite.dialects.onnx.dialect import OLDEST, OnnxDialect
from rewrite.dialects.onnx.emit import emit
from rewrite.dialects.onnx.schemas import NEWEST, schema
from rewrite.engine import Engine
from rewrite.errors import Declined, InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.nodes import Node, Value
from rewrite.language.load import Loader, Phase
from rewrite.rewriting.edit import Edit, Update


def raise_opset(engine: Engine, dialect: OnnxDialect, loader: Loader, opset: int) -> None:
    model = engine.model
    assert isinstance(model.format, OnnxFormat)
    old = model.format.declared_opset or min(opset, OLDEST)
    if not old <= opset <= NEWEST:
        raise InputError(f"--opset must be from the model's own {old} to {NEWEST}; `-r decompose` serves old runtimes")
    if opset == old:
        return
    if model.format.functions:  # their bodies must follow
        engine.run(Phase(["inline"]), dialect, dialect)
    changed = [node for node in model.graph.walk() if _is_respelt(node, old, opset)]
    if any(node.op in _NEEDS_TYPES for node in changed) or old < OLDEST:
        engine.editor.infer_types()
    dialect.opset = opset
    dialect.older_spellings = dict.fromkeys(changed, old)
    reasons = {node: reason for node in changed if (reason := _respell(node, engine, dialect))}
    model.format.opset = opset
    if reasons:
        for phase in loader.load("onnx/upgrade.rules", ("onnx", "onnx")):
            engine.run(phase, dialect, dialect)
    if stuck := [f"  {node}: {reason}" for node, reason in reasons.items() if node.graph and node.is_read()]:
        raise InputError("\n".join([f"these nodes cannot be raised to opset {opset}:", *stuck[:20]]))
    for node in (node for node in reasons if node.graph):
        engine.editor.commit(Edit(node, deleted=[node]))
    engine.reset()


# What these meant depends on their operands' types or ranks.
_NEEDS_TYPES = frozenset({"Pad", "Clip", *history.SOFTMAXES, "GroupNormalization"})


def _is_respelt(node: Node, old: int, new: int) -> bool:
    before, after = schema(node.op, old), schema(node.op, new)
    if before is None or after is None or before is after or "." in node.op:
        return False
    if node.op in history.CHANGED and not after.deprecated:
        return any(old < since <= new for since in history.changes(node.op))
    kept = node.attributes.keys() <= after.kinds.keys() and len(node.outputs) <= after.operator.max_outputs
    return after.deprecated or not kept or (node.op == "Scan" and old < 9)


def _respell(node: Node, engine: Engine, dialect: OnnxDialect) -> str | None:
    """Says why, if it cannot be done in place."""
    if node.bodies:
        return f"{node.op} has changed"
    operands, attributes = list(node.inputs), dict(node.attributes)
    history.modernize(node.op, dialect.older_spellings[node], operands, attributes)
    try:
        newest = Node("onnx", node.op, operands, [Value() for _ in node.outputs], attributes)
        inputs, attributes = emit(newest, dialect.opset)
    except Declined as reason:
        return str(reason)
    engine.editor.commit(Edit(node, updated={node: Update(inputs, attributes=attributes)}))
    del dialect.older_spellings[node]
    return None
