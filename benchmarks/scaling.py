"""How the cost grows with the input: python benchmarks/scaling.py [nodes] [options] [rules] [bytes]"""

import sys
import tempfile
from pathlib import Path

import models
import onnx
from measure import REWRITE, cost, flags, row, side_by_side

import rewrite

# Rooted at the model's own operators, and missing in different ways.
IDLE_RULES = (
    "Add(Sin(x), {n}) => x",
    "Mul(x, {n}) => x",
    "Div(MatMul(x, y), {n}) => x",
    "Sqrt(Add(Erf(x), {n})) => x",
    "Softmax(x, axis={n}) => x",
)
OPTIONS = (
    *({"opset": opset} for opset in (23, 11)),
    {"without": "Softmax,Erf"},
    *({"target": name} for name in ("coreml", "onnxruntime")),
    *({"precision": name} for name in ("float16", "int8")),
)
COUNTS = (10_000, 100_000)


def growth(title, scratch, *words, runs=3):
    commands = {n: [REWRITE, "apply", scratch / f"{n}.onnx", "-o", scratch / "out.onnx", *words] for n in COUNTS}
    small, large = side_by_side(commands, runs).values()
    row(title, small, large, f"{large.seconds / small.seconds:.1f}", f"{large.megabytes / small.megabytes:.1f}")


def nodes(scratch):
    row("graph", *(f"{count:,} nodes" for count in COUNTS), "time", "memory")
    for make in (models.chain, models.fan_out, models.equal_shaped_weights, models.transformer_blocks):
        for count in COUNTS:
            onnx.save(make(count), scratch / f"{count}.onnx")
        growth(make.__name__.replace("_", " "), scratch)


def options(scratch):
    for count in COUNTS:
        onnx.save(models.transformer_blocks(count, width=32), scratch / f"{count}.onnx")
    for words in map(flags, OPTIONS):
        growth(f"`{' '.join(words)}`", scratch, *words, runs=1)


def rules(scratch):
    idle = "\n".join(IDLE_RULES[n % len(IDLE_RULES)].format(n=n + 100) for n in range(1000))
    (scratch / "idle.rules").write_text(f"{idle}\nuse optimize")
    onnx.save(models.transformer_blocks(10_000), scratch / "in.onnx")

    def engine_seconds(rules):
        return rewrite.apply(rewrite.load(scratch / "in.onnx"), rules).log.engine_seconds

    turns = [(engine_seconds("optimize"), engine_seconds(scratch / "idle.rules")) for _ in range(5)]
    plain, loaded = map(min, zip(*turns))
    row("engine", f"{plain:.2f} s", f"with 1,000 idle rules {loaded:.2f} s", f"{loaded / plain - 1:+.0%}")


def bytes_(scratch):
    source, results = scratch / "huge.onnx", scratch / "results"
    results.mkdir()
    commands = {
        "copy": ["cp", "--reflink=never", source, f"{source}.data", results],
        "rewrite": [REWRITE, "apply", source, "-o", results / "out.onnx"],
    }

    def clean(name):
        for path in results.iterdir():
            path.unlink()

    for title, transposed in (("6 GB", False), ("6 GB, every weight to be transposed", True)):
        models.save_huge(source, 6, transposed)
        copy, ours = side_by_side(commands, before_each=clean).values()
        row(title, ours, f"cp {copy.seconds:.2f} s", f"{ours.seconds / copy.seconds:.1f}")
    for precision in ("float16", "int4"):
        clean(None)
        row(f"the same, `--precision {precision}`", cost(*commands["rewrite"], "--precision", precision))


if __name__ == "__main__":
    parts = {"nodes": nodes, "options": options, "rules": rules, "bytes": bytes_}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))
