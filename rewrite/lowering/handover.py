"""Making an ONNX model of a graph whose nodes have been lowered."""

from collections import defaultdict
from collections.abc import Sequence

from rewrite.errors import InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.language.rule import Rule
from rewrite.language.scope import Attempt, Miss
from rewrite.log import Log

_NAMED = 5  # nodes for each cause


def hand_over(model: Model, opset: int, rules: Sequence[Rule], log: Log) -> None:
    if left := [node for node in model.graph.walk() if node.dialect != "onnx"]:
        raise InputError(_explain(left, model, rules, log))
    _require_ranks(model)
    stored_bytes = model.format.stored_bytes
    model.format = OnnxFormat.blank(opset)
    model.format.stored_bytes = stored_bytes
    graph = model.graph
    for value in model.flow:
        if isinstance(value, Value):
            value.source = None
    model.flow.rewire(graph.sink, graph.sink.inputs)
    input_names = {value.name for value in graph.inputs}
    for value in graph.outputs:
        if value.name in input_names and value not in graph.inputs:
            old, value.name = value.name, f"{value.name}_out"
            model.note(f"The output {old} is named {value.name}, as ONNX does not let it share an input's name.")


def _require_ranks(model: Model) -> None:
    if unranked := [value for value in model.graph.inputs if value.shape is None]:
        raise InputError(f"ONNX needs each input's rank; give it with {_shape_options(unranked)}")


def _shape_options(inputs: list[Value]) -> str:
    return " ".join(f"--input-shape {value.name}=N,..." for value in inputs)


def _explain(left: list[Node], model: Model, rules: Sequence[Rule], log: Log) -> str:
    declined = {node: decline.reason for (_, node), decline in log.declines.items() if decline.rule}
    by_root = defaultdict(list)
    for rule in rules:
        for op in dict.fromkeys(head.label for head in rule.outline.heads or ()):
            by_root[op].append(rule)
    causes = defaultdict(list)
    for node in left:
        causes[node.op, declined.get(node) or _nearest_miss(node, by_root[node.op])].append(node.label)
    lines = [
        f"  {op}: {reason} ({', '.join(labels[:_NAMED])}{f' and {len(labels) - _NAMED} more' * (len(labels) > _NAMED)})"
        for (op, reason), labels in sorted(causes.items(), key=lambda cause: cause[0][1] != _NO_RULE)[:40]
    ]
    advice = (
        f"A rule file with `dialect {left[0].dialect} to onnx` can supply a lowering, or --outputs can cut before it."
    )
    unranked = [value for value in model.graph.inputs if value.shape is None]
    if any(reason != _NO_RULE for _, reason in causes):
        if unranked:
            advice = f"The inputs' ranks are unknown; give them with {_shape_options(unranked)}"
        elif any("known" in reason or "depends on the input" in reason for _, reason in causes):
            advice += " Where a size is unknown, --input-shape can fix it."
    return "\n".join(["these nodes cannot be lowered to ONNX:", *lines, advice])


_NO_RULE = "no lowering"


def _nearest_miss(node: Node, rules: list[Rule]) -> str:
    misses: list[Miss] = []
    for rule in rules:
        next(rule.matches(node, Attempt(node.graph, misses=misses)), None)
    return max(misses, key=lambda miss: miss.progress).reason if misses else _NO_RULE
