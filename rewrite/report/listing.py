"""A model's graph as text. Each node's line is a pattern that matches that node."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import networkx as nx

from rewrite.dialects.base import Dialect
from rewrite.errors import InputError
from rewrite.graph.dataflow import Dataflow
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.order import running_order
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.report.notation import literal, operator_name, type_of
from rewrite.report.record import ModelStats
from rewrite.support.text import counted, one_line, size_in_words, suggestion

_KEYWORDS = "_ and const define dialect else fires for if in let not op or pattern rest rule skips then to use where"
_LONGEST_NAME = 24
_COMMENT_COLUMN = 64


class Listing:
    """The text that `rewrite show` prints. The model's types must have been inferred."""

    def __init__(
        self, model: Model, dialects: Mapping[str, Dialect], illegal: Mapping[Node, str] | None = None
    ) -> None:
        """If there is a target, `illegal` has its objections."""
        self.model, self.dialects, self.illegal = model, dialects, illegal
        groups = [name for dialect in dialects.values() for name in dialect.groups]
        self._taken = Names([*_KEYWORDS.split(), *CONSTANTS, *groups])
        self._names: dict[Value, str] = {}
        # All are named first, so that a name does not depend on which part is shown.
        self._statements = {node: self._statement(node) for node in self._all_nodes(model.graph)}

    def lines(self, around: str | None = None, depth: int = 2) -> list[str]:
        if around is None:
            lines = [*self._heading(), "", *self._graph(self.model.graph, self._statements)]
        else:
            lines = [*self._graph(self.model.graph, _neighbourhood(self.model.flow, self._find(around), depth))]
        return [*map(one_line, lines)]

    def _all_nodes(self, graph: Graph) -> Iterator[Node]:
        for value in graph.inputs:
            self._name(value)
        for node in running_order(graph):
            yield node
            for body in node.bodies.values():
                yield from self._all_nodes(body)

    def _heading(self) -> Iterator[str]:
        stats, graph = ModelStats.of(self.model), self.model.graph
        opset = f" at opset {stats.opset}" if stats.opset else ""
        nodes, size = counted(stats.operators.total(), "node"), size_in_words(stats.constant_bytes)
        yield f"# {stats.dialect}{opset}: {nodes}, {size} of constants"
        for value in graph.inputs:
            default = ", which has a default" if value in self.model.defaults else ""
            yield f"# input  {self._declared(value)}{default}"
        for value in graph.outputs:
            yield f"# output {self._declared(value)}"
        yield "#"
        illegal = Counter(node.op for node in self.illegal or ())
        for op, count in stats.operators.most_common():
            yield f"# {count:6,} {op}" + (f" ({illegal[op]:,} illegal)" if op in illegal else "")
        if self.illegal is not None:
            yield from ["#", f"# {counted(illegal.total(), 'illegal node')}"]

    def _graph(self, graph: Graph, shown: Collection[Node], indent: str = "") -> Iterator[str]:
        for node in running_order(graph):
            if node in shown:
                yield f"{indent + self._statements[node]:{_COMMENT_COLUMN}}  # {self._remarks(node)}"
            for name, body in node.bodies.items():
                inner = [*self._graph(body, shown, indent + "    ")]
                if inner or node in shown:
                    inputs = ", ".join(f"{self._name(value)}: {type_of(value)}" for value in body.inputs)
                    yield f"{indent}    # {name}({inputs}) gives {', '.join(map(self._operand, body.outputs))}"
                    yield from inner

    def _statement(self, node: Node) -> str:
        operator = self.dialects[node.dialect].operator(node.op)
        count = max(node.significant_inputs, operator.min_operands if operator else 0)
        arguments = [
            self._operand(value, operator.operand_name(slot) if operator else "x")
            for slot, value in enumerate(node.canonical_inputs[:count])
        ]
        nameable = [name for name in node.nondefault_attributes if operator is None or name in operator.attributes]
        for name in nameable:
            arguments.append(
                f"{name if name.isidentifier() else f'`{name}`'}={literal(node.nondefault_attributes[name]) or '_'}"
            )
        names = [*map(self._name, node.outputs)]
        is_single = bool(names) and not any(value.readers for value in node.outputs[1:])
        if not is_single:
            arguments.append(f"outputs={len(names)}")
        if len(nameable) < len(node.nondefault_attributes):
            arguments.append("**rest")
        call = f"{operator_name(node.op)}({', '.join(arguments)})"
        return f"{names[0]}: {call}" if is_single else f"*{call}"

    def _remarks(self, node: Node) -> str:
        if len(node.outputs) == 1:
            remarks = [self._typed(node.outputs[0])]
        else:
            remarks = [", ".join(map(self._declared, node.outputs))] if node.outputs else []
        weights = [value for value in node.canonical_inputs if value and value.tensor and value in self._names]
        remarks += [f"{self._name(value)}: {type_of(value)}" for value in dict.fromkeys(weights)]
        if node.control_inputs:
            remarks.append(f"after {', '.join(map(self._name, node.control_inputs))}")
        if node.name and not any(str(value.name).startswith(node.name) for value in node.outputs):
            remarks.append(f"node {literal(node.name)}")
        if self.illegal and node in self.illegal:
            remarks.insert(0, f"ILLEGAL: {self.illegal[node]}")
        return "; ".join(remarks)

    def _declared(self, value: Value) -> str:
        return f"{self._name(value)}: {self._typed(value)}"

    def _typed(self, value: Value) -> str:
        """A value's type, and its name in the model if the listing uses another. Options take the model's name."""
        return type_of(value) + (f" {literal(value.name)}" if value.name and value.name != self._name(value) else "")

    def _operand(self, value: Value | None, role: str = "x") -> str:
        if value is None:
            return "none"
        return (literal(value.tensor) or f"{self._name(value, role)}: const") if value.tensor else self._name(value)

    def _name(self, value: Value, role: str = "x") -> str:
        """The listing's name for a value: its own if that is a short identifier, else its operator's or its role's."""
        if value not in self._names:
            preferred = value.name or ""
            if not re.fullmatch(rf"[a-z]\w{{,{_LONGEST_NAME}}}", preferred, re.ASCII):
                preferred = (
                    value.producer.op.rpartition(".")[2] if value.producer else role if value.tensor else preferred
                )
                preferred = "_".join(re.findall(r"[a-z][a-z0-9]*", preferred.lower()))[:_LONGEST_NAME] or "x"
            self._names[value] = self._taken.claim(preferred)
        return self._names[value]

    def _find(self, name: str) -> list[Node]:
        """The nodes meant by a node's name, a value's name, or the name that the listing gives a value."""
        places: dict[str | None, list[Node]] = {}
        values = {short: value for value, short in self._names.items()} | {value.name: value for value in self._names}
        for key, value in values.items():
            places[key] = [value.producer] if value.producer else list(value.readers)
        places.update({node.name: [node] for node in self._statements})
        if not name or name not in places:
            raise InputError(f"the model has no node or value named {name!r}{suggestion(name, filter(None, places))}")
        return places[name]


def _neighbourhood(flow: Dataflow, centre: list[Node], depth: int) -> set[Node]:
    """The nodes that lead to the centre or follow it, up to `depth` nodes away."""
    layers = [
        layer
        for direction in (flow.digraph, flow.digraph.reverse(copy=False))
        # Nodes and values alternate.
        for layer in islice(nx.bfs_layers(direction, centre), min(2 * depth, len(flow)) + 1)
    ]
    return {vertex for layer in layers for vertex in layer if isinstance(vertex, Node)}
