"""Running the two sides of a rewrite on the same random inputs in ONNX Runtime."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from rewrite.backends.base import CannotRun, Session
from rewrite.dialects.onnx.schemas import RANDOM
from rewrite.frontends.onnx.fragment import fragment
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, topological_sort
from rewrite.graph.sizes import is_static
from rewrite.graph.tensor import is_float
from rewrite.rulebook import Rulebook
from rewrite.verify import samples
from rewrite.verify.compare import difference, perturb, precision, summing_error

_SIZES = 3  # how many sets of sizes to try where some are dynamic
_PERTURBATIONS = 24
_FED_TYPES = ("float16", "float32", "float64")

Inputs = dict[Value, np.ndarray]


class NotChecked(Exception):
    """Why two sides cannot be compared."""


class Unrunnable(NotChecked):
    """The runtime has the operators of the first side, but accepts none of the inputs that were tried."""


class FragmentPair(NamedTuple):
    """The two sides of a rewrite, as fragments that read the same leaves."""

    old: Sequence[Value]
    new: Sequence[Value]
    nodes: Sequence[Node]  # of both, upstream first
    leaves: Sequence[Value]  # what they read

    @classmethod
    def cut(cls, old: Sequence[Value], new: Sequence[Value], inside: Collection[Node]) -> "FragmentPair":
        """The pair that computes `old` and `new` with the nodes in `inside`. All else that they read is a leaf."""
        last = [value.producer for value in (*old, *new) if value.producer and value.producer in inside]
        nodes = topological_sort(last, inside.__contains__)
        reads = [*(value for node in nodes for value in node.inputs if value), *old, *new]
        return cls(old, new, nodes, list(dict.fromkeys(value for value in reads if value.producer not in inside)))


class EquivalenceChecker:
    """Tests a fragment pair on random inputs."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self._session = lru_cache(16)(rulebook.backend.load)  # sides that differ only in data or sizes share a session
        self._rounds = lru_cache(_SIZES)(samples.rounds)

    def fault(
        self, pair: FragmentPair, tolerance: float | None, ranges: Mapping[Value, samples.Range] = {}
    ) -> str | None:
        """How the new side's results differ from the old one's, if they do. Raises NotChecked."""
        leaves = pair.leaves
        dynamic = any(not is_static(leaf.shape) or leaf.contents is not None for leaf in leaves)
        has_integers = any(not leaf.tensor and leaf.dtype and not is_float(leaf.dtype) for leaf in leaves)
        done, tried, obstacle = 0, set(), NotChecked("its inputs are too large")
        for config in samples.input_configs(leaves):
            stand_ins = samples.concrete(leaves, config)
            if stand_ins is None:
                continue
            trial = (tuple(value.shape for value in stand_ins), has_integers and config.integers)
            if trial in tried:
                continue
            tried.add(trial)
            limited = {clone: ranges[leaf] for leaf, clone in zip(leaves, stand_ins) if leaf in ranges}
            try:
                clones = self._as_onnx(pair.nodes, dict(zip(leaves, stand_ins)))
                before, after = (self._side([clones[value] for value in side]) for side in (pair.old, pair.new))
                fault = _run_both(
                    before, after, self._feeds([*before.inputs, *after.inputs], config, limited), tolerance
                )
            except CannotRun as error:
                kind = NotChecked if error.lacks_kernel else Unrunnable
                obstacle = kind(f"ONNX Runtime cannot run what it matched: {error}")
                if error.lacks_kernel:
                    break
                continue
            except _NoLowering as error:  # perhaps only for these sizes
                obstacle = error
                continue
            if fault:
                given = [f"{value}: {value.dtype}{list(value.shape or ())}" for value in stand_ins if not value.tensor]
                return f"{fault}, for random {', '.join(given)}" if given else fault
            done += 1
            if done == (_SIZES if dynamic else 1):
                break
        if not done:
            raise obstacle
        return None

    def _feeds(
        self, inputs: list[Value], config: samples.InputConfig, ranges: Mapping[Value, samples.Range]
    ) -> list[Inputs]:
        constants = {value: np.array(value.tensor.array(), order="C") for value in set(inputs) if value.tensor}
        free = [value for value in dict.fromkeys(inputs) if not value.tensor]
        specs = tuple(samples.TensorSpec(value.dtype, value.shape, ranges.get(value)) for value in free)
        return [constants | dict(zip(free, arrays)) for arrays in self._rounds(specs, config.integers)]

    def _as_onnx(self, nodes: Sequence[Node], stand_ins: dict[Value, Value]) -> dict[Value, Value]:
        """Copy the nodes onto the stand-ins, lowering those of another dialect."""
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
                raise _NoLowering(f"this {node.op} has no lowering to ONNX")
            cloner.values.update({old: lowered.get(new, new) for old, new in zip(node.outputs, clone.outputs)})
        return cloner.values

    def _side(self, outputs: list[Value]) -> "_Side":
        nodes, onnx = detached_nodes(outputs), self.rulebook.onnx
        if any(node.dialect != "onnx" for node in nodes):
            raise NotChecked("one of its outputs has no lowering to ONNX")
        if any(node.op in RANDOM or (node.op == "Dropout" and not onnx.is_pure(node)) for node in nodes):
            raise NotChecked("its results are random")
        return _Side(nodes, outputs, lambda inputs: self._session(fragment(nodes, inputs, outputs, onnx.opset)))


class _NoLowering(NotChecked):
    """A node of another dialect cannot be lowered to ONNX."""


class _Side:
    """One side of a pair as a runnable model. Its inputs are the random values and the floating-point constants."""

    def __init__(self, nodes: list[Node], outputs: list[Value], load: Callable[[list[Value]], Session]) -> None:
        reads = dict.fromkeys([*(value for node in nodes for value in node.reads()), *outputs])
        self.inputs = [v for v in reads if v.producer is None and (v.tensor is None or v.dtype in _FED_TYPES)]
        self.epsilon = precision([value.dtype for value in (*reads, *outputs)])
        self._load = load

    @cached_property
    def _session(self) -> Session:
        return self._load(self.inputs)

    def run(self, arrays: Inputs) -> list[np.ndarray]:
        return self._session.run({str(slot): arrays[value] for slot, value in enumerate(self.inputs)})

    def perturbed(self, arrays: Inputs, slot: int) -> Iterator[np.ndarray]:
        """Yield one output repeatedly, each time for inputs that are off by a rounding error."""
        random = np.random.default_rng(0)
        for _ in range(_PERTURBATIONS):
            with suppress(CannotRun):  # a constant may have to be exact
                yield self.run({value: perturb(arrays[value], self.epsilon, random) for value in self.inputs})[slot]


def _run_both(before: _Side, after: _Side, feeds: list[Inputs], tolerance: float | None) -> str | None:
    for arrays in feeds:
        expected = before.run(arrays)
        try:
            actual = after.run(arrays)
        except CannotRun as error:
            if error.lacks_kernel:
                raise NotChecked(f"ONNX Runtime cannot run what it built: {error}") from None
            return f"what it built fails to run ({error})"
        for slot, (old, new) in enumerate(zip(expected, actual)):
            allowed = (tolerance or 0) + summing_error(old, arrays.values())
            if fault := difference(old, new, before.epsilon, allowed, partial(before.perturbed, arrays, slot)):
                return fault
    return None
