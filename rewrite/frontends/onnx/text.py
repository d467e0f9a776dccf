"""Parsing and printing of ONNX's text syntax."""

import re
from itertools import accumulate
from pathlib import Path

from rewrite.dialects.onnx.package import onnx
from rewrite.errors import InputError
from rewrite.frontends.onnx.functions import all_nodes
from rewrite.support import files, limits

_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|([({])|([)}])')


def render_text(model: onnx.ModelProto) -> str:
    """The model as text. Raises InputError if it has data that the syntax has no place for."""
    nodes = all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)])
    attributes = [attribute for node in nodes for attribute in node.attribute]
    attributes += [attribute for function in model.functions for attribute in function.attribute_proto]
    graphs = [model.graph, *(body for attribute in attributes for body in (attribute.g, *attribute.graphs))]
    lost = {
        "sparse tensors": any(graph.sparse_initializer for graph in graphs)
        or any(attribute.HasField("sparse_tensor") or attribute.sparse_tensors for attribute in attributes),
        "training_info": model.training_info,
        "quantization annotations": any(graph.quantization_annotation for graph in graphs),
    }
    for what, is_present in lost.items():
        if is_present:
            raise InputError(f"the model has {what}, which text would lose; save it as .onnx")
    return onnx.printer.to_text(model)


def parse_text(path: Path) -> onnx.ModelProto:
    text = files.read_text(path)
    # The parser is recursive C++, which deep nesting would crash.
    depths = accumulate(bool(opens) - bool(closes) for opens, closes in _BRACKETS.findall(text))
    if max(depths, default=0) > limits.EXPRESSION_NESTING:
        raise InputError(f"{path}: brackets nest more than {limits.EXPRESSION_NESTING} deep")
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise InputError(f"{path} is not valid ONNX text: {reason}") from None
