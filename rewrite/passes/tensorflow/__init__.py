"""The passes of the TensorFlow dialect."""
