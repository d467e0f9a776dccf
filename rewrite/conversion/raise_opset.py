"""Raising an ONNX model's opset. Only the nodes whose spelling changed are touched, and no weight is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf

from rewrite.conversion import respell
from rewrite.dialects.onnx import history
from rewrite.dialects.onnx.dialect import OLDEST, OnnxDialect
from rewrite.dialects.onnx.schemas import schema
from rewrite.dialects.onnx.validity import objection
from rewrite.engine import Engine
from rewrite.errors import Declined, InputError
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float
from rewrite.language.load import LIBRARY, Loader, Phase
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor
from rewrite.support.text import some_of

_NODES_SHOWN = 20


def raise_opset(engine: Engine, dialect: OnnxDialect, loader: Loader, opset: int) -> None:
    """Give the model at least this opset, or raise an InputError that names the nodes that would change meaning."""
    model, editor = engine.model, engine.editor
    format = model.format
    assert isinstance(format, OnnxFormat)
    old = format.declared_opset or min(opset, OLDEST)
    if opset <= old:
        return
    if format.functions:  # their bodies must follow
        engine.run(Phase(["inline"]), dialect, dialect)
    dialect.opset = format.opset = opset
    dialect.older_spellings = dict.fromkeys(model.graph.walk(), old)
    if old < OLDEST:  # nothing has been inferred so far
        editor.invalidate_shapes()

    with _outside_the_run(editor, dialect):
        retired = [node for node in model.graph.walk() if respell.is_retired(node, opset)]
        phases = _upgrade_rules(loader) if retired else None  # they declare what those operators give
        nodes = editor.infer_types()
        changed = [node for node in nodes if respell.has_new_schema(node, old, opset)]
        refused = {node: reason for node in changed if (reason := respell.refusal(node, old, opset))}
        _require_none(refused | _untyped_bounds(model, changed, old, opset) | _old_calls(format, nodes), editor, opset)

        stuck = {node: f"ONNX has retired {node.op}" for node in retired}
        stuck |= {node: why for node in changed if node.graph and (why := _raise_node(node, editor, dialect, old))}
        dialect.older_spellings = dict.fromkeys(stuck, old)
        if stuck:
            _upgrade(engine, dialect, phases or _upgrade_rules(loader))
        _require_none(stuck, editor, opset)
    dialect.older_spellings = {}
    if any(node.attributes.get("ceil_mode") for node in changed):  # only the newer pools have sizes that all agree on
        editor.invalidate_shapes()
        editor.infer_types()
    unvetted = [node for node in nodes if node.graph is not model.graph or not respell.has_new_schema(node, old, opset)]
    _note_invalid(model, unvetted, opset)
    engine.reset()


def _upgrade_rules(loader: Loader) -> list[Phase]:
    return loader.load(LIBRARY / "onnx/upgrade.rules", ("onnx", "onnx"))


@contextmanager
def _outside_the_run(editor: Editor, dialect: OnnxDialect) -> Iterator[None]:
    """Keep what the upgrade rules declare from the user's rules, and what they add from the growth budget."""
    declared, remaining = dict(dialect.declared), editor.budget.remaining
    editor.budget.remaining = inf
    try:
        yield
    finally:
        dialect.declared, editor.budget.remaining = declared, remaining


def _raise_node(node: Node, editor: Editor, dialect: OnnxDialect, old: int) -> str | None:
    """Make the node fit the dialect's opset in place, or say why that cannot be done."""
    opset = dialect.opset
    if flags := respell.raising_flags(node, old, opset):
        _update(editor, node, Update(list(node.inputs), attributes={**node.attributes, **flags}, source=node.source))
    try:
        update = respell.respelt(node, old, opset)
    except Declined as reason:
        return str(reason)
    draft = node
    if update and update.attributes is not None:
        outputs = [Value(value.name) for value in node.outputs]
        draft = Node(node.dialect, node.op, list(update.inputs), outputs, update.attributes)
    # A node in a body that was invalid already may be in a branch that never runs.
    if (problem := objection(draft, opset)) and (node.graph is editor.model.graph or not objection(node, old)):
        return problem
    if update:
        _update(editor, node, update)
    return None


