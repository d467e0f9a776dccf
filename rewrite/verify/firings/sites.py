"""Where in the original model each firing happened."""

from collections.abc import Iterable
from typing import NamedTuple

from rewrite.graph.clone import counterparts
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.rewriting.edit import Edit


class Site(NamedTuple):
    """The values of the original model whose computation a firing changed."""

    values: frozenset[Value]
    is_hidden: bool = False  # the original may compute them without running what the firing changed

    @classmethod
    def joining(cls, sites: Iterable["Site"]) -> "Site":
        values, hidden = zip(*sites)
        return cls(frozenset().union(*values), any(hidden))


_UNKNOWN = Site(frozenset(), is_hidden=True)


class Sites:
    """Follows a model's rewriting. What a firing builds stands for the same original values as what it replaces."""

    def __init__(self, model: Model, original: Model) -> None:
        """`original` is a clone of the model that is about to be rewritten."""
        copies = counterparts(model, original) | dict(zip(model.graph.inputs, original.graph.inputs))
        self._of_value = {value: Site(frozenset([copy])) for value, copy in copies.items()}
        self.of_firing: dict[int, Site] = {}  # by index in the log, for each firing that replaced a result

    def record(self, index: int, edit: Edit) -> None:
        if edit.replaced:
            self._follow_replacements(index, edit)
        for node, update in edit.updated.items():  # such as an output that a target gives another type
            for old, new in zip(node.inputs, update.inputs):
                if old and new and new.producer in edit.built:
                    self._of_value[new] = self._of_value.get(old, _UNKNOWN)

    def _follow_replacements(self, index: int, edit: Edit) -> None:
        sites = {old: self._of_value.get(old, _UNKNOWN) for old in edit.replaced}
        site = self.of_firing[index] = Site.joining(sites.values())
        hidden = site._replace(is_hidden=True)  # a new body may never run
        for node in edit.built:
            self._of_value.update(dict.fromkeys(node.outputs, site))
            self._of_value.update((value, hidden) for inner in node.inner_nodes() for value in inner.outputs)
        built = set(edit.built)
        self._of_value.update((new, sites[old]) for old, new in edit.replaced.items() if new.producer in built)
