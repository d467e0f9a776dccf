"""The copies that an ONNX file needs at the outputs of a body. The graph does not hold them; the writer adds them."""

from collections.abc import Iterator

from rewrite.graph.nodes import Graph, Node, Value


def copying_operators(body: Graph) -> Iterator[tuple[str, ...]]:
    """For each output, the operators that it passes through on its way out."""
    first_collected = len(body.inputs) - 1 if body.owner and body.owner.op == "Loop" else len(body.outputs)
    seen: set[Value] = set()
    for slot, value in enumerate(body.outputs):
        if slot >= first_collected and _shares_outer_strings(value, body):
            # ONNX Runtime's Loop empties the strings that it collects, and its Identity shares its operand's memory.
            # Transposes copy strings of any rank at any opset, and it does not cancel those without a `perm`.
            yield ("Transpose", "Transpose")
        elif body.owner and (value in seen or value.producer not in body.nodes):
            yield ("Identity",)  # a body's outputs must be distinct, and computed inside it
        else:
            yield ()
        seen.add(value)


def implied_copies(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """Each node whose body needs a copy, with that copy as a detached node."""
    for owner in graph.walk():
        for body in owner.bodies.values() if owner.dialect == "onnx" else ():
            for value, operators in zip(body.outputs, copying_operators(body)):
                if operators:
                    yield owner, Node("onnx", operators[0], [value], [Value(None, value.dtype, value.shape)])


def _shares_outer_strings(value: Value, body: Graph) -> bool:
    is_string = value.dtype == "string"
    while (copy := value.producer) and copy in body.nodes and copy.op == "Identity":
        value = copy.reads()[0]
    return (is_string or value.dtype == "string") and value.producer not in body.nodes
