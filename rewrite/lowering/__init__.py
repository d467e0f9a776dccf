"""From another dialect to ONNX by rules, which also give that dialect its inference and evaluation."""
