"""Frozen GraphDefs and SavedModels, read and written without TensorFlow."""

SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
