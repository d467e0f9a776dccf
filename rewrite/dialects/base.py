"""The interface through which the rule language and the engine see a family of operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from rewrite.errors import Declined
from rewrite.graph import sizes
from rewrite.graph.faithful import convert
from rewrite.graph.nodes import NOTHING, Node, Value
from rewrite.graph.tensor import Tensor, is_float, is_integer

MANY = 2**31 - 1
HAS_BODIES = "has bodies, and patterns match only inside those"
Results = Sequence[Tensor | None] | None  # an output that is not needed may be None


class Type(NamedTuple):
    """What is known of a value. In a shape, None stands for a size that nothing is known about."""

    dtype: str | None = None
    shape: Sequence[sizes.Dim | None] | None = None
    contents: Any = None


class SizeConstraint(NamedTuple):
    """Two sizes that must be equal for a node to run. With `may_broadcast`, either may be 1 instead."""

    left: sizes.Dim
    right: sizes.Dim
    may_broadcast: bool = False

    @property
    def is_violated(self) -> bool:
        """Whether it fails for every input."""
        may_be_one = any(sizes.equal(size, 1) is not False for size in (self.left, self.right))
        return sizes.equal(self.left, self.right) is False and not (self.may_broadcast and may_be_one)


class SizeOperators(NamedTuple):
    """The operators with which a graph computes sizes."""

    shape: str
    pick: str
    join: str
    arithmetic: Mapping[str, str]  # for +, *, //, min and max


@dataclass(eq=False, repr=False)
class Operator:
    """The signature and properties of an operator."""

    name: str
    operands: tuple[str, ...]  # "bias?" is optional, "*rest" is any number
    attributes: Mapping[str, Any] = field(default_factory=dict)  # with their defaults, None where there is none
    required: frozenset[str] = frozenset()  # attributes that a new node must be given
    derived: frozenset[str] = frozenset()  # attributes that follow from the operands, which patterns need not mention
    axes: frozenset[str] = frozenset()  # attributes and operands that the canonical form makes non-negative
    min_outputs: int = 1
    max_outputs: int = 1
    pure: bool = False  # equal operands give equal results, so it may be folded and merged
    removable: bool = False  # it may be deleted when nothing reads it, even if it is not pure
    commutative: bool = False
    results: Callable[[Node], Sequence[Type]] | None = None  # the types that a rule file declares
    version: int = 1  # of a declared operator's domain
    summary: str = ""
    unmatchable: str = ""  # why no pattern can match it, as a phrase to follow its name

    @cached_property
    def min_operands(self) -> int:
        return sum(not name.endswith("?") and not name.startswith("*") for name in self.operands)

    @cached_property
    def max_operands(self) -> int:
        return MANY if any(name.startswith("*") for name in self.operands) else len(self.operands)

    @cached_property
    def operand_names(self) -> list[str]:
        return [name.strip("*?") for name in self.operands]

    @property
    def has_variadic_outputs(self) -> bool:
        return self.max_outputs == MANY

    def operand_name(self, slot: int) -> str:
        return self.operand_names[min(slot, len(self.operands) - 1)] if self.operands else ""

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.operands)})"


class Semantics:
    """A fallback that infers and evaluates the nodes that a dialect cannot. This base class does neither.

    For ONNX the fallback evaluates in a backend. For every other dialect it uses the lowering rules.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        return ()

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> Results:
        return None


