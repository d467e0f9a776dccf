"""Every command and the Python API, on a small and a large input: python benchmarks/commands.py"""

import sys
import tempfile
from pathlib import Path

import models
import numpy as np
import onnx
from measure import REWRITE, cost, row, side_by_side

EXAMPLES = Path(__file__).parents[1] / "examples"
API = "import rewrite, onnx; model = rewrite.load({}); rewrite.apply(model); model.{}"


def on_model(model, feed, width, scratch):
    apply = [REWRITE, "apply", model, "-o", scratch / "out.onnx"]
    return {
        "`apply`": apply,
        "`apply --opset 23`": [*apply, "--opset", 23],
        "`apply --opset 11`": [*apply, "--opset", 11],
        "`apply --without Softmax,Erf`": [*apply, "--without", "Softmax,Erf"],
        "`apply --target coreml`": [*apply, "--target", "coreml"],
        "`apply --target onnxruntime`": [*apply, "--target", "onnxruntime"],
        "`apply --precision float16`": [*apply, "--precision", "float16"],
        "`apply --precision int4`": [*apply, "--precision", "int4"],
        "`apply --size --input-type --rename`": [*apply, "--size=*=8", "--input-type=x=float16", "--rename=x=image"],
        "`apply --input-shape`, to free a batch": [
            *apply[:2],
            scratch / "fixed.onnx",
            *apply[3:],
            f"--input-shape=x=N,8,{width}",
        ],
        "`apply --verify`": [*apply, "--verify"],
        "`apply --report x.json`": [*apply, "--report", scratch / "x.json"],
        "`apply --report x.html`": [*apply, "--report", scratch / "x.html"],
        "`why`": [REWRITE, "why", "fuse_gemm", model],
        "`show`": [REWRITE, "show", model],
        "`diff`": [REWRITE, "diff", model, scratch / "fixed.onnx"],
        "`join`": [REWRITE, "join", model, model, "-o", scratch / "out.onnx"],
        "`run`": [REWRITE, "run", model, "--feed", feed, "-o", scratch / "out.npz"],
        "Python, file to file": [sys.executable, "-c", API.format(repr(str(model)), f"save('{scratch}/out.onnx')")],
        "Python, with `onnx.load`": [sys.executable, "-c", API.format(f"onnx.load('{model}')", "to_proto()")],
    }


def main(scratch):
    columns = []
    for layers, width in ((1, 64), (12, 768)):
        onnx.save(models.transformer(layers, width), scratch / "in.onnx")
        np.savez(scratch / "in.npz", x=np.ones((1, 8, width), np.float32))
        cost(REWRITE, "apply", scratch / "in.onnx", "-o", scratch / "fixed.onnx", f"--input-shape=x=1,8,{width}")
        columns.append(side_by_side(on_model(scratch / "in.onnx", scratch / "in.npz", width, scratch)))
    row("command", "one layer, 0.2 MB", "twelve layers, 340 MB")
    for name in columns[0]:
        row(name, *(column[name] for column in columns))

    onnx.save(models.chain(2000), scratch / "chain.onnx")
    for name, tag in (("checked", ""), ("unchecked", "[unchecked]")):
        (scratch / f"{name}.rules").write_text(f"rule clamp {tag}: Relu(x) => Max(x, 0)")
    chain = [REWRITE, "apply", scratch / "chain.onnx", "--dry-run", "-r"]
    others = {
        "the README's example": [REWRITE, "apply", EXAMPLES / "block.onnxtxt", "-o", scratch / "out.onnx"],
        "`--help`": [REWRITE, "--help"],
        "`check`, one rule": [REWRITE, "check", EXAMPLES / "hardswish.rules"],
        "`check optimize`": [REWRITE, "check", "optimize"],
        "`test`, one rule": [REWRITE, "test", EXAMPLES / "hardswish.rules"],
        "`test optimize --variations 0`": [REWRITE, "test", "optimize", "--variations", 0],
        "500 firings of a rule, checked": [*chain, scratch / "checked.rules"],
        "the same, `[unchecked]`": [*chain, scratch / "unchecked.rules"],
    }
    for name, measured in side_by_side(others).items():
        row(name, measured)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
