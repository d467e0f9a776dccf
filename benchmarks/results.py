"""How fast results run in ONNX Runtime: python benchmarks/results.py [MODEL.onnx ...]

Each figure is the result's time over the input's, on one thread and with the runtime's own optimizations on. A model
runs on the first three .npz files beside it. Without models, generated ones are used.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import models
import numpy as np
import onnx
import onnxruntime
from measure import REWRITE, row
from peers import nodes_in

WAYS = {"default": [], "--opset 23": ["--opset", "23"], "--target onnxruntime": ["--target", "onnxruntime"]}
GENERATED = {"transformer": lambda: models.transformer(6, 384), "convnet": lambda: models.convnet(8, 64)}
SECONDS, LEAST_TURNS, OPEN_SIZE = 3, 7, 16


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def feeds_for(source, original):
    """Those beside the model, by name, or else one of random floats."""
    shapes = {each.name: [n if type(n) is int else OPEN_SIZE for n in each.shape] for each in original.get_inputs()}
    return {path.stem: dict(np.load(path)) for path in sorted(source.parent.glob("*.npz"))[:3]} or {
        "random": {name: np.random.default_rng(0).random(shape, np.float32) for name, shape in shapes.items()}
    }


def seconds(runner, feed):
    start = time.process_time()
    runner.run(None, feed)
    return time.process_time() - start


def ratios(original, results, feed):
    """The median ratio of each result. They take turns with the original, so that a noisy moment hits them all."""
    turns, end = [], time.perf_counter() + SECONDS
    while len(turns) < LEAST_TURNS or time.perf_counter() < end:
        before = seconds(original, feed)
        turns.append([seconds(result, feed) / before for result in results.values()])
    return dict(zip(results, map(median, zip(*turns))))


def serve(source, scratch):
    """Prints a row for each feed, and yields its ratios."""
    paths = {way: scratch / f"result{index}.onnx" for index, way in enumerate(WAYS)}
    # An opset at which the runtime has lost a kernel is refused.
    paths = {
        way: path
        for way, path in paths.items()
        if subprocess.run([REWRITE, "apply", source, "-o", path, *WAYS[way]], stdout=subprocess.DEVNULL).returncode == 0
    }
    original, results = session(source), {way: session(path) for way, path in paths.items()}
    nodes = {way: nodes_in(path) for way, path in paths.items()}
    name = source.parent.name if source.stem == "model" else source.stem
    for title, feed in feeds_for(source, original).items():
        found = ratios(original, results, feed)
        row(name, title, *(f"{found[way]:.2f} ({nodes[way]})" if way in found else "refused" for way in WAYS))
        yield found


def main(sources, scratch):
    if not sources:
        sources = [scratch / f"{name}.onnx" for name in GENERATED]
        for source, make in zip(sources, GENERATED.values()):
            onnx.save(make(), source)
    row("model", "feed", *(f"{way}: time (nodes)" for way in WAYS))
    rows = [found for source in sources for found in serve(source, scratch)]
    means = {way: [found[way] for found in rows if way in found] for way in WAYS}
    row("geometric mean", "", *(f"{geometric_mean(column):.2f}" if column else "" for column in means.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main([Path(name) for name in sys.argv[1:]], Path(folder))
