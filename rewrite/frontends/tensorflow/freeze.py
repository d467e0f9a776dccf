"""Reading a SavedModel's graph with its calls inlined and its variables as constants or as state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewrite.dialects.tensorflow.signatures import CASES, IFS, VARIABLES, WHILES
from rewrite.dialects.tensorflow.values import skip_copies
from rewrite.errors import InputError
from rewrite.frontends.tensorflow.library import Reference
from rewrite.frontends.tensorflow.messages import Message
from rewrite.frontends.tensorflow.read import Reader, Use, attributes_of
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor

_MUTATING = ("Assign", "Apply", "SparseApply", "Scatter", "CountUpTo")  # for reference variables, not resources
_ASSIGNMENTS = {"AssignVariableOp": None, "AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}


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


class State(NamedTuple):
    """A variable that a signature both reads and changes."""

    before: Value  # a new input
    after: Value
    saved: Value  # the checkpoint's constant


class Freezer(Inliner):
    """A reader that also turns variables into constants. The constant replaces the variable's handle everywhere.

    Nodes are read in an order that respects their control edges, so a read gives what was last assigned.
    """

    def __init__(self, variable: Callable[[str], Tensor], *context: Any) -> None:
        super().__init__(*context)
        self.variable = variable
        self.frozen: dict[Value, bool] = {}  # each frozen variable, and whether it was a resource
        self._variables: dict[Value, Value] = {}  # the variable behind a handle that has passed a Switch or an Enter
        self._reads: dict[Node, Value] = {}  # with the variable that each reads
        self._assigned: dict[Value, Value] = {}  # what each changed variable holds by now
        self._untracked: dict[Value, str] = {}  # variables that change inside a condition or a loop, and where
        self._top_level_nodes = self.nodes

    def states(self, outputs: Sequence[Value]) -> list[State]:
        """Make an input of each changed variable whose value reaches the outputs. Changes to others are dropped."""
        states, pending, seen = [], list(outputs), set[Node]()
        while pending:
            node = pending.pop().producer
            if node is None or node in seen:
                continue
            seen.add(node)
            pending += [*filter(None, node.inputs), *(value for body in node.bodies.values() for value in body.outputs)]
            variable = self._reads.get(node)
            if variable in self._untracked:
                raise InputError(f"the variable {variable} cannot be frozen, as {self._untracked[variable]}")
            if variable in self._assigned and node.inputs[0] in self.frozen:
                before = Value(variable.name, variable.dtype, variable.shape)
                states.append(State(before, self._assigned.pop(variable), variable))
                pending.append(states[-1].after)
        inputs = {state.saved: state.before for state in states}
        for node in (part for top in self.nodes for part in (top, *top.inner_nodes())) if states else ():
            node.inputs[:] = [value and inputs.get(value, value) for value in node.inputs]
        return sorted(states, key=lambda state: state.saved.name or "")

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
            return self._read_variable("Identity", use, {"T": dtype})
        if op == "ResourceGatherNd":
            return self._read_variable("GatherNd", use, {"Tparams": dtype})
        if op in _ASSIGNMENTS and is_resource:
            return self._assign(first, use)
        if op == "ResourceGather":
            batch = message.attr["batch_dims"].i if "batch_dims" in message.attr else 0
            use.inputs.append(Value.of(np.array(batch, np.int32)))
            return self._read_variable("GatherV2", use, {"Tparams": dtype, "batch_dims": batch})
        if op in ("RefSwitch", "RefEnter") or (op in ("Switch", "Enter") and is_resource):
            outputs = self.make(op.removeprefix("Ref"), use, attributes_of(message) | {"T": dtype}).outputs
            self.frozen.update(dict.fromkeys(outputs, is_resource))
            self._variables.update(dict.fromkeys(outputs, self._variables.get(first, first)))
            return outputs
        outputs = super().node(use)
        if op in IFS + CASES + WHILES and self.nodes[-1].bodies:
            passed = use.inputs if op in WHILES else []
            return [old if old and old in self.frozen else new for old, new in zip(passed, outputs)] or outputs
        if is_resource or (op.startswith(_MUTATING) and use.inputs[0] is first):
            raise InputError(f"the variable {first} cannot be frozen, as {op} {use.name} may change it")
        return outputs

    def _read_variable(self, op: str, use: Use, attributes: dict[str, Any]) -> list[Value]:
        handle, *others = use.inputs
        assert handle
        variable = self._variables.get(handle, handle)
        if variable in self._assigned and handle is not variable:
            self._untracked[variable] = f"{use.name} reads it inside a condition or a loop after it has changed"
        node = self.make(op, use._replace(inputs=[self._assigned.get(handle, handle), *others]), attributes)
        self._reads[node] = variable
        return node.outputs

    def _assign(self, handle: Value, use: Use) -> list[Value]:
        """Remember a variable's new value. A NoOp takes the assignment's place in the order of effects."""
        _, value = use.inputs
        assert value
        if handle in self._variables or self.nodes is not self._top_level_nodes:
            where = f"{use.message.op} {use.name} changes it inside a condition or a loop"
            self._untracked[self._variables.get(handle, handle)] = where
        elif op := _ASSIGNMENTS[use.message.op]:
            update = use._replace(name=f"{use.name}/{op}", inputs=[handle, value])
            (self._assigned[handle],) = self._read_variable(op, update, {"T": handle.dtype})
        else:
            self._assigned[handle] = value
        return self.make("NoOp", use._replace(inputs=[], after=[]), {}).outputs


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
