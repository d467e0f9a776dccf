"""The layers of BVLC Caffe and of its common forks. A layer's operands are its bottoms, then its blobs."""

import re
from typing import Any

from rewrite.dialects.base import MANY
from rewrite.dialects.caffe.kinds import FLOAT, FLOATS, INT, INTS, NUMBER, Kind, TypedOperator, describe, each_axis


def _enum(default: str, names: str, first: int = 0) -> Kind:
    return Kind(str, default, choices=dict(enumerate(names.split(), first)))


_POOL = _enum("MAX", "MAX AVE STOCHASTIC")
_LINEAR = {"scale": 1.0, "shift": 0.0}
_WINDOW = {"kernel_size": each_axis(None), "stride": each_axis(1), "pad": each_axis(0)}
_LEARNED = {"num_output": INT, "bias_term": True}
_CONVOLUTION = {**_LEARNED, **_WINDOW, "dilation": each_axis(1), "group": 1, "axis": 1}
_PRIORS: dict[str, Any] = {
    **dict.fromkeys(["min_size", "max_size", "aspect_ratio", "variance"], FLOATS),
    **dict.fromkeys(["img_size", "img_h", "img_w"], INT),
    **dict.fromkeys(["step", "step_h", "step_w"], FLOAT),
    "flip": True,
    "clip": False,
    "offset": 0.5,
}
_DETECTION: dict[str, Any] = {
    **dict.fromkeys(["share_location", "normalized_bbox"], True),
    **dict.fromkeys(["variance_encoded_in_target", "clip"], False),
    **dict.fromkeys(["keep_top_k", "top_k"], -1),
    "num_classes": INT,
    "background_label_id": 0,
    "code_type": _enum("CORNER", "CORNER CENTER_SIZE CORNER_SIZE", 1),
    "confidence_threshold": FLOAT,
    "nms_threshold": 0.3,
    "eta": 1.0,
}
DEPTHWISE = ("DepthwiseConvolution", "ConvolutionDepthwise")  # two forks' names for a grouped Convolution
CONVOLUTIONS = ("Convolution", "Deconvolution", *DEPTHWISE)

