"""Giving a model's inputs and outputs the nearest types that a target has."""

from collections import defaultdict

from rewrite.conversion.legalization.bridges import Bridges
from rewrite.conversion.legalization.nearest_types import Retyping, converted
from rewrite.conversion.legalization.target import Limits
from rewrite.errors import CheckFailed, Declined
from rewrite.graph.nodes import Value
from rewrite.graph.order import detached_nodes
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.rewriter import Rewriter
from rewrite.support.text import some_of


def retype_boundary(rewriter: Rewriter, limits: Limits, bridges: Bridges) -> None:
    """Put a bridge behind each input and before each output whose type the target lacks, and say so."""
    model, graph = rewriter.model, rewriter.model.graph
    names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    stand_ins: dict[Value, Value] = {}
    for value in dict.fromkeys([*graph.inputs, *graph.outputs]):
        dtype = limits.nearest_type(value.dtype)
        if value.dtype and dtype and dtype != value.dtype and value not in model.defaults:
            names[value.dtype, dtype].append(str(value))
            stand_ins[value] = _stand_in(value, dtype, bridges)
            stand_ins[value].name, stand_ins[value].source = value.name, value.source
    if not stand_ins:
        return

    inputs = {old: bridges.from_stand_in(stand_ins[old], old.dtype or "") for old in graph.inputs if old in stand_ins}
    outputs = [stand_ins.get(value, value) for value in graph.outputs]
    built = detached_nodes([*inputs.values(), *outputs])
    rewriter.editor.set_inputs([stand_ins.get(value, value) for value in graph.inputs])
    rewriter.editor.rename({old: f"{old.name}_{old.dtype}" for old in stand_ins})
    rewriter.editor.forget_sources(stand_ins)
    rewriter.commit(Retyping.name, Edit(graph.sink, inputs, built, updated={graph.sink: Update(outputs)}))
    for (old, new), listed in names.items():
        model.note(f"The target has no {old}, so these inputs and outputs are {new}: {some_of(listed, 10)}.")


def _stand_in(value: Value, dtype: str, bridges: Bridges) -> Value:
    if value.producer:
        return bridges.cast(value, dtype)
    if value.tensor is None:
        return Value(None, dtype, value.shape)
    try:
        return Value.constant(converted(value.tensor, dtype))
    except Declined as cause:
        raise CheckFailed(f"the target has no {value.dtype} for the output {value}, and {cause}") from None
