from bisect import bisect_left

from rewrite.engine import Step
from rewrite.graph import sizes
from rewrite.graph.sizes import Atom, Dim
from rewrite.ops.dialect import forget_types

_ROUNDS = 6
_SEARCHED = range(1 << 16)


class Bounds(Step):
    """Learns how large the inputs must be for the model to run at all, which decides much of its size arithmetic."""

    name = "bounds"

    def start(self) -> None:
        graph = self.model.graph
        for _ in range(_ROUNDS):
            self.engine.infer()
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
            for value, shape in shapes.items():
                value.shape = shape
            forget_types(graph.walk())
            self.engine.revisit_all()


def _least_unknown(size: Dim) -> tuple[Atom, int] | None:
    """If the size rests on one unknown, which could make it less than 1: the least that does not."""
    atom = sizes.rises_with(size) if sizes.bounds(size)[0] < 1 else None
    if atom is None:
        return None
    low = bisect_left(_SEARCHED, True, key=lambda number: sizes.substitute(size, lambda _: number) > 0)
    return (atom, low) if atom.low < low < len(_SEARCHED) else None
