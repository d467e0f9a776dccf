"""What a runtime lacks whatever the operator: a version, a rank, an element type. Plain models of one node tell."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache
from math import prod

import numpy as np

from rewrite.conversion.ir_version import lowest_ir_version
from rewrite.conversion.legalization.target import Constraint, Limits, values_of
from rewrite.dialects.onnx.dialect import OLDEST, OnnxDialect
from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.errors import InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.probing.excerpt import Case
from rewrite.probing.judge import Judge
from rewrite.probing.runtime import Fault, Symptom

# Each with its number of operands and its attributes. There are two, as a runtime may lack any one operator.
_Plain = Mapping[str, tuple[int, dict[str, int]]]
_ARITHMETIC: _Plain = {"Relu": (1, {}), "Add": (2, {})}
_MOVES: _Plain = {"Transpose": (1, {}), "Concat": (2, {"axis": 1})}  # these take every type

_COMMON_OPSETS = (13, 11, 9, OLDEST)
_COMMON_RANK = 4
_DOUBTFUL_TYPES = ("int64", "float64", "float16", "bool")


def opset_to_write(format: OnnxFormat, judge: Judge) -> int | None:
    """None if the runtime reads this format's versions. Otherwise the newest opset that it reads, at its IR version."""

    @cache
    def fault_at(opset: int, ir_version: int | None = None) -> Fault | None:
        return _fault(judge, _ARITHMETIC, opset, ir_version)

    fault = fault_at(format.opset, format.ir_version)
    if fault is None:
        return None
    if fault.symptom in (Symptom.REFUSAL, Symptom.CRASH):
        for known in (opset for opset in (format.opset, *_COMMON_OPSETS) if opset <= format.opset):
            if not fault_at(known):
                newer = range(known + 1, format.opset + 1)
                return known + bisect_left(newer, True, key=lambda opset: bool(fault_at(opset)))
    raise InputError("\n".join([f"--runtime was tried on a model of one Add, and {fault}", *fault.advice]))


def limits_of(model: Model, judge: Judge, probe: Constraint) -> Limits:
    """The runtime's limits that the model goes beyond.

    A limit may change the model's inputs, so it counts only if each node beyond it fails, and a plain model too.
    """
    format, nodes = model.format, list(model.graph.walk())
    assert isinstance(format, OnnxFormat)
    values = [value for node in nodes for value in values_of(node) if value.tensor is None]

    def lacks(
        is_such: Callable[[Value], bool], plain: _Plain, dtype: str = "float32", rank: int = _COMMON_RANK
    ) -> bool:
        users = (node for node in nodes if any(value.tensor is None and is_such(value) for value in values_of(node)))
        return all(map(probe.objection, users)) and bool(_fault(judge, plain, format.opset, dtype=dtype, rank=rank))

    def lacks_type(dtype: str) -> bool:
        return lacks(lambda value: value.dtype == dtype, _MOVES, dtype=dtype)

    def lacks_rank(rank: int) -> bool:
        return lacks(lambda value: len(value.shape or ()) >= rank, _ARITHMETIC, rank=rank)

    is_dynamic = any(value.readers and not sizes.is_static(value.shape) for value in model.graph.inputs)
    if is_dynamic and _fault(judge, _ARITHMETIC, format.opset, dynamic=True):
        return Limits(static=True)
    missing = {dtype for dtype in _DOUBTFUL_TYPES if any(v.dtype == dtype for v in values) and lacks_type(dtype)}
    if missing & {"int64", "bool"} and lacks_type("int32"):  # which would stand in for them
        missing.add("int32")
    ranks = range(_COMMON_RANK + 1, max((len(value.shape or ()) for value in values), default=0) + 1)
    most_axes = next((rank - 1 for rank in ranks if lacks_rank(rank)), None)
    return Limits(most_axes, frozenset(TYPE_CODES.keys() - missing) if missing else None)


def _fault(
    judge: Judge,
    plain: _Plain,
    opset: int,
    ir_version: int | None = None,
    dtype: str = "float32",
    rank: int = _COMMON_RANK,
    dynamic: bool = False,
) -> Fault | None:
    """None if the runtime gets one of the plain operators right on such inputs, and otherwise the last fault."""
    shape, fault = (1,) * (rank - 3) + (2, 3, 4), None
    declared: sizes.Shape = (sizes.unknown("batch"), *shape[1:]) if dynamic else shape
    numbers = np.cos(np.arange(prod(shape))).reshape(shape) * 3
    for op, (operands, attributes) in plain.items():
        graph = Graph()
        graph.inputs = [Value(f"input{slot}", dtype, declared) for slot in range(operands)]
        node = Node("onnx", op, [*graph.inputs], [Value("output0")], attributes)
        OnnxDialect(opset).refresh(node)
        graph.fill([node], node.outputs)
        format = OnnxFormat.blank(opset)
        model = Model(format, graph)
        format.ir_version = ir_version or lowest_ir_version(model)
        if not (fault := judge.fault(Case(model, {str(v.name): numbers.astype(dtype) for v in graph.inputs}))):
            break
    return fault
