"""Values, the nodes that compute them, and the graphs that hold the nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from types import MappingProxyType
from typing import Any

import numpy as np

from rewrite.graph.sizes import Shape
from rewrite.graph.tensor import Tensor

NOTHING: Mapping[str, Any] = MappingProxyType({})
_serials = count()


class Value:
    """A node's output, a graph's input, or a constant. A dtype or shape of None is unknown."""

    __slots__ = ("contents", "dtype", "name", "producer", "readers", "shape", "source", "tensor")

    def __init__(self, name: str | None = None, dtype: str | None = None, shape: Shape | None = None) -> None:
        self.name = name  # None until one is needed
        self.dtype = dtype
        self.shape = shape
        self.producer: Node | None = None
        self.tensor: Tensor | None = None
        self.contents: np.ndarray | None = None  # the elements of a small tensor of sizes, as ints and Sizes
        self.readers: dict[Node, dict[int, None]] = {}  # the Dataflow's edges from here, each with its slots
        self.source: Any = None  # whatever the frontend needs to write it back

    @classmethod
    def constant(cls, tensor: Tensor, name: str | None = None) -> Value:
        value = cls(name, tensor.dtype, tensor.shape)
        value.tensor = tensor
        return value

    @classmethod
    def of(cls, array: np.ndarray) -> Value:
        return cls.constant(Tensor.of(array))

    def __repr__(self) -> str:
        if self.name:
            return _on_one_line(self.name)
        return f"{self.producer.op}(...)" if self.producer else repr(self.tensor)


class Node:
    """One use of an operator.

    `inputs` and `attributes` are as the file spells them. The dialect's `view` gives rules one form
    whatever the spelling: `operands`, of which a pattern must mention the first `needed`; `settings`,
    every attribute with defaults filled in; and `stated`, the attributes that are not at their default.
    """

    __slots__ = (
        *("op", "dialect", "name", "inputs", "outputs", "attributes", "bodies", "after", "source"),
        *("operands", "needed", "settings", "stated", "axis_rank"),
        *("graph", "order", "serial", "stale", "origin", "built_by"),
    )

    def __init__(
        self,
        dialect: str,
        op: str,
        inputs: list[Value | None],
        outputs: list[Value],
        attributes: Mapping[str, Any] = NOTHING,
        name: str = "",
        source: Any = None,
    ) -> None:
        self.dialect, self.op, self.name = dialect, op, name
        self.inputs, self.outputs, self.attributes = inputs, outputs, attributes
        self.bodies: Mapping[str, Graph] = NOTHING  # by attribute name
        self.after: Sequence[Value] = ()  # control edges: values that must exist first but are not read
        self.source = source  # the frontend's record of it; None for a node that a rule built
        for value in outputs:
            value.producer = self

        self.operands: Sequence[Value | None] = inputs
        self.needed = len(inputs)
        self.settings = self.stated = attributes
        self.axis_rank: int | None = None  # what a negative axis counts back from

        self.graph: Graph | None = None  # None before it is inserted and after it is removed
        self.order = 0  # never less than that of a node it depends on
        self.serial = next(_serials)
        self.stale = True  # its view and its outputs' types are due to be worked out
        self.origin = self.serial  # that of the original node whose place it has taken
        self.built_by: object = None

    @property
    def label(self) -> str:
        """What to call it in a message."""
        return _on_one_line(self.name or next((value.name for value in self.outputs if value.name), self.op))

    def is_read(self) -> bool:
        return any(value.readers for value in self.outputs)

    def inner_nodes(self) -> list[Node]:
        """Those of its bodies, at any depth."""
        return [inner for body in self.bodies.values() for inner in body.walk()]

    def reads(self) -> list[Value]:
        values = [value for value in self.inputs if value is not None]
        return [*values, *self.after] if self.after else values

    def __repr__(self) -> str:
        return f"{_on_one_line(self.op)} {self.label}"


class Graph:
    """A model's top level, or a body of a node such as If. A body may read values of the graphs around it."""

    def __init__(self, source: Any = None) -> None:
        self.inputs: list[Value] = []
        self.nodes: dict[Node, None] = {}
        self.sink = Node("", "output", [], [])  # reads the outputs, so that they count as read like any value
        self.owner: Node | None = None
        self.source = source

    @property
    def outputs(self) -> list[Value]:
        return [value for value in self.sink.inputs if value is not None]

    def walk(self) -> Iterator[Node]:
        """Every node, those of bodies too."""
        for node in self.nodes:
            for body in node.bodies.values():
                yield from body.walk()
            yield node


def _on_one_line(name: str) -> str:
    """In a message, part of a name must not pass for a line of our own."""
    return name.replace("\n", "\\n")
