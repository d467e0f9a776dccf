"""Converts a graph to a predict net and its init net."""

from collections.abc import Mapping
from typing import Any

from rewrite.dialects.caffe2.operators import OPERATORS
from rewrite.errors import InputError
from rewrite.frontends.blobs import choose_names
from rewrite.frontends.caffe2.arguments import write_arguments
from rewrite.frontends.caffe2.fills import fill_for
from rewrite.frontends.caffe2.nets import Nets, emptied
from rewrite.frontends.caffe2.read import Unused
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import running_order


class Writer:
    """Builds both nets. It inserts a Copy wherever a value is needed in a particular blob and is in another."""

    def __init__(
        self,
        model: Model,
        predict: Any,
        init: Any,
        placeholders: Mapping[str | None, Value],
        nets: Nets,
        unused: Unused,
    ) -> None:
        self.predict, self.init = emptied(predict), emptied(init)
        self.init.name = init.name or "init"  # without a name, an init net with no fills would be an empty file
        self._device = next((op.device_option for op in predict.op if op.HasField("device_option")), None)
        self._engines = {op.type: op.engine for op in predict.op}
        graph, nodes = model.graph, running_order(model.graph)
        reads = dict.fromkeys(value for node in (*nodes, graph.sink) for value in node.reads())
        constants = [value for value in reads if value.tensor]
        values = [*graph.inputs, *constants, *(value for node in nodes for value in node.outputs)]
        input_names = {value.name for value in graph.inputs}
        named = [value for value in (*graph.outputs, *model.kept.outputs) if value.name not in input_names]
        fixed = dict.fromkeys([*graph.inputs, *(value for value in named if value.producer or value in reads)])
        reserved = [*unused.inputs, *(op.output[0] for op in (*unused.init_fills, *unused.predict_fills))]
        self._names = choose_names(model, values, _overwritten, lambda node: node.op == "Alias", fixed, reserved)
        self._holds = {self._names[value]: value for value in (*graph.inputs, *constants)}

        self.init.op.extend(fill.source for name, fill in placeholders.items() if name in input_names)
        for value in constants:
            self._constant(value, nets)
        initialized = dict.fromkeys(constants)
        for node in nodes:
            early = node.source and node.source.initializes and all(value in initialized for value in node.reads())
            self._node(node, self.init if early else self.predict)
            initialized.update(dict.fromkeys(node.outputs if early else ()))
        for value in graph.outputs:
            self._ensure(value, str(value), self.predict)
        self.init.op.extend(op for op in unused.init_fills if op.output[0] not in input_names)
        self.predict.op.extend(unused.predict_fills)
        self.predict.external_output.extend(map(str, graph.outputs))

        # Predictors feed the first external inputs, so new inputs go first and new weights last.
        places = dict.fromkeys(input_names, -1) | {name: place for place, name in enumerate(predict.external_input)}
        external = dict.fromkeys([*(self._names[value] for value in (*graph.inputs, *initialized)), *unused.inputs])
        self.predict.external_input.extend(sorted(external, key=lambda name: places.get(name, len(places))))
        if init.external_output:
            self.init.external_output.extend(dict.fromkeys(name for op in self.init.op for name in op.output))

    def _constant(self, value: Value, nets: Nets) -> None:
        assert value.tensor
        if hasattr(value.source, "output"):
            self.init.op.append(value.source)
            self.init.op[-1].output[0] = self._names[value]
        else:
            self.init.op.append(fill_for(value.tensor, self._names[value], nets))
            self._place(self.init.op[-1])

    def _node(self, node: Node, net: Any) -> None:
        source, operands = node.source, node.reads()
        reads, writes = (source.named_reads, source.named_writes) if source else ([], [])
        stated_reads, stated_writes = len(operands) - len(reads), len(node.outputs) - len(writes)
        for value, name in zip(operands[stated_reads:], reads):
            self._ensure(value, name, net)
        self._names.update(zip(node.outputs[stated_writes:], writes))
        inputs = [self._blob_of(value) for value in operands[:stated_reads]]
        outputs = [self._names[value] for value in node.outputs[:stated_writes]]
        if source and node.op not in OPERATORS:  # an unknown operator may have to work in place
            for name, blob in zip(source.op.output, outputs):
                if name in source.op.input:
                    slot = list(source.op.input).index(name)
                    self._ensure(operands[slot], blob, net)
                    inputs[slot] = blob
        op = net.op.add()
        if source:
            op.CopyFrom(source.op)
        else:
            op.type = node.op
            write_arguments(node, op)
            self._place(op)
            if engine := self._engines.get(node.op):
                op.engine = engine
        op.input[:], op.output[:] = inputs, outputs
        self._holds.update((self._names[value], value) for value in node.outputs)

    def _blob_of(self, value: Value) -> str:
        name = self._names[value]
        if self._holds.get(name) is not value:
            raise InputError(f"the net cannot be written: the blob {name} is needed by name for two values at once")
        return name

    def _ensure(self, value: Value, name: str, net: Any) -> None:
        if self._holds.get(name) is not value:
            self._place(net.op.add(type="Copy", input=[self._blob_of(value)], output=[name]))
            self._holds[name] = value

    def _place(self, op: Any) -> None:
        """Put a new operator on the device that the net's original operators use."""
        if self._device is not None:
            op.device_option.CopyFrom(self._device)


def _overwritten(value: Value) -> Value | None:
    """The operand that this value may overwrite by being computed in place, if any.

    Many operators refuse to work in place, so only those that did in the original net do so again.
    """
    node = value.producer
    assert node
    if node.source is None:
        return None
    op, slot = node.source.op, node.outputs.index(value)
    name = [*op.output, *node.source.named_writes][slot]
    names = [*op.input, *node.source.named_reads]
    operand = node.inputs[names.index(name)] if name in names else None
    return operand if operand and not operand.tensor else None
