"""Typing TensorLists on the way to ONNX, and turning TensorFlow 1's TensorArrays into them."""

from collections.abc import Iterator

import numpy as np

from rewrite.dialects.tensorflow.values import skip_copies
from rewrite.errors import InputError
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.passes.tensorflow.bodies import BuildingPass
from rewrite.passes.tensorflow.list_shapes import mixed_up_arrays
from rewrite.rewriting.edit import Edit, Update
from rewrite.support.text import some_of

_ANY_SHAPE = -1


class TypeLists(BuildingPass):
    """Turns TensorArrays into TensorLists, and types each list as the stacked tensor that will stand for it."""

    name = "lists"

    def start(self) -> None:
        nodes = [node for node in self.model.graph.walk() if node.op.startswith("TensorArray")]
        if nodes and (mixed := mixed_up_arrays(self.model.graph)):
            names = some_of(sorted(node.label for node in mixed), 4)
            raise InputError(f"{names} cannot be lowered to ONNX: one TensorArray is used with the flow of another")
        for node in nodes:
            if node.graph:
                self._replace_array(node)

    def visit(self, node: Node) -> bool:
        if "TensorList" in node.op and node.outputs[0].dtype == "variant":
            dtype = node.attributes.get("element_dtype") or node.reads()[0].dtype
            if isinstance(dtype, str) and dtype != "variant":
                self.rewriter.worklist.mark_dirty(self.editor.retype(node.outputs[0], dtype, node.outputs[0].shape))
        elif node.op == "TensorListSetItem":
            self._tell_rank(node.reads()[0], node.reads()[2].shape)
        elif node.op == "TensorListScatterIntoExistingList" and (rows := node.reads()[1].shape):
            self._tell_rank(node.reads()[0], rows[1:])
        return False

    def _replace_array(self, node: Node) -> None:
        """The scalar that orders an array's reads and writes, its flow, becomes the list."""
        operands = node.reads()[: len(node.inputs)]
        array = node if node.op == "TensorArrayV3" else skip_copies(operands[0]).producer
        if array is None or array.op != "TensorArrayV3":
            return
        dtype, old = array.attributes["dtype"], node.outputs[0]
        stated = node.attributes.get("element_shape", array.attributes.get("element_shape"))
        if (later := node.attributes.get("element_shape_except0")) is not None:
            stated = (-1, *later)
        sizes = Value.of(np.array(_ANY_SHAPE if stated is None else stated, np.int32))
        match node.op.removeprefix("TensorArray"), operands[1:]:
            case "V3", [] if node.outputs[1].readers:
                old, new = node.outputs[1], self._list("TensorListReserve", dtype, sizes, operands[0])
            case "WriteV3", [index, item, items]:
                grows = array.attributes.get("dynamic_size", False)
                new = self._list("TensorListSetItem", dtype, items, index, item, resize_if_index_out_of_bounds=grows)
            case "ScatterV3", [indices, rows, items]:
                new = self._list("TensorListScatterIntoExistingList", dtype, items, rows, indices)
            case "ReadV3", [index, items]:
                new = self._list("TensorListGetItem", dtype, items, index, sizes)
            case "GatherV3", [indices, items]:
                new = self._list("TensorListGather", dtype, items, indices, sizes)
            case "ConcatV3", [items] if not node.outputs[1].readers:
                new = self._list("TensorListConcatV2", dtype, items, sizes, Value.of(np.zeros(0, np.int64)))
            case "SizeV3", [items]:
                new = self.build("TensorListLength", items)
            case _:
                return
        self.commit(Edit(node, {old: new}, detached_nodes([new])))

    def _list(self, op: str, dtype: str, *operands: Value, **attributes: bool) -> Value:
        result = self.build(op, *operands, element_dtype=dtype, **attributes)
        result.dtype = dtype
        return result

    def _tell_rank(self, items: Value, item_shape: tuple | None) -> None:
        """Give the rank of an item that is written to the nodes that reserved its list without one."""
        if items.shape is not None or item_shape is None:
            return
        for reserve in _reservations(items):
            if reserve.reads()[0].shape == ():
                sizes = Value.of(np.array([size if isinstance(size, int) else -1 for size in item_shape], np.int32))
                self.commit(Edit(reserve, updated={reserve: Update([sizes, reserve.inputs[1]])}))


def _reservations(items: Value) -> Iterator[Node]:
    """The TensorListReserves that a list may come from."""
    pending, seen = [items], set()
    while pending:
        value = skip_copies(pending.pop())
        if value in seen:
            continue
        seen.add(value)
        node = value.producer
        if node is None:
            pending += _initial_value(value)
        elif node.op == "TensorListReserve":
            yield node
        elif node.bodies:
            slot = node.outputs.index(value)
            pending += [body.outputs[slot] for name, body in node.bodies.items() if name != "cond"]
        elif node.op.startswith("TensorList"):
            pending += node.reads()[:1]


def _initial_value(carried: Value) -> list[Value]:
    """What a loop gives this input of its body in the first trip, if it is such an input."""
    graph = next((reader.graph for reader in carried.readers), None)
    while graph and graph.owner:
        if carried in graph.inputs:
            return [graph.owner.reads()[graph.inputs.index(carried)]]
        graph = graph.owner.graph
    return []
