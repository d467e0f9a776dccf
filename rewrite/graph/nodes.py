"""The IR: values in SSA form, the nodes that compute them, and the graphs that hold the nodes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from math import prod
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import numpy as np

from rewrite.graph.sizes import Shape, is_static
from rewrite.graph.tensor import SMALL, Tensor, is_float, numpy_type
from rewrite.support.text import one_line

NOTHING: Mapping[str, Any] = MappingProxyType({})
_FEW_FLOATS = 64  # bytes: enough for the scales of a Resize
_READERS = attrgetter("readers")
_serials = count()


class Value:
    """A node's output, a graph's input, or a constant. A dtype or shape of None is unknown."""

    __slots__ = ("contents", "dtype", "name", "producer", "readers", "shape", "source", "tensor")

    def __init__(self, name: str | None = None, dtype: str | None = None, shape: Shape | None = None) -> None:
        self.name = name  # None until one is needed
        self.dtype = dtype
        self.shape = shape
        self.producer: Node | None = None
        self.tensor: Tensor | None = None  # the data of a constant
        self.contents: np.ndarray | None = None  # the elements of a small tensor of sizes, as ints and Sizes
        self.readers: dict[Node, Mapping[str, Any]] = {}  # the use list, which the Dataflow keeps
        self.source: Any = None  # whatever the frontend needs to write it back

    @classmethod
    def constant(cls, tensor: Tensor, name: str | None = None) -> Value:
        value = cls(name, tensor.dtype, tensor.shape)
        value.tensor = tensor
        return value

    @classmethod
    def of(cls, array: np.ndarray) -> Value:
        return cls.constant(Tensor.of(array))

    @property
    def is_omitted(self) -> bool:
        """Whether it only holds the place of an optional output that its node does not compute."""
        return self.name == ""

    @property
    def literal_key(self) -> Hashable | None:
        """The key of a constant that is small enough to be a parameter, such as axes. None for weights and others."""
        tensor = self.tensor
        return tensor.key if tensor and tensor.nbytes <= (_FEW_FLOATS if is_float(self.dtype) else SMALL) else None

    @property
    def static_bytes(self) -> int | None:
        """How much room it takes, if its type and sizes are known."""
        if self.dtype is None or not is_static(self.shape):
            return None
        return prod(self.shape) * numpy_type(self.dtype).itemsize  # type: ignore[arg-type]

    def uses(self) -> Iterator[tuple[Node, int]]:
        """Each reader with each input slot at which it reads this value. Control input i is slot ~i."""
        return ((reader, slot) for reader, edge in self.readers.items() for slot in edge["slots"])

    def __repr__(self) -> str:
        if self.name:
            return one_line(self.name)
        return f"{self.producer.op}(...)" if self.producer else repr(self.tensor)


class Node:
    """One use of an operator.

    `inputs` and `attributes` are as the file spells them, and are what is written back. Rules and inference read the
    canonical form, which the dialect derives from those and which is the same for every spelling and opset.
    """

    __slots__ = (
        *("op", "dialect", "name", "inputs", "outputs", "attributes", "bodies", "control_inputs", "source"),
        *("canonical_inputs", "significant_inputs", "canonical_attributes", "nondefault_attributes"),
        *("axis_rank", "opaque", "graph", "order", "serial", "stale", "origin", "built_by"),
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
        self.control_inputs: Sequence[Value] = ()  # values that must be computed first, but are not read
        self.source = source  # the frontend's record of it; None if it is to be written from the fields here
        for value in outputs:
            value.producer = self

        self.canonical_inputs: Sequence[Value | None] = inputs
        self.significant_inputs = len(inputs)  # how many of those a pattern must mention; the rest are defaults
        self.canonical_attributes = attributes  # all of them, with defaults filled in
        self.nondefault_attributes = attributes  # those that a pattern must mention
        self.axis_rank: int | None = None  # what a negative axis counts back from
        self.opaque = ""  # why rules and passes must leave it alone, if they must

        self.graph: Graph | None = None  # None before it is inserted and after it is removed
        self.order = 0  # never less than that of a node that it depends on
        self.serial = next(_serials)  # breaks ties in `order`
        self.stale = True  # whether its canonical form and its outputs' types need to be computed again
        self.origin = self.serial  # the serial of the original node whose place it has taken
        self.built_by: object = None  # the text of the rule that built it

    @property
    def label(self) -> str:
        """What to call it in a message."""
        return one_line(self.name or next((value.name for value in self.outputs if value.name), self.op))

    def is_read(self) -> bool:
        return any(map(_READERS, self.outputs))

    def inner_nodes(self) -> list[Node]:
        """The nodes of its bodies, at any depth."""
        return [inner for body in self.bodies.values() for inner in body.walk()] if self.bodies else []

    def reads(self) -> list[Value]:
        """Its inputs that are present, and its control inputs."""
        return [*filter(None, self.inputs), *self.control_inputs]

    def __repr__(self) -> str:
        return f"{one_line(self.op)} {self.label}"


class Graph:
    """A model's top level, or a body of a node such as If. A body may read values of the graphs around it."""

    def __init__(self, source: Any = None) -> None:
        self.inputs: list[Value] = []
        self.nodes: dict[Node, None] = {}
        self.sink = Node("", "output", [], [])  # reads the outputs, so that they count as read like any value
        self.owner: Node | None = None
        self.source = source

    def fill(
        self, nodes: Iterable[Node], outputs: Iterable[Value | None], control_inputs: Iterable[Value] = ()
    ) -> None:
        """Give a new graph its contents. They read nothing, as far as use lists tell, until it joins a Dataflow."""
        self.nodes = dict.fromkeys(nodes)
        self.sink.inputs, self.sink.control_inputs = list(outputs), list(control_inputs)
        for node in (*self.nodes, self.sink):
            node.graph = self

    @property
    def outputs(self) -> list[Value]:
        return [value for value in self.sink.inputs if value is not None]

    def walk(self) -> Iterator[Node]:
        """Every node, with the nodes of each body before their owner."""
        for node in self.nodes:
            for body in node.bodies.values():
                yield from body.walk()
            yield node
