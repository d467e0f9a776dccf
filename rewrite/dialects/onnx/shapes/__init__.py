"""The shape of each operator's results, in symbolic sizes. None in a shape is a size that is not known."""

from rewrite.dialects.onnx.shapes import general, moves, runtime, windows
from rewrite.dialects.onnx.shapes.registry import shape_function

__all__ = ["general", "moves", "runtime", "shape_function", "windows"]
