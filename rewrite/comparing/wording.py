"""The differences between two models, in words."""

from collections import Counter
from collections.abc import Iterator

from rewrite.comparing.matching import pair_by_name, setting_key
from rewrite.comparing.regions import Region
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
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
            elif a in first.defaults and _constant(first.defaults[a]) != _constant(second.defaults[b]):
                yield f"The input {a} has another default in the second."
        shared = {value.name for value in ours} & {value.name for value in theirs}
        orders = [[value.name for value in side if value.name in shared] for side in (ours, theirs)]
        if orders[0] != orders[1]:
            yield f"The {kind}s are in another order."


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
        return "; ".join(f"{a} → {b}" for a, b in region.ends.items())
    if len(region.first) == len(region.second) == 1 and region.first[0].op == region.second[0].op:
        return "; ".join(_node_changes(region.first[0], region.second[0]))
    return ""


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
