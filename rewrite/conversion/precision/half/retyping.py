"""Giving nodes another floating-point type, with a Cast wherever a value passes from one type to the other."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from rewrite.conversion.precision.half.operators import ATTENTIONS, SHAPE_READERS
from rewrite.conversion.precision.half.weights import Converted
from rewrite.conversion.respell import written_attributes
from rewrite.dialects.onnx.dialect import OnnxDialect, cast
from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.dialects.onnx.schemas import NEWEST, schema
from rewrite.errors import Declined
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.graph.tensor import Tensor
from rewrite.rewriting.edit import Edit, Update, plan_replacement
from rewrite.rewriting.rewriter import Rewriter

_FILLERS = ("Cast", "ConstantOfShape")  # an attribute gives their result's type
_CUTTING = ("Slice", "Expand", "Unsqueeze", "Reshape")


def changed_slots(node: Node, old: str, new: str, opset: int) -> tuple[list[int], list[int]]:
    """The inputs and the outputs that change type together. Raises Declined, with a reason that fits many nodes."""
    found = schema(node.op, opset)
    if found is None or node.opaque or node.bodies or node.op.startswith("ai.onnx.ml."):
        raise Declined("their operators are unknown, or fix their types")
    if any(value and not value.is_omitted and value.dtype not in TYPE_CODES for value in (*node.inputs, *node.outputs)):
        raise Declined("they work on sequences, or on values of unknown type")
    inputs = {slot: found.variable(slot) for slot, value in enumerate(node.inputs) if value and value.dtype == old}
    outputs = {slot: found.output_variable(slot) for slot, value in enumerate(node.outputs) if value.dtype == old}
    variables = {*inputs.values(), *(outputs.values() if node.op in _FILLERS else ())}
    variables = {variable for variable in variables if new in found.allowed[variable]}
    if node.op == "Resize":  # runtimes read its region as float32
        variables.discard("T2")
    if not variables or (0 in outputs and outputs[0] not in variables) or (0 in inputs and inputs[0] not in variables):
        raise Declined(f"ONNX does not allow them {new} {_until(node.op, new, opset)}")
    if node.op in ("OneHot", "BitCast", "CastLike") or (node.op != "Cast" and "dtype" in found.kinds):
        raise Declined("their operators are unknown, or fix their types")
    return [s for s, v in inputs.items() if v in variables], [s for s, v in outputs.items() if v in variables]


@cache
def _until(op: str, dtype: str, opset: int) -> str:
    """Words for the opset that would let the operator's first result have this type."""
    for newer in range(opset + 1, NEWEST + 1):
        found, own = schema(op, newer), schema(op, opset)
        if found and found is not own and dtype in found.allowed[found.output_variables[0]]:
            return f"before --opset {newer}"
    return f"at opset {opset}"


def retyped(node: Node, operands: dict[int, Value], results: Iterable[int], dtype: str) -> Node:
    """A detached copy of the node with other operands in some slots, and some results of another type."""
    copy = Cloner(blank=True).node(node)
    for slot, value in operands.items():
        copy.inputs[slot] = value
    for old, new in zip(node.outputs, copy.outputs):
        new.dtype, new.shape = old.dtype, old.shape
    for slot in results:
        copy.outputs[slot].dtype = dtype
        if node.op == "Cast":
            copy.attributes, copy.source = {**node.attributes, "to": TYPE_CODES[dtype]}, None
        elif node.op == "ConstantOfShape":
            fill = written_attributes(node).get("value") or Tensor.of(np.zeros(1, np.float32))
            copy.attributes, copy.source = {"value": Tensor.of(Converted(fill, dtype).array())}, None
    return copy


