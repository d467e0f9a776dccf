"""Every command and option, on a small and a large input: python benchmarks/commands.py

The command line's figures are of whole processes. Python's are of the calls alone, after the imports.
"""

import shlex
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import models
import numpy as np
import onnx
from measure import REWRITE, cost, flags, row, side_by_side

import rewrite

HERE = Path(__file__).parent
EXAMPLES = HERE.parent / "examples"


def options(width, scratch):
    """The keywords of `apply`, by the title of their row."""
    runtime = shlex.join([sys.executable, str(HERE / "run_onnxruntime.py")])
    plain = [
        {},
        *({"opset": opset} for opset in (23, 11)),
        {"without": "Softmax,Erf"},
        *({"target": name} for name in ("coreml", "tensorrt", "onnxruntime")),
        *({"precision": name} for name in ("float16", "bfloat16", "int8", "int4")),
        {"precision": "float16", "keep_float32": "Softmax"},
        {"size": "length=8"},
        {"rename": "x=image"},
        {"input_type": "x=float16", "output_type": "*=float16"},
        {"add_outputs": "/Softmax*"},
        {"verify": True},
    ]
    return {" ".join(flags(keywords)): keywords for keywords in plain} | {
        "--precision float16 --feed in.npz": {"precision": "float16", "feed": scratch / "in.npz"},
        "--input-value x=x.npy": {"input_value": f"x={scratch / 'x.npy'}"},
        "--input-shape x=N,...": {"input_shape": f"x=N,8,{width}"},
        "--runtime COMMAND": {"runtime": runtime},
        "--report x.json": {"report": scratch / "x.json"},
        "--report x.html": {"report": scratch / "x.html"},
    }


def jobs(width, scratch):
    """Each job's command, and its Python call if it has one."""
    model, fixed, out, feed = (scratch / name for name in ("in.onnx", "fixed.onnx", "out.onnx", "in.npz"))

    def apply(source, keywords):
        rewrite.apply(rewrite.load(source), output=out, **keywords)

    def in_memory():
        rewrite.apply(loaded := rewrite.load(onnx.load(model)))
        loaded.to_proto()

    found = {}
    for title, keywords in options(width, scratch).items():
        source = fixed if "input_shape" in keywords else model
        found[f"`{f'apply {title}'.strip()}`"] = (
            ["apply", source, "-o", out, *flags(keywords)],
            partial(apply, source, keywords),
        )
    return found | {
        "`diff`": (["diff", model, fixed], lambda: str(rewrite.diff(rewrite.load(model), rewrite.load(fixed)))),
        "`join`": (["join", model, model, "-o", out], lambda: rewrite.join(*map(rewrite.load, [model] * 2)).save(out)),
        "`run`": (["run", model, "--feed", feed], lambda: rewrite.run(rewrite.load(model), feed)),
        "`why`": (["why", "fuse_gemm", model], None),
        "`show`": (["show", model], None),
        "from `onnx.load` to `to_proto`": (None, in_memory),
    }


def call_seconds(call, before_each):
    def once():
        before_each(None)
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return f"{median(once() for _ in range(3)):.2f} s"


def columns(layers, width, scratch):
    """The cost of each job through the command line, and through Python."""
    onnx.save(models.transformer(layers, width), scratch / "in.onnx")
    x = np.random.default_rng(0).standard_normal((1, 8, width), np.float32)
    np.savez(scratch / "in.npz", x=x)
    np.save(scratch / "x.npy", x)
    cost(REWRITE, "apply", scratch / "in.onnx", "-o", scratch / "fixed.onnx", f"--input-shape=x=1,8,{width}")

    def clean(name):
        (scratch / "out.onnx").unlink(missing_ok=True)

    found = jobs(width, scratch)
    costs = side_by_side({title: [REWRITE, *words] for title, (words, _) in found.items() if words}, before_each=clean)
    return {
        title: [costs.get(title, ""), call_seconds(call, clean) if call else ""] for title, (_, call) in found.items()
    }


def without_a_transformer(scratch):
    onnx.save(models.chain(2000), scratch / "chain.onnx")
    for name, tag in (("checked", ""), ("unchecked", "[unchecked]")):
        (scratch / f"{name}.rules").write_text(f"rule clamp {tag}: Relu(x) => Max(x, 0)")
    chain = [REWRITE, "apply", scratch / "chain.onnx", "--dry-run", "-r"]
    example = [REWRITE, "apply", EXAMPLES / "block.onnxtxt", "-o", scratch / "out.onnx"]
    return {
        "the README's example": example,
        # No folder can be made under a file.
        "the same, without a cache": ["env", f"XDG_CACHE_HOME={scratch / 'chain.onnx'}", *example],
        "`--help`": [REWRITE, "--help"],
        "`check`, one rule": [REWRITE, "check", EXAMPLES / "hardswish.rules"],
        "`check optimize`": [REWRITE, "check", "optimize"],
        "`test`, one rule": [REWRITE, "test", EXAMPLES / "hardswish.rules"],
        "`test optimize --variations 0`": [REWRITE, "test", "optimize", "--variations", 0],
        "500 firings of a rule, checked": [*chain, scratch / "checked.rules"],
        "the same, `[unchecked]`": [*chain, scratch / "unchecked.rules"],
    }


def main(scratch):
    small, large = columns(1, 64, scratch), columns(12, 768, scratch)
    row("job", "one layer, 0.2 MB", "in Python", "twelve layers, 340 MB", "in Python")
    for title in small:
        row(title, *small[title], *large[title])
    for title, measured in side_by_side(without_a_transformer(scratch)).items():
        row(title, measured)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
