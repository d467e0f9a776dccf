"""Computing a node whose operands are constants."""

from collections.abc import Sequence

import numpy as np

from rewrite.dialects.onnx import kernels
from rewrite.dialects.onnx.messages import PACKED
from rewrite.errors import Unknown
from rewrite.graph.nodes import Node
from rewrite.graph.tensor import Tensor, numpy_type
from rewrite.support import limits


def evaluate(node: Node, operands: Sequence[Tensor | None]) -> list[Tensor] | None:
    """Compute a node's results in numpy.

    Returns None if that would take too much memory, and raises Unknown if it needs a runtime.
    """
    op, data = node.op, operands[0] if operands else None
    if data and data.is_lazy and data.dtype not in PACKED:  # a weight stays on disk until it is written
        if op in kernels.RESHAPES:
            return [data.reshaped(kernels.result_shape(node))]
        if op == "Transpose" and data.nbytes <= limits.MOVED_BYTES:
            return [data.transposed(node.canonical_attributes["perm"])]
    if sum(tensor.nbytes for tensor in operands if tensor) > limits.FOLDED_BYTES:
        return None
    kernel = kernels.MOVES.get(op)
    if kernel is None and all(tensor and kernels.is_native(numpy_type(tensor.dtype)) for tensor in operands):
        kernel = kernels.ARITHMETIC.get(op)
    if kernel is None:
        raise Unknown
    # A runtime may keep half-precision intermediates in single precision, where they do not overflow.
    with np.errstate(all="ignore", over="raise" if data and data.dtype == "float16" else "ignore"):
        result = kernel(node, *(tensor.array() for tensor in operands if tensor))
    dtype = object if data and data.dtype == "string" else None
    return [Tensor.of(np.asarray(part, dtype)) for part in (result if type(result) is list else [result])]
