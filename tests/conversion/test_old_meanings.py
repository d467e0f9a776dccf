"""Old operators whose meaning, and not just their spelling, differs from that of the new ones."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import all_nodes, assert_close, assert_same_results, op_counts, parse, random_feeds, rewritten, run

import rewrite

IMAGE = "(float[1,2,5,6] x) => (float[?,?,?,?] y)"
CUBE = "(float[3,3,3,3] x, float[3] b) => (float[3,3,3,3] y)"
HEADS = "float[1,2,3,4] q, float[1,2,5,4] k"
NORM = (
    "(float[4,2,3] x) => (float[4,2,3] y, float[2] m) <float[2] k = {1, 2}, float[2] u = {3, 4}, float[2] v = {5, 6}>"
)
RATIO = "a = Shape(x)  b = Shape(z)  fa = Cast<to=1>(a)  fb = Cast<to=1>(b)  s = Div(fb, fa)"
TWO_IMAGES = "(float[1,1,H,5] x, float[1,1,7,{}] z) => (float[?,?,?,?] y)"

# Each has its opset, the opsets to raise it to, and a graph that ONNX Runtime runs as it is.
RUNNABLE = {
    "computed resize": (10, [11, 12, 13, 19], f"{TWO_IMAGES.format(3)} {{ {RATIO}  y = Resize(x, s) }}"),
    "computed upsample": (9, [10, 11, 18], f"{TWO_IMAGES.format(8)} {{ {RATIO}  y = Upsample(x, s) }}"),
    "linear upsample": (7, [9, 10, 11], f'{IMAGE} {{ y = Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>(x) }}'),
    "scales that are empty at run time": (
        11,
        [13, 18],
        f"{IMAGE} <float[1] o = {{0}}, float[0] e = {{}}, int64[4] n = {{1, 2, 3, 9}}> "
        "{ c = Cast<to=9>(o)  s = Compress(o, c)  y = Resize(x, e, s, n) }",
    ),
    "half pixel for nn": (
        11,
        [12, 13, 19],
        f"{IMAGE} <float[0] e = {{}}, int64[4] n = {{1, 2, 10, 4}}> "
        '{ y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, e, e, n) }',
    ),
    "numeric mask": (9, [10, 11, 13], f"{IMAGE} {{ d, m = Dropout(x)  y = Add(d, m) }}"),
    "boolean mask": (10, [11, 12, 22], "(float[N] x) => (float[N] y, bool[N] m) { y, m = Dropout(x) }"),
    "unread mask": (7, [10, 13], f"{IMAGE} <float[1,2,5,6] m> {{ y, m = Dropout<ratio=0.2>(x) }}"),
    "empty axes": (11, [13, 23], "(float[1,3] x) => (float[3] y) { y = Squeeze<axes: ints = []>(x) }"),
    "training batch norm": (9, [13, 14, 15], f"{NORM} {{ y, m, w, a, b = BatchNormalization(x, k, k, u, v) }}"),
    "head counts": (
        23,
        [24, 25],
        f"({HEADS}) => (float[1,2,3,4] y) {{ y = Attention<q_num_heads=2, kv_num_heads=2>(q, k, k) }}",
    ),
    "needed head counts": (
        23,
        [25],
        "(float[1,3,8] q) => (float[1,3,8] y) { y = Attention<q_num_heads=2, kv_num_heads=2>(q, q, q) }",
    ),
    "last window in the padding": (
        13,
        [22],
        "(float[1,2,6,6] x) => (float[1,2,4,4] y) { y = MaxPool<kernel_shape=[1,1], strides=[2,2], ceil_mode=1>(x) }",
    ),
    **{
        call: (8, [10, 13, 23], f"{IMAGE} {{ t = {call}(x)  y = Clip<min=-1.5>(t) }}")
        for call in (
            "ImageScaler<scale=0.25, bias=[1.0, -1.0]>",
            "Affine<alpha=2.0, beta=0.5>",
            "Scale<scale=3.0>",
            "ScaledTanh<alpha=2.0, beta=0.5>",
            "ParametricSoftplus<alpha=2.0, beta=0.5>",
            "Crop<border=[1, 2, 0, 1]>",
            "Crop<border=[1, 2, 0, 0], scale=[2, 3]>",
            "ThresholdedRelu<alpha=0.5>",
            "MeanVarianceNormalization",
            "MeanVarianceNormalization<across_channels=1>",
            "MeanVarianceNormalization<normalize_variance=0>",
            "MeanVarianceNormalization<across_channels=1, normalize_variance=0>",
        )
    },
    "dynamic slice": (9, [10], f"{IMAGE} <int64[1] a = {{1}}, int64[1] b = {{3}}> {{ y = DynamicSlice(x, a, b, b) }}"),
}


@pytest.mark.parametrize("rules", ["cse", "optimize"])
@pytest.mark.parametrize("name", RUNNABLE)
def test_the_runtime_gives_the_same_results(name, rules):
    old, targets, graph = RUNNABLE[name]
    for opset in targets:
        result, _ = rewritten(parse(graph, old), rules, opset=opset)
        assert_same_results(parse(graph, old), result)


def along(op, axes, interface=CUBE):
    return f"{interface} {{ c = Unsqueeze<axes={axes}>(b)  y = {op}(x, c) }}"


TRUTHS = "(bool[3,3,3] x, bool[3] b) => (bool[3,3,3] y)"
ORDERED = "(float[3,3,3] x, float[3] b) => (bool[3,3,3] y)"
MATRICES = "(float[2,3] x, float[3,4] w, float[4] b) => (float[2,4] y)"
# ONNX Runtime cannot run these, so each comes with what it means at opset 9.
EARLIEST = {
    **{
        op: (6, f"{interface} {{ y = {op}<broadcast=1, axis=0>(x, b) }}", along(op, axes, interface))
        for ops, interface, axes in [
            (("Add", "Sub", "Mul", "Div"), CUBE, [1, 2, 3]),
            (("And", "Or", "Xor"), TRUTHS, [1, 2]),
            (("Less", "Greater"), ORDERED, [1, 2]),
        ]
        for op in ops
    },
    "last axis": (6, f"{CUBE} {{ y = Sub<broadcast=1, axis=3>(x, b) }}", f"{CUBE} {{ y = Sub(x, b) }}"),
    "slopes": (6, f"{CUBE} {{ y = PRelu(x, b) }}", along("PRelu", [1, 2])),
    "slopes of a matrix": (6, *["(float[2,3] x, float[3] b) => (float[2,3] y) { y = PRelu(x, b) }"] * 2),
    "one after another": (
        6,
        "(float[2,3,4] x, float[3] b) => (float[2,3,4] y) { a = Add<broadcast=1, axis=1>(x, b)  y = PRelu(a, b) }",
        "(float[2,3,4] x, float[3] b) => (float[2,3,4] y) { c = Unsqueeze<axes=[1]>(b) a = Add(x, c) y = PRelu(a, c) }",
    ),
    "gemm": (6, f"{MATRICES} {{ y = Gemm<broadcast=1>(x, w, b) }}", f"{MATRICES} {{ y = Gemm(x, w, b) }}"),
    "tested": (
        6,
        f"{CUBE} {{ v = Abs(b)  n = BatchNormalization<is_test=1>(x, b, b, b, v)  y = Dropout<is_test=1>(n) }}",
        f"{CUBE} {{ v = Abs(b)  y = BatchNormalization(x, b, b, b, v) }}",
    ),
    "first spellings": (
        1,
        f"{IMAGE} {{ a = Concat(x, x)  b = Pad<paddings=[0, 0, 1, 0, 0, 0, 0, 2]>(a)  c = Selu<consumed_inputs=[0]>(b) "
        'd = Cast<to="FLOAT">(c)  e = Upsample<height_scale=2.0, width_scale=3.0, mode="bilinear">(d) '
        "y = LpPool<p=2.0, kernel_shape=[2, 2]>(e) }",
        f"{IMAGE} <float[4] s = {{1, 1, 2, 3}}> {{ a = Concat<axis=1>(x, x)  b = Pad<pads=[0, 0, 1, 0, 0, 0, 0, 2]>(a) "
        'c = Selu<alpha=1.6732, gamma=1.0507>(b)  e = Upsample<mode="linear">(c, s) '
        "y = LpPool<kernel_shape=[2, 2]>(e) }",
    ),
}


@pytest.mark.parametrize("opset", [7, 13, 23])
@pytest.mark.parametrize("name", EARLIEST)
def test_an_operator_from_before_opset_7_keeps_its_meaning(name, opset):
    old, graph, meaning = EARLIEST[name]
    result, _ = rewritten(parse(graph, old), opset=opset)
    assert_same_results(parse(meaning, 9), result)


@pytest.mark.parametrize("size", ["n = Size(x)", "n = Constant<value_int=8>()"])
@pytest.mark.parametrize("opset", [17, 28, 29])
def test_a_hamming_window_keeps_its_coefficients(opset, size):
    original = parse(f"(float[N] x) => (float[N] y) {{ {size}  w = HammingWindow(n)  y = Mul(x, w) }}", 17)
    result, _ = rewritten(original, opset=opset)
    onnx.checker.check_model(result, full_check=True)
    feeds = random_feeds(original, N=8)
    assert_close(run(original, feeds), ReferenceEvaluator(result).run(None, feeds))


def test_an_attention_mask_is_still_broadcast_over_the_keys():
    interface = f"({HEADS}, float[3,1] m) => (float[1,2,3,4] y)"
    result, _ = rewritten(parse(f"{interface} {{ y = Attention(q, k, k, m) }}", 23), "cse", opset=24)
    assert_same_results(parse(f"{interface} {{ y = Attention(q, k, k) }}", 23), result)


REFUSED = {
    "Dropout y: without is_test": (6, f"{IMAGE} {{ y = Dropout<is_test=0>(x) }}"),
    "BatchNormalization y: without is_test": (6, f"{CUBE} {{ y = BatchNormalization(x, b, b, b, b) }}"),
    "BatchNormalization y: .* 5 outputs": (9, f"{NORM} {{ y, a, b, m, c = BatchNormalization(x, k, k, u, v) }}"),
    "Add y: it broadcasts": (6, "(float[] x, float[3] b) => (float[] y) { y = Add<broadcast=1, axis=1>(x, b) }"),
    "PRelu y: its slopes": (6, "(float[] x, float[3] b) => (float[] y) { y = PRelu(x, b) }"),
    "Tile y": (5, "(float[2] x, float n, float a) => (float[?] y) { y = Tile(x, n, a) }"),
    "GRUUnit y: ONNX has retired": (8, f"{IMAGE} {{ y = GRUUnit(x, x, x, x) }}"),
    "Attention y: .* rank": (
        23,
        "(float[] q) => (float[] y) { y = Attention<q_num_heads=2, kv_num_heads=2>(q, q, q) }",
    ),
    "Clip y: the element type": (9, "(double[2] x) => (double[2] y) { t = my.Op(x)  y = Clip<min=0.0>(t) }"),
    "QuantizeLinear y: .* mix": (13, "(int32[2] x, float s) => (uint8[2] y) { y = QuantizeLinear(x, s) }"),
    "Transpose y": (11, "(float[2,3] x) => (float[3,2] y) { y = Transpose<perm=[1, 1]>(x) }"),
    "Resize y: tf_half_pixel_for_nn": (
        11,
        f"{IMAGE} <float[0] e = {{}}, float[4] s = {{1, 1, 2, 2}}> "
        '{ y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", mode="linear">(x, e, s) }',
    ),
    "Scan y": (
        8,
        "(float[1,3,2] x) => (float[1,3,2] y) { y = Scan<num_scan_inputs=1, body = g (float[2] a) => (float[2] b) "
        '{ b = Neg(a) }>("", x) }',
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_raised_is_named(message):
    old, graph = REFUSED[message]
    with pytest.raises(rewrite.InputError, match=message):
        rewritten(parse(graph, old), opset=25 if old > 20 else 21)


def test_a_node_that_no_opset_accepts_is_noted():
    original = parse(f"{IMAGE} <float[6] k = {{1, 2, 3, 4, 5, 6}}> {{ y = LayerNormalization(x, k) }}", 13)
    for opset, is_noted in [(16, True), (17, False)]:
        model = rewrite.load(original)
        rewrite.apply(model, opset=opset)
        assert any("LayerNormalization y" in note for note in model.notes) == is_noted
        feeds = random_feeds(original)
        assert_close(run(original, feeds), run(model.to_proto(), feeds))


def test_raising_is_not_held_to_the_growth_budget():
    old, _, graph = RUNNABLE["Crop<border=[1, 2, 0, 1]>"]
    assert_same_results(parse(graph, old), rewritten(parse(graph, old), opset=13, max_growth=0)[0])


def test_nodes_keep_their_doc_strings_and_metadata():
    original = parse(f"{IMAGE} {{ a = Clip<min=0.0>(x)  b = Softmax(a)  y = Relu(b) }}", 9)
    for node in original.graph.node:
        node.name, node.doc_string = node.op_type.lower(), f"was {node.op_type}"
        node.metadata_props.add(key="layer", value=node.op_type)
    result, _ = rewritten(original, "cse", opset=13)
    assert_same_results(original, result)
    assert {node.name for node in result.graph.node} >= {"clip", "softmax", "relu"}
    for node in all_nodes(result.graph):
        was = node.op_type if node.op_type in ("Clip", "Relu") else "Softmax"
        assert (node.doc_string, [entry.value for entry in node.metadata_props]) == (f"was {was}", [was])


def test_nodes_in_bodies_are_raised():
    branch = "g{0} () => (float[?,?,?,?] r{0}) {{ r{0} = {1}(x) }}"
    then, other = branch.format(1, "Softmax"), branch.format(2, "Affine<alpha=2.0>")
    original = parse(
        f"(float[1,2,5,6] x, bool c) => (float[?,?,?,?] y) {{ y = If<then_branch={then}, else_branch={other}>(c) }}",
        9,
    )
    result, _ = rewritten(original, opset=21)
    for condition in (True, False):
        feeds = random_feeds(original) | {"c": np.array(condition)}
        assert_close(run(original, feeds), run(result, feeds))
    assert "Affine" not in op_counts(result)
