"""Random ONNX graphs from the operators that the packs touch.

Each node is run in ONNX Runtime as it is added, at two sets of sizes, so the graph is valid by construction and
the makers can choose attributes by looking at real arrays.
"""

import itertools
import random

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import all_nodes, run

SIZES = ({"N": 2, "M": 3}, {"N": 1, "M": 5})
END = 2**63 - 1
EMPTY = {"N": 0, "M": 2}
TYPES = [np.float32] * 6 + [np.float64] * 3 + [np.int32, np.int64, np.int8, np.uint8, np.int16]
MAKERS = []


class Builder:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.random.choice([7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23])
        self.dtype = self.pick(*TYPES)
        self.type = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        self.nodes, self.constants, self.inputs, self.results = [], {}, [], []
        self.serial = itertools.count()
        self.arrays = [{} for _ in SIZES]
        for _ in range(self.random.randint(1, 2)):
            self.new_input(
                [self.pick("N", "N", 1, 2)] + [self.pick("M", 1, 2, 2, 3, 4) for _ in range(self.pick(1, 2, 3, 3))]
            )

    def pick(self, *options):
        return self.random.choice(options)

    def new_input(self, shape, actual_sizes=SIZES):
        name = f"in{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, self.type, shape))
        for arrays, sizes in zip(self.arrays, actual_sizes):
            arrays[name] = self.typed(2 * self.numbers.standard_normal([sizes.get(size, size) for size in shape]))
        self.results.append(name)
        return name

    def typed(self, numbers):
        numbers = np.asarray(numbers)
        return (numbers if np.issubdtype(self.dtype, np.floating) else np.ceil(numbers).astype(int)).astype(self.dtype)

    def number(self, numbers):
        return self.constant(self.typed(numbers), self.dtype)

    def constant(self, numbers, dtype=np.int64):
        name = f"k{len(self.constants)}"
        self.constants[name] = np.array(numbers, dtype)
        return name

    def weight(self, shape, low=-2):
        """Now and then all zeros or all ones, which many rules look for."""
        numbers = self.numbers.uniform(low, 2, shape)
        return self.number(self.pick(*[numbers] * 6, numbers * 0 + max(low, 0), numbers * 0 + 1))

    def value(self):
        """Mostly the newest, so that chains form, but sometimes an older one, so that values are shared."""
        return self.results[-1] if self.random.random() < 0.75 else self.random.choice(self.results)

    def shape(self, name):
        return list(self.arrays[0][name].shape)

    def axis(self, rank):
        return self.random.randrange(-rank if self.opset >= 11 else 0, rank)

    def add(self, op, *inputs, outputs=1, moved=(0, {}), **attributes):
        """`moved` gives the opset at which some attributes became inputs, and their values."""
        since, late = moved
        if self.opset >= since:
            inputs += tuple(
                self.number(value) if isinstance(value, float) else self.constant(value) for value in late.values()
            )
        else:
            attributes |= late
        names = [f"v{next(self.serial)}" for _ in range(outputs)]
        node = helper.make_node(op, inputs, names, **attributes)
        fed = [name for name in dict.fromkeys(inputs) if name in self.arrays[0]]
        declared = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(self.arrays[0][n].dtype), None)
            for n in fed
        ]
        model = self.model([node], declared, [onnx.ValueInfoProto(name=name) for name in names])
        results = [run(model, {name: arrays[name] for name in fed}) for arrays in self.arrays]
        if not all(
            0 < array.size < 2000 and np.abs(array.astype(float)).max() < 1e4 for row in results for array in row
        ):
            raise ValueError("empty, large or not finite")
        for arrays, row in zip(self.arrays, results):
            arrays.update(zip(names, row))
        self.nodes.append(node)
        return names[0] if outputs == 1 else names

    def model(self, nodes, inputs, outputs):
        used = {name for node in all_nodes(onnx.GraphProto(node=nodes)) for name in node.input}
        stored = [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in used]
        graph = helper.make_graph(nodes, "random", inputs, outputs, stored)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def maker(function):
    MAKERS.append(function)
    return function


@maker
def unary(b, x):
    op = b.pick("Relu", "Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Identity", "Dropout", "Softmax", "LogSoftmax")
    return b.add(op, x, **({"axis": b.axis(len(b.shape(x)))} if "max" in op and b.pick(0, 1) else {}))


def broadcastable(b, x):
    shape = [b.pick(1, 1, size) for size in [1] * b.pick(0, 0, 0, 1) + b.shape(x)]
    return shape[b.random.randint(0, len(shape)) :]


