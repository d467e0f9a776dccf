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
from rewrite.support.text import some_of, suggestion

_Setting = TypeVar("_Setting")


@dataclass
class Surgery:
    """Each name may hold wildcards, and may be the one from before `renames` or the one from after."""

    renames: Mapping[str, str] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    input_values: Mapping[str, Any] = field(default_factory=dict)
    input_types: Mapping[str, str] = field(default_factory=dict)
    output_types: Mapping[str, str] = field(default_factory=dict)
    added_outputs: Sequence[str] = ()

    @property
    def needs_onnx(self) -> bool:
        return replace(self, sizes={}) != Surgery()

    def spelt_out(self, interface: Interface, model: Model) -> Interface:
        """The interface with the model's own names, and with the whole shape of each input that has a fixed size."""
        inputs, outputs = model.graph.inputs, model.graph.outputs
        starts = self.names(interface.inputs, model, inputs)
        ends = self.names([*interface.outputs, *self.added_outputs], model, outputs) if interface.outputs else []
        shapes = {
            name: shape
            for pattern, shape in interface.input_shapes.items()
            for name in self.matching(pattern, starts or _names_of(inputs)) or [pattern]
        }
        return replace(interface, inputs=starts, outputs=ends, input_shapes=self._with_sizes(shapes, inputs))

    def names(self, patterns: Sequence[str], model: Model, likely: Sequence[Value] = ()) -> list[str]:
        """The names that the patterns mean: those of the `likely` values, else those of any node's results.

        A pattern that means none is kept, since a format may have other spellings.
        """
        results = _names_of(value for node in model.graph.nodes for value in node.outputs) if patterns else {}
        found: list[str] = []
        for pattern in patterns:
            names = self.matching(pattern, _names_of(likely)) or self.matching(pattern, results) or [pattern]
            found += [name for name in names if name == pattern or name not in found]
        return found

    def matching(self, pattern: str, names: Collection[str]) -> list[str]:
        """Those of the names that a pattern means, as they are now or as they will be after the renaming."""
        undone = ((old, wildcards.captures(new, pattern)) for old, new in self.renames.items())
        for spelling in (pattern, *(wildcards.filled(old, texts) for old, texts in undone if texts is not None)):
            if spelling in names:
                return [spelling]
            if found := [name for name in names if wildcards.matches(spelling, name)]:
                return found
        return []

    def select(self, option: str, given: Mapping[str, _Setting], model: Model, kind: str) -> dict[Value, _Setting]:
        """The setting for each input or output that an option names. Of two settings, the later one holds."""
        values = {str(value.name): value for value in (model.graph.inputs if kind == "input" else model.graph.outputs)}
        selected = {}
        for pattern, setting in given.items():
            found = [values[name] for name in self.matching(pattern, values)] or spelt(pattern, model, values.values())
            if not found:
                raise unknown_name(option, pattern, kind, values)
            selected.update(dict.fromkeys(found, setting))
        return selected

    def _with_sizes(self, shapes: Mapping[str, Sequence[Any]], inputs: Sequence[Value]) -> dict[str, Sequence[Any]]:
        def name_of(size: Any) -> str:
            return size if isinstance(size, str) else sizes.name_of(size)

        every = {str(value.name): value.shape or () for value in inputs} | dict(shapes)
        known = dict.fromkeys(name for shape in every.values() for size in shape if (name := name_of(size)))
        fixed: dict[str, int] = {}
        for pattern, number in self.sizes.items():
            if not (found := self.matching(pattern, known)):
                raise unknown_name("--size", pattern, "input size", known)
            fixed.update(dict.fromkeys(found, number))
        return {
            name: [fixed.get(name_of(size), size) for size in shape]
            for name, shape in every.items()
            if name in shapes or any(name_of(size) in fixed for size in shape)
        }


def spelt(name: str, model: Model, among: Collection[Value]) -> list[Value]:
    """The value that the model's format finds under another spelling, such as TensorFlow's x:0."""
    with suppress(InputError):
        return [value for value in model.format.find(model, [name]) if value in among]
    return []


def unknown_name(option: str, pattern: str, kind: str, known: Collection[str]) -> InputError:
    hint = suggestion(pattern, known) or (f"; it has {some_of(list(known), 10)}" if known else "")
    return InputError(f"{option}: the model has no {kind} named {pattern!r}{hint}")


def _names_of(values: Iterable[Value]) -> dict[str, None]:
    return dict.fromkeys(value.name for value in values if value.name)
