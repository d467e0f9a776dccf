"""The built-in lower-case functions. Each docstring is that function's entry in the manual."""

from rewrite.language.functions import facts, lists, numbers, tensors
from rewrite.language.functions.registry import CONSTANTS, FUNCTIONS

__all__ = ["CONSTANTS", "FUNCTIONS", "facts", "lists", "numbers", "tensors"]
