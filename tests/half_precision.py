"""Models for the tests of half precision, and a judge that really computes in float16: ONNX's reference runtime."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.support import all_nodes, parse, run


def model(text, opset=17, **weights):
    """A model with these initializers. A pair of a shape and a scale stands for random numbers."""
    result, random = parse(text, opset), np.random.default_rng(0)
    for name, given in weights.items():
        array = random.normal(size=given[0]) * given[1] if isinstance(given, tuple) else given
        result.graph.initializer.append(numpy_helper.from_array(np.asarray(array, np.float32), name))
    return result


def normal(*shape, scale=1):
    return (np.random.default_rng(1).normal(size=shape) * scale).astype(np.float32)


def snr(before, after, feed):
    """Of the worst output, in decibels. The result must be valid, and run in ONNX Runtime too."""
    onnx.checker.check_model(after, full_check=True)
    run(after, feed)
    with np.errstate(all="ignore"):
        pairs = zip(run(before, feed), ReferenceEvaluator(after).run(None, feed), strict=True)
        noises = [np.square(new - old.astype(float)).sum() / np.square(old.astype(float)).sum() for old, new in pairs]
        return -10 * np.log10(np.max(noises))


def operators_in(dtype, converted):
    """The operators, other than Cast, whose first result has this type."""
    typed = onnx.shape_inference.infer_shapes(converted, strict_mode=True).graph
    graphs = [typed, *(each.g for node in all_nodes(typed) for each in node.attribute if each.HasField("g"))]
    code = getattr(onnx.TensorProto, dtype.upper())
    names = {v.name for g in graphs for v in (*g.value_info, *g.output) if v.type.tensor_type.elem_type == code}
    return sorted(node.op_type for node in all_nodes(typed) if node.output[0] in names and node.op_type != "Cast")


def perceptron(opset=17):
    text = """(float[N, 32] x) => (float[N, 32] y) {
        [first] a = MatMul(x, v)  [bend] b = Tanh(a)  [second] y = MatMul(b, w) }"""
    return model(text, opset, v=([32, 32], 0.2), w=([32, 32], 0.2))


def between_products(middle, opset=17, more="", **weights):
    """A model in which `middle` computes b from a."""
    text = f"(float[4, 32] x{more}) => (float[4, 32] y) {{ a = MatMul(x, v)  {middle}  y = MatMul(b, w) }}"
    return model(text, opset, **{"v": ([32, 32], 0.2), "w": ([32, 32], 0.2), **weights})
