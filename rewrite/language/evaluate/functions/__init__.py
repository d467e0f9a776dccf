"""The built-in lower-case functions. Each docstring is that function's entry in the manual."""

from rewrite.language.evaluate.functions import facts, lists, numbers, positions, quantization, tensors
from rewrite.language.evaluate.functions.registry import CONSTANTS, FUNCTIONS

__all__ = ["CONSTANTS", "FUNCTIONS", "facts", "lists", "numbers", "positions", "quantization", "tensors"]
