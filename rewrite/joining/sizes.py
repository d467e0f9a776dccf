"""Making two models agree on the sizes of the values that connect them."""

from collections.abc import Collection, Iterator

from rewrite.conversion.surgery.renaming import rename_sizes
from rewrite.errors import InputError
from rewrite.frontends.onnx.declarations import declared_size
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.model import Model
from rewrite.graph.names import Names
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Dim, atom_of, name_of
from rewrite.joining.connections import Connections
from rewrite.rewriting.editor import Editor


def meet_fixed_sizes(editor: Editor, connections: Connections) -> None:
    """Fix each of the first model's sizes that the second has fixed, since its constants may count on that."""
    model = editor.model
    while unmet := list(_unmet(connections, open_sizes := _open_sizes(model))):
        fixed = {size: number for _, size, number in unmet if size in open_sizes}
        if not fixed:
            value, _, number = unmet[0]
            raise InputError(
                f"the second model's {value} has a size of {number}, which the first model may not give;"
                " fix or free that size with `rewrite apply --input-shape`"
            )
        shapes = {value: value.shape and tuple(fixed.get(n, n) for n in value.shape) for value in model.graph.inputs}
        editor.set_input_shapes(shapes)
        editor.infer_types()
        _format(model).resize({name_of(size): number for size, number in fixed.items() if name_of(size)})
        listed = ", ".join(dict.fromkeys(f"{size} = {number}" for size, number in fixed.items()))
        model.note(f"The second model has fixed sizes, so the first now has {listed}.")


def align_size_names(first: Model, second: Editor, connections: Connections) -> None:
    """Rename the second model's sizes. One that is connected takes the first model's name, and no other may."""
    names = Names(_format(first).size_names(first))
    connected = {
        name_of(size): name_of(given)
        for value, source in connections.items()
        for size, given in zip(value.shape or (), source.shape or ())
    }
    own = _format(second.model).size_names(second.model)
    rename_sizes(second, {name: connected.get(name) or names.claim(name) for name in own})


def _format(model: Model) -> OnnxFormat:
    assert isinstance(model.format, OnnxFormat)
    return model.format


def _open_sizes(model: Model) -> dict[Dim, None]:
    return dict.fromkeys(size for value in model.graph.inputs for size in value.shape or () if atom_of(size))


def _unmet(connections: Connections, open_sizes: Collection[Dim]) -> Iterator[tuple[Value, Dim | None, int]]:
    """Each input with a fixed size that its source may not have, with both sizes.

    The file's declaration counts only where inference has nothing to say.
    """
    for value, source in connections.items():
        for axis, number in enumerate(value.shape or ()):
            size = None if source.shape is None else source.shape[axis]
            is_unknown = size is None or (size not in open_sizes and (atom := atom_of(size)) and not atom.arguments)
            if isinstance(number, int) and number != (declared_size(source, axis) if is_unknown else size):
                yield value, size, number