class Narrowing:
    """Gives nodes half precision, one firing each.

    A node's results are cast back to float32 for its readers. A later node reads past those Casts, so they die.
    """

    def __init__(self, rewriter: Rewriter, dialect: OnnxDialect, dtype: str, weights: dict[Tensor, Tensor]) -> None:
        """`weights` remembers the converted tensors, so that several conversions of a model can share them."""
        self._rewriter, self._dialect, self._dtype, self._weights = rewriter, dialect, dtype, weights
        self._halves: dict[Value, Value] = {}
        self._masks: dict[tuple[Value, Graph | None], Value] = {}
        graphs = [rewriter.model.graph, *(body for n in rewriter.model.graph.walk() for body in n.bodies.values())]
        self._homes = {value: graph for graph in graphs for value in graph.inputs}

    def run(self, nodes: Iterable[Node]) -> None:
        """Convert the nodes, which come in running order."""
        editor, dtype = self._rewriter.editor, self._dtype
        stand_ins = [pair for node in nodes if node.is_read() for pair in self._convert(node)]
        for node in [node for node in editor.model.graph.walk() if node.op in SHAPE_READERS]:
            if half := self._source(node.reads()[0]):
                self._rewriter.commit(dtype, Edit(node, updated={node: Update([half])}))
        heirs = {half: single.name for single, half in stand_ins if not single.readers}
        editor.rename({half: name for half, name in heirs.items() if not editor.model.is_named(half)})

    def _convert(self, node: Node) -> list[tuple[Value, Value]]:
        """Replace a node. Return the results that were cast back to float32, each with its half."""
        dialect, dtype = self._dialect, self._dtype
        if node.op == "Cast" and node.reads()[0].dtype == dtype:
            return []
        if node.op == "Cast" and node.outputs[0].dtype == dtype:
            results, stand_ins = [self._operand(node, 0)], []
        else:
            inputs, outputs = changed_slots(node, "float32", dtype, dialect.opset)
            copy = retyped(node, {slot: self._operand(node, slot) for slot in inputs}, outputs, dtype)
            dialect.fill_canonical_form(copy)
            results = [cast(v, "float32", dialect) if slot in outputs else v for slot, v in enumerate(copy.outputs)]
            stand_ins = [(results[slot], copy.outputs[slot]) for slot in outputs if node.outputs[slot].readers]
            for back in (single.producer for single, _ in stand_ins if single.producer and node.name):
                back.name = f"{node.name}_float32"  # or it would take the node's own name
        if edit := plan_replacement(self._rewriter.model, dialect, node, dict(zip(node.outputs, results))):
            self._rewriter.commit(dtype, edit)
        return stand_ins

    def _operand(self, reader: Node, slot: int) -> Value:
        value = reader.inputs[slot]
        assert value
        return self._mask(value, reader) if slot == ATTENTIONS.get(reader.op) else self._converted(value, reader)

    def _converted(self, value: Value, reader: Node) -> Value:
        if value not in self._halves:
            self._halves[value] = self._source(value) or self._half(value, reader)
        return self._halves[value]

    def _half(self, value: Value, reader: Node) -> Value:
        if value.tensor:
            tensor = self._weights.setdefault(value.tensor, Converted(value.tensor, self._dtype))
            return Value.constant(tensor, value.name)
        half, home = cast(value, self._dtype, self._dialect), self._home(value)
        if home is not reader.graph:  # there it runs once, and serves every body
            assert half.producer
            self._rewriter.commit(self._dtype, Edit(value.producer or home.sink, built=[half.producer]))
        return half

    def _mask(self, value: Value, reader: Node) -> Value:
        """Each layer may cut its own mask from one, which is then cast only once."""
        if not (maker := value.producer) or maker.op not in _CUTTING:
            return self._converted(value, reader)
        if (key := (value, reader.graph)) not in self._masks:
            self._masks[key] = retyped(maker, {0: self._mask(maker.reads()[0], reader)}, [0], self._dtype).outputs[0]
        return self._masks[key]

    def _source(self, value: Value) -> Value | None:
        """The value of the half type that this one was cast from, if any."""
        source = value.producer.reads()[0] if value.producer and value.producer.op == "Cast" else None
        return source if source and source.dtype == self._dtype else None

    def _home(self, value: Value) -> Graph:
        return (value.producer.graph if value.producer else self._homes.get(value)) or self._rewriter.model.graph
