"""Keeps quantization annotations with their tensors, which they refer to by name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from rewrite.dialects.onnx.package import onnx
from rewrite.graph.clone import clone_value
from rewrite.graph.nodes import Graph, Value


class _Reference(NamedTuple):
    """A value as it was read. By the time of writing it may have been cloned, renamed or replaced."""

    value: Value  # a copy that no rewrite touches
    origin: Hashable
    graph: int  # the id of the message of the annotation's graph


class Annotation(NamedTuple):
    message: onnx.TensorAnnotation
    tensor: _Reference
    parameters: list[_Reference]


class Annotations:
    """The annotations of all graphs of one model."""

    def __init__(self) -> None:
        self._all: list[Annotation] = []
        self._messages: list[object] = []  # whose ids are in use

    def __or__(self, other: "Annotations") -> "Annotations":
        both = Annotations()
        both._all, both._messages = self._all + other._all, self._messages + other._messages
        return both

    def read(self, graph: onnx.GraphProto, scope: Mapping[str, Value]) -> None:
        for message in graph.quantization_annotation:
            names = [message.tensor_name, *(entry.value for entry in message.quant_parameter_tensor_names)]
            if all(name in scope for name in names):
                values = [scope[name] for name in names]
                self._messages += [graph, *(value.producer.source for value in values if value.producer)]
                tensor, *parameters = (_Reference(clone_value(v), _origin(v), id(graph)) for v in values)
                self._all.append(Annotation(message, tensor, parameters))

    def surviving(
        self, graph: Graph, leaves: Iterable[Value]
    ) -> dict[Value, tuple[onnx.TensorAnnotation, list[Value]]]:
        """The annotation and the parameters of each annotated value that is left.

        `leaves` are the constants that are written. A parameter may be a further one, which nothing else needs.
        """
        if not self._all:
            return {}
        bodies = [body for node in graph.walk() for body in node.bodies.values()]
        by_name: dict[tuple[int, str | None], Value] = {}
        by_origin: dict[Hashable, Value] = {}
        for part in (*bodies, graph):
            results = [value for node in part.nodes for value in node.outputs if not value.is_omitted]
            for value in (*(leaves if part is graph else ()), *part.inputs, *results):
                by_name[id(part.source), value.name] = by_origin[_origin(value)] = value

        def find(reference: _Reference) -> Value | None:
            name = reference.value.name
            return (
                by_origin.get(reference.origin)
                or by_name.get((reference.graph, name))
                or by_name.get((id(graph.source), name))
            )

        found: dict[Value, tuple[onnx.TensorAnnotation, list[Value]]] = {}
        for message, tensor, references in self._all:
            annotated = find(tensor)
            if annotated is None or (annotated in found and annotated.name != message.tensor_name):
                continue
            parameters = []
            for reference in references:
                if parameter := find(reference):
                    parameters.append(parameter)
                elif reference.value.tensor or is_stored(reference.value):
                    parameters.append(by_origin.setdefault(reference.origin, reference.value))
            if len(parameters) == len(references):
                found[annotated] = message, parameters
        return found


def is_stored(value: Value) -> bool:
    """Whether it is an initializer that is no constant to rules: a sparse one, or one that training changes."""
    return not value.tensor and isinstance(value.source, onnx.SparseTensorProto | onnx.TensorProto)


def _origin(value: Value) -> Hashable:
    """The message that defined the value, which clones and renamed values keep. A new value has none to share."""
    source = value.producer.source if value.producer else value.source
    if source is None:
        return value
    return id(source), value.producer.outputs.index(value) if value.producer else 0
