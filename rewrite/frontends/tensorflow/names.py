"""Names the nodes to be written.

A tensor is known by its node's name, so the model's inputs and outputs get their names first.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from rewrite.errors import InputError
from rewrite.frontends.tensorflow.library import Reference
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Node, Value

Owner = Node | Value  # what becomes a NodeDef: a node, an input or a constant


def legal(name: str) -> str:
    """The name, changed where needed to one that TensorFlow accepts."""
    return re.sub(r"^(?![A-Za-z0-9.])", "n", re.sub(r"[^A-Za-z0-9_./>-]", "_", name))


class NodeNames:
    """Unique, legal node names for one graph or function."""

    def __init__(self) -> None:
        self.of: dict[Owner, str] = {}
        self.aliases: dict[str, dict[int, Value]] = {}  # Identity nodes to add: name, then slot, to value
        self.skipped: set[Node] = set()  # Identity nodes that an alias stands for
        self._taken = Names()

    def claim(self, preferred: str) -> str:
        return self._taken.claim(legal(preferred))

    def name_interface(self, model: Model) -> None:
        wanted: dict[str, dict[int, Value]] = defaultdict(dict)
        inputs, outputs = set(model.graph.inputs), set(model.graph.outputs)
        for value in dict.fromkeys([*model.graph.inputs, *model.graph.outputs, *model.kept.outputs]):
            name, slot = Reference.parse(value.name or "output")
            if legal(name) != name:
                model.note(f"{name} is named {legal(name)}, as TensorFlow allows few characters in a name.")
            if wanted[legal(name)].setdefault(slot, value) is not value:
                raise InputError(f"two of the model's inputs and outputs would be named {legal(name)}:{slot}")
        for name, values in wanted.items():
            self.claim(name)
            owner, *others = {value.producer or value for value in values.values()}
            fits = not others and all(slot_of(value) == slot for slot, value in values.items())
            # Only a node that nothing reads counts as an output when the file is loaded again.
            is_hidden = owner not in inputs and not outputs.isdisjoint(values.values()) and _is_read(owner, model)
            if fits and owner not in self.of and not is_hidden:
                self.of[owner] = name
            elif len({value in inputs for value in values.values()}) > 1:
                raise InputError(f"one output of {name} cannot be an input while another is an output")
            else:
                self.aliases[name] = {slot: self._skip_copy(value, model) for slot, value in values.items()}

    def _skip_copy(self, value: Value, model: Model) -> Value:
        """What an alias of this output reads. It takes the place of an Identity that nothing else needs."""
        copy = value.producer
        if copy is None or copy.op != "Identity" or copy.control_inputs or copy.opaque or _is_read(copy, model):
            return value
        if copy.reads()[0].producer is None:
            return value  # an alias of an input would be fed in its place
        self.skipped.add(copy)
        return copy.reads()[0]

    def name_all(self, owners: Iterable[Owner]) -> None:
        """Name the remaining nodes. Those from the file have priority over new ones."""
        for owner in sorted(owners, key=lambda owner: owner.source is None):
            if owner not in self.of:
                preferred = owner.label if isinstance(owner, Node) else owner.name or "constant"
                self.of[owner] = self.claim(Reference.parse(preferred).node)


def _is_read(owner: Owner, model: Model) -> bool:
    """Whether a node reads any of these results."""
    results = owner.outputs if isinstance(owner, Node) else [owner]
    return any(reader not in (model.graph.sink, model.kept.sink) for value in results for reader in value.readers)


def slot_of(value: Value) -> int:
    return value.producer.outputs.index(value) if value.producer else 0
