"""rewrite beside the other optimizers: python benchmarks/peers.py PEER_PYTHON [MODEL.onnx ...]

PEER_PYTHON has onnxsim, onnxslim, onnxscript and onnxruntime. Without models, generated ones are used.
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import models
import onnx
from measure import REWRITE, Cost, row, side_by_side

PYTHON_PEERS = {
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], target)",
    "onnxslim": "import onnxslim; onnxslim.slim(source, target)",
    "onnxscript": "import onnx_ir as i, onnxscript.optimizer as o; o.optimize(m := i.load(source)); i.save(m, target)",
}
RUNTIME = (
    "import onnxruntime as r; o = r.SessionOptions(); o.optimized_model_filepath = target;"
    "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC;"
    "o.add_session_config_entry('session.disable_prepacking', '1'); r.InferenceSession(source, o)"
)
GENERATED = {
    "small-transformer": lambda: models.transformer(6, 384),
    "large-transformer": lambda: models.transformer(12, 768),
    "deep-transformer": lambda: models.transformer(60, 128),
    "convnet": lambda: models.convnet(20, 256),
}


def nodes_in(path):
    return sum(node.op_type != "Constant" for node in onnx.load(path, load_external_data=False).graph.node)


def race(source, peer_python, scratch):
    """Prints a row, and returns our nodes, speed and memory over the best peer's, and our time over onnxsim's."""
    commands = {"rewrite": [REWRITE, "apply", source, "-o", scratch / "rewrite.onnx"]}
    for name, code in {**PYTHON_PEERS, "runtime": RUNTIME}.items():
        paths = f"source, target = {str(source)!r}, {str(scratch / f'{name}.onnx')!r}"
        commands[name] = [peer_python, "-c", f"{paths}; {code}"]
    costs = side_by_side(commands, before_each=lambda name: (scratch / f"{name}.onnx").unlink(missing_ok=True))
    nodes, *others = (nodes_in(scratch / f"{name}.onnx") for name in commands)
    ours, best = costs["rewrite"], Cost(*map(min, zip(*(costs[name] for name in PYTHON_PEERS))))
    name = source.parent.name if source.stem == "model" else source.stem
    row(name, nodes_in(source), nodes, min(others), ours, costs["onnxsim"], best, costs["runtime"])
    of_onnxsim = ours.seconds / costs["onnxsim"].seconds
    return nodes / min(others), best.seconds / ours.seconds, ours.megabytes / best.megabytes, of_onnxsim


def main(peer_python, sources, scratch):
    if not sources:
        sources = [scratch / f"{name}.onnx" for name in GENERATED]
        for source, make in zip(sources, GENERATED.values()):
            onnx.save(make(), source)
    row("model", "nodes", "rewrite", "best peer", "rewrite", "onnxsim", "best Python peer", "ONNX Runtime basic")
    ratios = [race(source, peer_python, scratch) for source in sources]
    nodes, speed, memory, of_onnxsim = map(geometric_mean, zip(*ratios))
    print(f"geometric means: {nodes:.2f} of the nodes, {speed:.1f} times as fast, {memory:.2f} of the memory")
    print(f"and {of_onnxsim:.2f} of onnxsim's time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], [Path(name) for name in sys.argv[2:]], Path(folder))
