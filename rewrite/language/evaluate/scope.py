"""Name lookup and match state: the Context of a rule being compiled, and the Attempt and Scope of one being tried."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from rewrite.dialects.base import Dialect
from rewrite.errors import SizeNeeded, UnknownSize
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.storage import Spill
from rewrite.graph.tensor import Tensor
from rewrite.language.evaluate.values import LimitExceeded
from rewrite.language.syntax import tree as s
from rewrite.support import limits

_ELEMENTS = 2 * limits.COMPUTED_ELEMENTS
_SCALARS = frozenset({bool, int, float})
_SEQUENCES = frozenset({tuple, str})
_WEIGHT_MULTIPLE = 32  # a match may also compute this many times the elements of its weights


class Defined(NamedTuple):
    """A `pattern` or `define`, with the context in which it was written."""

    definition: s.Definition
    context: Context


@dataclass(eq=False, repr=False)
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

    def is_region(self, tree: s.Syntax) -> bool:
        """Whether this is the pattern `region(...)`, and not a call of a user's function with that name."""
        is_called = isinstance(tree, s.Call) and tree.callee.name == "region"
        return is_called and "region" not in self.functions and not self.piece("region")

    def operator_name(self, callee: s.Name) -> str:
        return str(self.constants.get(callee.name, callee.name))

    def with_constants(self, constants: Mapping[str, Any]) -> Context:
        return Context(self.source, self.target, self.definitions, self.functions, {**self.constants, **constants})


class Miss(NamedTuple):
    """Why a match failed. A greater `progress` means that it came closer to succeeding."""

    progress: int
    at: s.Syntax
    reason: str
    needs_sizes: bool = False  # whether it missed because a size or a rank is unknown


class Attempt:
    """The state of trying one rule at one node."""

    __slots__ = (
        "clause_error",
        "elements",
        "graph",
        "has_matched",
        "has_region",
        "integer_type",
        "interface",
        "is_nonlocal",
        "may_stay",
        "misses",
        "nodes",
        "passed",
        "reached",
        "roots",
        "siblings",
        "spill",
        "steps",
    )

    def __init__(
        self, graph: Graph | None = None, spill: Spill | None = None, misses: list[Miss] | None = None
    ) -> None:
        self.graph, self.spill = graph, spill
        self.misses = misses  # None unless the reasons for misses are wanted
        self.nodes: list[Node] = []
        self.reached: list[Value] = []  # the outputs of those nodes that the pattern mentions
        self.roots: list[Value] = []
        self.siblings: list[Node] = []  # a template's other roots, at which the rule would find this same match
        self.interface: tuple[Value, ...] = ()  # the outputs that the rule matched, and the inputs that it made
        self.has_matched = self.has_region = False
        self.may_stay: Collection[Node] = ()  # matched nodes that others may read, though the rule is not [shared]
        self.passed = 0  # how many clauses have succeeded
        self.clause_error: str | None = None  # why a clause could not be computed, or a region was refused
        self.integer_type: str | None = None  # the type for integers whose reader accepts any
        self.is_nonlocal = False  # whether the outcome depended on nodes that are not part of the match
        self.steps = limits.MATCH_STEPS
        self.elements = 0  # of the tensors computed so far

    def charge(self, result: Any) -> Any:
        """Count a computed value against the limits, and return it."""
        if (kind := type(result)) in _SCALARS:
            return result
        if kind in _SEQUENCES:
            self.spend(len(result) // 4)
            # Lists can share their items, and so be far larger than they look.
            if kind is tuple and not _SEQUENCES.isdisjoint(map(type, result)):
                for item in result:
                    self.spend()
                    if type(item) in _SEQUENCES:
                        self.charge(item)
        elif kind is np.ndarray or kind is Tensor or (kind is Value and result.tensor and not result.readers):
            self.elements += prod(result.shape)
            if self.elements > _ELEMENTS and self.elements > _ELEMENTS + _WEIGHT_MULTIPLE * self._matched_elements():
                raise LimitExceeded(f"one match may compute at most {_ELEMENTS:,} elements beyond its weights' worth")
        return result

    def _matched_elements(self) -> int:
        return sum(prod(value.tensor.shape) for node in self.nodes for value in node.reads() if value.tensor)

    def match_inputs(self) -> list[Value]:
        """The values that a right side may read sizes off: mostly those that the match reads from outside it."""
        inside = set(self.nodes)
        reads = [value for node in self.nodes for value in node.reads() if value.producer not in inside]
        return [*reversed(self.interface), *reads]

    def mark(self) -> tuple[int, int]:
        """A checkpoint of the matched nodes, for `rewind` to backtrack to."""
        return len(self.nodes), len(self.reached)

    def rewind(self, mark: tuple[int, int]) -> None:
        del self.nodes[mark[0] :], self.reached[mark[1] :]

    def miss(self, at: s.Syntax, reason: str, scope: Scope, cause: Exception | None = None) -> None:
        """Record a miss. Call it only if `misses` is not None."""
        assert self.misses is not None
        progress = 1000 * (len(self.nodes) + self.passed) + len(scope.names)
        self.misses.append(Miss(progress, at, reason, isinstance(cause, UnknownSize | SizeNeeded)))

    def refuse(self, at: s.Syntax, reason: str, scope: Scope) -> None:
        """Record a miss that the rule's author will want to hear of without asking."""
        self.clause_error = reason
        if self.misses is not None:
            self.miss(at, reason, scope)

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded(f"one match may take at most {limits.MATCH_STEPS:,} steps")


class Scope:
    """The names that are bound so far in one attempt."""

    __slots__ = ("attempt", "names")

    def __init__(self, attempt: Attempt, names: dict[str, Any]) -> None:
        self.attempt, self.names = attempt, names
