"""A target says of each node whether it is legal, and if not, why."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rewrite.dialects.onnx.schemas import split_name
from rewrite.frontends.onnx import functions
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import is_static
from rewrite.language.description import ANY_OPERATOR, Description, Usage
from rewrite.language.evaluate.scope import Miss

# For each type, those that may stand in for it, the nearest first.
_STAND_INS = {
    **dict.fromkeys(("float64", "float16", "bfloat16", "bool"), ("float32",)),
    **dict.fromkeys(("int64", "uint64", "uint32"), ("int64", "int32", "float32")),
    **dict.fromkeys(("int32", "int16", "uint16", "int8", "uint8"), ("int32", "int64", "float32")),
}


class Constraint(Protocol):
    """One thing that a target asks of every node."""

    def objection(self, node: Node) -> str | None:
        """Why the node is illegal, in words that are the same for all nodes with that fault. None if it is legal.

        The node has its canonical form and its types, but it may be detached, and then has no readers.
        """


@dataclass(frozen=True)
class Limits:
    """The constraint on values, whatever the operator."""

    rank: int | None = None
    types: frozenset[str] | None = None  # of all values but constants
    static: bool = False

    def __and__(self, other: "Limits") -> "Limits":
        """The limits that a value meets if it meets both."""
        types = self.types & other.types if self.types and other.types else self.types or other.types
        return Limits(min(filter(None, (self.rank, other.rank)), default=None), types, self.static or other.static)

    def objection(self, node: Node) -> str | None:
        return next(filter(None, map(self.objection_to, values_of(node))), None)

    def objection_to(self, value: Value) -> str | None:
        if self.is_dynamic(value):
            return "its sizes are not fixed"
        if self.lacks_type_of(value):
            return f"the target has no {value.dtype}" if value.dtype else "its element type is unknown"
        if self.has_too_many_axes(value):
            return "its rank is unknown" if value.shape is None else f"it has more than {self.rank} axes"
        return None

    def nearest_type(self, dtype: str | None) -> str | None:
        """The type itself if the target has it, else the one that stands in for it, if any."""
        types = (dtype, *_STAND_INS.get(dtype or "", ()))
        return next((each for each in types if self.types is None or each in self.types), None)

    def is_dynamic(self, value: Value) -> bool:
        return self.static and not is_static(value.shape)

    def lacks_type_of(self, value: Value) -> bool:
        return self.types is not None and value.dtype not in self.types and value.tensor is None

    def has_too_many_axes(self, value: Value) -> bool:
        return self.rank is not None and (value.shape is None or len(value.shape) > self.rank)


@dataclass
class Target:
    """A node is legal if it is within the limits and meets every constraint."""

    constraints: Sequence[Constraint] = ()
    limits: Limits = field(default_factory=Limits)

    def __and__(self, other: "Target") -> "Target":
        return Target([*self.constraints, *other.constraints], self.limits & other.limits)

    def objection(self, node: Node) -> str | None:
        """The first objection. Later constraints are not asked, so a slow one should come last."""
        return next(filter(None, (each.objection(node) for each in (*self.constraints, self.limits))), None)


@dataclass
class Without:
    """The constraint of `--without`. An operator may be named with or without its domain."""

    operators: Collection[str]
    model: Model

    def objection(self, node: Node) -> str | None:
        if node.op in self.operators or split_name(node.op)[1] in self.operators:
            return "--without names it"
        if hidden := [op for op in self._operators_called_by(node) if op in self.operators]:
            return f"it calls a function that has a {hidden[0]}, and that cannot be inlined"
        return None

    def _operators_called_by(self, node: Node) -> Iterator[str]:
        format = self.model.format
        if (
            isinstance(format, OnnxFormat)
            and format.functions
            and node.source
            and functions.callee(node.source) in format.functions
        ):
            for key in sorted(functions.reachable([functions.callee(node.source)], format.functions)):
                yield from (inner.op_type for inner in functions.all_nodes(format.functions[key].node))


@dataclass
class Listed:
    """The constraint of a file's `legal` and `illegal` statements. With no `legal` one, only the exceptions count."""

    description: Description

    def objection(self, node: Node) -> str | None:
        legal, illegal = self.description.legal, self.description.illegal
        for usage in _usages(illegal, node):
            if usage.covers(node):
                return f"{usage.statement.file_and_line} makes it illegal"
        if not legal or any(usage.covers(node) for usage in _usages(legal, node)):
            return None
        misses: list[Miss] = []
        for usage in _usages(legal, node):
            usage.covers(node, misses)
        if nearest := max(misses, key=lambda miss: miss.progress, default=None):
            return f"{nearest.at.file_and_line} does not admit it: {nearest.reason}"
        return "the target lacks it"


def described_by(description: Description) -> Target:
    given = description.limits
    return Target([Listed(description)], Limits(given.get("rank"), given.get("types"), "static" in given))


def values_of(node: Node) -> Iterator[Value]:
    """The values that a file would show the node to read and to give."""
    return (value for value in (*node.inputs, *node.outputs) if value and not value.is_omitted)


def _usages(by_operator: dict[str, list[Usage]], node: Node) -> Iterable[Usage]:
    return (*by_operator.get(node.op, ()), *by_operator.get(ANY_OPERATOR, ()))
