import numpy as np
import pytest

from rewrite.errors import Declined
from rewrite.graph.faithful import convert


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [
        ([7e4], "float16"),
        ([[1, 2], [1e-7, 2e-7]], "float16"),
        ([[1, 1e-7], [2, 2e-7]], "float16"),
        ([1e-44], "float32"),
        ([0.5], "int32"),
        ([2**31], "int32"),
        ([-1], "uint64"),
    ],
)
def test_a_constant_that_would_lose_more_than_rounding_is_declined(numbers, dtype):
    with pytest.raises(Declined):
        convert(np.array(numbers), dtype)


@pytest.mark.parametrize("numbers", [[[1, 1e-9], [1e-9, 1]], [0, -np.inf], [0.1]])
def test_rounding_and_stray_tiny_weights_are_accepted(numbers):
    np.testing.assert_allclose(convert(np.array(numbers), "float16"), numbers, rtol=1e-3, atol=1e-8)
