"""The functions that only rules for TensorFlow can call."""

from collections.abc import Callable, Sequence
from typing import Any

from rewrite.dialects.tensorflow.signatures import TABLES
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim

_ELEMENTWISE = frozenset({
    *("Add", "AddV2", "Sub", "Mul", "RealDiv", "SquaredDifference", "Maximum"),
    *("Neg", "Sqrt", "Rsqrt", "Square", "Cast", "Identity", "StopGradient"),
})  # fmt: skip


def producer(x: Value) -> str | None:
    """The operator of the node that computes x; none for an input or a constant."""
    return x.producer.op if x.producer else None


def table_contents(table: Value) -> tuple[Value, ...]:
    """The keys and the values of a lookup table; an empty list if the model does not say what they are."""
    while (node := table.producer) and node.op in ("Identity", "Enter", "Switch"):
        table = node.reads()[0]
    return tuple(node.reads()) if node and node.op in TABLES else ()


def complex_parts(z: Value) -> tuple[Value, ...]:
    """The real and the imaginary part of a complex constant; an empty list for any other value."""
    if z.tensor is None or not z.tensor.dtype.startswith("complex"):
        return ()
    return Value.of(z.tensor.array().real.copy()), Value.of(z.tensor.array().imag.copy())


def is_output_copy(y: Value) -> bool:
    """Whether y is an output that needs the Identity which computes it."""
    return y.producer is not None and _outputs_need(y.producer)


def are_copied_to_outputs(xs: Sequence[Value]) -> bool:
    """Whether these are the operands of an IdentityN that outputs need."""
    copies = (reader for x in xs[:1] for reader in x.readers if reader.op == "IdentityN")
    return any(copy.inputs == list(xs) and _outputs_need(copy) for copy in copies)


def is_new_state(y: Value) -> bool:
    """Whether y is an output of its graph or body, directly or through a copy or a Select."""
    passed_on = [reader.outputs[0] for reader in y.readers if reader.op in ("Identity", "Select", "SelectV2")]
    return any(reader.graph and reader is reader.graph.sink for value in (y, *passed_on) for reader in value.readers)


def is_state(x: Value, y: Value) -> bool:
    """Whether `is_new_state(y)`, and x is an input of that graph or body."""
    return is_new_state(y) and y.producer is not None and y.producer.graph is not None and x in y.producer.graph.inputs


def is_spread_over(y: Value, lengths: Sequence[Dim]) -> bool:
    """Whether all that y leads to is broadcast over these sizes, so that nothing sees y if one of them is 0."""
    pending, seen = [y], {y}
    while pending:
        value = pending.pop()
        if not set(lengths).issubset(value.shape or ()):
            if any(reader.op not in _ELEMENTWISE for reader in value.readers):
                return False
            results = {reader.outputs[0] for reader in value.readers} - seen
            seen |= results
            pending += results
    return True


def _outputs_need(copy: Node) -> bool:
    """Whether a copy is there only to name outputs, and the node before it could not take over its name.

    In a GraphDef an output is a node that nothing reads, and its name includes its position among that node's results.
    """
    if not all(_is_model_output(reader) for value in copy.outputs for reader in value.readers):
        return False
    copied = {slot: copy.inputs[slot] for slot, value in enumerate(copy.outputs) if value.readers}
    if len({(copy.outputs[slot].name or "").removesuffix(f":{slot}") for slot in copied}) > 1:
        return False  # the outputs are named after other nodes
    if set(copy.inputs) != set(copied.values()):
        return False  # it keeps an unread operand alive
    source = copy.reads()[0].producer
    if source is None or any(reader is not copy for value in source.outputs for reader in value.readers):
        return True
    return not copied.items() <= dict(enumerate(source.outputs)).items()


def _is_model_output(reader: Node) -> bool:
    return reader.graph is not None and reader is reader.graph.sink and reader.graph.owner is None


FUNCTIONS: Sequence[Callable[..., Any]] = (
    *(producer, table_contents, complex_parts, is_output_copy, are_copied_to_outputs),
    *(is_new_state, is_state, is_spread_over),
)
