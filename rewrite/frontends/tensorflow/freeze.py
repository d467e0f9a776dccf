"""Reading a SavedModel's graph with its calls inlined and its variables as constants."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rewrite.dialects.tensorflow.signatures import CASES, IFS, VARIABLES, WHILES
from rewrite.errors import InputError
from rewrite.frontends.tensorflow.library import Reference
from rewrite.frontends.tensorflow.messages import Message
from rewrite.frontends.tensorflow.read import Reader, Use, attributes_of
from rewrite.frontends.tensorflow.tables import skip_copies
from rewrite.graph.nodes import Value
from rewrite.graph.tensor import Tensor

_MUTATING = ("Assign", "Apply", "SparseApply", "Scatter", "CountUpTo")  # for reference variables, not resources


class Inliner(Reader):
    """A reader that inlines every function call."""

    def node(self, use: Use) -> list[Value]:
        function = self.library.callee(use.message)
        return super().node(use) if function is None else self.inline(function, use)

    def checkpoint_keys(self, nodes: dict[str, Message], restore: str) -> dict[str, tuple[bytes, bytes]]:
        """Each variable's checkpoint key and slice, found by tracing its assignment back to a RestoreV2."""
        self.read_graph(nodes, [Reference.parse(restore).node])
        keys = {}
        for node in self.nodes:
            if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2:
                target, restored = node.reads()[:2]
                if (variable := skip_copies(target).producer) and (key := restored_key(restored)):
                    keys[variable.name] = key
        return keys


class Freezer(Inliner):
    """A reader that also turns variables into constants. The constant replaces the variable's handle everywhere."""

    def __init__(self, variable: Callable[[str], Tensor], *context: Any) -> None:
        super().__init__(*context)
        self.variable = variable
        self.frozen: dict[Value, bool] = {}  # each frozen variable, and whether it was a resource

    def node(self, use: Use) -> list[Value]:
        op, message = use.message.op, use.message
        if op in VARIABLES:
            value = Value.constant(self.variable(use.name), f"{use.name}:0")
            self.frozen[value] = op == "VarHandleOp"
            return [value]
        handles = [value for value in use.inputs if value and value in self.frozen]
        if not handles or self.library.callee(message):
            return super().node(use)
        first, dtype = handles[0], handles[0].dtype
        is_resource = self.frozen[first]
        if op == "Identity" and is_resource:
            return [first]
        if op == "ReadVariableOp":
            return self.make("Identity", use, {"T": dtype}).outputs
        if op == "ResourceGatherNd":
            return self.make("GatherNd", use, {"Tparams": dtype}).outputs
        if op == "ResourceGather":
            batch = message.attr["batch_dims"].i if "batch_dims" in message.attr else 0
            use.inputs.append(Value.of(np.array(batch, np.int32)))
            return self.make("GatherV2", use, {"Tparams": dtype, "batch_dims": batch}).outputs
        if op in ("RefSwitch", "RefEnter") or (op in ("Switch", "Enter") and is_resource):
            outputs = self.make(op.removeprefix("Ref"), use, attributes_of(message) | {"T": dtype}).outputs
            self.frozen.update(dict.fromkeys(outputs, is_resource))
            return outputs
        outputs = super().node(use)
        if op in IFS + CASES + WHILES and self.nodes[-1].bodies:
            passed = use.inputs if op in WHILES else []
            return [old if old and old in self.frozen else new for old, new in zip(passed, outputs)] or outputs
        if is_resource or (op.startswith(_MUTATING) and use.inputs[0] is first):
            raise InputError(f"the variable {first} cannot be frozen, as {op} {use.name} may change it")
        return outputs


def restored_key(value: Value) -> tuple[bytes, bytes] | None:
    """The checkpoint key and the slice of a value that comes from a RestoreV2."""
    value = skip_copies(value)
    if (source := value.producer) is None or source.op != "RestoreV2":
        return None
    names, parts = (_strings(operand, len(source.outputs)) for operand in source.reads()[1:])
    slot = source.outputs.index(value)
    return (names[slot], parts[slot]) if names and parts else None


def _strings(value: Value, count: int) -> list[bytes]:
    tensor = skip_copies(value).tensor
    return [*tensor.array()] if tensor and tensor.dtype == "string" and tensor.shape == (count,) else []
