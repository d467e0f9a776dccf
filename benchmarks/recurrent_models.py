"""Makes the models for recurrent.py, and converts them with tf2onnx: python benchmarks/recurrent_models.py FOLDER

It needs a Python with TensorFlow, Keras 3, tf_keras and tf2onnx.
"""

import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tf_keras
from tf2onnx import convert

BATCH, STEPS, FEATURES, UNITS = 16, 100, 32, 128
MODELS = {
    "lstm": lambda layers: [layers.LSTM(UNITS)],
    "gru": lambda layers: [layers.GRU(UNITS)],
    "stacked_lstm": lambda layers: [layers.LSTM(UNITS, return_sequences=True) for _ in range(2)],
    "bidirectional_lstm": lambda layers: [layers.Bidirectional(layers.LSTM(UNITS, return_sequences=True))],
    "bidirectional_gru": lambda layers: [layers.Bidirectional(layers.GRU(UNITS))],
    "masked_lstm": lambda layers: [layers.Masking(), layers.LSTM(UNITS)],
}


def padded_sequences():
    random = np.random.default_rng(0)
    is_data = np.arange(STEPS) < random.integers(STEPS // 2, STEPS, (BATCH, 1))
    return random.standard_normal((BATCH, STEPS, FEATURES), np.float32) * is_data[..., None]


def make(library, layers, folder):
    library.utils.set_random_seed(0)
    given = result = library.Input((None, FEATURES), name="x")
    for layer in layers:
        result = layer(result)
    model, saved, x = library.Model(given, result), str(folder / "saved_model"), padded_sequences()
    model.export(saved) if library is keras else model.save(saved)
    np.savez(folder / "sample.npz", x=x, y=model(x))
    words = ["tf2onnx", "--saved-model", saved, "--output", str(folder / "tf2onnx.onnx"), "--opset", "18"]
    with mock.patch.object(sys, "argv", words):
        convert.main()


if __name__ == "__main__":
    for version, library in ((2, tf_keras), (3, keras)):
        for name, layers in MODELS.items():
            folder = Path(sys.argv[1]) / f"keras{version}_{name}"
            folder.mkdir(parents=True, exist_ok=True)
            make(library, layers(library.layers), folder)