def _upgrade(engine: Engine, dialect: OnnxDialect, phases: Sequence[Phase]) -> None:
    """Run the upgrade rules, and give what they build the doc string and metadata of the node that it replaces."""
    before = set(engine.model.graph.walk())
    sources = {node.origin: node.source for node in before}
    for phase in phases:
        engine.run(phase, dialect, dialect)
    for node in [node for node in engine.model.graph.walk() if node.origin in sources and node not in before]:
        if source := respell.annotated(node.op, node.attributes, dialect.opset, like=sources[node.origin]):
            _update(engine.editor, node, Update(list(node.inputs), attributes=node.attributes, source=source))


def _update(editor: Editor, node: Node, update: Update) -> None:
    editor.commit(Edit(node, updated={node: update}))


def _require_none(reasons: Mapping[Node, str], editor: Editor, opset: int) -> None:
    """Delete those of the nodes that nothing reads, and raise an InputError that names any others."""
    for node in sorted(reasons, key=lambda node: -node.order):
        if node.graph and not node.is_read():
            editor.commit(Edit(node, deleted=[node]))
    if lines := [f"  {node}: {reason}" for node, reason in reasons.items() if node.graph]:
        more = [f"  and {len(lines) - _NODES_SHOWN} more"] if len(lines) > _NODES_SHOWN else []
        raise InputError("\n".join([f"these nodes cannot be raised to opset {opset}:", *lines[:_NODES_SHOWN], *more]))


def _untyped_bounds(model: Model, nodes: Sequence[Node], old: int, opset: int) -> dict[Node, str]:
    """The nodes whose attributes become operands of the data's type, where that type is in doubt.

    An unknown type is taken for float32 if the model has no other floating-point type.
    """
    untyped = [
        node
        for node in nodes
        if node.op in ("Clip", "Pad")
        and old < history.BECAME_OPERANDS[node.op][0] <= opset
        and node.attributes.keys() & {"min", "max", "value"}
        and not any(value and value.dtype for value in node.inputs)
    ]
    types = (vertex.dtype for vertex in model.flow if isinstance(vertex, Value))
    if untyped and any(is_float(dtype) and dtype != "float32" for dtype in types):
        return dict.fromkeys(untyped, "the element type of its input is unknown; declare it in value_info")
    return {}


def _old_calls(format: OnnxFormat, nodes: Sequence[Node]) -> dict[Node, str]:
    """The calls that were not inlined and that reach a function with an operator of another version."""
    outdated = {
        key: f"it cannot be inlined, and function {function.name} has a {inner.op_type} of opset {entry.version}"
        for key, function in format.functions.items()
        for entry in function.opset_import
        if entry.domain in ("", "ai.onnx")
        for inner in functions.all_nodes(function.node)
        if inner.domain in ("", "ai.onnx")
        and isinstance(inner.op_type, str)
        and schema(inner.op_type, entry.version) is not schema(inner.op_type, format.opset)
    }
    calls = {node: functions.callee(node.source) for node in nodes if outdated and node.source}
    return {
        node: outdated[key]
        for node, callee in calls.items()
        if callee in format.functions
        for key in sorted(functions.reachable([callee], format.functions) & outdated.keys())
    }


def _note_invalid(model: Model, nodes: Iterable[Node], opset: int) -> None:
    """Warn of nodes that were not valid ONNX and are kept as they came, such as those of ONNX Runtime's operators."""
    standard = (node for node in nodes if node.graph and "." not in node.op)
    if faults := [f"{node} ({problem})" for node in standard if (problem := objection(node, opset))]:
        model.note(f"These nodes were not valid ONNX, and are not at opset {opset}: {some_of(faults, 3)}.")
