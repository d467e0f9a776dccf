"""How precise the element types are."""

from collections.abc import Sequence

from rewrite.graph.tensor import float_info, is_float

# Attributes are single precision whatever the tensors are, so no comparison is stricter than this.
_MIN_EPSILON = 2.0**-26


def precision(dtypes: Sequence[str | None]) -> float:
    """The relative rounding error of the coarsest of these types."""
    return max([_MIN_EPSILON, *(float(float_info(dtype).eps) for dtype in dtypes if dtype and is_float(dtype))])
