"""Loading either kind of TensorFlow model."""

from pathlib import Path

from rewrite.frontends.tensorflow import SAVED_MODEL_NAMES, format
from rewrite.graph.model import Model


def load(path: Path) -> Model:
    if path.is_dir() or path.name in SAVED_MODEL_NAMES:
        from rewrite.frontends.tensorflow import saved_model

        return saved_model.load(path)
    return format.load(path)
