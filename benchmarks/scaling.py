"""How the cost grows with nodes, rules and bytes: python benchmarks/scaling.py [nodes] [rules] [bytes]"""

import sys
import tempfile
from pathlib import Path

import models
import onnx
from measure import REWRITE, row, side_by_side

import rewrite

# Rooted at the model's own operators, and missing in different ways.
IDLE_RULES = (
    "Add(Sin(x), {n}) => x",
    "Mul(x, {n}) => x",
    "Div(MatMul(x, y), {n}) => x",
    "Sqrt(Add(Erf(x), {n})) => x",
    "Softmax(x, axis={n}) => x",
)


def nodes(scratch):
    row("graph", "10,000 nodes", "100,000 nodes", "ratio")
    for make in (models.chain, models.fan_out, models.equal_shaped_weights, models.transformer_blocks):
        commands = {}
        for count in (10_000, 100_000):
            onnx.save(make(count), scratch / f"{count}.onnx")
            commands[count] = [REWRITE, "apply", scratch / f"{count}.onnx", "-o", scratch / "out.onnx"]
        small, large = side_by_side(commands).values()
        row(make.__name__.replace("_", " "), small, large, f"{large.seconds / small.seconds:.1f}")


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
    for title, transposed in (("6 GB", False), ("6 GB, every weight to be transposed", True)):
        models.save_huge(source, 6, transposed)
        copy, ours = side_by_side(commands, before_each=lambda _: [p.unlink() for p in results.iterdir()]).values()
        row(title, ours, f"cp {copy.seconds:.2f} s", f"{ours.seconds / copy.seconds:.1f}")


if __name__ == "__main__":
    parts = {"nodes": nodes, "rules": rules, "bytes": bytes_}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))
