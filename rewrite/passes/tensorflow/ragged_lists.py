"""Packing the items of a list that may differ in shape, so that one tensor can hold them."""

from collections.abc import Sequence

import numpy as np

from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.passes.tensorflow.bodies import BuildingPass
from rewrite.passes.tensorflow.list_shapes import nodes_of_ragged_lists
from rewrite.rewriting.edit import Edit


class PackRaggedLists(BuildingPass):
    """Packs each item of a list with its shape into one row, if the items may differ in shape."""

    name = "ragged"

    def start(self) -> None:
        for node in nodes_of_ragged_lists(self.model.graph):
            if node.graph and node.is_read() and (results := self._with_packed_items(node)):
                replaced = dict(zip(node.outputs, results))
                for old, new in replaced.items():
                    new.dtype = new.dtype or old.dtype
                self.commit(Edit(node, replaced, detached_nodes(results), changes_results=True))

    def _with_packed_items(self, node: Node) -> Sequence[Value]:
        """The node's results, if it is to write or read packed rows in place of items."""

        def same(*operands: Value) -> list[Value]:
            return self.build_all(len(node.outputs), node.op, *operands, **node.nondefault_attributes)

        def pack_one(item: Value, items: Value) -> Value:
            rows = self.build("lists.PackItems", self.build("ExpandDims", item, 0), items)
            return self.build("Squeeze", rows, squeeze_dims=(0,))

        def unpack_one(row: Value, items: Value, stated: Value) -> Value:
            unpacked = self.build("lists.UnpackItems", self.build("ExpandDims", row, 0), items, stated)
            return self.build("Squeeze", unpacked, squeeze_dims=(0,))

        match node.op.removeprefix("TensorList"), node.reads():
            case "Reserve" | "EmptyTensorList", [stated, count]:
                return same(_packed_shape(stated), count)
            case "FromTensor", [rows, stated]:
                return same(self.build("lists.PackItems", rows), _packed_shape(stated))
            case "ScatterV2", [rows, places, stated, count]:
                return same(self.build("lists.PackItems", rows), places, _packed_shape(stated), count)
            case "ScatterIntoExistingList", [items, rows, places]:
                return same(items, self.build("lists.PackItems", rows, items), places)
            case "SetItem" | "PushBack", [items, *place, item]:
                return same(items, *place, pack_one(item, items))
            case "GetItem" | "PopBack", [items, *place, stated]:
                *rest, row = same(items, *place, _packed_shape(stated))
                return [*rest, unpack_one(row, items, stated)]
            case "Gather" | "Stack", [items, *places, stated]:
                return [self.build("lists.UnpackItems", *same(items, *places, _packed_shape(stated)), items, stated)]
            case "ConcatV2", [items, stated, lengths] if lengths.shape == (0,):
                return self.build_all(2, "lists.JoinItems", items, stated)
        return []


def _packed_shape(stated: Value) -> Value:
    """What is known of the shape of a packed item: at most its rank."""
    rank = stated.shape[0] if stated.shape else None
    return Value.of(np.full(rank + 1 if isinstance(rank, int) else (), -1, np.int32))
