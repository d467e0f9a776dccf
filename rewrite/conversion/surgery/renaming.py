"""--rename: new names for a model's inputs, outputs and sizes."""

from collections import Counter
from collections.abc import Mapping

from rewrite.conversion.surgery.request import spelt
from rewrite.errors import InputError
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph import sizes
from rewrite.graph.nodes import Value
from rewrite.rewriting.editor import Editor
from rewrite.support import wildcards
from rewrite.support.text import unknown_name


def rename(editor: Editor, renames: Mapping[str, str]) -> None:
    """All names change at once, so two may be swapped. Each `*` in a new name is what one in the old name matched."""
    model, format = editor.model, editor.model.format
    values = {str(value.name): value for value in (*model.graph.inputs, *model.graph.outputs)}
    size_names = [name for value in model.graph.inputs for size in value.shape or () if (name := sizes.name_of(size))]
    known = dict.fromkeys([*values, *size_names, *(format.size_names() if isinstance(format, OnnxFormat) else ())])
    new_names: dict[str, str] = {}
    for old, new in renames.items():
        found = _matches(old, new, known)
        found = found or {str(value.name): new for value in spelt(old, model, values.values())}
        if not found:
            raise InputError(f"--rename: {unknown_name('input, output or size', old, known)}")
        new_names |= found

    of_sizes = {old: new for old, new in new_names.items() if old not in values or old in size_names}
    _rename_values(editor, {values[old]: new for old, new in new_names.items() if old in values})
    if of_sizes:
        rename_sizes(editor, of_sizes)


def _matches(old: str, new: str, names: Mapping[str, None]) -> dict[str, str]:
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
    if numbers := [new for new in names.values() if new.isdecimal()]:
        raise InputError(f"--rename cannot name a size {numbers[0]}; --size fixes one")
    inputs = [value for value in editor.model.graph.inputs if value.shape]
    old = dict.fromkeys(size for value in inputs for size in value.shape or ())
    new = {size: sizes.unknown(names[sizes.name_of(size)]) for size in old if sizes.name_of(size) in names}
    editor.set_input_shapes({value: tuple(new.get(size, size) for size in value.shape or ()) for value in inputs})
    if isinstance(format := editor.model.format, OnnxFormat):
        format.renamings = format.renamings.with_sizes(names)