@maker
@maker
def with_constant(b, x):
    op = b.pick("Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min")
    k = b.weight(
        b.pick([], broadcastable(b, x), b.shape(x)[1:2] + [1] * len(b.shape(x)[2:])), low=0.5 if op == "Div" else -2
    )
    return b.add(op, *((x, k) if op == "Div" or b.pick(0, 1, 1) else (k, x)))


@maker
def binary(b, x):
    other = b.pick(*[name for name in b.results if len(b.shape(name)) <= len(b.shape(x))])
    if b.pick(0, 0, 1):
        return b.add("Where", b.add("Not", b.add("Greater", x, b.weight([]))), x, other)
    return b.add(b.pick("Add", "Mul", "Sub", "Max", "Sum"), x, other)


@maker
def clip(b, x):
    low, high = sorted(b.random.uniform(-2, 2) for _ in range(2))
    return b.add("Clip", x, moved=(11, b.pick({"min": low}, {"min": low, "max": high})))


@maker
def cast(b, x):
    return b.add("Cast", b.add("Cast", x, to=b.pick(1, 7, 9, 11)), to=b.type)


@maker
@maker
def transpose(b, x):
    perm = b.random.sample(range(len(b.shape(x))), len(b.shape(x)))
    y = b.add("Transpose", x, **b.pick({}, {"perm": perm}, {"perm": perm}))
    if b.pick(0, 1):
        return y
    for _ in range(b.pick(1, 2)):
        y = b.pick(unary, with_constant, binary, pad, concat, slice_, split, reduce)(b, y)
    return b.add("Transpose", y, perm=np.argsort(perm).tolist())


@maker
def reshape(b, x):
    shape = b.shape(x)
    cut = b.random.randint(0, len(shape))
    target = [b.pick(0, 0, size) for size in shape[:cut]] + b.pick(
        [-1], [1, -1], [-1, 1], [-1, shape[-1]], [-1, 2], shape[cut:][::-1]
    )
    return b.add("Reshape", x, b.constant(target))


def size(b, x, axis):
    if b.pick(0, 1):
        return b.add("Unsqueeze", b.add("Gather", b.add("Shape", x), b.constant(axis)), moved=(13, {"axes": [0]}))
    return b.add("Slice", b.add("Shape", x), moved=(10, {"starts": [axis], "ends": [axis + 1]}))


@maker
def computed_reshape(b, x):
    parts = [size(b, x, axis) for axis in range(len(b.shape(x)))]
    if b.pick(0, 1):
        b.random.shuffle(parts)
    if b.pick(0, 1):
        parts[-2:] = [b.add("Mul", *parts[-2:])]
    if b.pick(0, 1):
        parts[b.random.randrange(len(parts))] = b.constant([-1])
    return b.add("Reshape", x, b.add("Concat", *parts, *[b.constant([1])] * b.pick(0, 1), axis=0))


@maker
def size_arithmetic(b, x):
    n = size(b, x, b.random.randrange(len(b.shape(x))))
    for _ in range(b.pick(1, 2, 3)):
        other = b.pick(b.constant([b.pick(-3, -1, 1, 2, 3)]), size(b, x, 0))
        n = b.add(b.pick("Add", "Sub", "Mul", "Div", "Div", "Mod", "Min", "Max"), n, other)
    if b.pick(0, 1):
        x = b.add(
            "Slice", x, *b.pick((n, b.constant([END])), (b.constant([0]), n)), b.constant([b.axis(len(b.shape(x)))])
        )
        n = size(b, x, b.random.randrange(len(b.shape(x))))
    return b.add("Add", x, b.add("Cast", n, to=b.type))


@maker
def namesake(b, x):
    """Reads the size of a new input whose axis has the name N, but not its length."""
    n = size(b, b.new_input(["N", 2], [{"N": 3}, {"N": 4}]), 0)
    return b.add("Add", x, b.add("Cast", b.pick(lambda: n, lambda: b.add("Sub", n, size(b, "in0", 0)))(), to=b.type))


@maker
def staircase(b, x):
    """Whole numbers under a Floor, where a division that is moved would land just below a step."""
    step, whole = b.pick(3, 41, 47), b.add("Floor", b.add("Mul", "in0", b.number(4)))
    product = b.add("MatMul", whole, b.number(np.eye(b.shape(whole)[-1]) * step + b.pick(0, 1)))
    return b.add("Floor", b.add("Div", product, b.number(step)))


