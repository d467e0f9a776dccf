"""Runs ONNX models, for folding constants and checking rewrites."""
