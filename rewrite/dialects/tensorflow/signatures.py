"""The operators of operators.txt, each parsed when it is first asked for."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rewrite.dialects.base import HAS_BODIES, MANY, Operator

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
IFS = ("If", "StatelessIf")
CASES = ("Case", "StatelessCase")
WHILES = ("While", "StatelessWhile")
# Not TensorFlow's: a loop with a known number of trips, made on the way to ONNX. Its operands are that number and the
# first carried values. Its body takes the step and the carried values, and gives the next ones and then rows to stack.
REPEAT = "Repeat"
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
FIXED_TABLE, MUTABLE_TABLE = TABLES = "HashTableV2", "MutableHashTableV2"
# A quantized tensor is held as the integers that it stores.
QUANTIZED = {"qint8": "int8", "quint8": "uint8", "qint16": "int16", "quint16": "uint16", "qint32": "int32"}

_FIXED_TYPES = frozenset({"bool", "float32", "int8", "int32", "int64", "uint64", "resource", "string", "variant"})
_HINTS = frozenset({"use_cudnn_on_gpu", "validate_indices", "grad_a", "grad_b", "grad_x", "grad_y"})
_COMMUTATIVE = frozenset(
    {"Add", "AddV2", "AddN", "Mul", "Maximum", "Minimum", "SquaredDifference", "Equal", "NotEqual"}
    | {"LogicalAnd", "LogicalOr"}
)
_EACH = "..."


class Port(NamedTuple):
    """An operand or a result, or a variadic list of them."""

    name: str
    type: str  # an element type, or the attribute that holds one
    length: str | None  # the attribute that holds a list's length, or "..." if `type` gives a type for each item

    @property
    def is_fixed(self) -> bool:
        return self.type in _FIXED_TYPES

    @property
    def is_mixed(self) -> bool:
        return self.length == _EACH

    def count(self, attributes: Mapping[str, Any]) -> int:
        if self.length is None:
            return 1
        return len(attributes[self.type]) if self.is_mixed else attributes[self.length]


@dataclass
class Signature:
    """An operator with the types of its operands, results and attributes."""

    operator: Operator
    inputs: list[Port]
    outputs: list[Port]
    kinds: dict[str, str]  # of the attributes

    def accepts(self, count: int) -> bool:
        """Whether the operator can take this many operands."""
        return sum(not port.is_mixed for port in self.inputs) <= count <= self.operator.max_operands

    def operand_ports(self, count: int) -> list[Port]:
        return _spread(self.inputs, count)

    def result_ports(self, count: int) -> list[Port]:
        return _spread(self.outputs, count)

    def derive(self, dtypes: Sequence[str | None], results: int) -> dict[str, Any]:
        """The attributes that follow from the operands' types and the number of results."""
        found: dict[str, Any] = {}
        ports = self.operand_ports(len(dtypes))
        for port in self.inputs:
            types = tuple(dtype for other, dtype in zip(ports, dtypes) if other is port)
            if port.is_mixed:
                found[port.type] = types
                continue
            if port.length:
                found[port.length] = len(types)
            if not port.is_fixed and not found.get(port.type):
                found[port.type] = next(filter(None, types), None)
        found.update({port.length: results for port in self.outputs if port.length and not port.is_mixed})
        return found

    def result_types(self, attributes: Mapping[str, Any], count: int) -> list[str | None]:
        types: list[Any] = []
        for slot, port in enumerate(self.result_ports(count)):
            dtype = port.type if port.is_fixed else attributes.get(port.type) or self.operator.attributes[port.type]
            if port.is_mixed:
                dtype = dtype[slot] if isinstance(dtype, tuple) and slot < len(dtype) else None
            types.append(QUANTIZED.get(dtype, dtype) if isinstance(dtype, str) else None)
        return types


def _spread(ports: list[Port], count: int) -> list[Port]:
    """The port of each of `count` slots. Variadic ports on one side are equally long."""
    lists = sum(port.length is not None for port in ports)
    return [port for port in ports for _ in range((count - len(ports)) // lists + 1 if port.length else 1)]


@cache
def _lines() -> dict[str, tuple[list[str], str]]:
    found, section = {}, []
    for line in Path(__file__).with_name("operators.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            section = line.strip("[]").split(", ")
        elif line[:1].isupper():
            found[line.partition("(")[0]] = section, line
    return found


def operator_names() -> list[str]:
    return list(_lines())


def is_rare(op: str) -> bool:
    return op in _lines() and "rare" in _lines()[op][0]


@cache
def signature(op: str) -> Signature | None:
    if op not in _lines():
        return None
    section, line = _lines()[op]
    head, tail = line.partition("#")[0].removeprefix(op).split(" -> ")
    given, results = _parameters(head), _parameters(tail)
    inputs, outputs = list(map(_port, given.args)), list(map(_port, results.args))

    derived = {port.type: "types" if port.is_mixed else "type" for port in inputs if not port.is_fixed}
    derived |= {port.length: "int" for port in inputs + outputs if port.length and not port.is_mixed}
    own = {argument.arg: _text(argument.annotation) for argument in given.kwonlyargs}
    defaults = {name: _default(tree) for name, tree in zip(own, given.kw_defaults) if tree}
    variadic = any(port.length for port in outputs)
    operator = Operator(
        op,
        tuple(f"*{port.name}" if port.length else port.name for port in inputs),
        dict.fromkeys(own | derived) | defaults,
        required=frozenset(own.keys() - defaults.keys()),
        derived=frozenset(derived.keys() | (own.keys() & _HINTS)),
        min_outputs=max(len(outputs), 1),  # an operator without results gets one, for control edges
        max_outputs=MANY if variadic else max(len(outputs), 1),
        pure="pure" in section,
        removable="removable" in section,
        commutative=op in _COMMUTATIVE,
        unmatchable=HAS_BODIES if op in IFS + CASES + WHILES else "",
    )
    return Signature(operator, inputs, outputs, own | derived)


def _parameters(text: str) -> ast.arguments:
    (function,) = ast.parse(f"def f{text}: pass").body
    assert isinstance(function, ast.FunctionDef)
    return function.args


def _port(argument: ast.arg) -> Port:
    if isinstance(tree := argument.annotation, ast.Subscript):
        return Port(argument.arg, _text(tree.value), _text(tree.slice))
    return Port(argument.arg, _text(tree), None)


def _text(tree: ast.expr | None) -> str:
    return tree.id if isinstance(tree, ast.Name) else _EACH


def _default(tree: ast.expr) -> Any:
    value = ast.literal_eval(tree)
    return tuple(value) if isinstance(value, list) else float(np.float32(value)) if type(value) is float else value
