"""Finding the newest opset that a runtime reads, by a model of one node."""

from bisect import bisect_left
from functools import cache

import numpy as np

from rewrite.conversion.ir_version import lowest_ir_version
from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.errors import InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.nodes import Graph, Node, Value
from rewrite.probing.excerpt import Case
from rewrite.probing.runtime import Fault, Symptom
from rewrite.probing.trial import Trials

_PLAIN_OPERATORS = {"Relu": 1, "Add": 2}  # with how many operands each takes; a runtime may lack one of them
_COMMON_OPSETS = (13, 11, 9, OLDEST)


def opset_to_write(format: OnnxFormat, trials: Trials) -> int | None:
    """None if the runtime reads this format's versions. Otherwise the newest opset that it reads, at its IR version."""

    @cache
    def fault_at(opset: int, ir_version: int | None = None) -> Fault | None:
        fault = None
        for op in _PLAIN_OPERATORS:
            if not (fault := trials.fault(_plain_case(op, opset, ir_version))):
                break
        return fault

    fault = fault_at(format.opset, format.ir_version)
    if fault is None:
        return None
    if fault.symptom in (Symptom.REFUSAL, Symptom.CRASH):
        for known in (opset for opset in (format.opset, *_COMMON_OPSETS) if opset <= format.opset):
            if not fault_at(known):
                newer = range(known + 1, format.opset + 1)
                return known + bisect_left(newer, True, key=lambda opset: bool(fault_at(opset)))
    hints = {Symptom.HANG: "; --runtime-timeout gives it longer", Symptom.WRONG_RESULT: "; see --runtime-tolerance"}
    raise InputError(f"--runtime was tried on a model of one Add, and {fault}{hints.get(fault.symptom, '')}")


def _plain_case(op: str, opset: int, ir_version: int | None) -> Case:
    shape = (1, 2, 3, 4)
    graph, result = Graph(), Value("output0", "float32", shape)
    graph.inputs = [Value(f"input{slot}", "float32", shape) for slot in range(_PLAIN_OPERATORS[op])]
    graph.fill([Node("onnx", op, [*graph.inputs], [result])], [result])
    format = OnnxFormat.blank(opset)
    model, random = Model(format, graph), np.random.default_rng(0)
    format.ir_version = ir_version or lowest_ir_version(model)
    return Case(model, {str(value.name): random.standard_normal(shape, np.float32) for value in graph.inputs})
