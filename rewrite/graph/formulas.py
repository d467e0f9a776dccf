"""Arithmetic on tensors that are too large to hold: it is put off, and then done a few rows at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import repeat

import numpy as np

from rewrite.graph.tensor import Tensor, formula, numpy_type, type_name

LARGE = 1 << 18  # elements


def mapped(function: Callable[..., np.ndarray], operands: Sequence[Tensor]) -> Tensor:
    """A function of the operands' elements, which broadcast."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    dtype = function(*(np.empty(0, numpy_type(operand.dtype)) for operand in operands)).dtype

    def rows_of(operand: Tensor, count: int) -> Iterator[np.ndarray]:
        has_the_rows = len(operand.shape) == len(shape) and operand.shape[0] == shape[0]
        return operand.pieces(count) if has_the_rows else repeat(operand.array())

    def stream(count: int) -> Iterator[np.ndarray]:
        return map(function, *(rows_of(operand, count) for operand in operands))

    return formula(type_name(dtype), shape, operands, stream)


def by_rows(function: Callable[[np.ndarray], np.ndarray], source: Tensor, dtype: str, shape: tuple[int, ...]) -> Tensor:
    """A function that makes each row of its result from that row of the source."""
    return formula(dtype, shape, [source], lambda count: map(function, source.pieces(count)))


def padded(source: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    """The source with zeros before and after each axis."""
    shape = tuple(map(sum, zip(source.shape, before, after, strict=True)))

    def stream(count: int) -> Iterator[np.ndarray]:
        yield np.zeros((before[0], *shape[1:]), numpy_type(source.dtype))
        yield from (np.pad(piece, [(0, 0), *zip(before[1:], after[1:])]) for piece in source.pieces(count))
        yield np.zeros((after[0], *shape[1:]), numpy_type(source.dtype))

    return formula(source.dtype, shape, [source], stream)


def cropped(source: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The part of the source that starts at its first element."""

    def stream(count: int) -> Iterator[np.ndarray]:
        missing = shape[0]
        for piece in source.pieces():
            yield piece[tuple(map(slice, (missing, *shape[1:])))]
            if (missing := missing - len(piece)) <= 0:
                return

    return formula(source.dtype, shape, [source], stream)


def reduced(function: Callable[[np.ndarray], np.ndarray], source: Tensor, axes: Collection[int]) -> np.ndarray:
    """The result of a function that reduces these axes to size 1. Over the first axis, it must be associative."""
    results = map(function, source.pieces())
    if 0 not in axes:
        return np.concatenate(list(results))
    total = next(results)
    for result in results:
        total = function(np.concatenate([total, result]))
    return total
