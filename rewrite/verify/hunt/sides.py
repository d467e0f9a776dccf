"""The two sides of a rewrite, cut out of the model and made runnable."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from rewrite.backends.base import Backend, CannotRun, Session
from rewrite.dialects.onnx.schemas import RANDOM
from rewrite.frontends.onnx.fragment import fragment
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, topological_sort
from rewrite.graph.tensor import numpy_type
from rewrite.rulebook import Rulebook

FED_TYPES = ("float16", "float32", "float64")
_PACKED_PRODUCT = "com.microsoft.MatMulNBits"


class NotChecked(Exception):
    """Why two sides cannot be compared."""


class NoLowering(NotChecked):
    """A node of another dialect cannot be lowered to ONNX."""


class FragmentPair(NamedTuple):
    """The two sides of a rewrite, as fragments that read the same leaves."""

    old: Sequence[Value]
    new: Sequence[Value]
    nodes: Sequence[Node]  # of both, upstream first
    leaves: Sequence[Value]  # what they read

    @classmethod
    def cut(
        cls, old: Sequence[Value], new: Sequence[Value], inside: Collection[Node], also: Sequence[Value] = ()
    ) -> "FragmentPair":
        """The pair that computes `old`, `new` and `also` with the nodes in `inside`. The rest are leaves."""
        results = [*old, *new, *also]
        last = [value.producer for value in results if value.producer and value.producer in inside]
        nodes = topological_sort(last, inside.__contains__)
        reads = [*(value for node in nodes for value in node.inputs if value), *results]
        return cls(old, new, nodes, list(dict.fromkeys(value for value in reads if value.producer not in inside)))


class Runner:
    """Turns fragments of any dialect into sides that run in the backend."""

    def __init__(self, rulebook: Rulebook, backend: Backend) -> None:
        self.rulebook = rulebook
        self._session = lru_cache(64)(backend.load)  # sides that differ only in data or sizes share a session

    def as_onnx(self, nodes: Sequence[Node], stand_ins: Mapping[Value, Value]) -> dict[Value, Value]:
        """Copy the nodes onto the stand-ins, lowering those of another dialect. Return each value's copy."""
        rulebook, cloner = self.rulebook, Cloner(stand_ins, blank=True)
        for node in nodes:
            if node.op in rulebook.onnx.declared and node.dialect == "onnx":
                raise NotChecked(f"ONNX Runtime does not have {node.op}")
            clone = cloner.node(node)
            if node.dialect == "onnx":
                rulebook.onnx.refresh(clone)
                continue
            clone.control_inputs = ()
            rulebook.own.fill_canonical_form(clone)
            if not (lowered := rulebook.lowerer.lower(clone)):
                raise NoLowering(f"this {node.op} has no lowering to ONNX")
            cloner.values.update({old: lowered.get(new, new) for old, new in zip(node.outputs, clone.outputs)})
        return cloner.values

    def side(self, outputs: list[Value]) -> "Side":
        nodes, onnx = detached_nodes(outputs), self.rulebook.onnx
        if any(node.dialect != "onnx" for node in nodes):
            raise NotChecked("one of its outputs has no lowering to ONNX")
        if any(node.op in RANDOM or (node.op == "Dropout" and not onnx.is_pure(node)) for node in nodes):
            raise NotChecked("its results are random")
        reads = dict.fromkeys([*(value for node in nodes for value in node.reads()), *outputs])
        inputs = [v for v in reads if v.producer is None and (v.tensor is None or v.dtype in FED_TYPES)]
        # Unless its scales are constants like its weights, this operator gives zeros in ONNX Runtime.
        fixed = {v for node in nodes if node.op == _PACKED_PRODUCT for v in node.reads()[1:] if v.tensor}
        inputs = [value for value in inputs if value not in fixed]
        return Side(nodes, {value: value for value in inputs}, outputs, self.load)

    def load(self, nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> Session:
        return self._session(fragment(nodes, inputs, outputs, self.rulebook.onnx.opset))

    def can_load(self, node: Node) -> bool:
        """Whether the backend has a kernel for this node, with the types that its operands have."""
        inputs = [value for value in dict.fromkeys(node.reads()) if not value.tensor]
        try:
            self.load([node], inputs, [value for value in node.outputs if not value.is_omitted])
        except CannotRun:
            return False
        return True


class Side:
    """A fragment as a runnable model. Floating-point constants are fed too, so that they can be disturbed."""

    def __init__(
        self,
        nodes: list[Node],
        inputs: Mapping[Value, Value],
        outputs: list[Value],
        load: Callable[[Sequence[Node], Sequence[Value], Sequence[Value]], Session],
    ) -> None:
        self.nodes, self.outputs, self._load = nodes, outputs, load
        self.inputs = inputs  # for each value that a round has an array for, the input that takes it

    @cached_property
    def _session(self) -> Session:
        return self._load(self.nodes, list(self.inputs.values()), self.outputs)

    def run(self, arrays: Mapping[Value, np.ndarray]) -> list[np.ndarray]:
        """Compute the outputs. Raises CannotRun."""
        feeds = {}
        for slot, (key, value) in enumerate(self.inputs.items()):
            is_float = value.dtype in FED_TYPES
            feeds[str(slot)] = np.asarray(arrays[key], numpy_type(value.dtype or "")) if is_float else arrays[key]
        return self._session.run(feeds)
