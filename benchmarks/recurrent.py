"""Recurrent Keras models in ONNX Runtime, converted by us and by tf2onnx: python benchmarks/recurrent.py FOLDER

FOLDER is filled by recurrent_models.py. Each figure is our model's time over that of tf2onnx's, on one thread.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from measure import REWRITE, row
from peers import nodes_in
from results import ratios, session


def compare(folder):
    paths = folder / "ours.onnx", folder / "tf2onnx.onnx"
    subprocess.run([REWRITE, "apply", folder / "saved_model", "-o", paths[0]], check=True, stdout=subprocess.DEVNULL)
    ours, theirs = map(session, paths)
    x, y = np.load(folder / "sample.npz").values()
    np.testing.assert_allclose(ours.run(None, {"x": x})[0], y, atol=1e-4)
    found = [ratios(theirs, {"ours": ours}, {"x": x[:batch]})["ours"] for batch in (1, len(x))]
    row(folder.name, *(f"{ratio:.2f}" for ratio in found), *map(nodes_in, paths))


if __name__ == "__main__":
    row("model", "batch 1", "batch 16", "our nodes", "tf2onnx's nodes")
    for sample in sorted(Path(sys.argv[1]).glob("*/sample.npz")):
        compare(sample.parent)