@maker
def reaxis(b, x):
    rank, ones = len(b.shape(x)), [axis for axis, size in enumerate(b.shape(x)) if size == 1]
    if ones and b.pick(0, 1):
        return b.add("Squeeze", x, moved=(13, b.pick({"axes": [b.pick(*ones)]}, {"axes": ones}, {"axes": []}, {})))
    if b.pick(0, 1):
        return b.add("Flatten", x, axis=b.axis(rank))
    return b.add("Unsqueeze", x, moved=(13, {"axes": [b.axis(rank + 1)]}))


@maker
def slice_(b, x):
    axes = b.random.sample(range(len(b.shape(x))), b.pick(1, 1, 2))
    cut = {
        "starts": [b.pick(0, 0, 1, -1, -2, -9) for _ in axes],
        "ends": [b.pick(END, END, 1, 2, -1, 9, -END) for _ in axes],
    }
    steps = {"steps": [b.pick(1, 1, 2, -1) for _ in axes]} if b.opset >= 10 else {}
    if -1 in steps.get("steps", ()):  # going backwards to END, ONNX and its runtime disagree
        cut["ends"] = [min(end, 9) for end in cut["ends"]]
    return b.add("Slice", x, moved=(10, cut | {"axes": axes} | steps))


@maker
def split(b, x):
    axis = b.axis(len(b.shape(x)))
    first = b.pick(1, 2)
    if b.pick(0, 1):
        parts = b.add("Split", x, outputs=2, axis=axis, moved=(13, {"split": [first, b.shape(x)[axis] - first]}))
    else:
        parts = [
            b.add("Slice", x, moved=(10, {"starts": [s], "ends": [e], "axes": [axis]}))
            for s, e in ((0, first), (first, END))
        ]
    b.results.append(parts[0])
    return b.pick(lambda: parts[1], lambda: b.add("Concat", *parts[:: b.pick(1, -1)], axis=axis))()


@maker
def concat(b, x):
    return b.add("Concat", x, *[b.pick(x, b.value()) for _ in range(b.pick(0, 1, 2))], axis=b.axis(len(b.shape(x))))


@maker
def gather(b, x):
    return b.add("Gather", x, b.constant(b.pick(0, -1, [0], [0, 1], [1, 0])), axis=b.axis(len(b.shape(x))))


@maker
def expand(b, x):
    if b.pick(0, 1):
        return b.add("Expand", x, b.add("Shape", b.value()))
    op = b.pick("Expand", "Tile")
    return b.add(op, x, b.constant([b.pick(1, 1, 2) for _ in b.shape(x)]))


@maker
def pad(b, x):
    rank = len(b.shape(x))
    pads = [b.pick(0, 1, 1, 2) if axis % rank >= 2 else b.pick(*[0] * 8, 1, -1) for axis in range(2 * rank)]
    value = b.pick({}, {}, {"value": 0.0}, {"value": 1.5})
    return b.add(
        "Pad", x, moved=(11, {"pads": pads} | value), mode=b.pick("constant", "constant", "constant", "edge", "reflect")
    )


@maker
def reduce(b, x):
    op, rank = b.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2"), len(b.shape(x))
    axes = b.pick({"axes": [b.axis(rank)]}, {"axes": b.random.sample(range(rank), min(rank, 2))}, {})
    return b.add(op, x, keepdims=b.pick(0, 1), moved=(13 if op == "ReduceSum" else 18, axes))


def kernel_for(b, x):
    return [min(b.pick(1, 2, 3), *sizes) for sizes in zip(*(arrays[x].shape[2:] for arrays in b.arrays))]


def window(b, count):
    padding = b.pick(
        {}, {"pads": [b.pick(0, 1) for _ in range(2 * count)]}, {"auto_pad": b.pick("VALID", "SAME_UPPER")}
    )
    return padding | b.pick({}, {"strides": [b.pick(1, 2) for _ in range(count)]})


