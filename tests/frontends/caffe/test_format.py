"""What a Caffe model keeps, and what is refused."""

import numpy as np
import pytest
from blob_nets import cases, lowered
from support import assert_close, run, write_rules

import rewrite
from rewrite.errors import InputError
from rewrite.frontends import wire
from rewrite.frontends.caffe import prototxt
from rewrite.frontends.caffe.weights import caffemodel
from rewrite.graph.tensor import Tensor

INPUT = 'input: "x" input_dim: [1, 2, 4, 4]\n'
CONVOLUTION = "convolution_param { num_output: 3 kernel_size: 1 bias_term: false %s }"


def layer(op, bottoms, tops, more="", name=None):
    ends = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    return f'layer {{ name: "{name or op.lower()}" type: "{op}" {" ".join(ends)} {more} }}\n'


def model_files(folder, *layers, **blobs):
    paths = folder / "net.prototxt", folder / "net.caffemodel"
    paths[0].write_text(INPUT + "".join(layers))
    stored = [(name, "", [Tensor.of(np.float32(blob)) for blob in arrays]) for name, arrays in blobs.items()]
    with paths[1].open("wb") as stream:
        wire.write(caffemodel("net", stored), stream)
    return paths


def written(files, *rules, **options):
    """The layers of the definition that is written back."""
    target = files[0].with_name("out.prototxt")
    rewrite.apply(rewrite.load(*files), *rules, output=target, **options)
    return prototxt.parse(target.read_text()).messages("layer")


def wiring(layers):
    return [(layer.text("type"), *layer.texts("bottom"), ">", *layer.texts("top")) for layer in layers]


@pytest.mark.parametrize("name", ["format_phases", "format_v1_layers", "format_weights_by_name"])
def test_a_net_that_no_rule_changes_loses_nothing(tmp_path, name):
    case = cases("caffe")[name]
    definition, weights = case.written_back(tmp_path, "prune", input_shape=case.shapes())
    assert prototxt.parse(definition.read_text()) == prototxt.parse(case.contents[0].decode())
    assert weights.read_bytes() == case.contents[1]


def test_layers_and_fields_of_forks_survive(tmp_path):
    fork = layer("Warp", "x", "w", 'warp_param { mode: FAST size { h: 2 } note: "é" } # why\n')
    pool = layer("Pooling", "d", "y", "pooling_param { kernel_size: 3 stride: 2 torch_pooling: true }")
    files = model_files(tmp_path, fork, layer("Dropout", "w", "d"), pool, warp=[np.ones([300, 2])])
    assert written(files) == prototxt.parse(fork + pool.replace('"d"', '"w"')).messages("layer")
    (warp, _) = rewrite.load(tmp_path / "out.prototxt", tmp_path / "out.caffemodel").graph.nodes
    assert warp.inputs[1].tensor.array().sum() == 600
    with pytest.raises(InputError, match=r"(?s)Warp: no lowering.*torch_pooling"):
        lowered(files)


def test_an_unknown_field_blocks_folding(tmp_path):
    layers = layer("Convolution", "x", "c", CONVOLUTION % "hole: 2"), layer("Scale", "c", "c")
    files = model_files(tmp_path, *layers, convolution=[np.ones([3, 2, 1, 1])], scale=[[1, 2, 3]])
    assert len(written(files)) == 2


def test_a_declared_layer_is_built_and_lowered(tmp_path):
    declaration = "op LeakyGate(x, gain=1.0) [pure] -> like(x)\n"
    build = write_rules(tmp_path, f"{declaration}rule r [unchecked]: TanH(x) => LeakyGate(x, gain=2.5)")
    (gate,) = written(model_files(tmp_path, layer("TanH", "x", "y")), build)
    assert gate.message("leaky_gate_param") == [("gain", "2.5")]
    lower = write_rules(tmp_path, f"dialect caffe to onnx\n{declaration}LeakyGate(x, gain=g) => Mul(x, g)")
    x = np.ones([1, 2, 4, 4], np.float32)
    assert_close([2.5 * x], run(lowered([tmp_path / "out.prototxt"], lower), {"x": x}))


@pytest.mark.parametrize("param", ["upsample_param { scale: 2 }", "upsample_param { mode: NEAR }"])
def test_a_layer_that_is_known_may_still_be_declared(tmp_path, param):
    rules = """dialect caffe to onnx op Upsample(x, scale=2, mode="NEAR")
        Upsample(x, scale=s, mode="NEAR") => Tile(x, [1, 1, s, s])"""
    files, x = model_files(tmp_path, layer("Upsample", "x", "y", param)), np.float32(np.arange(32).reshape(1, 2, 4, 4))
    assert_close([np.tile(x, (2, 2))], run(lowered(files, write_rules(tmp_path, rules)), {"x": x}))


