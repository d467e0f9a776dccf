"""A loaded model: its graph, and the format that will write it."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewrite.errors import InputError
from rewrite.graph.dataflow import Dataflow
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.storage import Spill
from rewrite.support import handles, resources
from rewrite.support.gc import paused_gc
from rewrite.support.handles import Handle
from rewrite.support.text import suggestion

if TYPE_CHECKING:
    import networkx as nx


class Format(ABC):
    """What a frontend keeps of a file beyond its graph, and how it writes the two back."""

    dialect: str
    stored_bytes = 0  # the size of the files that the model came from
    files: Sequence[weakref.ref[Handle]] = ()  # where its model's tensors lie; a clone inherits them with the format

    @property
    def opset(self) -> int | None:
        """The version of the operator set, in a format that has one."""
        return None

    @abstractmethod
    def save(self, model: Model, path: Path) -> None: ...

    @abstractmethod
    def to_proto(self, model: Model) -> Any: ...

    def expand_call(self, model: Model, node: Node) -> list[Value] | None:
        """Expand a call of one of the model's functions into detached nodes, and return its results.

        Return None if the node is no such call. Recursive and oversized functions were refused on loading.
        """
        return None

    def ignores_input(self, value: Value) -> bool:
        """Whether the model runs without this input, though it has no default."""
        return False

    def forget_output(self, name: str) -> None:  # noqa: B027 (most formats declare nothing)
        """Drop what the file declared of the output with this name, which now stands for something else."""

    def find(self, model: Model, names: Iterable[str]) -> list[Value]:
        """The top-level values that a user means by these names."""
        values = {value.name: value for value in model.values() if value.name}
        try:
            return [values[name] for name in names]
        except KeyError as error:
            raise InputError(f"the model has no value named {error}{suggestion(error.args[0], values)}") from None


class Model:
    """A graph with its dataflow and its format. Its inputs and outputs keep their names, unless the user asks.

    The graph has reference cycles, so tensors refer to their open files only weakly. The Model object owns the files,
    together with its clones. One that is made inside a `handles.scope` leaves them to that scope.
    """

    __slots__ = ("__dict__", "__weakref__", "_owned")

    def __init__(self, format: Format, graph: Graph | None = None, kept: Iterable[Value] = ()) -> None:
        """Without a filled graph, the model is empty until a frontend fills `graph` and inserts it into `flow`."""
        spill = Handle()
        files = [*(handle for file in format.files if (handle := file())), spill]
        format.files, self._owned = [*map(weakref.ref, files)], handles.lent(files)
        self._format = format
        self.graph = graph or Graph()
        self.flow = Dataflow()
        self.defaults: dict[Value, Value] = {}  # inputs that a caller may leave out, with their constants
        self.kept = Graph()  # its outputs are the values that must survive though the model does not return them
        self.spill = Spill(spill)
        self.folded = False  # whether constant folding ran, after which constants are written in one form
        self.name = ""  # of the file that it was read from, for reports
        self.notes: list[str] = []  # for the summary: what the user should know
        if graph:
            self.flow.insert_graph(graph)
        self.kept.fill((), kept)
        self.flow.insert_graph(self.kept)

    @property
    def format(self) -> Format:
        return self._format

    @format.setter
    def format(self, format: Format) -> None:
        format.files, self._format = self._format.files, format

    def alias(self, owning: Iterable[Handle] = ()) -> Model:
        """Another object for this very model, which keeps only the given files open.

        A run works on an alias, since its cycles would keep the user's object alive.
        """
        alias = object.__new__(Model)
        alias.__dict__, alias._owned = self.__dict__, list(owning)
        if alias._owned:
            self.format.files = [*map(weakref.ref, alias._owned)]
        return alias

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model in its own format. On failure nothing is written and nothing is lost."""
        with resources.explained(), paused_gc():
            self.format.save(self.alias(), Path(path))

    def to_proto(self) -> Any:
        """The model as its format's protobuf message, weights and all."""
        with resources.explained():
            return self.format.to_proto(self.alias())

    def to_networkx(self) -> nx.DiGraph[str]:
        """A copy of the graph, without its weights, for networkx's algorithms."""
        from rewrite.graph.export import to_networkx

        return to_networkx(self.flow, self.graph)

    def operator_counts(self) -> Counter[str]:
        return Counter(node.op for node in self.graph.walk())

    def values(self) -> list[Value]:
        """The constants and the top level's inputs and results."""
        results = [value for node in self.graph.nodes for value in node.outputs]
        return [*self.flow.constants(), *self.graph.inputs, *results]

    def is_named(self, value: Value) -> bool:
        """Whether users know the value by its name, as an output or as one that they asked to keep."""
        return self.graph.sink in value.readers or self.kept.sink in value.readers

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
