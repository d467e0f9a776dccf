"""Sharing an embedding with the product that reads a transposed copy of it."""

from collections import defaultdict

from rewrite.dialects.onnx.operand_queries import is_embedding, operand
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import are_transposes
from rewrite.rewriting.rewriter import Pass

_PRODUCTS = ("MatMul", "Gemm")


class Tie(Pass):
    """Stores an embedding once where a product reads a transposed copy of it. Runtimes transpose it as they load."""

    name = "tie"

    def start(self) -> None:
        self._embeddings: defaultdict[object, dict[Value, None]] = defaultdict(dict)  # by the shape of a copy
        self._verdicts: dict[tuple[Value, Value], bool] = {}

    def visit(self, node: Node) -> bool:
        if node.op == "Gather" and (table := operand(node, 0)) and table.shape and is_embedding(table):
            self._embeddings[table.shape[::-1]][table] = None
        copy = operand(node, 1) if node.op in _PRODUCTS else None
        if copy is None or copy.tensor is None or not (table := self._original_of(copy)):
            return False
        transpose = self.target.build("Transpose", [table], {"perm": (1, 0)}, 1)
        product = Cloner({copy: transpose.outputs[0]}).node(node)
        self.target.refresh(transpose)
        self.target.refresh(product)
        return bool(self.replace(node, dict(zip(node.outputs, product.outputs))))

    def _original_of(self, copy: Value) -> Value | None:
        """The embedding that this constant is the transpose of, if the constant can go."""
        for table in self._embeddings.get(copy.shape, ()):
            if table is not copy and is_embedding(table) and all(reader.op in _PRODUCTS for reader in copy.readers):
                assert table.tensor and copy.tensor
                if (table, copy) not in self._verdicts:
                    self._verdicts[table, copy] = are_transposes(table.tensor, copy.tensor)
                if self._verdicts[table, copy]:
                    return table
        return None
