"""Measuring and converting weights a band of rows at a time, so that none is ever in memory as a whole."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from rewrite.graph.storage import CHUNK
from rewrite.graph.tensor import Tensor, bytes_of, numpy_type


class Spread(NamedTuple):
    """How large a constant's finite numbers are."""

    peak: float
    lengths: np.ndarray  # the Euclidean length of each channel
    root_mean_square: float

    @classmethod
    def of(cls, tensor: Tensor, axis: int) -> "Spread":
        """Measure a tensor whose channels lie along its first axis, 0, or its last, -1."""
        shape, peak = tensor.shape or (1,), 0.0
        if not (size := prod(shape)):
            return cls(0, np.zeros(1), 0)
        squares, done = np.zeros(shape[axis]), 0
        for band in _bands(tensor, shape[-1] if axis else size // shape[0]):
            if not (largest := max(band.max(), -band.min())) < 1e15:  # the squares would not be finite
                band = np.nan_to_num(band.astype(np.float64), posinf=0, neginf=0)
                largest = np.abs(band).max()
            peak = max(peak, float(largest))
            if axis:
                squares += np.einsum("ij,ij->j", band, band)
            else:
                squares[done : done + len(band)] = np.einsum("ij,ij->i", band, band)
            done += len(band)
        return cls(peak, np.sqrt(squares), float(np.sqrt(squares.sum() / size)))


class Converted(Tensor):
    """Another tensor's numbers, times a factor, in some floating-point type. They are computed as they are written."""

    __slots__ = ("_factor", "_source")

    def __init__(self, source: Tensor, dtype: str, factor: float = 1) -> None:
        super().__init__(dtype, source.shape, recipe=lambda: self._converted(source.array()))
        self._source, self._factor = source, factor

    def chunks(self) -> Iterator[memoryview]:
        for chunk in self._source.chunks():
            yield bytes_of(self._converted(np.frombuffer(chunk, numpy_type(self._source.dtype))))

    def _converted(self, array: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(array if self._factor == 1 else array * self._factor).astype(numpy_type(self.dtype))


def _bands(tensor: Tensor, width: int) -> Iterator[np.ndarray]:
    """The tensor as a matrix of this width, some rows at a time."""
    dtype, height = numpy_type(tensor.dtype), prod(tensor.shape) // width
    matrix = None if tensor.span else tensor.array().reshape(height, width)
    rows = max(CHUNK // (width * dtype.itemsize), 1)
    for start in range(0, height, rows):
        if tensor.span:
            band = np.empty((min(rows, height - start), width), dtype)
            tensor.span.read_into(bytes_of(band), start * width * dtype.itemsize)
            yield band
        elif matrix is not None:
            yield matrix[start : start + rows]
