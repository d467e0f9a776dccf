"""A loaded model: its graph, and the format that will write it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewrite.errors import InputError, suggestion
from rewrite.graph.dataflow import Dataflow
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.storage import Spill

if TYPE_CHECKING:
    from rewrite.graph.interface import Interface


class Format(ABC):
    """What a frontend keeps of a file beyond its graph, and how it writes the two back."""

    dialect: str
    stored_bytes = 0  # the size of the files that the model came from

    @abstractmethod
    def save(self, model: Model, path: Path) -> None: ...

    @abstractmethod
    def to_proto(self, model: Model) -> Any: ...

    def set_interface(self, model: Model, interface: Interface, infer: Callable[[], None]) -> None:
        """Apply the user's choice of inputs and outputs. A format with its own conventions extends this."""
        interface.impose(model, infer)

    def expand_call(self, model: Model, node: Node) -> list[Value] | None:
        """If the node calls a function of the model: its results, computed by new, uninserted nodes.

        A format refuses, on loading, functions that call themselves or expand past the limit.
        """
        return None

    def prepare_lowering(self, model: Model) -> None:  # noqa: B027
        """Called before the model's nodes become ONNX's. Raises InputError if they cannot."""

    def find(self, model: Model, names: Iterable[str]) -> list[Value]:
        """The top-level values that a user means by these names."""
        values = {value.name: value for value in model.values() if value.name}
        try:
            return [values[name] for name in names]
        except KeyError as error:
            raise InputError(f"the model has no value named {error}{suggestion(error.args[0], values)}") from None


class Model:
    """The names of the graph's inputs and outputs are those of its values, which the engine never changes."""

    def __init__(self, format: Format, graph: Graph | None = None) -> None:
        self.format = format
        self.graph = graph or Graph()
        self.flow = Dataflow()
        self.defaults: dict[Value, Value] = {}  # inputs that a caller may leave out, with their constants
        self.kept = Graph()  # its outputs are the values that must survive though the model does not return them
        self.spill = Spill()
        self.folded = False  # so that the way the file held its constants no longer matters
        self.notes: list[str] = []  # for the summary: what the user should know
        self.flow.insert(self.kept.sink, self.kept)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model in its own format. On failure nothing is written and nothing is lost."""
        self.format.save(self, Path(path))

    def to_proto(self) -> Any:
        """The model as its format's protobuf message, weights and all."""
        return self.format.to_proto(self)

    def operator_counts(self) -> Counter[str]:
        return Counter(node.op for node in self.graph.walk())

    def values(self) -> list[Value]:
        """The constants and the top level's inputs and results."""
        results = [value for node in self.graph.nodes for value in node.outputs]
        return [*self.flow.constants(), *self.graph.inputs, *results]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str | None] = ()) -> None:
        self.taken = set(taken)
        self._last: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        name = wish
        while name in self.taken:
            self._last[wish] = number = self._last.get(wish, 0) + 1
            name = f"{wish}_{number}"
        self.taken.add(name)
        return name
