"""TensorFlow's operators."""
