"""Raising an ONNX model's opset. Only the nodes whose spelling changed are touched, and no weight is read."""

from rewrite.dialects import Rulebook
from rewrite.engine import Engine
from rewrite.errors import Declined, InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.nodes import Node, Value
from rewrite.language.load import Phase
from rewrite.ops.onnx import history
from rewrite.ops.onnx.dialect import OLDEST, OnnxDialect
from rewrite.ops.onnx.schemas import NEWEST, schema
from rewrite.ops.onnx.spelling import spell


def raise_opset(engine: Engine, book: Rulebook, opset: int) -> None:
    model, dialect = engine.model, book.onnx
    assert isinstance(model.format, OnnxFormat)
    old = dialect.opset
    if not old <= opset <= NEWEST:
        raise InputError(f"--opset must be from the model's own {old} to {NEWEST}; `-r decompose` serves old runtimes")
    if opset == old:
        return
    if model.format.functions:  # their bodies must follow
        engine.run(Phase(["inline"]), dialect, dialect)
    changed = [node for node in model.graph.walk() if _is_respelt(node, old, opset)]
    if any(node.op in _NEEDS_TYPES for node in changed) or old < OLDEST:
        engine.infer()
    dialect.opset = opset
    dialect.behind = dict.fromkeys(changed, old)
    reasons = {node: reason for node in changed if (reason := _respell(node, engine, dialect))}
    model.format.opset = opset
    if reasons:
        for phase in book.load("onnx/upgrade.rules", dialect, dialect):
            engine.run(phase, dialect, dialect)
    if stuck := [f"  {node}: {reason}" for node, reason in reasons.items() if node.graph and node.is_read()]:
        raise InputError("\n".join([f"these nodes cannot be raised to opset {opset}:", *stuck[:20]]))
    engine.editor.release([node for node in reasons if node.graph], reasons)
    engine.restart_steps()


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
    history.modernize(node.op, dialect.behind[node], operands, attributes)
    try:
        newest = Node("onnx", node.op, operands, [Value() for _ in node.outputs], attributes)
        inputs, attributes = spell(newest, dialect.opset)
    except Declined as reason:
        return str(reason)
    node.attributes, node.source = attributes, None
    engine.model.flow.rewire(node, inputs)
    del dialect.behind[node]
    return None
