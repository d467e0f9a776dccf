"""What the tests of targets share: fitting a small model, and judging the result without our own code."""

import numpy as np
import onnx
from support import all_nodes, assert_close, parse, random_feeds, rewritten, run, write_rules


def fitted(folder, graph, target, *rules, opset=18, feeds=None, **options):
    """The model fitted to a target's text, and the report. Its results are compared in ONNX Runtime."""
    before = parse(graph, opset) if isinstance(graph, str) else graph
    after, report = rewritten(before, *rules, target=write_rules(folder, target, "target.rules"), **options)
    onnx.checker.check_model(after, full_check=True)
    feeds = random_feeds(before) | (feeds or {})
    types = {v.name: onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in after.graph.input}
    expected, actual = run(before, feeds), run(after, {name: feeds[name].astype(types[name]) for name in types})
    assert_close(expected, [np.asarray(got).astype(want.dtype) for want, got in zip(expected, actual, strict=True)])
    return after, report


def operators(model):
    return {node.op_type for node in all_nodes(model.graph)}


def tensors(model):
    """The inferred type of each value that is not a constant."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    stored = {tensor.name for tensor in graph.initializer}
    return [v.type.tensor_type for v in (*graph.input, *graph.value_info, *graph.output) if v.name not in stored]


def highest_rank(model):
    return max([len(each.shape.dim) for each in tensors(model)] + [len(each.dims) for each in model.graph.initializer])


def element_types(model):
    return {onnx.helper.tensor_dtype_to_np_dtype(each.elem_type).name for each in tensors(model)}
