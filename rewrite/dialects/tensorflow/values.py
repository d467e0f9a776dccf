"""Looking at what computes a value of a TensorFlow graph."""

from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Dim


def skip_copies(value: Value) -> Value:
    """The value that this one is a copy of, or else itself."""
    while (node := value.producer) and node.op in ("Identity", "IdentityN", "Const") and node.inputs:
        value = node.reads()[node.outputs.index(value)]
    return value


def operands_of(value: Value, *ops: str) -> list[Value]:
    """The operands of the node that computes a value, if it has one of these operators, and otherwise none."""
    node = skip_copies(value).producer
    return [skip_copies(operand) for operand in node.inputs if operand] if node and node.op in ops else []


def known_number(scalar: Value) -> Dim | None:
    """The number or the symbolic size that an integer scalar holds, if that is known."""
    elements = scalar.tensor.array() if scalar.tensor else scalar.contents
    return None if elements is None or elements.shape else elements.item()
