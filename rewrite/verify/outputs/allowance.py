"""How far the firings upstream of a value may have moved it."""

from collections import defaultdict
from collections.abc import Iterable
from math import sqrt
from typing import NamedTuple

from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import reads_with_bodies, running_order
from rewrite.rewriting.log import Firing
from rewrite.verify.firings.sites import Sites
from rewrite.verify.precision import precision
from rewrite.verify.running.executable import Executable

HALF_TYPES = ("float16", "bfloat16")
ARITHMETIC_TYPES = (*HALF_TYPES, "float32", "float64")

_USUAL_ROUNDINGS = 512  # how many rounding errors a whole model may accumulate without a perturbation test
_FEW_HALF_ROUNDINGS = 2  # so few come from a Cast, and not from arithmetic in half precision
_CREST_FACTOR = 6  # how far the noise in one element may exceed its root mean square
_LEAST_STEP = 1e-6  # it exceeds one rounding error of float32, so that near ties show


class Allowance(NamedTuple):
    """What lies between the firings and one value. Where two paths meet, the larger of each field holds."""

    is_changed: bool = False  # whether any firing is upstream; what comes before the first is the same on both sides
    is_unchecked: bool = False  # whether one is of a user's rule that was not checked
    tolerance: float = 0
    noise: float = 0  # as a share of the signal's amplitude
    epsilon: float = precision([])  # of the coarsest type
    half_roundings: int = 0  # how often a number is rounded to half precision

    @classmethod
    def of(cls, firing: Firing) -> "Allowance":
        """The allowance of a firing's own results."""
        tags = firing.rule.tags if firing.rule else {}
        noise = 0 if tags.get("snr") is None else 10 ** (-tags["snr"] / 20)
        nodes = (*firing.removed, *firing.added)
        values = {value for node in nodes for value in (*node.reads(), *node.outputs) if not value.tensor}
        return cls(True, firing.is_unchecked, tags.get("tolerance", 0), noise).rounded(value.dtype for value in values)

    @classmethod
    def joining(cls, allowances: Iterable["Allowance"]) -> "Allowance":
        return cls(*map(max, zip(cls(), *allowances)))

    def rounded(self, dtypes: Iterable[str | None]) -> "Allowance":
        """The allowance after values of these types have been computed."""
        known = [dtype for dtype in dtypes if dtype in ARITHMETIC_TYPES]
        half_roundings = self.half_roundings + sum(dtype in HALF_TYPES for dtype in known)
        return self._replace(epsilon=max(self.epsilon, precision(known)), half_roundings=half_roundings)

    @property
    def rounding(self) -> float:
        """The relative error that rounding is taken to explain without a perturbation test."""
        if self.half_roundings:
            return min(2 * sqrt(self.half_roundings) * self.epsilon, 1e-2 + 4 * self.epsilon)
        return _USUAL_ROUNDINGS * self.epsilon

    @property
    def peak_noise(self) -> float:
        return _CREST_FACTOR * self.noise

    @property
    def is_half_precision(self) -> bool:
        return self.half_roundings > _FEW_HALF_ROUNDINGS

    @property
    def step(self) -> float:
        """The relative size of a perturbation that is like the errors of these firings."""
        return max(self.epsilon if self.is_half_precision else 0, _LEAST_STEP, self.tolerance / 16, self.noise / 4)


def allowances(original: Executable, sites: Sites) -> list[Allowance]:
    """The allowance of each value that the original computes. It must have run."""
    pipeline = original.pipeline
    everywhere = Allowance(is_changed=bool(pipeline.options.opset))
    at_value: defaultdict[Value, list[Allowance]] = defaultdict(list)
    for index, site in sites.of_firing.items():
        own = Allowance.of(pipeline.log.firings[index])
        for value in site.values:
            at_value[value].append(own)
        if not site.values:
            everywhere = Allowance.joining([everywhere, own])

    after: dict[Node | None, Allowance] = {}
    for node in running_order(original.model.graph):
        values = [value for part in (node, *node.inner_nodes()) for value in part.outputs]
        upstream = {after.get(value.producer, everywhere) for value in reads_with_bodies(node)}
        after[node] = Allowance.joining([*upstream, *(own for value in values for own in at_value.get(value, ()))])
        if after[node].is_changed:
            after[node] = after[node].rounded((original.counterpart(value) or value).dtype for value in values)
    return [after.get(value.producer, everywhere) for value in original.outputs]
