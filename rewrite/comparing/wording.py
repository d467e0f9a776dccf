"""The differences between two models, in words."""

from collections import Counter
from collections.abc import Iterator

from rewrite.comparing.matching import pair_by_name
from rewrite.comparing.regions import Region
from rewrite.dialects.onnx.package import onnx
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.passes.cse import setting_key
from rewrite.report.notation import literal, type_of


def interface_changes(first: Model, second: Model) -> Iterator[str]:
    def declared(value: Value, model: Model) -> str:
        return f"{value}: {type_of(value)}{' with a default' * (value in model.defaults)}"

    for kind, ours, theirs in (
        ("input", first.graph.inputs, second.graph.inputs),
        ("output", first.graph.outputs, second.graph.outputs),
    ):
        pairs = pair_by_name(ours, theirs)
        for a, b in pairs:
            if a is None or b is None:
                only, model = (a, first) if a else (b, second)
                yield f"Only the {'first' if a else 'second'} has the {kind} {only and declared(only, model)}."
            elif declared(a, first) != declared(b, second):
                yield f"The {kind} {declared(a, first)} is {declared(b, second)} in the second."
            elif _container_type(a) != _container_type(b):
                yield f"The {kind} {a} is another sequence, map or optional in the second."
            elif a in first.defaults and _constant(first.defaults[a]) != _constant(second.defaults[b]):
                yield f"The input {a} has another default in the second."
        shared = {value.name for value in ours} & {value.name for value in theirs}
        orders = [[value.name for value in side if value.name in shared] for side in (ours, theirs)]
        if orders[0] != orders[1]:
            yield f"The {kind}s are in another order."


def definition_changes(first: Model, second: Model) -> Iterator[str]:
    """Where both models use an operator of one name, but do not define it alike."""
    ours, theirs = first.format, second.format
    if not (isinstance(ours, OnnxFormat) and isinstance(theirs, OnnxFormat)):
        return
    shared = first.operator_counts().keys() & second.operator_counts().keys()
    for domain in sorted({op.rpartition(".")[0] for op in shared} - {""}):
        if (a := ours.imports.get(domain)) != (b := theirs.imports.get(domain)):
            yield f"The domain {domain} has version {a} in the first, and {b} in the second."
    called = (functions.callee(node.source) for node in first.graph.walk() if node.source and node.op in shared)
    for key in sorted(functions.reachable(called, ours.functions)):
        if ours.functions[key] != theirs.functions.get(key):
            yield f"The function {key[1]} cannot be inlined, and is written differently in the second."


def kind_of(region: Region) -> str:
    """A title that like regions share, such as `2 Mul, Erf → Gelu`."""
    if not (region.first or region.second):
        return "another operand"
    ours, theirs = _operators(region.first), _operators(region.second)
    return f"another {ours}" if ours == theirs else f"{ours} → {theirs}"


def place_of(region: Region) -> str:
    nodes = region.first or region.second or region.readers
    return nodes[-1].label if nodes[-1].dialect else "an output"


def details(region: Region) -> str:
    """What exactly differs, if the region is as small as one node."""
    if not (region.first or region.second):
        return "; ".join(_other_operand(a, b) for a, b in region.ends.items())
    if len(region.first) == len(region.second) == 1 and region.first[0].op == region.second[0].op:
        return "; ".join(_node_changes(region.first[0], region.second[0]))
    return ""


def _other_operand(a: Value, b: Value) -> str:
    if a.name != b.name:
        return f"{a} → {b}"
    ours, theirs = (value.producer or literal(value.tensor) or value for value in (a, b))
    return f"{ours} → {theirs}"


def _container_type(value: Value) -> onnx.TypeProto | None:
    """The declared type of an input or an output that is no tensor."""
    is_container = isinstance(value.source, onnx.ValueInfoProto) and not value.source.type.HasField("tensor_type")
    return value.source.type if is_container and value.source.type.WhichOneof("value") else None


def _node_changes(a: Node, b: Node) -> Iterator[str]:
    for name in sorted(a.nondefault_attributes.keys() | b.nondefault_attributes.keys()):
        settings = [node.canonical_attributes.get(name) for node in (a, b)]
        if setting_key(settings[0]) != setting_key(settings[1]):
            yield "{} {} → {}".format(name, *("none" if each is None else literal(each) or "..." for each in settings))
    if len(a.canonical_inputs) != len(b.canonical_inputs):
        yield f"{len(a.canonical_inputs)} operands → {len(b.canonical_inputs)}"
    for slot, (x, y) in enumerate(zip(a.canonical_inputs, b.canonical_inputs)):
        if _constant(x) != _constant(y):
            ours, theirs = ("none" if v is None else literal(v.tensor) or type_of(v) for v in (x, y))
            yield f"operand {slot} has other numbers" if ours == theirs else f"operand {slot} {ours} → {theirs}"


def _constant(value: Value | None) -> object:
    return value and value.tensor and value.tensor.key


def _operators(nodes: list[Node]) -> str:
    counts = sorted(Counter(node.op for node in nodes).items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{count:,} {op}" if count > 1 else op for op, count in counts) or "nothing"
