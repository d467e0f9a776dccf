"""The ONNX dialect, at one model's opset."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from rewrite.dialects.base import Dialect, Operator, Results, SizeConstraint, SizeOperators, refine_type
from rewrite.dialects.onnx import emit, history, operand_queries, schemas, validity
from rewrite.dialects.onnx.constraints import size_constraints
from rewrite.dialects.onnx.evaluation import evaluate
from rewrite.dialects.onnx.forms import FORMS, Form, count_axis_from_front
from rewrite.dialects.onnx.inference import INVALID, infer
from rewrite.dialects.onnx.messages import TYPE_ATTRIBUTES, TYPE_CODES, TYPE_NAMES
from rewrite.dialects.onnx.schemas import schema
from rewrite.dialects.onnx.shapes import shape_function
from rewrite.errors import Declined, Unknown
from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Dim
from rewrite.graph.tensor import Tensor

OLDEST = 7  # older opsets broadcast differently, so rules do not fire on them
# The operators whose canonical form may differ from the file's even without attributes.
_NORMALIZED = frozenset({*FORMS, *history.CHANGED, "BatchNormalization"})


class OnnxDialect(Dialect):
    """ONNX's operators. Rules see them as the newest opset has them, and nodes are built for the model's opset."""

    name = "onnx"
    identity = "Identity"
    names_layers = True
    groups = {  # noqa: RUF012
        "unary_elementwise": schemas.UNARY_ELEMENTWISE,
        "binary_elementwise": schemas.BINARY_ELEMENTWISE,
        "variadic_elementwise": schemas.VARIADIC_ELEMENTWISE,
        "reductions": schemas.REDUCTIONS,
    }
    size_operators = SizeOperators(
        "Shape", "Gather", "Concat", {"+": "Add", "*": "Mul", "//": "Div", "min": "Min", "max": "Max"}
    )
    opset: int

    def __init__(self, opset: int = schemas.NEWEST) -> None:
        super().__init__()
        self.opset = opset
        # While the opset is being raised: the old opset of each node not yet converted.
        self.older_spellings: dict[Node, int] = {}

    def operator(self, name: str) -> Operator | None:
        return history.operator(name) or self.declared.get(name)

    def operator_names(self) -> Iterable[str]:
        return [*schemas.all_names(), *self.declared]

    def is_pure(self, node: Node) -> bool:
        if node.opaque:
            return False
        if node.op == "Dropout":
            training = operand_queries.operand(node, 2)
            if training and not (training.tensor and not training.tensor.array().any()):
                return False
        elif node.op == "BatchNormalization" and (node.canonical_attributes["training_mode"] or len(node.outputs) > 1):
            return False
        return self.opset >= OLDEST and super().is_pure(node)

    def require_valid(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if "." not in node.op and schema(node.op) and (reason := validity.objection(node, self.opset)):
                raise Declined(f"the {node.op} would be invalid: {reason}")

    def is_worth_folding(self, node: Node) -> bool:
        """False for dequantization, which would undo quantized weights, and for strings, whose size is unknown.

        A tied embedding is not transposed either, as it would then be stored twice, and a quantized weight
        keeps both nodes of its pair.
        """
        result = node.outputs[0]
        if node.op == "Transpose" and node.inputs and operand_queries.is_embedding(node.inputs[0]):
            return False
        if _is_quantization(node) and any(map(_is_quantization, result.readers)):
            return False
        return not (node.op.startswith("Dequantize") or result.dtype == "string" or _is_zero_divisor(result))

    def is_worth_merging(self, node: Node) -> bool:
        """False for quantization: a quantizer gives each reader a pair of its own if its compiler needs that."""
        return not _is_quantization(node)

    def positive_sizes(self, node: Node) -> Sequence[Dim]:
        """The spatial sizes of a convolution's result, since the input must hold at least one window."""
        result = node.outputs[0] if node.op == "Conv" and node.outputs else None
        return result.shape[2:] if result and result.readers and result.shape else ()

    def size_constraints(self, node: Node) -> Sequence[SizeConstraint]:
        return size_constraints(node) if self.older_spellings.get(node, self.opset) >= OLDEST else ()

    def possible_branches(self, node: Node) -> Sequence[str]:
        condition = node.inputs[0] if node.op == "If" and node.inputs else None
        if condition is None:
            return ()
        if condition.tensor is None or condition.tensor.nbytes != 1:
            return list(node.bodies)
        return ["then_branch" if condition.tensor.array().any() else "else_branch"]

    def fill_canonical_form(self, node: Node) -> None:
        op, operator = node.op, self.operator(node.op)
        opset = self.older_spellings.get(node, self.opset)
        if operator is None or not (node.attributes or op in _NORMALIZED or "axis" in operator.attributes or opset < 7):
            self.set_canonical_form(node, node.inputs, node.attributes)
            return
        form = Form(node, list(node.inputs), dict(node.attributes))
        try:
            self._normalize(form, operator, opset)
            node.opaque = ""
        except INVALID:
            form, node.opaque = Form(node, node.inputs, dict(node.attributes)), "is malformed"
        self.set_canonical_form(node, form.operands, form.attributes, form.defaults, form.significant_inputs)

    def _normalize(self, form: Form, operator: Operator, opset: int) -> None:
        op, attributes = operator.name, form.attributes
        if op in history.CHANGED or opset < OLDEST:
            history.modernize(op, opset, form.operands, attributes)
        for name in attributes.keys() - operator.attributes.keys():  # such as BatchNormalization's spatial=1
            if (old := schema(op, opset)) and attributes[name] == old.operator.attributes.get(name):
                del attributes[name]
        if op == "BatchNormalization" and len(form.node.outputs) > 1:
            attributes["training_mode"] = 1
        if "." not in op:
            for name in TYPE_ATTRIBUTES.intersection(attributes):
                attributes[name] = TYPE_NAMES[attributes[name]]
            if "axis" in operator.attributes:
                count_axis_from_front(form, operator.attributes["axis"])
        if op in FORMS:
            FORMS[op](form)

    def attribute_value(self, op: str, name: str, written: Any) -> Any:
        return TYPE_NAMES.get(written, written) if name in TYPE_ATTRIBUTES and type(written) is int else written

    def refresh(self, node: Node) -> bool:
        found = _schema_to_infer_by(node.op)
        if found is None or self.opset < OLDEST or not node.outputs:
            return super().refresh(node)
        node.stale = False
        self.fill_canonical_form(node)
        opset = self.older_spellings.get(node, self.opset)
        if opset < OLDEST and node.op in (*history.BROADCASTING, "PRelu", "Tile"):
            return _infer_earliest(node)
        return not node.opaque and infer(node, found, opset)

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> Results:
        try:
            return evaluate(node, operands)
        except Unknown:
            return self.semantics.evaluate(node, operands)
        except INVALID:
            return None

    def operand_type(self, op: str, slot: int, known: Sequence[str | None], natural: str) -> str:
        found = schema(op)
        if found is None:
            return super().operand_type(op, slot, known, natural)
        return emit.operand_type(found, slot, known, natural)

    def build(self, op: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int) -> Node:
        if schema(op) is None:
            return super().build(op, operands, attributes, outputs)
        if op == "Identity" and self.opset < 14 and any(map(_may_be_sequence, operands)):
            raise Declined(f"an Identity of a sequence needs opset 14, and the model has opset {self.opset}")
        node = Node(self.name, op, list(operands), [Value() for _ in range(outputs)], attributes)
        node.inputs, node.attributes = emit.emit(node, self.opset)
        return node