@maker
@maker
def conv(b, x):
    x = b.pick(lambda b, x: x, pad, with_constant)(b, x)
    _, channels, *space = b.shape(x)
    groups, kernel = b.pick(1, 1, channels), kernel_for(b, x)
    op = b.pick("Conv", "Conv", "ConvTranspose")
    shape = [2 * groups, channels // groups] if op == "Conv" else [channels, 2]
    bias = [b.weight([2 * groups])] * b.pick(0, 1)
    return b.add(op, x, b.weight(shape + kernel), *bias, group=groups, **window(b, len(space)))


@maker
def pool(b, x):
    x = b.pick(lambda b, x: x, pad)(b, b.pick(lambda: x, lambda: b.add("Relu", x))())
    count, op = len(b.shape(x)) - 2, b.pick("MaxPool", "AveragePool")
    odd = b.pick({}, {"ceil_mode": 1} if b.opset >= 10 else {}, {"count_include_pad": 1} if op == "AveragePool" else {})
    kernel = [length + b.pick(0, 0, 0, 1) for length in kernel_for(b, x)]  # now and then longer than the input
    y = b.add(op, x, kernel_shape=kernel, **window(b, count), **odd)
    return b.pick(lambda: y, lambda: b.add("Add", y, b.add("Cast", size(b, y, count + 1), to=b.type)))()


@maker
def batch_norm(b, x):
    channels = b.shape(x)[1:2]
    return b.add(
        "BatchNormalization",
        x,
        *[b.weight(channels) for _ in range(3)],
        b.weight(channels, 0.5),
        epsilon=b.pick(1e-5, 0.3),
    )


@maker
@maker
def product(b, x):
    inner = b.shape(x)[-1]
    if len(b.shape(x)) == 2 and b.pick(0, 1):
        flag, bias = b.pick(0, 1), [b.weight(b.pick([3], [], [1, 3]))] * b.pick(0, 1)
        return b.add(
            "Gemm",
            x,
            b.weight([inner, 3][:: 1 - 2 * flag]),
            *bias,
            transB=flag,
            alpha=b.pick(1.0, 0.5),
            beta=b.pick(1.0, 2.0),
        )
    for _ in range(b.pick(1, 1, 3)):
        y = b.add("MatMul", x, b.weight([inner, width := b.pick(2, 3)]))
        b.results.append(b.pick(lambda: y, lambda: b.add("Add", y, b.weight([width])))())  # noqa: B023
    return b.results.pop()


@maker
def normalization(b, x):
    def mean(v):
        return b.add("ReduceMean", v, moved=(18, {"axes": axes}))

    axes = b.pick([-1], [-1], [-2, -1], [b.axis(len(b.shape(x)))])
    b.shape(x)[-len(axes)]  # ONNX Runtime does not notice an axis that a scalar lacks
    centred = b.pick(lambda: x, lambda: b.add("Sub", x, mean(x)))()
    root = b.add("Sqrt", b.add("Add", mean(b.add("Mul", centred, centred)), b.number(0.1)))
    return b.add("Mul", b.add("Div", centred, root), b.weight(b.pick(b.shape(x)[-len(axes) :], broadcastable(b, x))))


@maker
def attention(b, x):
    keys = b.add("Transpose", b.pick(x, b.value()), perm=[0, 1, 3, 2])
    scores = b.add("Mul", b.add("MatMul", x, keys), b.number(b.pick(0.1, -0.1)))
    scores = b.pick(lambda: scores, lambda: b.add("Add", scores, b.weight(broadcastable(b, scores))))()
    if b.pick(0, 0, 1):  # this often hides whole rows
        scores = b.add(
            "Where", b.constant(b.numbers.random(broadcastable(b, scores)) < 0.5, bool), scores, b.number(-9e3)
        )
    return b.add("MatMul", b.add("Softmax", scores, axis=b.pick(-1, -1, 2)), b.pick(x, b.value()))


@maker
def filling(b, x):
    value = numpy_helper.from_array(np.array([b.pick(0, 1, 2)], b.pick(np.float32, np.int64, bool)))
    filled = b.add("Cast", b.add("ConstantOfShape", b.add("Shape", b.pick(x, b.value())), value=value), to=b.type)
    return b.add(b.pick("Add", "Mul", "Sub", "Max", "Min"), *b.pick((x, filled), (filled, x)))


@maker
def negation(b, x):
    return b.add("Add", b.add("Neg", x), b.pick(x, b.value()))


@maker
def einsum(b, x):
    other = b.pick(b.value(), b.weight([b.pick(1, size) for size in b.shape(x)]))
    letters = "abcdefg"[: len(b.shape(x))]
    equation = b.pick(f"{letters},{letters}->{letters[::-1]}", "...a,...a->...")
    y = b.add("Einsum", *b.pick((x, other), (other, x)), equation=equation)
    return b.add("Add", y, b.add("Cast", size(b, y, 0), to=b.type))


@maker
def resize(b, x):
    scales = b.constant([1, 1] + [b.pick(1, 2, 0.5, 1.5) for _ in b.shape(x)[2:]], np.float32)
    region = [b.constant([], np.float32)] * (b.opset >= 11)
    return b.add("Resize" if b.opset >= 10 else "Upsample", x, *region, scales, mode=b.pick("nearest", "linear"))


@maker
def branches(b, x):
    def branch():
        start, results = len(b.nodes), len(b.results)
        y = b.add("Identity", b.random.choice(MAKERS)(b, b.pick(x, x, b.value())))
        inner = b.nodes[start:]
        b.nodes[start:] = []
        del b.results[results:]
        return y, helper.make_graph(inner, y, [], [helper.make_tensor_value_info(y, b.type, None)])

    if b.opset < 11:
        raise ValueError("both branches would need one shape")
    threshold = b.pick(0, 1, 9)
    length = b.add("Cast", b.add("Gather", b.add("Shape", "in0"), b.constant(0)), to=1)
    condition = b.add("Greater", length, b.constant(threshold, np.float32))
    (first, then_branch), (second, else_branch) = branch(), branch()
    name = f"v{next(b.serial)}"
    b.nodes.append(helper.make_node("If", [condition], [name], then_branch=then_branch, else_branch=else_branch))
    for arrays in b.arrays:
        arrays[name] = arrays[first if arrays[condition] else second]
    return name


def random_graph(seed):
    """A model, and the feeds that it is known to accept."""
    b = Builder(seed)
    for _ in range(b.random.randint(4, 16)):
        nodes, results = len(b.nodes), len(b.results)
        try:
            b.results.append(b.random.choice(MAKERS)(b, b.value()))
        except Exception:  # the maker does not suit this value or this opset
            del b.nodes[nodes:], b.results[results:]
    read = {name for node in b.nodes for name in node.input}
    chosen = [name for name in dict.fromkeys(b.results) if name not in read or b.random.random() < 0.08]
    ranks = {name: {arrays[name].ndim for arrays in b.arrays} for name in chosen}
    outputs = [
        helper.make_tensor_value_info(name, b.type, [None] * min(rank))
        for name, rank in ranks.items()
        if len(rank) == 1
    ]
    outputs = outputs or b.inputs[:1]
    return b.model(b.nodes, b.inputs, outputs), [
        {given.name: arrays[given.name] for given in b.inputs} for arrays in b.arrays
    ]


def empty_feed(model, feed):
    """The feed with an empty batch, which the model may well refuse."""
    shapes = {
        given.name: [EMPTY.get(dim.dim_param, dim.dim_value) for dim in given.type.tensor_type.shape.dim]
        for given in model.graph.input
    }
    return {name: np.resize(array, shapes[name]) for name, array in feed.items()}


def in_a_loop(model):
    """The same graph as the body of a Loop that runs once, where no input's rank is known."""
    graph, body = model.graph, onnx.GraphProto(name="body")
    flag, count = (helper.make_tensor_value_info(*pair, []) for pair in (("on", 9), ("round", 7)))
    kind = graph.input[0].type.tensor_type.elem_type
    states = [given.name for given in graph.input]
    results = [f"result{slot}" for slot in range(len(states) + len(graph.output))]
    body.node.extend([*graph.node, helper.make_node("Identity", ["on"], ["still_on"])])
    for name, result in zip([*states, *(output.name for output in graph.output)], results):
        body.node.append(helper.make_node("Identity", [name], [result]))
    body.input.extend([count, flag, *(helper.make_tensor_value_info(name, kind, None) for name in states)])
    body.output.append(helper.make_tensor_value_info("still_on", 9, []))
    body.output.extend(helper.make_tensor_value_info(name, kind, None) for name in results)

    outer = onnx.ModelProto()
    outer.CopyFrom(model)
    for given in outer.graph.input:
        given.name += "_outer"
    for slot, output in enumerate(outer.graph.output):
        output.name = f"stacked{slot}"
        output.type.tensor_type.shape.dim.insert(0, onnx.TensorShapeProto.Dimension())
    outer.graph.initializer.extend(
        [numpy_helper.from_array(np.array(1), "once"), numpy_helper.from_array(np.array(True), "yes")]
    )
    reads = ["once", "yes", *(given.name for given in outer.graph.input)]
    writes = [*(f"{name}_last" for name in states), *(output.name for output in outer.graph.output)]
    del outer.graph.node[:]
    outer.graph.node.append(helper.make_node("Loop", reads, writes, body=body))
    return outer
