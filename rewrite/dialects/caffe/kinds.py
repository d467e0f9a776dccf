"""Typed attributes, which Caffe and Caffe2 both require, and the operators that have them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from rewrite.dialects.base import Operator


@dataclass(frozen=True)
class Kind:
    """An attribute's type and default. A list with `per_axis` has that many items for each spatial axis."""

    type: type
    default: Any = None
    many: bool = False
    per_axis: int = 0
    choices: Mapping[int, str] = field(default_factory=dict)  # of an enumeration

    def fit(self, value: Any) -> Any:
        """Convert a value to this type. Raises ValueError if it does not fit."""
        if self.many:
            return tuple(map(self._fit_one, value if isinstance(value, tuple) else [value]))
        return self._fit_one(value)

    def _fit_one(self, value: Any) -> Any:
        if self.choices and (choice := self.choices.get(value, value)) in self.choices.values():
            return choice
        if self.type is str and isinstance(value, str) and not self.choices:
            return value
        if self.type is Real and isinstance(value, Real):
            return value
        if self.type is float and isinstance(value, int | float):
            return single(value)
        whole = isinstance(value, int | float) and -(2**63) <= value < 2**63 and value == int(value)
        if whole and (self.type is int or (self.type is bool and value in (0, 1))):
            return self.type(value)
        raise ValueError(f"must be {' or '.join(self.choices.values()) or f'of type {self.type.__name__}'}")


INT, FLOAT = Kind(int), Kind(float)
NUMBER = Kind(Real)  # for a field that is an integer in one fork and a float in another
INTS, FLOATS = Kind(int, (), many=True), Kind(float, (), many=True)


def each_axis(default: int | None, times: int = 1) -> Kind:
    """The kind of a list of integers with `times` items for each spatial axis."""
    return Kind(int, default, many=True, per_axis=times)


def single(number: float) -> float:
    """The shortest decimal with the same single-precision value, so that a stored 1e-5 equals the default."""
    with np.errstate(over="ignore"):
        return float(str(np.float32(number)))


@dataclass(eq=False)
class TypedOperator(Operator):
    """An operator with a Kind for each attribute."""

    kinds: Mapping[str, Kind] = field(default_factory=dict)


def describe(
    name: str, operands: str, attributes: Mapping[str, Any], derived: str = "", **traits: Any
) -> TypedOperator:
    """Define an operator. Each attribute is given as a Kind, or as a default value that implies its type."""
    kinds = {key: kind if isinstance(kind, Kind) else Kind(type(kind), kind) for key, kind in attributes.items()}
    return TypedOperator(
        name,
        tuple(operands.split()),
        {key: None if kind.per_axis else kind.default for key, kind in kinds.items()},
        derived=frozenset(derived.split()),
        kinds=kinds,
        **{"pure": True, "axes": frozenset(kinds.keys() & {"axis", "end_axis"}), **traits},
    )