@cache
def _schema_to_infer_by(op: str) -> schemas.Schema | None:
    """None for an operator of ONNX Runtime's that has no shape function, which spares the import of the runtime."""
    return None if schemas.is_runtime_operator(op) and not shape_function(op, schemas.NEWEST) else schema(op)


def _is_quantization(node: Node) -> bool:
    return node.op.endswith(("QuantizeLinear", "DequantizeLinear")) and node.op != "DynamicQuantizeLinear"


def cast(value: Value, dtype: str, dialect: Dialect) -> Value:
    """The result of a new, detached Cast, with its type inferred."""
    node = dialect.build("Cast", [value], {"to": dtype}, 1)
    dialect.refresh(node)
    return node.outputs[0]


def _infer_earliest(node: Node) -> bool:
    """Infer the type of a node from before numpy's broadcasting, where the first operand alone decided it."""
    data = node.inputs[0] if node.inputs else None
    if data is None:
        return False
    dtype = "bool" if node.op in ("Equal", "Less", "Greater") else data.dtype
    return refine_type(node.outputs[0], dtype, None if node.op == "Tile" else data.shape)


def _may_be_sequence(value: Value | None) -> bool:
    maker = value.producer if value else None
    if value is None or value.dtype in TYPE_CODES:
        return False
    return maker is None or bool(maker.bodies) or "Sequence" in maker.op


def _is_zero_divisor(value: Value) -> bool:
    """Whether the value is a divisor that contains 0.

    It must not be folded: ONNX Runtime refuses to load a division by a constant zero, even in a dead branch.
    """
    divides = (reader.op in ("Div", "Mod") and reader.inputs[-1] is value for reader in value.readers)
    return value.contents is not None and 0 in value.contents.ravel().tolist() and any(divides)