def test_axpy_scales_its_second_bottom_and_upsample_repeats_pixels(tmp_path):
    layers = (
        layer("Pooling", "x", "a", "pooling_param { global_pooling: true }"),
        layer("AbsVal", "x", "z"),
        layer("Axpy", "a x z", "s"),
        layer("Upsample", "s", "y", "upsample_param { scale: 3.0 }"),
    )
    x = np.random.default_rng(0).standard_normal((1, 2, 4, 4), np.float32)
    expected = (x.max((2, 3), keepdims=True) * x + abs(x)).repeat(3, 2).repeat(3, 3)
    assert_close([expected], run(lowered(model_files(tmp_path, *layers)), {"x": x}))


@pytest.mark.parametrize("op", ["DepthwiseConvolution", "ConvolutionDepthwise"])
def test_a_depthwise_layer_without_a_group_is_folded_and_keeps_its_type(tmp_path, op):
    layers = layer(op, "x", "c", CONVOLUTION.replace("3", "2") % "", name="conv"), layer("Scale", "c", "c")
    files = model_files(tmp_path, *layers, conv=[np.reshape([2, 3], [2, 1, 1, 1])], scale=[[5, 7]])
    assert [each.text("type") for each in written(files)] == [op]
    x, result = np.ones([1, 2, 4, 4], np.float32), [tmp_path / "out.prototxt", tmp_path / "out.caffemodel"]
    assert_close([x * np.float32([[[10]], [[21]]])], run(lowered(result), {"x": x}))


DETECTION = "detection_output_param { num_classes: 2 nms_param { nms_threshold: 0.4 top_k: 3 } }"


def test_a_declared_detection_output_may_take_its_nested_fields_as_one(tmp_path):
    rules = """dialect caffe to onnx op DetectionOutput(a, b, c, num_classes=0, nms_param="")
        DetectionOutput(a, _, _, num_classes=2, nms_param=_) => Neg(a)"""
    model = lowered(
        model_files(tmp_path, layer("DetectionOutput", "x x x", "y", DETECTION)), write_rules(tmp_path, rules)
    )
    assert [node.op_type for node in model.graph.node] == ["Neg"]


def test_the_deploy_definition_of_a_detector_is_written_back(tmp_path):
    detection = layer("DetectionOutput", "b b b", "y", "include { phase: TEST } " + DETECTION)
    files = model_files(tmp_path, layer("TanH", "x", "a"), layer("Dropout", "a", "b"), detection)
    assert [each.text("type") for each in written(files)] == ["TanH", "DetectionOutput"]


def test_a_rebuilt_detection_output_keeps_its_nested_fields(tmp_path):
    case = cases("caffe")["detections_cut_to_the_best"]
    rules = "rule again [once, unchecked]: DetectionOutput(*xs, **rest) => DetectionOutput(*xs, **rest)"
    files = case.written_back(tmp_path, write_rules(tmp_path, rules))
    (detection,) = prototxt.parse(files[0].read_text()).messages("layer")
    assert detection.message("detection_output_param").message("nms_param") == [("top_k", "9")]
    case.assert_lowers(files)


@pytest.mark.parametrize(
    "op, param, shape",
    [
        ("Convolution", "convolution_param { num_output: 1 kernel_size: 2 bias_term: false }", [1, 2, 2]),
        ("Deconvolution", "convolution_param { num_output: 3 kernel_size: 3 bias_term: false }", [2, 3, 3]),
        ("Scale", "scale_param { num_axes: -1 }", [2, 16]),
        ("Bias", "bias_param { axis: 0 num_axes: -1 }", [1, 2, 16]),
    ],
)
def test_an_old_header_of_four_axes_means_the_same(tmp_path, op, param, shape):
    layers = layer("Flatten", "x", "f", "flatten_param { axis: 2 }"), layer(op, "f", "y", param, name="it")
    blob, x = (np.random.default_rng(0).standard_normal(each, np.float32) for each in (shape, (1, 2, 4, 4)))
    expected = run(lowered(model_files(tmp_path, *layers, it=[blob])), {"x": x})
    padded = blob.reshape([1] * (4 - len(shape)) + shape)
    assert_close(expected, run(lowered(model_files(tmp_path, *layers, it=[padded])), {"x": x}))


