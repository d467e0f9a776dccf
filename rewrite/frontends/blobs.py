"""Conversion between SSA values and blobs, the named mutable buffers of Caffe and Caffe2."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from rewrite.errors import InputError
from rewrite.frontends import wire
from rewrite.frontends.base import FileFormat
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor, type_name
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support import files, limits
from rewrite.support.text import suggestion

Pieces = Sequence[bytes | wire.Payload]


class Workspace:
    """Tracks which value each blob holds while a net is read. A value's source is the name of its blob."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self._aliases: dict[str, list[str]] = {}  # for each blob, all the blobs that share its memory
        self._clobbered_by: dict[str, str] = {}  # for each invalidated blob, the node that overwrote its memory
        self._overwritten: list[Value] = []

    def read(self, name: str, reader: str) -> Value:
        if name not in self.values:
            raise InputError(f"{reader} reads the undefined blob {name}{suggestion(name, self.values)}")
        if name in self._clobbered_by:
            raise InputError(
                f"{reader} reads {name} after {self._clobbered_by[name]} has overwritten the memory that it shares;"
                " give that one an output of its own"
            )
        return self.values[name]

    def write(self, name: str, value: Value, writer: str | None, sharing: str | None = None) -> None:
        """Record that a blob now holds this value.

        `writer` is None if the data in memory does not change. `sharing` names a blob whose memory this one aliases.
        """
        if name in self.values:
            self._overwritten.append(self.values.pop(name))
        self.values[name] = value
        if sharing is not None:
            self._aliases[name] = self._aliases.setdefault(sharing, [sharing])
            self._aliases[name].append(name)
        elif writer and name in self._aliases:
            self._clobbered_by.update(dict.fromkeys(self._aliases[name], writer))
            self._aliases[name][:] = [name]
        self._clobbered_by.pop(name, None)

    def name_earlier_versions(self) -> None:
        """Name each overwritten value after its producer, since a blob's name refers to its final value."""
        names = Names(self.values)
        for value in self._overwritten:
            if value.producer:
                value.name = names.claim(value.producer.name or value.source)


class BlobFormat(FileFormat):
    """What the formats of Caffe and Caffe2 have in common."""

    _loaded_fingerprint: Hashable = None
    is_cut = False  # whether the user chose inputs or outputs, and so asked to drop all that those do not need

    def remember(self, model: Model) -> None:
        """Record the model as loaded, for `is_untouched` to compare with."""
        self._loaded_fingerprint = self.fingerprint(model)

    def is_untouched(self, model: Model) -> bool:
        """Whether the model is unchanged. If so, it is written back as read, including what the graph omits."""
        return self._loaded_fingerprint == self.fingerprint(model)

    def fingerprint(self, model: Model) -> Hashable:
        inputs, outputs = (tuple(map(str, values)) for values in (model.graph.inputs, model.graph.outputs))
        return frozenset(id(node.source) for node in model.graph.nodes), inputs, outputs

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        """Apply the user's choice of inputs and outputs.

        If a net overwrites its input blob, the name means the first value as an input and the last value otherwise.
        """
        model, graph = editor.model, editor.model.graph
        self.is_cut |= bool(interface.inputs or interface.outputs)
        if interface.outputs:
            chosen = [value for value in graph.inputs if value.name in (*interface.inputs, *interface.input_shapes)]
            Interface(outputs=interface.outputs).apply(editor)
            editor.set_inputs(list(dict.fromkeys([*graph.inputs, *chosen])))
        inputs = {value.name for value in graph.inputs}
        hidden = {value: value.name for value in model.values() if value.producer and value.name in inputs}
        editor.rename(dict.fromkeys(hidden))
        try:
            replace(interface, outputs=()).apply(editor)
        finally:
            editor.rename(hidden)


def save_with_weights(model: Model, path: Path, net: Pieces, suffix: str, weights: Pieces | None) -> None:
    """Write a net and, if it has weights, those beside it with this suffix. A failure changes neither file."""
    beside = [] if weights is None else [path.with_suffix(suffix)]
    with files.replacing(*beside, path) as streams:
        wire.write(weights or [], streams[0])
        wire.write(net, streams[-1])
    for file in beside:
        model.note(f"The weights are in {file.name}.")


def choose_names(
    model: Model,
    values: Sequence[Value],
    overwritten: Callable[[Value], Value | None],
    shares_memory: Callable[[Node], bool],
    fixed: Collection[Value],
    reserved: Iterable[str | None] = (),
) -> dict[Value, str]:
    """Assign a blob name to each of the values, which are given in running order.

    Values in `fixed` keep their names; if two clash, the earlier wins. `overwritten` gives the operand whose blob a
    value could reuse by being computed in place. The blob is reused only if the two shared one before or the operand is
    new, and nothing else needs its contents.
    """

    def can_overwrite(value: Value) -> bool:
        while len(value.readers) == 1 and len(list(value.uses())) == 1:
            producer = value.producer
            if producer is None or not shares_memory(producer):
                return True
            if len(producer.outputs) > 1:
                return False
            value = producer.reads()[0]
            if value.tensor:
                return False
        return False

    preferred: dict[Value, Any] = {
        value: value.source if isinstance(value.source, str) and value not in fixed else value.name or "blob"
        for value in values
    }
    last: dict[Value, Value] = {}  # for each value, the last one that is stored in the same blob
    for value in reversed(values):
        last.setdefault(value, value)
        if value.producer and (before := overwritten(value)) and before not in last and can_overwrite(before):
            if before.producer and before.source is None:
                preferred[before] = preferred[value]
            if preferred[before] == preferred[value]:
                last[before] = last[value]

    names, chosen = Names(), dict[Value, str]()
    for value in fixed:
        if last[value] not in chosen:
            chosen[last[value]] = names.claim(preferred[value])
    names.taken.update(reserved, (value.name for value in model.graph.outputs))
    for value in reversed(values):
        if last[value] not in chosen:
            chosen[last[value]] = names.claim(preferred[value])
    return {value: chosen[last[value]] for value in values}


def filled(pattern: np.ndarray, shape: tuple[int, ...], what: str) -> Tensor:
    """A lazy tensor that broadcasts `pattern` to `shape`. It takes no memory until it is written."""
    if len(shape) > limits.RANK or min(shape, default=0) < 0:
        raise InputError(f"{what} has the impossible shape {list(shape[: limits.RANK])}")
    if prod(filter(None, shape)) * pattern.itemsize > limits.EXPANDED_BYTES:
        raise InputError(f"{what} would fill more than {limits.EXPANDED_BYTES // limits.MB} MB, which is the limit")
    return Tensor(type_name(pattern.dtype), shape, recipe=lambda: np.broadcast_to(pattern, shape))
