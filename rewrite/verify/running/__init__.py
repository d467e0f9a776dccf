"""Running a whole model of any format in ONNX Runtime."""
