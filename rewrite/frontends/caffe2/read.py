"""Builds one graph from a predict net and its init net."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rewrite.dialects.caffe2.operators import OPERATORS
from rewrite.errors import InputError
from rewrite.frontends.blobs import Workspace
from rewrite.frontends.caffe2 import inputs
from rewrite.frontends.caffe2.arguments import read_attributes
from rewrite.frontends.caffe2.fills import constant_of
from rewrite.frontends.caffe2.nets import Nets, nested_nets
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import renumber


class Operation(NamedTuple):
    """The source of a Caffe2 node.

    The node's inputs and outputs end with the blobs that the operator accesses implicitly by name, as If does.
    """

    op: Any
    initializes: bool  # whether it is in the init net
    named_reads: list[str]
    named_writes: list[str]


class Unused(NamedTuple):
    """What the nets hold and no operator reads, so that the graph has no place for it. A caller may still use it."""

    init_fills: Sequence[Any] = ()
    predict_fills: Sequence[Any] = ()
    inputs: Sequence[str] = ()


class Reader:
    """Reads the operators of both nets into a model's graph."""

    def __init__(self, model: Model, nets: Nets) -> None:
        self.model, self.nets = model, nets
        self.placeholders: dict[str | None, Value] = {}  # the init net's dummy fill of each input, by name
        self.unused = Unused()
        self._workspace = Workspace()
        self._nodes: list[Node] = []
        self._declared: set[str] | None = None  # the blobs that may come from outside; None for any

    def read(self, predict: Any, init: Any) -> None:
        graph, workspace = self.model.graph, self._workspace
        self._declared = set()
        for op in init.op:
            self._operator(op, initializes=True)
        filled = [value for value in workspace.values.values() if value.tensor]
        self._declared = set(predict.external_input) or None
        for op in predict.op:
            self._operator(op, initializes=False)
        outputs = dict.fromkeys(predict.external_output) or self._unread_results()
        graph.fill(self._nodes, [self._read(name, "external_output") for name in outputs])
        workspace.name_earlier_versions()
        self.model.flow.insert_graph(graph)
        renumber(graph)
        unread = dict.fromkeys(value for value in workspace.values.values() if value.tensor and not value.readers)
        early, used = set(filled), {name for name, value in workspace.values.items() if value not in unread}
        self.unused = Unused(
            [value.source for value in unread if value in early],
            [value.source for value in unread if value not in early],
            [name for name in predict.external_input if name not in used],
        )

        for constant in inputs.placeholders(filled, any(not inputs.is_weight(value) for value in graph.inputs)):
            value = self._input(constant.name or "")
            self.placeholders[value.name] = constant
            self.model.flow.redirect(constant, value)
        places = {name: place for place, name in enumerate(predict.external_input)}
        graph.inputs.sort(key=lambda value: places.get(value.name, len(places)))
        for value in graph.inputs:
            value.dtype, value.shape = inputs.guess_type(value, self.model.flow)

    def _unread_results(self) -> list[str]:
        """The blobs that nothing reads.

        Secondary results, such as the old shape from Reshape, are by-products and are omitted, except those of a Split.
        """
        read = {value for node in self._nodes for value in node.inputs}
        nodes = [node for node in self._nodes if not node.source.initializes]
        results = [value for node in nodes for value in node.outputs[: None if "Split" in node.op else 1]]
        return [v.source for v in results if v not in read and self._workspace.values[v.source] is v]

    def _input(self, name: str) -> Value:
        value = Value(name)
        value.source = name
        self.model.graph.inputs.append(value)
        return value

    def _read(self, name: str, reader: str) -> Value:
        if name not in self._workspace.values and (self._declared is None or name in self._declared):
            self._workspace.write(name, self._input(name), None)
        return self._workspace.read(name, reader)

    def _operator(self, op: Any, initializes: bool) -> None:
        label = f"{op.type} {op.name or next(iter(op.output), '')}"
        if tensor := constant_of(op, self.nets):
            constant = Value.constant(tensor, op.output[0])
            constant.source = op
            self._workspace.write(op.output[0], constant, label)
            return
        reads, writes = _implicit_blobs(op)
        known = self._workspace.values.keys() | (self._declared or set()) if reads or writes else set()
        reads = [name for name in dict.fromkeys([*reads, *writes]) if name in known]
        operands: list[Value | None] = [self._read(name, label) for name in (*op.input, *reads)]
        results = [Value(name) for name in (*op.output, *writes)]
        attributes = read_attributes(op)
        operator = OPERATORS.get(op.type)
        if operator and (len(op.input) < max(operator.min_operands, 0 if "Fill" in op.type else 1) or not op.output):
            raise InputError(f"{label} has too few inputs or outputs; the operator is {operator}")
        if operator and (reads or writes):
            attributes["control_input"] = tuple(reads)
        source = Operation(op, initializes, reads, writes)
        self._nodes.append(Node("caffe2", op.type, operands, results, attributes, op.name, source))
        for value in results:
            value.source = value.name
            self._workspace.write(value.source, value, label, op.input[0] if op.type == "Alias" else None)


def _implicit_blobs(op: Any) -> tuple[list[str], list[str]]:
    """The blobs that an operator's nested nets read and write. Its control inputs count as reads."""
    reads, writes = list(op.control_input), []
    for inner in (inner for net in nested_nets(op) for inner in net.op):
        inner_reads, inner_writes = _implicit_blobs(inner)
        reads += [*inner.input, *inner_reads]
        writes += [*inner.output, *inner_writes]
    return reads, [name for name in dict.fromkeys(writes) if name not in op.output]
