"""Inferring lower bounds for the sizes of inputs."""

from bisect import bisect_left

from rewrite.graph import sizes
from rewrite.graph.sizes import Atom, Dim
from rewrite.rewriting.rewriter import Pass

_ROUNDS = 6
_SEARCHED = range(1 << 16)


class Bounds(Pass):
    """Learns how large the inputs must be for the model to run at all, which decides much of its size arithmetic."""

    name = "bounds"

    def start(self) -> None:
        graph = self.model.graph
        for _ in range(_ROUNDS):
            self.editor.infer_types()
            least: dict[Atom, int] = {}
            for size in {size for node in graph.nodes for size in self.dialect.positive_sizes(node)}:
                if found := _least_unknown(size):
                    least[found[0]] = max(found[1], least.get(found[0], 0))
            raised = {atom: sizes.unknown(atom.name, low) for atom, low in least.items()}
            shapes = {
                value: tuple(raised.get(sizes.atom_of(size), size) for size in value.shape)  # type: ignore[arg-type]
                for value in graph.inputs
                if value.shape
            }
            if all(value.shape == shape for value, shape in shapes.items()):
                return
            self.editor.set_input_shapes(shapes)
            self.changes_types = True


def _least_unknown(size: Dim) -> tuple[Atom, int] | None:
    """For a size that grows with one unknown: that unknown, and its least value at which the size is positive."""
    atom = sizes.rises_with(size) if sizes.bounds(size)[0] < 1 else None
    if atom is None:
        return None
    low = bisect_left(_SEARCHED, True, key=lambda number: sizes.substitute(size, lambda _: number) > 0)
    return (atom, low) if atom.low < low < len(_SEARCHED) else None
