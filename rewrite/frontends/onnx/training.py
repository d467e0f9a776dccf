"""What a model's `training_info` needs of its graph.

A training step runs the model's graph joined with one of its own, which reads the model's values by name and updates
some of its initializers.
"""

from collections.abc import Iterable, Iterator

from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import schema
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.opsets import versions
from rewrite.graph.nodes import Value

DOMAIN = "ai.onnx.preview.training"


def graphs(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [graph for info in model.training_info for graph in (info.initialization, info.algorithm)]


def variables(model: onnx.ModelProto) -> set[str]:
    """The names that training assigns to or differentiates by. Such an initializer is not a constant."""
    names = {
        entry.key for info in model.training_info for entry in (*info.initialization_binding, *info.update_binding)
    }
    return names.union(*(_gradient_names(graph.node, ("xs", "zs")) for graph in _with_gradients(model)))


def needed(model: onnx.ModelProto) -> set[str]:
    """The names of the main graph's values that training refers to."""
    names = variables(model).union(*(_gradient_names(graph.node, ("y",)) for graph in _with_gradients(model)))
    for info in model.training_info:
        names.update(_free_names(info.algorithm), (entry.value for entry in info.update_binding))
    return names & defined_names(model.graph) if names else names


def defined_names(graph: onnx.GraphProto) -> set[str]:
    named: Iterable[onnx.ValueInfoProto | onnx.TensorProto] = (
        *graph.input,
        *graph.initializer,
        *(sparse.values for sparse in graph.sparse_initializer),
    )
    return {*(item.name for item in named), *(name for node in graph.node for name in node.output)} - {""}


def _free_names(graph: onnx.GraphProto) -> set[str]:
    names = {*(output.name for output in graph.output), *(name for node in graph.node for name in node.input)}
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for body in (attribute.g, *attribute.graphs):
            names |= _free_names(body) - defined_names(body)
    return names


def _with_gradients(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [model.graph, *graphs(model)] if any(entry.domain == DOMAIN for entry in model.opset_import) else []


def _gradient_names(nodes: Iterable[onnx.NodeProto], attributes: tuple[str, ...]) -> Iterator[str]:
    """The values that Gradient nodes name in these attributes."""
    for node in nodes:
        if (node.domain, node.op_type) == (DOMAIN, "Gradient"):
            for attribute in node.attribute:
                if attribute.name in attributes:
                    yield from (name.decode(errors="replace") for name in (attribute.s, *attribute.strings) if name)


def why_unfit(header: onnx.ModelProto, kept: Iterable[Value], opset: int) -> str | None:
    """How the user's options have made the training graphs unfit for the model, if they have."""
    by_name = {value.name: value for value in kept}
    if missing := needed(header) - by_name.keys():
        return f"it needs {min(missing)}, which was cut away"
    if frozen := [name for name in variables(header) if name in by_name and by_name[name].tensor]:
        return f"it updates {min(frozen)}, which was frozen"
    old, local = versions(header.opset_import).get("", opset), set(map(functions.key_of, header.functions))
    nodes = functions.all_nodes(node for graph in graphs(header) for node in graph.node)
    if old != opset and any(
        functions.callee(node) in local
        or (not node.domain and schema(node.op_type, old) is not schema(node.op_type, opset))
        for node in nodes
    ):
        return f"it is written for opset {old}"
    return None
