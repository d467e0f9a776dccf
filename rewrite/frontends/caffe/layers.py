"""Selection of the layers in a definition's TEST net, and conversion of V1 layers to the current syntax."""

from itertools import zip_longest

from rewrite.errors import InputError
from rewrite.frontends.caffe.prototxt import Message, Word

# Indexed by V1's enum values.
_V1_TYPES = [
    "", "Accuracy", "BNLL", "Concat", "Convolution", "Data", "Dropout", "EuclideanLoss", "Flatten", "HDF5Data",
    "HDF5Output", "Im2col", "ImageData", "InfogainLoss", "InnerProduct", "LRN", "MultinomialLogisticLoss", "Pooling",
    "ReLU", "Sigmoid", "Softmax", "SoftmaxWithLoss", "Split", "TanH", "WindowData", "Eltwise", "Power",
    "SigmoidCrossEntropyLoss", "HingeLoss", "MemoryData", "ArgMax", "Threshold", "DummyData", "Slice", "MVN", "AbsVal",
    "Silence", "ContrastiveLoss", "Exp", "Deconvolution",
]  # fmt: skip
_V1_NAMES = {key: name for number, name in enumerate(_V1_TYPES) for key in (str(number), name.upper())}
_V1_NAMES["SOFTMAXLOSS"] = "SoftmaxWithLoss"
_V1_PARAMS = {"param": "name", "blob_share_mode": "share_mode", "blobs_lr": "lr_mult", "weight_decay": "decay_mult"}
_V1_TRANSFORMS = ("scale", "mean_file", "crop_size", "mirror")


def upgraded(layer: Message) -> Message:
    """A V1 `layers` block as a `layer` block."""
    if layer.all("layer"):
        raise InputError("it has V0 layers; convert it with Caffe's upgrade_net_proto_text")
    result = Message()
    for name, value in layer.without(*_V1_PARAMS):
        if name == "type":
            result.append((name, _V1_NAMES.get(layer.text(name).replace("_", ""), layer.text(name))))
        elif name in ("data_param", "image_data_param", "window_data_param"):
            data = layer.message(name)
            result.append((name, data.without(*_V1_TRANSFORMS)))
            if transforms := Message(field for field in data if field[0] in _V1_TRANSFORMS):
                result.append(("transform_param", transforms))
        else:
            result.append((name, value))
    for row in zip_longest(*map(layer.all, _V1_PARAMS)):
        result.append(("param", Message(field for field in zip(_V1_PARAMS.values(), row) if field[1] is not None)))
    return result


def is_tested(layer: Message, state: Message) -> bool:
    """Whether the layer's include and exclude rules put it in the TEST net."""
    if includes := layer.messages("include"):
        return any(_meets(state, rule) for rule in includes)
    return not any(_meets(state, rule) for rule in layer.messages("exclude"))


def _meets(state: Message, rule: Message) -> bool:
    """Whether a state satisfies an include or exclude rule.

    Caffe takes only the stages from the definition's state. It sets the phase to TEST and the level to 0.
    """
    stages = set(state.texts("stage"))
    return (
        not is_training(rule)
        and max(rule.numbers("min_level"), default=0) <= 0 <= min(rule.numbers("max_level"), default=0)
        and stages.issuperset(rule.texts("stage"))
        and stages.isdisjoint(rule.texts("not_stage"))
    )


def is_training(message: Message) -> bool:
    return Word(message.text("phase", "TEST")).meaning() in ("TRAIN", 0)
