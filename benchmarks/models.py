"""Models of any size, spelt as exporters spell them, with seeded weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """With a `data` file, weights go straight there, so that a model may be larger than memory."""

    def __init__(self, data=None):
        self.nodes, self.stored, self.random, self.data = [], [], np.random.default_rng(0), data

    def __getattr__(self, op):
        def add(*inputs, **attributes):
            name = f"/{op}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attributes))
            return f"{name}_output"

        return add

    def literal(self, value, dtype=np.float32):
        return self.Constant(value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, *shape, low=-1):
        array = (self.random.random(shape, np.float32) * (1 - low) + low) * np.float32(np.prod(shape[1:]) ** -0.5)
        tensor = TensorProto(name=f"weight_{len(self.stored)}", data_type=TensorProto.FLOAT, dims=shape)
        if self.data:
            place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": array.nbytes}
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self.data.write(array.data)
        else:
            tensor.raw_data = array.tobytes()
        self.stored.append(tensor)
        return tensor.name

    def model(self, shape, output, output_shape=None):
        given = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, output_shape or shape)
        graph = helper.make_graph(self.nodes, "benchmark", [given], [result], self.stored)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])


def transformer(layers, width, heads=4, data=None, transposed=True):
    """An exporter that does not fold constants leaves each weight `transposed`."""
    b = Builder(data)

    def linear(x, inputs, outputs):
        w = b.Transpose(b.weight(outputs, inputs), perm=[1, 0]) if transposed else b.weight(inputs, outputs)
        return b.Add(b.weight(outputs), b.MatMul(x, w))

    def reshape(x, *tail):
        sizes = [b.Gather(b.Shape(x), b.literal(axis, np.int64)) for axis in (0, 1)]
        sizes += [b.literal(size, np.int64) for size in tail]
        return b.Reshape(x, b.Concat(*(b.Unsqueeze(size, b.literal([0], np.int64)) for size in sizes), axis=0))

    def norm(x):
        centred = b.Sub(x, b.ReduceMean(x, axes=[-1]))
        deviation = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, b.literal(2)), axes=[-1]), b.literal(1e-5)))
        return b.Add(b.Mul(b.Div(centred, deviation), b.weight(width)), b.weight(width))

    x = "x"
    for _ in range(layers):
        q, k, v = (reshape(linear(x, width, width), heads, width // heads) for _ in range(3))
        scores = b.MatMul(b.Transpose(q, perm=[0, 2, 1, 3]), b.Transpose(k, perm=[0, 2, 3, 1]))
        mixed = b.MatMul(b.Softmax(b.Div(scores, b.literal(8)), axis=-1), b.Transpose(v, perm=[0, 2, 1, 3]))
        x = norm(b.Add(linear(reshape(b.Transpose(mixed, perm=[0, 2, 1, 3]), width), width, width), x))
        hidden = linear(x, width, 4 * width)
        gelu = b.Mul(b.Mul(hidden, b.Add(b.Erf(b.Div(hidden, b.literal(2**0.5))), b.literal(1))), b.literal(0.5))
        x = norm(b.Add(linear(gelu, 4 * width, width), x))
    return b.model(["batch", "length", width], x)


def convnet(blocks, channels):
    b, x = Builder(), "x"
    for _ in range(blocks):
        y = x
        for _ in range(2):
            y = b.Conv(y, b.weight(channels, channels, 3, 3), pads=[1] * 4)
            y = b.Relu(b.BatchNormalization(y, *(b.weight(channels, low=0.5) for _ in range(4))))
        x = b.Add(x, y)
    return b.model(["batch", channels, 14, 14], x)


def chain(nodes):
    b, x = Builder(), "x"
    for _ in range(nodes // 4):
        x = b.Tanh(b.Transpose(b.Relu(b.Identity(x))))
    return b.model([4, 4], x)


def fan_out(nodes):
    b = Builder()
    branches = [b.Identity(b.LeakyRelu("x", alpha=index / nodes)) for index in range(nodes // 2)]
    return b.model([1, 4], b.Concat(*branches, axis=0), [len(branches), 4])


def equal_shaped_weights(nodes):
    b, x = Builder(), "x"
    for _ in range(nodes // 2):
        x = b.Tanh(b.MatMul(x, b.weight(20, 20)))
    return b.model([1, 20], x)


def transformer_blocks(nodes, width=8):
    return transformer(nodes // len(transformer(1, 8).graph.node), width)


def save_huge(path, gigabytes, transposed):
    """A transformer with external data; a layer of this width holds 0.2 GB."""
    with Path(f"{path}.data").open("wb") as data:
        onnx.save(transformer(round(5 * gigabytes), 2048, 16, data, transposed), path)
