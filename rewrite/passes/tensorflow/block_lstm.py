"""Expanding BlockLSTM into a loop."""

from rewrite.dialects.tensorflow.signatures import REPEAT
from rewrite.dialects.tensorflow.values import known_number
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.passes.tensorflow.bodies import BuildingPass, outline, with_bodies

_CELL_STATE, _OUTPUT = 1, 6  # among the results of BlockLSTM and of its cell


class ExpandBlockLstm(BuildingPass):
    """Turns BlockLSTM into a loop over LSTMBlockCell, which covers its clipping and all of its results."""

    name = "block_lstm"

    def visit(self, node: Node) -> bool:
        if node.op != "BlockLSTM" or not node.is_read():
            return False
        length, x, first_c, first_h, *weights = node.reads()
        if len(x.shape or ()) != 3:
            return False
        step, c, h = Value(None, "int32", ()), *(Value(None, x.dtype, first.shape) for first in (first_c, first_h))
        row = self.build("TensorListGetItem", x, step, (-1, -1), element_dtype=x.dtype)
        parts = self.build_all(len(node.outputs), "LSTMBlockCell", row, c, h, *weights, **node.nondefault_attributes)
        outputs = [parts[_CELL_STATE], parts[_OUTPUT], *parts]
        bodies = {"body": outline([step, c, h], outputs, detached_nodes(parts))}
        count = self.build("Cast", length, DstT="int32")
        loop = with_bodies("tf", REPEAT, [count, first_c, first_h], bodies, [Value() for _ in outputs])
        self.dialect.refresh(loop)
        last_c, _, *stacks = loop.outputs

        if x.shape and known_number(length) == x.shape[0]:
            ends = [reader.outputs[0] for reader in node.outputs[_CELL_STATE].readers if _takes_last_row(reader)]
            results = dict(zip(node.outputs, stacks)) | dict.fromkeys(ends, last_c)
        else:
            steps = self.build("GatherV2", self.build("Shape", x), 0, 0)
            results = {old: self.build("TensorListResize", stack, steps) for old, stack in zip(node.outputs, stacks)}
        return bool(self.replace(node, results, may_grow=True))


def _takes_last_row(node: Node) -> bool:
    if node.op != "StridedSlice" or (begin := node.reads()[1].tensor) is None:
        return False
    masks = {name: value for name, value in node.attributes.items() if name.endswith("_mask") and value}
    return begin.array().tolist() == [-1] and masks == {"shrink_axis_mask": 1}
