"""What a model was like when a run began. Rewrites rename and retype values in place, so reports need this."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.sizes import Shape
from rewrite.graph.snapshot import Snapshot
from rewrite.rewriting.log import Log


class Beginning(NamedTuple):
    nodes: Collection[Node] = frozenset()
    names: Mapping[Value, str | None] = {}  # of the inputs, the outputs and all that nodes compute
    types: Mapping[Value, tuple[str | None, Shape | None]] = {}  # of the inputs and the outputs

    @classmethod
    def of(cls, graph: Graph) -> "Beginning":
        nodes, interface = set(graph.walk()), (*graph.inputs, *graph.outputs)
        names = {value: value.name for node in nodes for value in node.outputs}
        names.update((value, value.name) for value in interface)
        return cls(nodes, names, {value: (value.dtype, value.shape) for value in interface})


def keep_original(log: Log, model: Model) -> None:
    """Note the wiring now, unless a firing has. A step may swap an input or an output just before it fires."""
    log.original = log.original or Snapshot.of(model.graph)