class Dialect:
    """A family of operators: how to look them up, read them, infer their types and build them.

    One instance serves one run on one model. A dialect that is a plain table need only fill `table`.
    """

    name: str
    identity: str  # the operator that copies a value, for an output that needs a name of its own
    table: Mapping[str, Operator] = NOTHING
    groups: Mapping[str, tuple[str, ...]] = NOTHING  # lists of operators that rules may loop over
    opset: int | None = None
    size_operators: SizeOperators | None = None
    names_layers = False  # if so, a rebuilt node keeps its own name instead of taking that of the replaced root

    def __init__(self) -> None:
        self.declared: dict[str, Operator] = {}
        self.semantics = Semantics()

    # What exists

    def operator(self, name: str) -> Operator | None:
        return self.table.get(name) or self.declared.get(name)

    def operator_names(self) -> Iterable[str]:
        return [*self.table, *self.declared]

    def amend(self, name: str, defaults: Mapping[str, Any]) -> None:
        """Take note that a rule file declares one of the dialect's own operators, with these attributes."""

    def functions(self) -> dict[str, Callable[..., Any]]:
        """The dialect's built-in functions, with which rules ask about the model as a whole."""

        def opset() -> int | None:
            """The ONNX opset that the result will have."""
            return self.opset

        return {"opset": opset}

    def is_pure(self, node: Node) -> bool:
        operator = self.operator(node.op)
        return operator is not None and operator.pure and not (node.bodies or node.control_inputs or node.opaque)

    def is_removable(self, node: Node) -> bool:
        """Whether the node may be deleted once nothing reads it. An unknown operator may have side effects."""
        operator = self.operator(node.op)
        return operator is not None and (operator.pure or operator.removable)

    def require_valid(self, nodes: Iterable[Node]) -> None:
        """Raise Declined if a node does not fit its operands. This is slow, and for nodes that no check will run."""

    def is_worth_folding(self, node: Node) -> bool:
        return True

    def is_worth_merging(self, node: Node) -> bool:
        """Whether an equal node may stand in for this pure one."""
        return True

    def positive_sizes(self, node: Node) -> Sequence[sizes.Dim]:
        """Sizes that are at least 1 in every run in which the node does not fail."""
        return ()

    def size_constraints(self, node: Node) -> Sequence[SizeConstraint]:
        """Some of the sizes that must agree for the node to run."""
        return ()

    def possible_branches(self, node: Node) -> Sequence[str]:
        """For a node that runs one of its bodies and gives its results: the names of those that it may choose."""
        return ()

    # Reading a node

    def fill_canonical_form(self, node: Node) -> None:
        """Compute the node's canonical form, which is what rules see."""
        self.set_canonical_form(node, node.inputs, node.attributes)

    def set_canonical_form(
        self,
        node: Node,
        operands: Sequence[Value | None],
        given: Mapping[str, Any],
        defaults: Mapping[str, Any] = NOTHING,
        significant_inputs: int | None = None,
    ) -> None:
        """Store a canonical form. `defaults` are those that depend on the node."""
        while operands and operands[-1] is None:
            operands = operands[:-1]
        node.canonical_inputs = operands
        node.significant_inputs = len(operands) if significant_inputs is None else significant_inputs
        operator = self.operator(node.op)
        if operator is None:
            node.canonical_attributes = node.nondefault_attributes = given
            return
        all_defaults = {**operator.attributes, **defaults} if defaults else operator.attributes
        if given:
            node.canonical_attributes = {**all_defaults, **given}
            node.nondefault_attributes = {
                k: v for k, v in given.items() if k not in operator.derived and v != all_defaults.get(k)
            }
        else:
            node.canonical_attributes, node.nondefault_attributes = all_defaults, NOTHING

    def attribute_value(self, op: str, name: str, written: Any) -> Any:
        """The canonical value of an attribute, given how a rule wrote it."""
        return written

    def refresh(self, node: Node) -> bool:
        """Compute a node's canonical form and its outputs' types. Return whether a type changed."""
        node.stale = False
        self.fill_canonical_form(node)
        types = self.infer(node)
        changed = False
        for value, found in zip(node.outputs, types):
            changed |= refine_type(value, *found)
        return changed

    def infer(self, node: Node) -> Sequence[Type]:
        operator = self.declared.get(node.op)
        return operator.results(node) if operator and operator.results else self.semantics.infer(node)

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> Results:
        """The node's results for these values of its canonical inputs, or None if they cannot be computed."""
        return self.semantics.evaluate(node, operands)

    # Building a node

    def operand_type(self, op: str, slot: int, known: Sequence[str | None], natural: str) -> str:
        """The element type for a computed operand, given the other operands' types and its own `natural` type."""
        first = next(filter(None, known), natural)
        return first if is_float(first) or not is_float(natural) else natural

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        """Make a detached node from a canonical form. Raises Declined if the model cannot express it."""
        operator = self.operator(op)
        assert operator
        if missing := operator.required - attributes.keys():
            raise Declined(f"{op} needs the attribute {min(missing)}")
        return Node(self.name, op, list(operands), [Value() for _ in range(outputs)], attributes)


def retype_constant(value: Value, dtype: str) -> Value | None:
    """A copy of a constant in another width of the same kind, float or integer. None for any other value or type.

    Raises Declined if the numbers do not fit.
    """
    same_kind = (is_float(value.dtype) and is_float(dtype)) or (is_integer(value.dtype) and is_integer(dtype))
    return Value.of(convert(value.tensor.array(), dtype)) if value.tensor and same_kind else None


def refine_type(
    value: Value, dtype: str | None, shape: Sequence[sizes.Dim | None] | None, contents: Any = None
) -> bool:
    """Add to what is known of a value, and say whether that changed it."""
    changed = False
    if dtype is not None and dtype != value.dtype:
        value.dtype, changed = dtype, True
    if shape is not None and shape != (old := value.shape):
        if None in shape or old is not None:
            previous = old if old is not None and len(old) == len(shape) else (None,) * len(shape)
            shape = [_more_precise(size, previous_size) for size, previous_size in zip(shape, previous)]
        value.shape = tuple(shape)  # type: ignore[arg-type]
        changed |= value.shape != old
    if contents is not None and (value.contents is None or contents.tolist() != value.contents.tolist()):
        value.contents, changed = contents, True
    return changed


def _more_precise(size: sizes.Dim | None, previous_size: sizes.Dim | None) -> sizes.Dim:
    if size is None or (isinstance(previous_size, int) and not isinstance(size, int)):
        return sizes.unknown() if previous_size is None else previous_size
    return size
