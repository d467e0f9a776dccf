"""The contents that a SavedModel's lookup tables get when it loads: from constants, its checkpoint or its assets."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath

import numpy as np

from rewrite.dialects.tensorflow.signatures import FIXED_TABLE, MUTABLE_TABLE
from rewrite.dialects.tensorflow.values import skip_copies
from rewrite.errors import InputError
from rewrite.frontends.tensorflow.freeze import Inliner, restored_key
from rewrite.frontends.tensorflow.library import Reference
from rewrite.frontends.tensorflow.messages import Message
from rewrite.frontends.tensorflow.tables import FILL_FROM_FILE, FILLS, fill_tables, listed_contents
from rewrite.graph.nodes import Node, Value
from rewrite.graph.storage import File, Span
from rewrite.graph.tensor import Tensor
from rewrite.support import limits

_INIT_SIGNATURE = "__saved_model_init_op"
_CHANGES = ("LookupTableInsertV2", "LookupTableRemoveV2", *FILLS)
_LINE_NUMBER, _WHOLE_LINE = -1, -2  # in place of a column's index


class SavedTables:
    """Reads the nodes that run when a SavedModel loads, to learn what they put in each table."""

    def __init__(self, path: Path, meta: Message, variable: Callable[[bytes, bytes], Tensor]) -> None:
        self._path, self._meta, self._variable = path, meta, variable
        self._setup: list[Node] = []

    def fill(self, signature: Sequence[Node], reader: Inliner, nodes: dict[str, Message]) -> list[Node]:
        """Fill the tables among a signature's nodes, unless it may change them. Return the nodes that this adds."""
        may_change = any(part.op in _CHANGES for node in signature for part in (node, *node.inner_nodes()))
        tables = [node for node in signature if node.op == FIXED_TABLE or (node.op == MUTABLE_TABLE and not may_change)]
        starts = [name for name, node in nodes.items() if _fills_fixed_table(node, nodes)]
        starts.append(self._meta.saver_def.restore_op_name)
        if _INIT_SIGNATURE in self._meta.signature_def:
            starts += [info.name for info in self._meta.signature_def[_INIT_SIGNATURE].outputs.values()]
        reader.read_graph(nodes, [name for start in starts if (name := Reference.parse(start).node) in nodes])
        self._setup = reader.nodes
        return fill_tables(tables, reader.nodes, self._contents)

    def _contents(self, fill: Node) -> list[Value]:
        if fill.op == FILL_FROM_FILE:
            return self._read_text(fill)
        return [
            Value.constant(self._variable(*key)) if (key := restored_key(value)) else value
            for value in listed_contents(fill)
        ]

    def _read_text(self, fill: Node) -> list[Value]:
        table = skip_copies(fill.reads()[0]).producer
        if table is None or not (name := self._asset_name(fill.reads()[-1])):
            return []
        file = File.beside(self._path, f"assets/{name}", hold=False)
        text = bytes(Span(file, 0, file.size).read(limits.TEXT_BYTES)).replace(b"\r", b"")
        try:
            count = fill.attributes.get("vocab_size", -1)
            lines = list(islice(text.removesuffix(b"\n").split(b"\n"), None if count == -1 else count))
            return [
                _column(lines, fill.attributes[f"{side}_index"], table.attributes[f"{side}_dtype"], fill)
                for side in ("key", "value")
            ]
        except (ValueError, LookupError, TypeError, OverflowError):
            raise InputError(f"{file.path} does not hold the keys and values that {fill.name} asks for") from None

    def _asset_name(self, path: Value) -> str | None:
        """The file that a path stands for. TensorFlow 2 feeds it to a variable, and TensorFlow 1 over a constant."""
        path = skip_copies(path)
        if path.producer and path.producer.op == "ReadVariableOp":
            handle = skip_copies(path.producer.reads()[0])
            for node in self._setup:
                if node.op == "AssignVariableOp" and skip_copies(node.reads()[0]) is handle:
                    path = skip_copies(node.reads()[1])
        for asset in self._meta.asset_file_def:
            if Reference.parse(asset.tensor_info.name) == Reference.parse(path.name or ""):
                return asset.filename
        if path.tensor and path.dtype == "string" and path.shape == ():
            return PureWindowsPath(path.tensor.array().item().decode(errors="replace")).name  # either kind of slash
        return None


def _fills_fixed_table(node: Message, nodes: dict[str, Message]) -> bool:
    """TensorFlow 1 has such nodes at the top level. Each can run only once, so it is part of the set-up."""
    if node.op not in (*FILLS, FILL_FROM_FILE) or not node.input:
        return False
    table = nodes.get(Reference.parse(node.input[0]).node)
    return table is not None and table.op == FIXED_TABLE


def _column(lines: list[bytes], index: int, dtype: str, fill: Node) -> Value:
    if index == _LINE_NUMBER:
        return Value.of(np.arange(len(lines), dtype=dtype) + fill.attributes.get("offset", 0))
    delimiter = str(fill.attributes.get("delimiter", "\t")).encode(errors="surrogateescape")
    texts = lines if index == _WHOLE_LINE else [line.split(delimiter)[index] for line in lines]
    return Value.of(np.array(texts, object) if dtype == "string" else np.array(texts).astype(dtype))
