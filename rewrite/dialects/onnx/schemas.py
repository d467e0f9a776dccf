"""Looks up what ONNX, and ONNX Runtime for its own domain, say of each operator at each opset."""

import pickle
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from rewrite.dialects.base import HAS_BODIES, MANY, Operator
from rewrite.dialects.onnx.messages import SCHEMA_TYPES, decode_attribute
from rewrite.dialects.onnx.package import AttributeProto, onnx, remembered
from rewrite.support import cache as disk_cache

NEWEST = remembered("newest opset", lambda: onnx.defs.onnx_opset_version())
MICROSOFT = "com.microsoft"
_UNOFFICIAL = "SimplifiedLayerNormalization"  # ONNX Runtime's own, though it writes it in the standard domain

UNARY_ELEMENTWISE = (
    *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Cast", "Ceil", "Celu", "Cos", "Cosh"),
    *("Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Log", "Mish"),
    *("Neg", "Not", "Reciprocal", "Relu", "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus"),
    *("Softsign", "Sqrt", "Tan", "Tanh", "ThresholdedRelu"),
)
COMMUTATIVE = ("Add", "Mul", "And", "Or", "Xor", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
BINARY_ELEMENTWISE = (
    *COMMUTATIVE,
    *("Sub", "Div", "Pow", "Mod", "BitShift", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
)
VARIADIC_ELEMENTWISE = ("Sum", "Mean", "Max", "Min")
REDUCTIONS = (
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"),
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"),
)
RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")

_DERIVED = {
    **dict.fromkeys(("Conv", "ConvTranspose", "ConvInteger", "QLinearConv"), frozenset({"kernel_shape"})),
    "Split": frozenset({"num_outputs"}),
}


class Arity(NamedTuple):
    """How many inputs, or outputs, a node may have in a file."""

    least: int
    most: int
    required: list[int]  # the slots that may not be left empty

    @classmethod
    def of(cls, least: int, most: int, formals: list[Any]) -> "Arity":
        return cls(least, most, [slot for slot, formal in enumerate(formals) if formal.option.name == "Single"])


@dataclass(eq=False, repr=False)
class Schema:
    operator: Operator
    since: int
    deprecated: bool
    kinds: dict[str, int]  # of the attributes, as AttributeProto numbers them
    input_variables: tuple[str, ...]  # operands that share a type variable share a type
    output_variables: tuple[str, ...]
    allowed: dict[str, frozenset[str]]  # by type variable
    arities: tuple[Arity, Arity]  # of the inputs and of the outputs

    def variable(self, slot: int) -> str:
        return self.input_variables[min(slot, len(self.input_variables) - 1)]

    def output_variable(self, slot: int) -> str:
        return self.output_variables[min(slot, len(self.output_variables) - 1)]


def split_name(op: str) -> tuple[str, str]:
    """Split an operator's full name into its domain and its own name."""
    domain, _, name = op.rpartition(".")
    return domain, name


def is_runtime_operator(op: str) -> bool:
    """Whether the name is one that ONNX Runtime defines, if anything does."""
    return op.startswith(MICROSOFT) or op == _UNOFFICIAL


@cache
def schema(op: str, opset: int = NEWEST) -> Schema | None:
    if is_runtime_operator(op):
        return _runtime_schema(op)
    domain, name = split_name(op)
    if not domain:
        since = max((since for since in _standard_schemas().get(name, ()) if since <= opset), default=None)
    elif op.isascii() and onnx.defs.has(name, opset, domain):
        since = onnx.defs.get_schema(name, opset, domain).since_version
    else:
        since = None
    return _versioned(op, since) if since else None


@cache
def _runtime_schema(op: str) -> Schema | None:
    return _convert(op, found, pure=False) if (found := _runtime_definitions().get(op)) else None


@cache
def _versioned(op: str, since: int) -> Schema:
    domain, name = split_name(op)
    if domain:
        return _convert(op, onnx.defs.get_schema(name, since, domain), pure=domain == "ai.onnx.ml")
    classes = {kind.__name__: kind for kind in (Schema, Operator, Arity)}
    return disk_cache.unpickle(_standard_schemas()[name][since], classes)


@cache
def _standard_schemas() -> dict[str, dict[int, bytes]]:
    """Each standard operator's schemas, pickled, by the opset that brought them."""
    return remembered("schemas", _pickle_schemas)


def _pickle_schemas() -> dict[str, dict[int, bytes]]:
    table = defaultdict[str, dict[int, bytes]](dict)
    for found in onnx.defs.get_all_schemas_with_history():
        if not found.domain:
            table[found.name][found.since_version] = pickle.dumps(_convert(found.name, found, found.name not in RANDOM))
    return dict(table)


@cache
def first_opset(op: str) -> int:
    return next(opset for opset in range(1, NEWEST + 1) if schema(op, opset))


def all_names() -> list[str]:
    standard = [f"{found.domain}.{found.name}".removeprefix(".") for found in onnx.defs.get_all_schemas()]
    return sorted(standard) + sorted(_runtime_definitions())


@cache
def _runtime_definitions() -> dict[str, Any]:
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    named = {f"{found.domain}.{found.name}".removeprefix("."): found for found in get_all_operator_schema()}
    return {op: found for op, found in named.items() if is_runtime_operator(op)}


def _convert(op: str, definition: Any, pure: bool) -> Schema:
    """Build our schema from one of ONNX or of ONNX Runtime, which differ only in the spelling of a few members."""
    attributes, inputs, outputs = definition.attributes, definition.inputs, definition.outputs
    defaults = {name: AttributeProto.FromString(attribute._default_value) for name, attribute in attributes.items()}
    spellings = {"Single": "{}", "Optional": "{}?", "Variadic": "*{}"}
    variable = "typeStr" if is_runtime_operator(op) else "type_str"
    has_bodies = any(int(found.type) == AttributeProto.GRAPH and found.required for found in attributes.values())
    operator = Operator(
        op,
        tuple(spellings[slot.option.name].format(slot.name) for slot in inputs),
        {name: decode_attribute(default) if default.type else None for name, default in sorted(defaults.items())},
        required=frozenset(name for name, attribute in attributes.items() if attribute.required),
        derived=_DERIVED.get(op, frozenset()),
        axes=frozenset({"axis", "axes"}),
        min_outputs=definition.min_output,
        max_outputs=min(definition.max_output, MANY),
        pure=pure,
        removable=not is_runtime_operator(op),
        commutative=op in COMMUTATIVE or op in VARIADIC_ELEMENTWISE,
        summary=(definition.doc or "").strip().split("\n\n")[0],
        unmatchable=HAS_BODIES if has_bodies else "is not a node here; write const" if op == "Constant" else "",
    )
    return Schema(
        operator,
        definition.since_version,
        definition.deprecated,
        {name: int(attribute.type) for name, attribute in attributes.items()},
        tuple(getattr(slot, variable) for slot in inputs),
        tuple(getattr(slot, variable) for slot in outputs),
        {
            getattr(slot, variable): frozenset(SCHEMA_TYPES.get(name, "other") for name in slot.types)
            for slot in (*inputs, *outputs)
        },
        (
            Arity.of(definition.min_input, definition.max_input, inputs),
            Arity.of(definition.min_output, definition.max_output, outputs),
        ),
    )
