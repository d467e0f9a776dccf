"""ONNX files: binary and text, with external data and local functions."""
