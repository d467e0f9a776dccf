"""Folds an ONNX node that has no numpy kernel, by running it in a backend."""

from collections.abc import Sequence

import numpy as np

from rewrite.backends.base import Backend, CannotRun
from rewrite.dialects.base import Results, Semantics
from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.frontends.onnx.fragment import fragment
from rewrite.graph.nodes import Node
from rewrite.graph.tensor import Tensor


class BackendSemantics(Semantics):
    def __init__(self, backend: Backend, dialect: OnnxDialect) -> None:
        self.backend, self.dialect = backend, dialect

    def evaluate(self, node: Node, operands: Sequence[Tensor | None]) -> Results:
        pairs = zip(node.canonical_inputs, operands)
        fed = {value: tensor for value, tensor in pairs if value and tensor and not value.tensor}
        outputs = [value for value in node.outputs if not value.is_omitted]
        try:
            session = self.backend.load(fragment([node], list(fed), outputs, self.dialect.opset))
            arrays = session.run({str(n): np.array(tensor.array(), order="C") for n, tensor in enumerate(fed.values())})
        except CannotRun:
            return None
        results = {value: Tensor.of(array) for value, array in zip(outputs, arrays) if isinstance(array, np.ndarray)}
        if any(value.dtype not in (None, tensor.dtype) for value, tensor in results.items()):
            return None  # a type that numpy lacks comes back as its bits
        return [results.get(value) for value in node.outputs]
