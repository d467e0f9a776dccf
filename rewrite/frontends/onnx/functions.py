"""Calls of a model's local functions."""

from collections.abc import Iterable, Iterator, Mapping

from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import schema
from rewrite.frontends.onnx.opsets import versions
from rewrite.frontends.onnx.read import Reader, require_text
from rewrite.graph.nodes import Node, Value

Key = tuple[str, str, str]


def key_of(function: onnx.FunctionProto) -> Key:
    return function.domain, function.name, function.overload


def callee(node: onnx.NodeProto) -> Key:
    return node.domain, node.op_type, node.overload


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                yield from all_nodes(body.node)


def reachable(called: Iterable[Key], functions: Mapping[Key, onnx.FunctionProto]) -> set[Key]:
    from rewrite.frontends import calls

    return calls.reachable(calls.call_graph(_callees(functions)), functions.keys() & called)


def expanded_sizes(functions: Mapping[Key, onnx.FunctionProto]) -> dict[Key, int]:
    """How many nodes each function has once every call is inlined."""
    from rewrite.frontends import calls

    callees, sizes = _callees(functions), dict[Key, int]()
    for key in calls.callees_first(calls.call_graph(callees), functions, lambda key: key[1]):
        sizes[key] = sum(sizes.get(called, 1) for called in callees[key])
    return sizes


def _callees(functions: Mapping[Key, onnx.FunctionProto]) -> dict[Key, list[Key]]:
    return {key: list(map(callee, all_nodes(function.node))) for key, function in functions.items()}


def means_the_same(function: onnx.FunctionProto, opset: int) -> bool:
    """Whether the body's operators at the function's own opset are those at the model's."""
    own = versions(function.opset_import).get("", opset)
    ops = {node.op_type for node in all_nodes(function.node) if not node.domain} - {"Constant"}
    require_text(list(ops))
    return all(schema(op, own) is schema(op, opset) for op in ops)


def expand(call: Node, function: onnx.FunctionProto, reader: Reader) -> list[Value]:
    """Instantiate the function's body as detached nodes for this call, and return its results."""
    body = onnx.FunctionProto()
    body.CopyFrom(function)
    arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.source.attribute)}
    scope = {name: value for name, value in zip(function.input, call.inputs) if value}
    absent = set(function.input) - scope.keys()
    for node in list(all_nodes(body.node)):
        node.input[:] = ["" if name in absent else name for name in node.input]
        for attribute in [attribute for attribute in node.attribute if attribute.ref_attr_name]:
            if (argument := arguments.get(attribute.ref_attr_name)) is None:
                node.attribute.remove(attribute)
            else:
                name = attribute.name
                attribute.CopyFrom(argument)
                attribute.name = name
    for inner in reader.read_nodes(body.node, scope, scope, depth=0):
        inner.name = f"{call.label}/{inner.name}" if inner.name else ""
        for value in inner.outputs:
            if not value.is_omitted:
                value.name = None  # each call gets fresh names
    return [scope[name] for name in function.output[: len(call.outputs)]]
