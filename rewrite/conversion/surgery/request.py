"""What the user asked to change, and which of a model's names each option means."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from rewrite.errors import InputError
from rewrite.graph import sizes
from rewrite.graph.model import Model
from rewrite.graph.nodes import Value
from rewrite.rewriting.interface import Interface
from rewrite.support import wildcards
from rewrite.support.text import unknown_name

_Setting = TypeVar("_Setting")


@dataclass
class Surgery:
    """Each name may hold wildcards, and may be the one from before `renames` or the one from after."""

    renames: Mapping[str, str] = field(default_factory=dict)
    input_values: Mapping[str, Any] = field(default_factory=dict)
    input_types: Mapping[str, str] = field(default_factory=dict)
    output_types: Mapping[str, str] = field(default_factory=dict)
    added_outputs: list[str] = field(default_factory=list)

    def spelt_out(self, interface: Interface, model: Model) -> Interface:
        """The interface with the model's own names. Its shapes and sizes keep their wildcards until it has been cut."""
        inputs, outputs = model.graph.inputs, model.graph.outputs
        starts = self.names(interface.inputs, model, inputs)
        ends = self.names(interface.outputs, model, outputs)
        if ends:  # the cut must leave what is to be added
            ends += [name for name in dict.fromkeys(self.names(self.added_outputs, model)) if name not in ends]
        size_names = {sizes.name_of(size) for value in inputs for size in value.shape or ()}
        size_names.update(size for shape in interface.input_shapes.values() for size in shape if isinstance(size, str))
        input_names = starts or _names_of(inputs)
        return replace(
            interface,
            inputs=starts,
            outputs=ends,
            input_shapes={self._as_now(name, input_names): shape for name, shape in interface.input_shapes.items()},
            sizes={self._as_now(name, size_names): number for name, number in interface.sizes.items()},
        )

    def names(self, patterns: Sequence[str], model: Model, likely: Sequence[Value] = ()) -> list[str]:
        """The names that the patterns mean: of the `likely` values, else of the results that are read, else of any.

        A pattern that means none is kept, since a format may have other spellings.
        """
        results = [value for node in model.graph.nodes for value in node.outputs] if patterns else []
        read = (value for value in results if any(slot >= 0 for _, slot in value.uses()))
        choices = [_names_of(likely), _names_of(read), _names_of(results)]
        found: list[str] = []
        for pattern in patterns:
            names = self._matching(pattern, choices) or [pattern]
            earlier = set(found)
            found += [name for name in names if name == pattern or name not in earlier]
        return found

    def select(self, option: str, given: Mapping[str, _Setting], model: Model, kind: str) -> dict[Value, _Setting]:
        """The setting for each input or output that an option names. Of two settings, the later one holds.

        Inputs with a default are mostly weights, so a wildcard means them only if it matches no other.
        """
        values = {str(value.name): value for value in (model.graph.inputs if kind == "input" else model.graph.outputs)}
        required = [name for name, value in values.items() if value not in model.defaults]
        selected = {}
        for pattern, setting in given.items():
            found = [values[name] for name in self._matching(pattern, (required, values))]
            found = found or spelt(pattern, model, values.values())
            if not found:
                raise InputError(f"{option}: {unknown_name(kind, pattern, values)}")
            selected.update(dict.fromkeys(found, setting))
        return selected

    def _matching(self, pattern: str, choices: Iterable[Collection[str]]) -> list[str]:
        """The names that match, in the first of the choices that has any."""
        return next(filter(None, (wildcards.matching(self._as_now(pattern, names), names) for names in choices)), [])

    def _as_now(self, pattern: str, names: Collection[str]) -> str:
        """If a pattern means some of the names only once they are renamed, one that means them now."""
        undone = ((old, wildcards.captures(new, pattern)) for old, new in self.renames.items())
        spellings = [pattern, *(wildcards.filled(old, texts) for old, texts in undone if texts is not None)]
        return next((spelling for spelling in spellings if wildcards.matching(spelling, names)), pattern)


def spelt(name: str, model: Model, among: Collection[Value]) -> list[Value]:
    """The value that the model's format finds under another spelling, such as TensorFlow's x:0."""
    with suppress(InputError):
        return [value for value in model.format.find(model, [name]) if value in among]
    return []


def _names_of(values: Iterable[Value]) -> dict[str, None]:
    return dict.fromkeys(value.name for value in values if value.name)
