"""A runtime with faults to order. As a command: faulty.py OPERATOR SYMPTOM MODEL.onnx IN.npz OUT.npz"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.reference


def faulty(is_hit, wrong=False):
    """A function for `runtime=`. It refuses, or gets wrong, each model for which `is_hit` is true."""

    def run(path, feed):
        model = onnx.load(path)
        run.models.append(model)
        if is_hit(model) and not wrong:
            raise NotImplementedError("not here")
        results = onnx.reference.ReferenceEvaluator(model).run(None, feed)
        return [result + 1 for result in results] if is_hit(model) else results

    run.models = []
    return run


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def has(*ops):
    return lambda model: any(node.op_type in ops for node in nodes_of(model.graph))


if __name__ == "__main__":
    op, symptom, model_path, inputs_path, outputs_path = sys.argv[1:]
    if has(op)(onnx.load(model_path)):
        if symptom == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if symptom == "silence":
            sys.exit(0)
        if symptom.startswith("hang:"):  # in a child, whose id goes to the file named
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path(symptom.removeprefix("hang:")).write_text(str(child.pid))
            child.wait()
    np.savez(outputs_path, *faulty(has(op))(model_path, dict(np.load(inputs_path))))
