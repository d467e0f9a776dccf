"""Converting a model to another opset, or from another dialect to ONNX."""
