"""--rename: new names for a model's inputs, outputs and sizes."""

from collections import Counter
from collections.abc import Collection, Mapping

from rewrite.conversion.surgery.request import spelt
from rewrite.errors import InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph import sizes
from rewrite.graph.nodes import Value
from rewrite.rewriting.editor import Editor
from rewrite.support import wildcards
from rewrite.support.text import unknown_name


def rename(editor: Editor, renames: Mapping[str, str]) -> None:
    """All names change at once, so two may be swapped. A wildcard means sizes only if it matches no value."""
    model, format = editor.model, editor.model.format
    values = {str(value.name): value for value in (*model.graph.inputs, *model.graph.outputs)}
    inferred = [name for value in model.graph.inputs for size in value.shape or () if (name := sizes.name_of(size))]
    size_names = format.size_names(model) if isinstance(format, OnnxFormat) else inferred
    of_values: dict[Value, str] = {}
    of_sizes: dict[str, str] = {}
    for old, new in renames.items():
        found = {values[name]: new_name for name, new_name in _matches(old, new, values).items()}
        found_sizes = {} if found and "*" in old else _matches(old, new, size_names)
        if not (found or found_sizes):
            found = dict.fromkeys(spelt(old, model, values.values()), new)
        if not (found or found_sizes):
            raise InputError(f"--rename: {unknown_name('input, output or size', old, [*values, *size_names])}")
        of_values |= found
        of_sizes |= found_sizes

    _rename_values(editor, of_values)
    if of_sizes:
        rename_sizes(editor, of_sizes)


def _matches(old: str, new: str, names: Collection[str]) -> dict[str, str]:
    """The new name for each that matches. Each `*` in it is what one in the old name matched."""
    if new.count("*") > old.count("*"):
        raise InputError(f"--rename: {new!r} has more wildcards than {old!r}")
    found = {name: wildcards.captures(old, name) for name in wildcards.matching(old, names)}
    return {name: wildcards.filled(new, texts or []) for name, texts in found.items()}


def _rename_values(editor: Editor, names: Mapping[Value, str]) -> None:
    """An inner value that has one of the new names gives it up."""
    model = editor.model
    public = dict.fromkeys([*model.graph.inputs, *model.graph.outputs, *model.kept.outputs])
    for name, count in Counter(names.get(value, value.name) for value in public).items():
        if (count > 1 or not name) and name in names.values():
            raise InputError(f"--rename would give {name!r} to two values" if name else "--rename gives an empty name")
    taken = set(names.values())
    in_the_way = [value for value in model.values() if value.name in taken and value not in public]
    if isinstance(model.format, OnnxFormat):
        model.format.renamings = model.format.renamings.with_values({str(v.name): new for v, new in names.items()})
    editor.rename(names)
    editor.rename({value: editor.unused_name(str(value.name)) for value in in_the_way})


def rename_sizes(editor: Editor, names: Mapping[str, str]) -> None:
    if "" in names.values():
        raise InputError("--rename gives an empty name")
    if numbers := [new for new in names.values() if new.isdecimal()]:
        raise InputError(f"--rename cannot name a size {numbers[0]}; --size fixes one")
    inputs = [value for value in editor.model.graph.inputs if value.shape]
    old = dict.fromkeys(size for value in inputs for size in value.shape or ())
    new = {size: sizes.unknown(names[sizes.name_of(size)]) for size in old if sizes.name_of(size) in names}
    editor.set_input_shapes({value: tuple(new.get(size, size) for size in value.shape or ()) for value in inputs})
    if isinstance(format := editor.model.format, OnnxFormat):
        format.resize(names)
