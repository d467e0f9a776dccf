"""Where names are looked up: when a rule is compiled, and when it is tried."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from rewrite import limits
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.storage import Spill
from rewrite.language import syntax as s
from rewrite.language.values import LimitExceeded
from rewrite.ops.dialect import Dialect

_ELEMENTS = 2 * limits.COMPUTED_ELEMENTS
_SEQUENCES = frozenset({tuple, str})
_PASSES = 32  # over each weight that a rule matched


class Defined(NamedTuple):
    definition: s.Definition
    context: Context


@dataclass(eq=False)
class Context:
    """What a piece of a rule file can refer to. Left sides are in `source`, right sides in `target`."""

    source: Dialect
    target: Dialect
    definitions: dict[tuple[str, str], Defined]  # by kind and name
    functions: Mapping[str, Callable[..., Any]]
    constants: Mapping[str, Any]  # the language's own, the dialect's groups, and the row of a rule's `for`

    def pattern(self, name: str) -> Defined | None:
        return self.definitions.get((f"{self.source.name} pattern", name))

    def piece(self, name: str) -> Defined | None:
        return self.definitions.get((f"{self.target.name} piece", name)) or self.definitions.get(("function", name))

    def operator_name(self, callee: s.Name) -> str:
        return str(self.constants.get(callee.name, callee.name))

    def with_constants(self, constants: Mapping[str, Any]) -> Context:
        return replace(self, constants={**self.constants, **constants}) if constants else self


class Miss(NamedTuple):
    """Why a match went no further. The greater its progress, the nearer it came."""

    progress: int
    at: s.Syntax
    reason: str


class Attempt:
    """The state of trying one rule at one node."""

    __slots__ = (
        "elements",
        "graph",
        "integer_type",
        "measurable",
        "mishap",
        "misses",
        "nodes",
        "passed",
        "reached",
        "roots",
        "siblings",
        "spill",
        "steps",
    )

    def charge(self, result: Any) -> Any:
        """Count a computed value against the limits, and return it."""
        kind = type(result)
        if kind in _SEQUENCES:
            self.spend(len(result) // 4)
            # Lists can share their items, and so be far larger than they look.
            if kind is tuple and not _SEQUENCES.isdisjoint(map(type, result)):
                for item in result:
                    self.spend()
                    if type(item) in _SEQUENCES:
                        self.charge(item)
        elif kind is np.ndarray or (kind is Value and result.tensor and not result.readers):
            self.elements += prod(result.shape)
            if self.elements > _ELEMENTS and self.elements > _ELEMENTS + _PASSES * self._matched_elements():
                raise LimitExceeded(f"one match may compute at most {_ELEMENTS:,} elements beyond its weights' worth")
        return result

    def _matched_elements(self) -> int:
        return sum(prod(value.tensor.shape) for node in self.nodes for value in node.reads() if value.tensor)

    def __init__(
        self, graph: Graph | None = None, spill: Spill | None = None, misses: list[Miss] | None = None
    ) -> None:
        self.graph, self.spill = graph, spill
        self.misses = misses  # None unless someone asked why
        self.nodes: list[Node] = []
        self.reached: list[Value] = []  # the outputs of those nodes that the pattern mentions
        self.roots: list[Value] = []
        self.siblings: list[Node] = []  # the other roots of a template, where trying again would find the same
        self.passed = 0  # clauses
        self.mishap: str | None = None  # a clause that could not be computed, and why
        self.integer_type: str | None = None  # for whole numbers whose reader accepts any type
        self.measurable: list[Value] = []  # what a symbolic size may be read off
        self.steps = limits.STEPS
        self.elements = 0  # of the tensors computed so far

    def mark(self) -> tuple[int, int]:
        return len(self.nodes), len(self.reached)

    def rewind(self, mark: tuple[int, int]) -> None:
        del self.nodes[mark[0] :], self.reached[mark[1] :]

    def miss(self, at: s.Syntax, reason: str, scope: Scope) -> None:
        assert self.misses is not None
        self.misses.append(Miss(1000 * (len(self.nodes) + self.passed) + len(scope.names), at, reason))

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded(f"one match may take at most {limits.STEPS:,} steps")


class Scope:
    __slots__ = ("attempt", "names")

    def __init__(self, attempt: Attempt, names: dict[str, Any]) -> None:
        self.attempt, self.names = attempt, names
