"""Converting a model to half precision: deciding what stays in float32, and changing the rest."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rewrite.conversion.legalization.target import Target
from rewrite.conversion.precision.half import rescaling
from rewrite.conversion.precision.half.ends import raw_values, widened_values, works_on
from rewrite.conversion.precision.half.estimation import estimate
from rewrite.conversion.precision.half.extremes import extreme_values
from rewrite.conversion.precision.half.marks import marks
from rewrite.conversion.precision.half.operators import LINEAR, SHAPE_READERS, floats, is_product, mask_of
from rewrite.conversion.precision.half.placement import place
from rewrite.conversion.precision.half.ranges import Kind, Ranges
from rewrite.conversion.precision.half.retyping import Narrowing, changed_slots, retyped
from rewrite.conversion.precision.half.weights import Converted
from rewrite.conversion.precision.selection import NAMED, selected
from rewrite.dialects.onnx.dialect import OLDEST, OnnxDialect, cast
from rewrite.errors import Declined, InputError
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor, is_float
from rewrite.language.rule import Rule
from rewrite.rewriting.rewriter import Rewriter

_LEAST_OPSET = {"float16": OLDEST, "bfloat16": 13}
_LATE_IN_BFLOAT16, _LATE_OPSET = frozenset({"Conv", "ConvTranspose", "DeformConv", "LSTM", "GRU", "RNN"}), 22
_MEASURED = "they cost the most accuracy on --feed"
_SAVES_CASTS = "that takes fewer Casts"
_KINDS = {
    Kind.COUNT: "they compute positions, sizes or masks from integers",
    Kind.MASK: "they hold a mask or another huge constant",
}


class Calibration(Protocol):
    """What running the model on real inputs tells."""

    def peaks(self) -> Mapping[Value, float]: ...
    def noisiest(self, conversion: "Conversion") -> Collection[Node]: ...


@dataclass
class Conversion:
    """The conversion of one model. `nodes` are those that compute in float32 before it, in running order."""

    rewriter: Rewriter
    dialect: OnnxDialect
    dtype: str
    target: Target | None
    levelled: Collection[Node]  # the attentions whose masks may overflow, as only what they hide does
    nodes: list[Node] = field(default_factory=list)
    weights: dict[Tensor, Tensor] = field(default_factory=dict)  # those converted so far
    kept: dict[Node, str] = field(default_factory=dict)  # each node that stays in float32, with the reason

    def run(self, rules: Iterable[Rule], keep: Sequence[str], calibration: Calibration | None) -> None:
        """Convert the model. `rules` mark what must stay in float32, and `keep` is the user's list."""
        self._require_casts()
        model, nodes = self.rewriter.model, self.rewriter.editor.infer_types()
        named = dict.fromkeys(selected(keep, model, self.rewriter.log), NAMED)
        measured = calibration.peaks() if calibration else {}
        self._given, self._widened = raw_values(model, nodes), widened_values(nodes, self.dtype)
        raw = {} if measured else self._given
        self._raw = raw.keys()
        self.kept = marks(nodes, rules, self._raw) | named
        self._ranges = Ranges(self.dtype, measured)
        estimate(nodes, self._ranges, raw)
        self._extreme = set() if measured else extreme_values(nodes, self._ranges, self._raw)
        self._require_products([node for node in nodes if is_product(node) and node not in named])
        self._find_what_must_stay(nodes)
        self.kept.update(dict.fromkeys(calibration.noisiest(self) if calibration else (), _MEASURED))
        plan = dict.fromkeys(self.plan())
        Narrowing(self.rewriter, self.dialect, self.dtype, self.weights).run(plan)
        self.kept = {node: self.kept.get(node, _SAVES_CASTS) for node in self.nodes if node.graph and node not in plan}
        self._leave_notes(plan)

    def _find_what_must_stay(self, nodes: list[Node]) -> None:
        """Scale the products that would overflow, and keep the other nodes that would."""
        for node in nodes:
            may_scale = node.op in LINEAR and node not in self.kept and self._extreme.isdisjoint(node.outputs)
            if may_scale and _has_float32(node) and not self._obstacle(node):
                rescaling.rescale(node, self._ranges, self.rewriter, self.dialect)
        self.nodes = [node for node in self.rewriter.editor.infer_types() if _has_float32(node)]
        reasons = ((node, self.kept.get(node) or self._obstacle(node) or self._hazard(node)) for node in self.nodes)
        self.kept = {node: reason for node, reason in reasons if reason and not self._is_widening(node)}

    def plan(self, also_kept: Collection[Node] = ()) -> list[Node]:
        """The nodes that are to have half precision, in running order."""
        candidates = [node for node in self.nodes if node not in self.kept and node not in also_kept]
        fixed = {node for node in candidates if is_product(node) or self._is_boundary(node)}
        chosen = place(self.nodes, fixed, {node for node in candidates if node not in fixed})
        return [node for node in candidates if node in fixed or node in chosen]

    def _leave_notes(self, plan: Iterable[Node]) -> None:
        model = self.rewriter.model
        if any(value.dtype == "float32" for value in model.defaults):
            model.note("Initializers that a caller may override stay in float32; --freeze-initializers converts them.")
        if self.dtype == "bfloat16" and any(map(is_product, plan)):
            model.note(
                "ONNX Runtime's CPU provider has no kernels for products in bfloat16, so the result needs another."
            )

    def _require_casts(self) -> None:
        if self.dialect.opset < (least := _LEAST_OPSET[self.dtype]):
            raise InputError(f"--precision {self.dtype} needs a newer opset; raise it with --opset {least}")
        half = cast(Value("x", "float32", (1,)), self.dtype, self.dialect)
        single = cast(half, "float32", self.dialect)
        for node in filter(None, (half.producer, single.producer)):
            if objection := self.target and self.target.objection(node):
                raise InputError(f"--precision {self.dtype} needs a Cast to that type and back, but {objection}")

    def _require_products(self, products: list[Node]) -> None:
        """They do nearly all the work, so a result in which none may have the type is not what was asked for."""
        products = [node for node in products if is_float(node.outputs[0].dtype)]
        if products and all(map(self._product_obstacle, products)):
            first = products[0]
            raise InputError(
                f"--precision {self.dtype} would leave each {first.op} in {first.outputs[0].dtype},"
                f" as {self._product_obstacle(first)}"
            )

    def _product_obstacle(self, node: Node) -> str | None:
        if _has_float32(node):
            return self._obstacle(node)
        return None if node.outputs[0].dtype == self.dtype else "it converts only float32"

    def _is_boundary(self, node: Node) -> bool:
        """Whether it is a Cast from or to the half type, which vanishes if its neighbours have that type."""
        return node.op == "Cast" and self.dtype in (node.reads()[0].dtype, node.outputs[0].dtype)

    def _is_widening(self, node: Node) -> bool:
        return node.op == "Cast" and node.reads()[0].dtype == self.dtype

    def _obstacle(self, node: Node) -> str | None:
        """Why ONNX or the target does not let the node have the half type."""
        try:
            inputs, outputs = changed_slots(node, "float32", self.dtype, self.dialect.opset)
        except Declined as cause:
            return str(cause)
        if not self.target:
            return None
        draft = retyped(node, {slot: self._stand_in(node.inputs[slot]) for slot in inputs}, outputs, self.dtype)
        self.dialect.fill_canonical_form(draft)
        return f"the target does not take them in {self.dtype}" if self.target.objection(draft) else None

    def _stand_in(self, value: Value | None) -> Value:
        assert value
        if value.tensor:
            return Value.constant(Converted(value.tensor, self.dtype))
        return Value(value.name, self.dtype, value.shape)

    def _hazard(self, node: Node) -> str | None:
        """Why the half type would not hold the node's numbers."""
        ranges, mask = self._ranges, mask_of(node)
        if mask in self._given and mask not in self._widened and node not in self.levelled:
            return _KINDS[Kind.MASK]
        for value in (*floats(node), *(value for value in node.outputs if value.dtype == "float32")):
            peak, kind, *_ = ranges[value]
            if (value is mask and node in self.levelled) or not value.readers:
                continue
            if not value.tensor and ranges.is_wide(value):
                return _KINDS.get(kind) or f"their numbers may be too {'large' if peak > 1 else 'small'}"
            if value in self._extreme:
                return "later constants show that their numbers are very large or very small"
            if value.tensor and kind == Kind.MASK:
                return _KINDS[kind]
            if value.tensor and 0 < peak < ranges.tiny and not _is_bias(node, value):
                return "their constants are too small"
        if works_on(node, self._raw) and not (self._is_boundary(node) or self._widened.issuperset(node.outputs)):
            return "they work on inputs as they come, which may be large"
        return None


def opset_for(dtype: str, operators: Collection[str]) -> int:
    """The opset that a model with these operators needs, for its products to have the type."""
    is_late = dtype == "bfloat16" and not _LATE_IN_BFLOAT16.isdisjoint(operators)
    return _LATE_OPSET if is_late else _LEAST_OPSET[dtype]


def _has_float32(node: Node) -> bool:
    """Whether it computes anything in float32 by itself."""
    is_passive = node.bodies or node.op in SHAPE_READERS
    return not is_passive and any(value.dtype == "float32" for value in (*node.reads(), *node.outputs))


def _is_bias(node: Node, constant: Value) -> bool:
    """Whether it is a vector that is only added, so that it may vanish beside the data. An epsilon may not."""
    return constant.static_bytes != 4 and (node.op == "Add" or (node.op != "Where" and constant in node.inputs[2:3]))
