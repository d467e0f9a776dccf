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
        self._taken = Names()

    def claim(self, preferred: str) -> str:
        return self._taken.claim(legal(preferred))

    def name_interface(self, model: Model) -> None:
        wanted: dict[str, dict[int, Value]] = defaultdict(dict)
        inputs = set(model.graph.inputs)
        for value in dict.fromkeys([*model.graph.inputs, *model.graph.outputs, *model.kept.outputs]):
            name, slot = Reference.parse(value.name or "output")
            if legal(name) != name:
                model.note(f"{name} is named {legal(name)}, as TensorFlow allows few characters in a name.")
            if wanted[legal(name)].setdefault(slot, value) is not value:
                raise InputError(f"two of the model's inputs and outputs would be named {legal(name)}:{slot}")
        for name, values in wanted.items():
            self.claim(name)
            owner, *others = {value.producer or value for value in values.values()}
            if not others and owner not in self.of and all(slot_of(value) == slot for slot, value in values.items()):
                self.of[owner] = name
            elif len({value in inputs for value in values.values()}) > 1:
                raise InputError(f"one output of {name} cannot be an input while another is an output")
            else:
                self.aliases[name] = values

    def name_all(self, owners: Iterable[Owner]) -> None:
        """Name the remaining nodes. Those from the file have priority over new ones."""
        for owner in sorted(owners, key=lambda owner: owner.source is None):
            if owner not in self.of:
                preferred = owner.label if isinstance(owner, Node) else owner.name or "constant"
                self.of[owner] = self.claim(Reference.parse(preferred).node)


def slot_of(value: Value) -> int:
    return value.producer.outputs.index(value) if value.producer else 0
