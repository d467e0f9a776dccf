"""The operators of Caffe2 that inference nets use."""

from math import inf
from typing import Any

from rewrite.dialects.base import MANY
from rewrite.dialects.caffe.kinds import FLOAT, INT, INTS, Kind, TypedOperator, describe, each_axis

CONVOLUTIONS = ("Conv", "Conv1D", "Conv2D", "Conv3D")
MAX_POOLS = ("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D")
AVERAGE_POOLS = ("AveragePool", "AveragePool1D", "AveragePool2D", "AveragePool3D")
COPIES = ("Copy", "Alias", "StopGradient", "EnsureDense")
TRANSFERS = ("CopyCPUToGPU", "CopyGPUToCPU", "EnsureCPUOutput", "CopyFromCPUInput")
# These mean what ONNX's operators of the same names do.
PLAIN_UNARY = (
    *("Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log", "Reciprocal"),
    *("Relu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh"),
)
BINARY = ("Add", "Sub", "Mul", "Div", "EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or", "Xor")
RANDOM_FILLS = ("XavierFill", "MSRAFill", "GaussianFill", "UniformFill", "UniformIntFill")
FILTERS = (*CONVOLUTIONS, "ConvRelu", "ConvTranspose")
# Every operand of these but the first is a trained weight.
WEIGHTED = (*FILTERS, "FC", "FCTransposed", "SpatialBN", "AffineChannel", "InstanceNorm", "GroupNorm", "PRelu")
GIVEN_FILLS = {
    "float32": "GivenTensorFill", "float64": "GivenTensorDoubleFill", "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill", "int16": "GivenTensorInt16Fill", "bool": "GivenTensorBoolFill",
}  # fmt: skip
TYPE_NAMES = {
    1: "float32", 2: "int32", 5: "bool", 6: "uint8", 7: "int8", 8: "uint16", 9: "int16", 10: "int64", 12: "float16",
    13: "float64",
}  # fmt: skip

_ORDER = {"order": Kind(str, "NCHW", choices={1: "NHWC", 2: "NCHW"})}
_PADS = {"pad": each_axis(0, times=2), **_ORDER}
_WINDOW = {"kernel": each_axis(None), "stride": each_axis(1), **_PADS, "legacy_pad": 0}
_CONVOLUTION = {**_WINDOW, "dilation": each_axis(1), "group": 1}
_POOL = {**_WINDOW, "dilation": each_axis(1), "global_pooling": 0}
_BROADCAST = {"broadcast": 0, "axis": -1}  # -1 aligns the last axes; it does not name the last
_TRANSPOSES = {"trans_a": 0, "trans_b": 0}
_PARTS = {"axis": INT, "add_axis": 0}
_NO_AXES: dict[str, Any] = {"axes": frozenset()}
_TWO_OUTPUTS: dict[str, Any] = {"min_outputs": 2, "max_outputs": 2}

