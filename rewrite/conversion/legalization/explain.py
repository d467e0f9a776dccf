"""Saying why nodes stay illegal, and what the user can do about it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from shlex import join

from rewrite.conversion.legalization.remedies import Setback
from rewrite.conversion.legalization.target import Limits
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import reads_with_bodies
from rewrite.graph.sizes import is_static
from rewrite.support.text import counted, one_line, some_of

_CAUSES, _NODES, _RULES, _CUT_VALUES = 20, 3, 8, 12  # the most that are shown


def by_cause(illegal: Mapping[Node, str], setbacks_at: Callable[[Node], Sequence[Setback]]) -> tuple[list[str], bool]:
    """Lines for each operator and objection, with what was tried at its first node, and whether sizes were wanting."""
    causes = defaultdict(list)
    for node, objection in illegal.items():
        causes[node.op, objection].append(node)
    lines, needs_sizes = [], False
    for (op, objection), nodes in list(causes.items())[:_CAUSES]:
        setbacks = sorted(_distinct(setbacks_at(nodes[0])), key=lambda setback: setback.matched is None)
        needs_sizes |= any(setback.needs_sizes for setback in setbacks)
        lines.append(f"  {op} at {some_of([node.label for node in nodes], _NODES)}: {objection}")
        lines += [f"    {setback.name}: {setback.reason}" for setback in setbacks[:_RULES]] or ["    no rule is for it"]
        lines += [f"    and {counted(len(setbacks) - _RULES, 'other rule')}"] * (len(setbacks) > _RULES)
    lines += [f"  and {counted(len(causes) - _CAUSES, 'other cause')}"] * (len(causes) > _CAUSES)
    return list(map(one_line, lines)), needs_sizes


def _distinct(setbacks: Sequence[Setback]) -> Collection[Setback]:
    """The rows of a rule's `for` often fail alike."""
    return {(setback.name, setback.reason): setback for setback in setbacks}.values()


def boundary_faults(model: Model, limits: Limits) -> Iterator[str]:
    """A line for each input and output that is beyond the limits, as no rule may change those."""
    for kind, values in (("input", model.graph.inputs), ("output", model.graph.outputs)):
        for value in values:
            if value.readers and (fault := limits.objection_to(value)):
                advice = "; --freeze-initializers makes it a constant" if value in model.defaults else ""
                yield f"  the {kind} {value}: {fault}{advice}"


def shape_options(model: Model) -> str:
    """The options that would fix the inputs' open sizes, once the user has put numbers for the names."""

    def sizes(value: Value) -> str:
        return "SIZES" if value.shape is None else ",".join(map(str, value.shape))

    open_inputs = [value for value in model.graph.inputs if value.readers and not is_static(value.shape)]
    return join(word for value in open_inputs for word in ("--input-shape", f"{value}={sizes(value)}"))


def cut_advice(model: Model, illegal: Collection[Node], known_names: Collection[str | None]) -> Iterator[str]:
    """The `--outputs` that would leave the illegal nodes out, if a part of the model is left then."""
    tail = _with_descendants(model, illegal)
    while unnamed := [value.producer for value in _frontier(model, tail) if value.name not in known_names]:
        tail |= set(filter(None, unnamed))
    names = [str(value) for value in _frontier(model, tail)]
    if names and len(names) <= _CUT_VALUES:
        option, kept = join(["--outputs", ",".join(names)]), len(model.graph.nodes.keys() - tail)
        yield f"{option} would cut them off, and keep {kept:,} of {counted(len(model.graph.nodes), 'node')}."


def _with_descendants(model: Model, nodes: Collection[Node]) -> set[Node]:
    """The top-level nodes that hold one of these nodes or depend on one."""
    reached = model.flow.descendants(nodes)
    return {node for node in model.graph.nodes if node in reached or not reached.isdisjoint(node.inner_nodes())}


def _frontier(model: Model, tail: Collection[Node]) -> list[Value]:
    """The results of the other top-level nodes that the tail or the model's caller reads, but for mere sizes."""
    graph = model.graph
    reads = [
        value
        for node in (*graph.nodes, graph.sink)
        if node in tail or node is graph.sink
        for value in reads_with_bodies(node)
    ]
    inside = graph.nodes.keys() - tail
    return [value for value in dict.fromkeys(reads) if value.producer in inside and value.contents is None]
