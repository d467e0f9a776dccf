"""Turns symbolic sizes into nodes that compute them at run time from the shapes of the matched values."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from rewrite.dialects.base import SizeOperators
from rewrite.errors import SizeNeeded
from rewrite.graph.nodes import Value
from rewrite.graph.sizes import Atom, Dim, Size, atom_of, bounds


def has_sizes(operand: Any) -> bool:
    return isinstance(operand, Size) or (isinstance(operand, tuple) and Size in map(type, operand))


def materialize(
    wanted: Size | tuple, sources: Sequence[Value], ops: SizeOperators, build: Callable[..., Value], scalar: bool = True
) -> Any:
    """Build the nodes that compute a size, or a list of sizes, from the shapes of `sources`.

    `build(op, *operands, **attributes)` makes a node.
    """

    def size(dim: Dim) -> Any:
        if not isinstance(dim, Size):
            return dim if scalar else (dim,)
        for value in sources:
            if dim in (value.shape or ()):
                return build(ops.pick, build(ops.shape, value), size((value.shape or ()).index(dim)))
        if linear := _linear_in(dim, sources):
            source, factor, offset = linear
            scaled = size(source) if factor == 1 else combine("*", [size(source), size(factor)])
            return combine("+", [scaled, size(offset)]) if offset else scaled
        if atom := atom_of(dim):
            return function(atom)
        terms = []
        for atoms, coefficient in dim.terms.items():
            factors = [size(Size.of(part)) for part in atoms]
            if coefficient != 1 or not atoms:
                factors.append(size(coefficient))
            terms.append(factors)
        return combine("+", [combine("*", factors) for factors in terms])

    def function(atom: Atom) -> Any:
        # Division operators truncate while sizes round down, so the two differ on negative numbers.
        if atom.kind not in ops.arithmetic or (
            atom.kind == "//" and min(bounds(part)[0] for part in atom.arguments) < 0
        ):
            raise SizeNeeded(f"the size {atom} cannot be read off a value that the pattern reads")
        return combine(atom.kind, list(map(size, atom.arguments)))

    def combine(kind: str, parts: list[Any]) -> Any:
        return reduce(lambda a, b: build(ops.arithmetic[kind], a, b), parts)

    if isinstance(wanted, tuple):
        return build(ops.join, *(materialize(dim, sources, ops, build, scalar=False) for dim in wanted), axis=0)
    return size(wanted)


def _linear_in(wanted: Size, sources: Sequence[Value]) -> tuple[Size, int, int] | None:
    """Find a source's size s with `wanted == factor * s + offset`, and return s, the factor and the offset."""
    for size in (size for value in sources for size in value.shape or () if isinstance(size, Size)):
        monomial, coefficient = next(term for term in size.terms.items() if term[0])
        factor = wanted.terms.get(monomial, 0) // coefficient
        if isinstance(offset := wanted - size * factor, int):
            return size, factor, offset
    return None