_OPERATORS = [
    *(describe(name, "x", {}) for name in (*PLAIN_UNARY, *COPIES, *TRANSFERS)),
    *(describe(name, "x", {}) for name in ("Not", "Negative", "Sqr", "Cube", "Rsqrt", "Swish", "Mish", "FlattenToVec")),
    *(describe(name, "x", {}) for name in ("NCHW2NHWC", "NHWC2NCHW", "Size", "MergeDim", "FloatToHalf", "HalfToFloat")),
    *(describe(name, "a b", {}) for name in ("DotProduct", "SquaredL2Distance", "CosineSimilarity")),
    *(describe(name, "a b", _BROADCAST, **_NO_AXES) for name in BINARY),
    *(describe(name, "*xs", {}, commutative=True) for name in ("Sum", "SumRelu", "Max", "Min", "Mean")),
    *(describe(name, "x weights bias?", _CONVOLUTION, "kernel") for name in (*CONVOLUTIONS, "ConvRelu")),
    *(describe(name, "x", _POOL) for name in MAX_POOLS),
    *(describe(name, "x", {**_POOL, "count_include_pad": 0}) for name in AVERAGE_POOLS),
    *(describe(name, "x weights bias?", {"axis": 1, "axis_w": 1}) for name in ("FC", "FCTransposed")),
    *(describe(name, "*xs", _PARTS, **_TWO_OUTPUTS) for name in ("Concat", "DepthConcat")),
    *(describe(name, "x lengths?", {**_PARTS, "split": INTS}, max_outputs=MANY) for name in ("Split", "DepthSplit")),
    *(describe(name, "x", {"axis": -1, "keepdims": 1}) for name in ("ArgMax", "ArgMin")),
    *(describe(name, "x", {"dims": INTS}, required=frozenset({"dims"})) for name in ("Squeeze", "ExpandDims")),
    *(describe(name, "x", {"axis": -1}) for name in ("Normalize", "NormalizeL1")),
    *(
        describe(f"Reduce{how}", "x", {"axes": INTS, "keepdims": 1})
        for how in ("Sum", "Mean", "Max", "Min", "L1", "L2")
    ),
    *(
        describe(f"Reduce{end}{how}", "x", {"num_reduce_dim": 1})
        for end in ("Front", "Back")
        for how in ("Sum", "Mean", "Max")
    ),
    *(describe(name, "*like", {"shape": INTS}, pure=False, removable=True) for name in RANDOM_FILLS),
    describe("AffineChannel", "x scale bias", _ORDER),
    describe("BatchGather", "x indices", {}),
    describe("BatchMatMul", "a b", {**_TRANSPOSES, "broadcast": 0}),
    describe("Cast", "x", {"to": Kind(str, "float32", choices=TYPE_NAMES)}),
    describe("ChannelShuffle", "x", {"group": 1, **_ORDER}),
    describe("Clip", "x", {"min": -inf, "max": inf}),
    describe(
        "ConstantFill",
        "like?",
        {"value": 0.0, "dtype": Kind(str, "float32", choices=TYPE_NAMES)}
        | {"shape": INTS, "extra_shape": INTS, "input_as_shape": 0},
    ),
    describe("ConvTranspose", "x weights bias?", {**_WINDOW, "adj": each_axis(0), "group": 1}, "kernel"),
    describe("Dropout", "x", {"ratio": 0.5, "is_test": 1}, max_outputs=2),
    describe("ElementwiseLinear", "x scale bias", {"axis": 1}),
    describe("Elu", "x", {"alpha": 1.0}),
    describe("Expand", "x shape", {}),
    describe("Flatten", "x", {"axis": 1}),
    describe("Gather", "x indices", {"axis": 0}),
    describe("Gelu", "x", {"fast_gelu": 0}),
    describe("GroupNorm", "x scale bias", {"group": 32, "epsilon": 1e-5, **_ORDER}, max_outputs=3),
    describe("HardSigmoid", "x", {"alpha": 0.2, "beta": 0.5}),
    describe("InstanceNorm", "x scale bias", {"epsilon": 1e-5, **_ORDER}, max_outputs=3),
    describe("LRN", "x", {"size": 0, "alpha": 0.0, "beta": 0.0, "bias": 1.0, **_ORDER}, max_outputs=2),
    describe(
        "LayerNorm",
        "x scale? bias?",
        {"axis": 1, "epsilon": 1e-5, "elementwise_affine": 0},
        min_outputs=3,
        max_outputs=3,
    ),
    describe("LeakyRelu", "x", {"alpha": 0.01}),
    describe("Logit", "x", {"eps": 1e-6}),
    describe("MatMul", "a b", {**_TRANSPOSES, "axis_a": 1, "axis_b": 1}),
    describe("PRelu", "x slope", _ORDER),
    describe("PadImage", "x", {**_PADS, "mode": "constant", "value": 0.0}),
    describe("Pow", "x power?", {"exponent": FLOAT, **_BROADCAST}, **_NO_AXES),
    describe("PrependDim", "x", {"dim_size": INT}, required=frozenset({"dim_size"})),
    describe("ReluN", "x", {"n": 6.0}),
    describe("Reshape", "x target?", {"shape": INTS}, **_TWO_OUTPUTS),
    describe("ResizeLike", "x like", {}),
    describe("ResizeNearest", "x scales?", {"height_scale": 1.0, "width_scale": 1.0, **_ORDER}),
    describe(
        "RoIAlign",
        "x rois",
        {"pooled_h": 1, "pooled_w": 1, "spatial_scale": 1.0, "sampling_ratio": -1, "aligned": 0, **_ORDER},
    ),
    describe("Scale", "x", {"scale": 1.0}),
    describe("Selu", "x", {"alpha": 1.6732632, "scale": 1.050701}),
    describe("Shape", "x", {"axes": INTS}),
    describe("Slice", "x first? last?", {"starts": INTS, "ends": INTS}),
    describe("Softmax", "x", {"axis": 1}),
    # Patterns need not mention its momentum, which only its running statistics depend on.
    describe(
        "SpatialBN",
        "x scale bias mean variance",
        {"epsilon": 1e-5, "is_test": 1, "momentum": 0.9, **_ORDER},
        "momentum",
        max_outputs=5,
    ),
    describe("SumElements", "x", {"average": 0}),
    describe("ThresholdedRelu", "x", {"alpha": 1.0}),
    describe("Tile", "x", {"tiles": 1, "axis": 0}),
    describe("TopK", "x", {"k": INT, "axis": -1}, required=frozenset({"k"}), **_TWO_OUTPUTS),
    describe("Transpose", "x", {"axes": INTS}),
    describe("UpsampleBilinear", "x scales?", {"height_scale": 1.0, "width_scale": 1.0}),
    describe("WeightedSum", "*pairs", {}),
    describe("Where", "condition a b", {}),
]
OPERATORS: dict[str, TypedOperator] = {operator.name: operator for operator in _OPERATORS}
