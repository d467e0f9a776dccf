"""Turning a model whose nodes have been lowered into an ONNX model, or saying which nodes are left and why."""

from collections import defaultdict
from collections.abc import Sequence

from rewrite.errors import InputError, SizeNeeded
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import is_static
from rewrite.language.evaluate.scope import Attempt, Miss
from rewrite.language.rule import Rule
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.log import Log
from rewrite.support.text import some_of

_NODES_SHOWN, _CAUSES_SHOWN = 5, 40
_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 2  # the first in which LabelEncoder has keys and values


def finalize_lowering(editor: Editor, opset: int, rules: Sequence[Rule], log: Log) -> None:
    model, graph = editor.model, editor.model.graph
    if left := [node for node in graph.walk() if node.dialect != "onnx"]:
        raise InputError(_explain(left, model, rules, log))
    if options := _shape_options(model):
        raise InputError(f"ONNX needs each input's rank; give it with {options}")
    stored_bytes = model.format.stored_bytes
    model.format = OnnxFormat.blank(opset)
    model.format.stored_bytes = stored_bytes
    if any(node.op.startswith(_ML_DOMAIN) for node in graph.walk()):
        model.format.imports[_ML_DOMAIN] = _ML_OPSET
    editor.forget_sources(vertex for vertex in model.flow if isinstance(vertex, Value))
    editor.set_outputs(graph.outputs)  # without the control inputs
    input_names = {value.name for value in graph.inputs}
    for value in graph.outputs:
        if (old := value.name) in input_names and value not in graph.inputs:
            editor.rename({value: f"{old}_out"})
            model.note(f"The output {old} is named {value.name}, as ONNX does not let it share an input's name.")


def _shape_options(model: Model) -> str:
    """The options that would give a rank to each input that has none."""
    return " ".join(f"--input-shape {value.name}=N,..." for value in model.graph.inputs if value.shape is None)


def _explain(left: list[Node], model: Model, rules: Sequence[Rule], log: Log) -> str:
    declines = {node: decline for (_, node), decline in log.declines.items() if decline.rule}
    by_root = defaultdict(list)
    for rule in rules:
        for op in rule.root_operators:
            by_root[op].append(rule)
    causes: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
    needs_sizes, obscured = False, _obscured_by(left)
    for node in left:
        reason, lacks_sizes = None, False
        if decline := declines.get(node):
            reason, lacks_sizes = decline.reason, isinstance(decline.cause, SizeNeeded)
        elif miss := _nearest_miss(node, by_root[node.op]):
            reason, lacks_sizes = miss.reason, miss.needs_sizes
        if any((value.dtype or "").startswith("complex") for value in (*node.reads(), *node.outputs)):
            reason = reason or "ONNX does not compute on complex numbers"
        unknowns = obscured.intersection(node.reads())
        if unknowns and (lacks_sizes or node.bodies or (reason and any(value.dtype is None for value in unknowns))):
            continue  # it may well be lowered once the cause upstream is
        needs_sizes |= lacks_sizes
        causes[node.op, reason].append(node.label)

    without_rule_first = sorted(causes.items(), key=lambda cause: cause[0][1] is not None)
    lines = [
        f"  {op}: {reason or 'no lowering'} ({some_of(labels, _NODES_SHOWN)})"
        for (op, reason), labels in without_rule_first[:_CAUSES_SHOWN]
    ]
    dialect = left[0].dialect
    advice = (
        f"A rule file with `dialect {dialect} to onnx` can supply a lowering, "
        "or --outputs can cut before it and --inputs after it."
    )
    if any(reason for _, reason in causes) and (options := _shape_options(model)):
        advice = f"The inputs' ranks are unknown; give them with {options}"
    elif needs_sizes:
        advice += " Where a size is unknown, --input-shape can fix it."
    return "\n".join(["these nodes cannot be lowered to ONNX:", *lines, advice])


def _obscured_by(left: list[Node]) -> set[Value]:
    """The values whose type or sizes may be unknown only because these nodes upstream were not lowered."""
    obscured, pending = set[Value](), [value for node in left for value in node.outputs]
    while pending:
        value = pending.pop()
        if value not in obscured and not (value.dtype and is_static(value.shape)):
            obscured.add(value)
            pending += [result for reader in value.readers for result in reader.outputs]
    return obscured


def _nearest_miss(node: Node, rules: list[Rule]) -> Miss | None:
    misses: list[Miss] = []
    for rule in rules:
        next(rule.matches(node, Attempt(node.graph, misses=misses)), None)
    return max(misses, key=lambda miss: miss.progress, default=None)