@pytest.mark.parametrize("stored", [{"first": (3, 32)}, {"second": (32, 3)}, {"first": (3, 32), "second": (32, 3)}])
def test_a_permissive_param_has_each_layers_own_shape(tmp_path, stored):
    fields = 'param { name: "w" share_mode: PERMISSIVE } inner_product_param { num_output: %d bias_term: false }'
    layers = (
        layer("InnerProduct", "x", "a", fields % 3, "first"),
        layer("InnerProduct", "a", "y", fields % 32, "second"),
    )
    w, x = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in (96, (1, 2, 4, 4)))
    files = model_files(tmp_path, *layers, **{name: [w.reshape(shape)] for name, shape in stored.items()})
    assert_close([x.reshape(1, 32) @ w.reshape(3, 32).T @ w.reshape(32, 3).T], run(lowered(files), {"x": x}))


def test_a_folded_chain_stays_in_place(tmp_path):
    layers = written(cases("caffe")["fold_convolution"].files(tmp_path))
    assert wiring(layers) == [("Convolution", "x", ">", "c"), ("ReLU", "c", ">", "c"), ("Convolution", "c", ">", "g")]


def test_a_view_of_a_blob_that_others_read_is_not_overwritten(tmp_path):
    layers = [layer("Power", "x", "p"), layer("Flatten", "p", "f"), layer("ReLU", "f", "f"), layer("TanH", "f", "y")]
    flatten, relu, *_ = written(model_files(tmp_path, *layers, layer("Sigmoid", "x", "z")))
    assert relu.all("bottom") == flatten.all("top") != relu.all("top")


def test_cutting_leaves_exactly_the_chosen_outputs(tmp_path):
    files = model_files(tmp_path, layer("TanH", "x", "t"), layer("Slice", "t", "a b"), layer("ReLU", "a", "y"))
    assert wiring(written(files, inputs="t", outputs="a,y")) == [
        ("Input", ">", "t"),
        ("Slice", "t", ">", "a_1", "b"),
        ("ReLU", "a_1", ">", "y"),
        ("Split", "a_1", ">", "a"),
        ("Silence", "b", ">"),
    ]


def test_a_constant_bottom_becomes_a_parameter(tmp_path):
    rules = write_rules(tmp_path, "Power(x, shift=s) => Eltwise(x, expand(s, shape(x)))")
    layers = written(model_files(tmp_path, layer("Power", "x", "y", "power_param { shift: 2 }")), rules)
    assert [row[0] for row in wiring(layers)] == ["Parameter", "Eltwise"]
    x = np.ones([1, 2, 4, 4], np.float32)
    assert_close([x + 2], run(lowered([tmp_path / "out.prototxt", tmp_path / "out.caffemodel"]), {"x": x}))


def test_ssd_layers(tmp_path):
    priors = "prior_box_param { min_size: 4 max_size: 9 aspect_ratio: [4, 0.25] clip: true variance: [1, 2, 3, 4] }"
    layers = [
        layer("Pooling", "x", "p", "pooling_param { kernel_h: 4 kernel_w: 2 stride: 2 }"),
        layer("PriorBox", "p x", "boxes", priors.replace("clip", "img_size: 20 clip")),
        layer("Normalize", "x", "n", "norm_param { across_spatial: false channel_shared: false }"),
        layer("Permute", "n", "y", "permute_param { order: [0, 2, 3, 1] }"),
    ]
    x = np.broadcast_to(np.float32([3, 4]).reshape(2, 1, 1), [1, 2, 4, 4])
    boxes, y = run(lowered(model_files(tmp_path, *layers, normalize=[[10, 20]])), {"x": x})
    assert_close([np.broadcast_to(np.float32([6, 16]), [1, 4, 4, 2])], [y])
    first = np.float32([[3, 8, 7, 12], [2, 7, 8, 13], [1, 9, 9, 11], [4, 6, 6, 14]])
    corners = np.concatenate([first, first + np.float32([10, 0, 10, 0])]).ravel() / 20
    assert_close([np.stack([corners, np.float32([1, 2, 3, 4] * 8)])[None]], [boxes])


