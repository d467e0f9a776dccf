"""Concatenating a list whose items differ in length, and so cannot be stacked."""

import numpy as np

from rewrite.dialects.tensorflow.signatures import REPEAT, WHILES
from rewrite.dialects.tensorflow.values import known_number, operands_of, skip_copies
from rewrite.graph import sizes
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes, running_order
from rewrite.graph.tensor import numpy_type
from rewrite.passes.tensorflow.bodies import BuildingPass, outline, with_bodies
from rewrite.passes.tensorflow.loops import counts_trips


class ConcatenateInLoops(BuildingPass):
    """Makes a loop append to a tensor, where it fills a list with items of open length that are then joined."""

    name = "ragged"

    def visit(self, node: Node) -> bool:
        if node.op != "TensorListConcatV2" or node.outputs[1].readers:
            return False
        items, stated = map(skip_copies, node.reads()[:2])
        items = next(iter(operands_of(items, "TensorListFromTensor")), items)
        loop = items.producer
        item = _written_item(loop, loop.outputs.index(items)) if loop and loop.bodies else None
        if not loop or not item or (item.shape and isinstance(item.shape[0], int)):
            return False
        rest = _later_sizes(item, stated)
        if rest is None:
            return False

        body = loop.bodies["body"]
        end = len(loop.inputs) - (loop.op == REPEAT)  # the slot after the last carried value
        so_far = Value(None, item.dtype, (sizes.unknown(), *rest))
        rows = item if item.shape else self.build("Reshape", item, (-1, *rest))
        longer = self.build("ConcatV2", so_far, rows, 0)
        nodes, outputs = (
            running_order(body) + detached_nodes([longer]),
            [*body.outputs[:end], longer, *body.outputs[end:]],
        )
        bodies = {"body": outline([*body.inputs, so_far], outputs, nodes)}
        if cond := loop.bodies.get("cond"):
            bodies["cond"] = outline([*cond.inputs, so_far], cond.outputs, running_order(cond))
        empty = Value.of(np.zeros((0, *rest), numpy_type(item.dtype)))
        old = [*loop.outputs[:end], node.outputs[0], *loop.outputs[end:]]
        longer_loop = with_bodies("tf", loop.op, [*loop.inputs, empty], bodies, old)
        return bool(self.replace(loop, dict(zip(old, longer_loop.outputs)), may_grow=True))


def _written_item(loop: Node, slot: int) -> Value | None:
    """What each trip adds to the end of this result of a loop, if that is all that the result holds."""
    if loop.op == REPEAT:
        return loop.bodies["body"].outputs[slot] if slot >= len(loop.inputs) - 1 else None
    if loop.op not in WHILES:
        return None
    body, initial = loop.bodies["body"], loop.reads()
    counters = [carried for carried, *ends in zip(body.inputs, initial, body.outputs) if counts_trips(carried, *ends)]
    match operands_of(initial[slot], "TensorListReserve"), operands_of(body.outputs[slot], "TensorListSetItem"):
        case [_, length], [items, index, item] if known_number(length) == 0 and items is body.inputs[slot]:
            return item if index in counters else None
    return None


def _later_sizes(item: Value, stated: Value) -> tuple[int, ...] | None:
    """An item's sizes after the first, as they were inferred or else as TensorFlow states them."""
    for shape in (item.shape, stated.tensor.array().tolist() if stated.tensor and stated.shape else None):
        known = tuple(size for size in shape[1:] if isinstance(size, int) and size > 0) if shape else ()
        if shape and len(known) == len(shape) - 1:
            return known
    return None
