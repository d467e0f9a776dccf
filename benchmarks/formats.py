"""Lowering and writing back TensorFlow, Caffe and Caffe2 models: python benchmarks/formats.py MODEL[,WEIGHTS] ...

The yardstick is a Python that imports onnx and copies the model's files.
"""

import sys
import tempfile
from pathlib import Path

from measure import REWRITE, row, side_by_side

COPY = "import onnx, shutil, sys; [shutil.copy(path, sys.argv[1]) for path in sys.argv[2:]]"


def main(names, scratch):
    row("model", "to ONNX", "written back", "import and copy", "ratio")
    for name in names:
        files = [Path(part) for part in name.split(",")]
        commands = {
            "lower": [REWRITE, "apply", *files, "-o", scratch / "out.onnx"],
            "back": [REWRITE, "apply", *files, "-o", scratch / f"out{files[0].suffix}"],
            "copy": [sys.executable, "-c", COPY, scratch, *files],
        }
        lower, back, copy = side_by_side(commands, 5, lambda _: [path.unlink() for path in scratch.iterdir()]).values()
        title = "/".join(files[0].parts[-3:-1])
        row(title, lower, back, f"{copy.seconds:.2f} s", f"{lower.seconds / copy.seconds:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:], Path(folder))
