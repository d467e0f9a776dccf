"""Frozen GraphDefs and SavedModels, read and written without TensorFlow."""