_LAYERS = [
    *(describe(name, "x", {}) for name in ("AbsVal", "BNLL", "Sigmoid", "TanH")),
    *(describe(name, "x", {"base": -1.0, **_LINEAR}) for name in ("Exp", "Log")),
    *(describe(name, "x weights bias?", _CONVOLUTION, "num_output bias_term kernel_size") for name in CONVOLUTIONS),
    describe("ArgMax", "x", {"out_max_val": False, "top_k": 1, "axis": INT}),
    describe("Axpy", "factor x y", {}),
    describe("BatchNorm", "x mean variance factor", {"use_global_stats": True, "eps": 1e-5}),
    describe("BatchReindex", "x indices", {}),
    describe("Bias", "x bias", {"axis": 1, "num_axes": 1}, "num_axes"),
    describe("Clip", "x", {"min": FLOAT, "max": FLOAT}, required=frozenset({"min", "max"})),
    describe("Concat", "*xs", {"axis": 1}),
    describe("Crop", "x reference", {"axis": 2, "offset": INTS}),
    describe("DetectionOutput", "offsets scores priors *more", _DETECTION, required=frozenset({"num_classes"})),
    describe("Dropout", "x", {"dropout_ratio": 0.5, "scale_train": True}),
    describe("ELU", "x", {"alpha": 1.0}),
    describe("Eltwise", "*xs", {"operation": _enum("SUM", "PROD SUM MAX"), "coeff": FLOATS}),
    describe("Embed", "x weights bias?", {**_LEARNED, "input_dim": INT}, "num_output bias_term input_dim"),
    describe("Filter", "*xs", {}, max_outputs=MANY),
    describe("Flatten", "x", {"axis": 1, "end_axis": -1}),
    describe("Im2col", "x", {**_WINDOW, "dilation": each_axis(1), "axis": 1}),
    describe("InnerProduct", "x weights bias?", {**_LEARNED, "axis": 1, "transpose": False}, "num_output bias_term"),
    describe(
        "LRN",
        "x",
        {"local_size": 5, "alpha": 1.0, "beta": 0.75, "k": 1.0}
        | {"norm_region": _enum("ACROSS_CHANNELS", "ACROSS_CHANNELS WITHIN_CHANNEL")},
    ),
    describe("LSTM", "x cont weights bias recurrent", {"num_output": INT}, "num_output"),
    describe("MVN", "x", {"normalize_variance": True, "across_channels": False, "eps": 1e-9}),
    describe("Normalize", "x scale", {"across_spatial": True, "channel_shared": True, "eps": 1e-10}, "channel_shared"),
    describe("PReLU", "x slope", {"channel_shared": False}, "channel_shared"),
    describe("Parameter", "blob", {"shape": INTS}, "shape"),
    describe("Permute", "x", {"order": INTS}),
    describe(
        "Pooling",
        "x",
        {
            "pool": _POOL,
            **_WINDOW,
            "global_pooling": False,
            "round_mode": _enum("CEIL", "CEIL FLOOR"),
            "ceil_mode": True,
        },
    ),
    describe("Power", "x", {"power": 1.0, **_LINEAR}),
    describe("PriorBox", "x image?", _PRIORS),
    describe("RNN", "x cont weights bias recurrent readout readout_bias", {"num_output": INT}, "num_output"),
    describe("ROIPooling", "x regions", {"pooled_h": 0, "pooled_w": 0, "spatial_scale": 1.0}),
    describe("ReLU", "x", {"negative_slope": 0.0}),
    describe("Reduction", "x", {"operation": _enum("SUM", "SUM ASUM SUMSQ MEAN", 1), "axis": 0, "coeff": 1.0}),
    # Its axis is a position between axes, so -1 does not mean the last axis.
    describe("Reshape", "x", {"shape": INTS, "axis": 0, "num_axes": -1}, axes=frozenset()),
    describe("SPP", "x", {"pyramid_height": INT, "pool": _POOL}, required=frozenset({"pyramid_height"})),
    describe("Scale", "x scale bias?", {"axis": 1, "num_axes": 1, "bias_term": False}, "num_axes bias_term"),
    describe("Slice", "x", {"axis": 1, "slice_point": INTS}, max_outputs=MANY),
    describe("Softmax", "x", {"axis": 1}),
    describe("Split", "x", {}, max_outputs=MANY),
    describe("Swish", "x", {"beta": 1.0}),
    describe("Threshold", "x", {"threshold": 0.0}),
    describe("Tile", "x", {"axis": 1, "tiles": INT}, required=frozenset({"tiles"})),
    describe("Upsample", "x mask?", {"scale": NUMBER}),
]
LAYERS: dict[str, TypedOperator] = {layer.name: layer for layer in _LAYERS}

# The slot of each layer's first blob. For Scale and Bias that operand may be a bottom instead.
FIRST_BLOB = {
    **dict.fromkeys([*CONVOLUTIONS, "InnerProduct", "Embed", "BatchNorm"], 1),
    **dict.fromkeys(["Scale", "Bias", "PReLU", "Normalize"], 1),
    **dict.fromkeys(["LSTM", "RNN"], 2),
    "Parameter": 0,
}
# Layers that can work in place, with their first top in the blob of their first bottom.
IN_PLACE = frozenset({
    "BNLL", "BatchNorm", "Bias", "Clip", "Dropout", "ELU", "Exp", "Log", "MVN", "Normalize", "PReLU", "Power", "ReLU",
    "Scale", "Sigmoid", "Softmax", "Swish", "TanH", "Threshold",
})  # fmt: skip

_OWN_MESSAGES = {
    **dict.fromkeys([*CONVOLUTIONS, "Im2col"], "convolution"), "LSTM": "recurrent", "RNN": "recurrent",
    "Normalize": "norm", "ArgMax": "argmax", "ROIPooling": "roi_pooling",
}  # fmt: skip


def param_name(layer: str) -> str:
    """The field that holds a layer's attributes."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", layer).lower()
    return f"{_OWN_MESSAGES.get(layer, words)}_param"
