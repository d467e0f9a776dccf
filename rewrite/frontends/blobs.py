"""Between values and blobs, the named buffers that Caffe and Caffe2 write over and over."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from rewrite.errors import InputError
from rewrite.frontends.base import FileFormat
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import Tensor, type_name
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.support import limits
from rewrite.support.text import suggestion


class Workspace:
    """What each blob holds as a net runs. A value's source is the name of its blob."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self._memory: dict[str, list[str]] = {}  # with the blobs that share it
        self._spoiled: dict[str, str] = {}  # by the writer of that memory
        self._earlier: list[Value] = []

    def read(self, name: str, reader: str) -> Value:
        if name not in self.values:
            raise InputError(f"{reader} reads the undefined blob {name}{suggestion(name, self.values)}")
        if name in self._spoiled:
            raise InputError(
                f"{reader} reads {name} after {self._spoiled[name]} has overwritten the memory that it shares;"
                " give that one an output of its own"
            )
        return self.values[name]

    def write(self, name: str, value: Value, writer: str | None, sharing: str | None = None) -> None:
        """`writer` is None if the numbers in memory stay as they are."""
        if name in self.values:
            self._earlier.append(self.values.pop(name))
        self.values[name] = value
        if sharing is not None:
            self._memory[name] = self._memory.setdefault(sharing, [sharing])
            self._memory[name].append(name)
        elif writer and name in self._memory:
            self._spoiled.update(dict.fromkeys(self._memory[name], writer))
            self._memory[name][:] = [name]
        self._spoiled.pop(name, None)

    def name_earlier_versions(self) -> None:
        """A blob's name means what it holds in the end. An earlier value is named after the node that made it."""
        names = Names(self.values)
        for value in self._earlier:
            if value.producer:
                value.name = names.claim(value.producer.name or value.source)


class BlobFormat(FileFormat):
    _as_loaded: Hashable = None

    def remember(self, model: Model) -> None:
        self._as_loaded = self.fingerprint(model)

    def is_untouched(self, model: Model) -> bool:
        """If so, it is written back as it was read, with all that its graph leaves out."""
        return self._as_loaded == self.fingerprint(model)

    def fingerprint(self, model: Model) -> Hashable:
        inputs, outputs = (tuple(map(str, values)) for values in (model.graph.inputs, model.graph.outputs))
        return frozenset(id(node.source) for node in model.graph.nodes), inputs, outputs

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        """Where a net overwrites its input, the name means the first value as an input, and otherwise the last."""
        model, graph = editor.model, editor.model.graph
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


def choose_names(
    model: Model,
    values: Sequence[Value],
    overwritten: Callable[[Value], Value | None],
    shares_memory: Callable[[Node], bool],
    fixed: Collection[Value],
    reserved: Iterable[str | None] = (),
) -> dict[Value, str]:
    """A blob for each value, given in running order. The `fixed` keep their names, the earlier where two clash.

    `overwritten` gives the operand in whose blob a value could be computed. That happens only if the two had
    one blob before, or the operand is new, and if nothing else needs what the blob holds.
    """

    def is_spare(value: Value) -> bool:
        while len(value.readers) == 1 and len(list(value.uses())) == 1:
            if value.producer is None or not shares_memory(value.producer):
                return True
            if len(value.producer.outputs) > 1 or (value := value.producer.reads()[0]).tensor:
                break
        return False

    wishes: dict[Value, Any] = {
        value: value.source if isinstance(value.source, str) and value not in fixed else value.name or "blob"
        for value in values
    }
    last: dict[Value, Value] = {}  # the final value of the same blob
    for value in reversed(values):
        last.setdefault(value, value)
        if value.producer and (before := overwritten(value)) and before not in last and is_spare(before):
            if before.producer and before.source is None:
                wishes[before] = wishes[value]
            if wishes[before] == wishes[value]:
                last[before] = last[value]

    names, chosen = Names(), dict[Value, str]()
    for value in fixed:
        if last[value] not in chosen:
            chosen[last[value]] = names.claim(wishes[value])
    names.taken.update(reserved, (value.name for value in model.graph.outputs))
    for value in reversed(values):
        if last[value] not in chosen:
            chosen[last[value]] = names.claim(wishes[value])
    return {value: chosen[last[value]] for value in values}


def filled(pattern: np.ndarray, shape: tuple[int, ...], what: str) -> Tensor:
    """A tensor that repeats a few numbers, and takes no room until it is written."""
    if len(shape) > limits.RANK or min(shape, default=0) < 0:
        raise InputError(f"{what} has the impossible shape {list(shape[: limits.RANK])}")
    if prod(filter(None, shape)) * pattern.itemsize > limits.EXPANDED_BYTES:
        raise InputError(f"{what} would fill more than {limits.EXPANDED_BYTES // limits.MB} MB, which is the limit")
    return Tensor(type_name(pattern.dtype), shape, recipe=lambda: np.broadcast_to(pattern, shape))
