"""Keeps ONNX Runtime from aborting the process on an LSTM or a GRU whose input is empty."""

from collections.abc import MutableSequence
from uuid import uuid4

import numpy as np

from rewrite.dialects.onnx.package import onnx


def guard_recurrent_layers(model: onnx.ModelProto) -> None:
    """Have each such input pass through a Reshape, which raises an ordinary error where the layer would abort."""
    _guard(model.graph.node)
    for function in model.functions:
        _guard(function.node)


def _guard(nodes: MutableSequence[onnx.NodeProto]) -> None:
    for place, node in reversed([*enumerate(nodes)]):
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                _guard(body.node)
        if node.op_type in ("LSTM", "GRU") and node.domain in ("", "ai.onnx") and node.input:
            # A 0 keeps a size, and the -1 has no solution if a size that is kept is 0.
            needs_steps = node.op_type == "GRU" and not any(node.input[4:5])
            sizes = onnx.numpy_helper.from_array(np.array([0, 0, -1] if needs_steps else [-1, 0, 0], np.int64))
            target, checked = uuid4().hex, uuid4().hex
            name = f"{node.op_type} needs an input that is not empty ({checked[:8]})"
            nodes.insert(place, onnx.helper.make_node("Reshape", [node.input[0], target], [checked], name))
            nodes.insert(place, onnx.helper.make_node("Constant", [], [target], value=sizes))
            nodes[place + 2].input[0] = checked