def test_a_file_as_windows_saves_it(tmp_path):
    case = cases("caffe")["fold_convolution"]
    text = "\ufeff# déjà vu\r\n" + case.contents[0].decode().replace(" ", "\t").replace("\n", "\r\n").rstrip()
    files = tmp_path / "my net.PROTOTXT", tmp_path / "my net.CAFFEMODEL"
    files[0].write_bytes(text.replace('"c"', '"é"').encode())
    files[1].write_bytes(case.contents[1])
    case.assert_lowers(files)


HUGE = 'inner_product_param { num_output: 2000000000 weight_filler { type: "constant" } }'


@pytest.mark.parametrize(
    ("layers", "blobs", "message"),
    [
        ([layer("ReLU", "xx", "y")], [], "undefined blob xx; did you mean x"),
        ([layer("ReLU", "x", "y"), layer("TanH", "x", "y")], [], "written twice"),
        ([layer("TanH", "x", "t"), layer("Eltwise", "t x", "t")], [], "in place"),
        ([layer("Flatten", "x", "f"), layer("ReLU", "f", "f"), layer("TanH", "x", "y")], [], "memory that it shares"),
        ([layer("ReLU", "x x", "y")], [], "cannot have 2 bottoms"),
        ([layer("Pooling", "x", "y", "pooling_param { pool: MEDIAN }")], [], "pool must be MAX or"),
        ([layer("ReLU", "x", "y"), 'layer { name: "t" type: "TanH" bottom: "x" tpo: "z" }'], [], "t: it has no top"),
        ([layer("Silence", "x", "")], [], "no output"),
        (["layers { layer { } }"], [], "V0"),
        ([layer("Convolution", "x", "y", CONVOLUTION % "")], [], "no weights for layer convolution"),
        ([layer("Convolution", "x", "y", CONVOLUTION % 'weight_filler { type: "msra" }')], [], "is random"),
        ([layer("Convolution", "x", "y", CONVOLUTION % "")], [np.ones([3, 2, 1, 1]), [1, 2, 3]], "takes 1 blobs"),
        ([layer("Convolution", "x", "y", CONVOLUTION % "")], [np.ones([3, 5, 1, 1])], r"not \[3, 2, 1, 1\]"),
        ([layer("InnerProduct", "x", "y", HUGE)], [], "limit"),
    ],
)
def test_refusals(tmp_path, layers, blobs, message):
    with pytest.raises(InputError, match=message):
        lowered(model_files(tmp_path, *layers, convolution=blobs))


@pytest.mark.parametrize("rule", ["include { phase: TRAIN }", 'include { stage: "a" }', "exclude { min_level: 1 }"])
def test_other_phases_are_not_lost_silently(tmp_path, rule):
    layers = (
        layer("TanH", "x", "a"),
        layer("Dropout", "a", "a", rule),
        layer("Power", "a", "b"),
        layer("ReLU", "b", "y"),
    )
    files = model_files(tmp_path, *layers)
    with pytest.raises(InputError, match=r"see dropout.*--outputs y"):
        written(files, write_rules(tmp_path, "Power(x) => x"))
    assert not (tmp_path / "out.prototxt").exists()
    assert written(files) == prototxt.parse("".join(layers)).messages("layer")
    assert [part.text("type") for part in written(files, outputs="y")] == ["TanH", "ReLU"]


@pytest.mark.parametrize("mark", ["loss_weight: 0.3", "include { phase: TEST }"])
def test_a_net_for_training_does_not_lose_its_dropout(tmp_path, mark):
    layers = layer("TanH", "x", "a"), layer("Dropout", "a", "a"), layer("ReLU", "a", "y", mark)
    report = rewrite.apply(rewrite.load(*model_files(tmp_path, *layers)), output=tmp_path / "out.prototxt")
    assert report.after.operators["Dropout"] == 1 and "see relu" in report.notes[0]


def test_crossed_clip_bounds_give_the_lower_one(tmp_path):
    model = lowered(model_files(tmp_path, layer("Clip", "x", "y", "clip_param { min: 1 max: -1 }")))
    x = np.linspace(-2, 2, 32, dtype=np.float32).reshape(1, 2, 4, 4)
    assert_close([np.ones_like(x)], run(model, {"x": x}))


def test_data_near_a_large_mean_keep_their_digits(tmp_path):
    layers = layer("BatchNorm", "x", "n"), layer("Power", "n", "y", "power_param { scale: 0.3 }")
    model = lowered(model_files(tmp_path, *layers, batchnorm=[[1e6, 1e6], [9, 9], [1]]))
    steps = np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4)
    assert_close([steps / 10], run(model, {"x": steps + 1e6}))
