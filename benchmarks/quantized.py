"""Quantized weights beside ONNX Runtime's quantizer: python benchmarks/quantized.py PEER_PYTHON [MODEL.onnx ...]

PEER_PYTHON has onnxruntime and onnx_ir. A model runs on the first three .npz files beside it. Without models, a
generated one is used, and one of 6 GB is converted too.
"""

import sys
import tempfile
from pathlib import Path

import models
import numpy as np
import onnx
from measure import REWRITE, cost, row, side_by_side
from results import feeds_for, ratios, session

PEER = (
    "import sys, onnx; from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer as Quantizer;"
    "q = Quantizer(onnx.load(sys.argv[1]), bits=int(sys.argv[3]), block_size=32, is_symmetric=True, accuracy_level=4);"
    "q.process(); q.model.save_model_to_file(sys.argv[2])"
)
WAYS = {"standard": [], "--target onnxruntime": ["--target", "onnxruntime"]}


def decibels(original, result, feed):
    want, got = (runner.run(None, feed)[0].astype(float) for runner in (original, result))
    return 10 * np.log10(np.square(want).sum() / np.square(want - got).sum())


def compare(source, bits, peer_python, scratch):
    paths = {way: scratch / f"result{index}.onnx" for index, way in enumerate([*WAYS, "peer"])}
    apply = [REWRITE, "apply", source, "--precision", f"int{bits}"]
    commands = {way: [*apply, "-o", paths[way], *options] for way, options in WAYS.items()}
    commands["peer"] = [peer_python, "-c", PEER, source, paths["peer"], bits]
    costs = side_by_side(commands, before_each=lambda way: paths[way].unlink(missing_ok=True))
    original, results = session(source), {way: session(path) for way, path in paths.items()}
    feeds = feeds_for(source, original).values()
    times = [ratios(original, results, feed) for feed in feeds]
    name = source.parent.name if source.stem == "model" else source.stem
    for way, result in results.items():
        accuracy = min(decibels(original, result, feed) for feed in feeds)
        run_times = ", ".join(f"{each[way]:.2f}" for each in times)
        row(name, bits, way, f"{accuracy:.1f}", f"{paths[way].stat().st_size / 2**20:.0f}", run_times, costs[way])


def main(peer_python, sources, scratch):
    row("model", "bits", "tool", "least dB", "file MB", "run time over the input's, by feed", "conversion")
    if not sources:
        onnx.save(models.transformer(12, 768, transposed=False), scratch / "transformer.onnx")
    for source in sources or [scratch / "transformer.onnx"]:
        for bits in (8, 4):
            compare(source, bits, peer_python, scratch)
    if not sources:
        models.save_huge(scratch / "huge.onnx", 6, transposed=True)
        apply = [REWRITE, "apply", scratch / "huge.onnx", "-o", scratch / "small.onnx", "--precision", "int4"]
        row("6 GB", 4, "standard", "", "", "", cost(*apply))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], [Path(name) for name in sys.argv[2:]], Path(folder))
