"""A graph's functions, and how nodes refer to each other's results."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import networkx as nx

from rewrite.dialects.tensorflow.signatures import CALLS, signature
from rewrite.errors import InputError
from rewrite.frontends.calls import call_graph, callees_first, reachable
from rewrite.frontends.tensorflow import messages
from rewrite.frontends.tensorflow.messages import Message
from rewrite.support import limits

MOST_OUTPUTS = 100_000
CONTROL = -1
_FIRST_PORTS = ("output", "outputs", "out", "y", "z", "handle")  # TensorFlow gives these names to first results


class Reference(NamedTuple):
    """A reference to one output of a node, or a control edge from it."""

    node: str
    slot: int  # or CONTROL

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """Parse the syntax that graphs and users use: `name`, `name:1` or `^name`."""
        if text.startswith("^"):
            return cls(text[1:], CONTROL)
        found = re.fullmatch(r"(.*):([0-9]{1,5})", text) if ":" in text else None
        return cls(found[1], int(found[2])) if found else cls(text, 0)


class Library:
    """A graph's functions, and the operator definitions that came with it."""

    def __init__(self, functions: Iterable[Message], operators: Iterable[Message] = ()) -> None:
        self.functions = {function.signature.name: function for function in functions}
        self._definitions = {operator.name: operator for operator in operators}
        self._definitions |= {name: function.signature for name, function in self.functions.items()}
        self._sizes: dict[str, int] = {}
        self._if_readable = cache(self._readable_function)

    def callee(self, node: Message) -> Message | None:
        """The function that the node calls, if it can be read."""
        return self.function_in(node, "f") if node.op in CALLS else self._if_readable(node.op)

    def function_in(self, node: Message, attribute: str) -> Message | None:
        return self._if_readable(node.attr[attribute].func.name) if attribute in node.attr else None

    def functions_in(self, node: Message, attribute: str) -> list[Message]:
        """The functions that an attribute lists, or none of them if one cannot be read."""
        listed = node.attr[attribute].list.func if attribute in node.attr else ()
        functions = [self._if_readable(entry.name) for entry in listed]
        return functions if all(functions) else []

    def reachable(self, nodes: Iterable[Message]) -> set[str]:
        """The names of the functions that these nodes use, directly or not."""
        return reachable(self._call_graph, {name for node in nodes for name in self._mentioned(node)})

    def reference(self, text: str, nodes: dict[str, Message]) -> Reference | None:
        """Parse the syntax used inside functions: `argument`, `node:port:index` or `^node`.

        Returns None if the port's output slot is unknown.
        """
        name, _, rest = text.partition(":")
        port, _, index = rest.partition(":")
        if name not in nodes or not port or port.isdecimal():
            return Reference.parse(text)
        first = self._first_slot(nodes[name], port)
        if first is None or not re.fullmatch("[0-9]{0,5}", index):
            return None
        return Reference(name, first + int(index or 0))

    def check_size(self, name: str) -> None:
        """Refuse a function that calls itself, or whose calls nest too deep or expand to too many nodes."""
        if name in self._sizes:
            return
        calls, depths = self._call_graph, dict[str, int]()
        for caller in callees_first(calls, [name], lambda name: name):
            callees = [callee for _, callee in calls.out_edges(caller)]
            depths[caller] = 1 + max((depths[callee] for callee in callees), default=0)
            size = len(self.functions[caller].node_def) + sum(self._sizes[callee] for callee in callees)
            if depths[caller] > limits.GRAPH_NESTING or size > limits.INLINED_NODES:
                raise InputError(
                    f"function {name}: calls may nest {limits.GRAPH_NESTING} deep "
                    f"and expand to {limits.INLINED_NODES:,} nodes at most"
                )
            self._sizes[caller] = size

    @cached_property
    def _call_graph(self) -> "nx.MultiDiGraph[str]":
        return call_graph(
            {
                name: [callee for node in function.node_def for callee in self._mentioned(node)]
                for name, function in self.functions.items()
            }
        )

    def _mentioned(self, node: Message) -> Iterator[str]:
        if self.functions:
            names = [node.op, *(name for value in node.attr.values() for name in messages.functions_in(value))]
            yield from (name for name in names if name in self.functions)

    def _readable_function(self, name: str) -> Message | None:
        """The function with this name, or None if it cannot be read and must stay as it is.

        That is so if it is generic, has a TensorFlow 1 loop, or uses a port whose output slot is unknown.
        """
        function = self.functions.get(name)
        if function is None or function.signature.attr:
            return None
        nodes = {node.name: node for node in function.node_def}
        texts = [*function.ret.values(), *(text for node in function.node_def for text in node.input)]
        if any(node.op == "Enter" for node in function.node_def):
            return None
        return function if all(self.reference(text, nodes) for text in texts) else None

    def _first_slot(self, node: Message, port: str) -> int | None:
        if found := signature(node.op):
            names = [output.name for output in found.outputs]
            return names.index(port) if port in names else None
        if node.op not in self._definitions:
            alone = "_output_shapes" in node.attr and len(node.attr["_output_shapes"].list.shape) == 1
            return 0 if alone or port in _FIRST_PORTS else None
        slot = 0
        for output in self._definitions[node.op].output_arg:
            if output.name == port:
                return slot if 0 <= slot < MOST_OUTPUTS else None
            length = node.attr.get(output.number_attr or output.type_list_attr)
            if output.number_attr or output.type_list_attr:
                slot += 0 if length is None else length.i or len(length.list.type)
            else:
                slot += 1
        return None


def invariant_slots(function: Message) -> set[int]:
    """The positions of the arguments that a loop's body returns unchanged."""
    origins = {node.name: node.input[0] for node in function.node_def if node.op == "Identity" and node.input}
    slots = set()
    for slot, (argument, result) in enumerate(zip(function.signature.input_arg, function.signature.output_arg)):
        text, passed = function.ret.get(result.name, ""), set()
        while (name := text.partition(":")[0]) in origins and name not in passed:
            passed.add(name)
            text = origins[name]
        if text == argument.name:
            slots.add(slot)
    return slots
