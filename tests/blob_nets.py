"""Caffe and Caffe2 models with the results that the real frameworks gave."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from support import assert_close, run

import rewrite

FILE_NAMES = {"caffe": ("model.prototxt", "model.caffemodel"), "caffe2": ("predict_net.pb", "init_net.pb")}
WRITTEN = {"caffe": ("out.prototxt", "out.caffemodel"), "caffe2": ("out.pb", "out.init.pb")}


class Case(NamedTuple):
    framework: str
    contents: list[bytes]
    feeds: dict
    expected: dict

    def files(self, folder):
        paths = [folder / name for name in FILE_NAMES[self.framework]]
        for path, data in zip(paths, self.contents):
            path.write_bytes(data)
        return paths

    def shapes(self):
        return {name: array.shape for name, array in self.feeds.items()}

    def assert_lowers(self, files, *rules, **options):
        """Returns the ONNX model."""
        model = lowered(files, *rules, **{"input_shape": self.shapes(), **options})
        names = [output.name.removesuffix("_out") for output in model.graph.output]
        assert sorted(names) == sorted(self.expected)
        assert_close([self.expected[name] for name in names], run(model, self.feeds))
        return model

    def written_back(self, folder, *rules, **options):
        model = rewrite.load(*self.files(folder))
        rewrite.apply(model, *rules, **options)
        paths = [folder / name for name in WRITTEN[self.framework]]
        model.save(paths[0])
        return paths


def lowered(files, *rules, **options):
    model = rewrite.load(*files)
    rewrite.apply(model, *rules, to="onnx", **options)
    onnx.checker.check_model(proto := model.to_proto(), full_check=True)
    return proto


@cache
def cases(framework):
    """Those that were recorded, and those in folders, whose point is how their files are made."""
    home, parts = Path(__file__).parent / "frontends" / framework, defaultdict(lambda: defaultdict(dict))
    for key, array in (item for path in sorted(home.glob("recorded*.npz")) for item in np.load(path).items()):
        name, kind, blob = key.split("/")
        parts[name][kind][blob] = array
    found = {
        name: Case(framework, [data.tobytes() for data in part["file"].values()], part["input"], part["output"])
        for name, part in parts.items()
    }
    for folder in sorted(home.glob("cases/*")):
        contents = [(folder / name).read_bytes() for name in FILE_NAMES[framework]]
        arrays = (dict(np.load(folder / name)) for name in ("inputs.npz", "outputs.npz"))
        found[folder.name] = Case(framework, contents, *arrays)
    return found
