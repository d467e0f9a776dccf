"""What the tests of `--verify` share."""

import numpy as np
from onnx.numpy_helper import from_array
from support import parse

RIGHT = "rule to_max: Relu(x) => Max(x, 0)\n"
WRONG = "rule drop_tanh [unchecked]: Tanh(x) => x\n"


def with_weights(graph, scale=1.0, **shapes):
    model, random = parse(graph), np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(from_array(scale * random.standard_normal(shape, np.float32), name))
    return model
