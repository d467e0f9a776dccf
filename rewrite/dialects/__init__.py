"""What each dialect's operators are: operands, defaults, purity, and for ONNX inference and evaluation."""
