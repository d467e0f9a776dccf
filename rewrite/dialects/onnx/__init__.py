"""ONNX's operators: their schemas, the one form that rules see, inference and evaluation."""
