import tracemalloc

import numpy as np
import onnx
import pytest

import rewrite
from rewrite.errors import InputError
from tests.graphdef_text import constant, node, placeholder
from tests.half_precision import between_products, model, normal, operators_in, perceptron, snr
from tests.probing.faulty import faulty, has
from tests.support import assert_close, op_counts, rewritten, run, write_rules

LOWEST = np.finfo(np.float32).min
X = {"x": normal(4, 32)}


def halved(original, *rules, **options):
    return rewritten(original, *rules or ["optimize"], **{"precision": "float16", **options})


def test_two_casts_keep_the_interface():
    original = perceptron()
    result, report = halved(original)
    assert operators_in("float16", result) == ["MatMul", "MatMul", "Tanh"]
    assert op_counts(result)["Cast"] == 2
    assert (result.graph.input, result.graph.output) == (original.graph.input, original.graph.output)
    assert {"a", "b", "first", "bend", "second"} <= {name for n in result.graph.node for name in (n.name, *n.output)}
    assert report.after.constant_bytes * 2 == report.before.constant_bytes
    assert snr(original, result, X) > 55


@pytest.mark.parametrize(
    ("middle", "weights"),
    [
        ("s = Mul(a, a) m = ReduceMean<axes=[1]>(s) r = Sqrt(m) b = Div(a, r)", {"v": ([32, 32], 100)}),
        (
            "z = Mul(a, k) s = ReduceL2<axes=[1]>(z) m = Max(s, e) b = Div(z, m)",
            {"k": [[0], [1], [1], [1]], "e": 1e-12},
        ),
        ("z = Mul(a, k) e = Exp(z) s = ReduceSum(e) b = Div(e, s)", {"k": 8}),
        ("z = Mul(a, k) p = Sigmoid(z) b = Log(p)", {"k": 4}),
        ("z = Mul(a, k) b = Sin(z)", {"k": normal(4, 32, scale=1e-2), "v": ([32, 32], 1)}),
        ("z = Mul(a, k) r = Abs(z) t = Mul(r, r) b = Mul(t, e)", {"k": 1e3, "e": 1e-6}),
        ("z = Mul(a, k) r = Abs(z) b = Mul(r, e)", {"k": 1e-8, "e": 1e8}),
        ("b = Abs(a)", {"v": ([32, 32], 1e-9), "w": ([32, 32], 1e4)}),
        ("b = Abs(a)", {"v": ([32, 32], 1e6)}),
        ("r = Abs(a) c = MatMul(r, v) s = Abs(c) b = MatMul(s, v)", {"v": ([32, 32], 10)}),
        (
            'n = LayerNormalization(a, ones) e = Einsum<equation="ij,jk->ik">(n, u) b = LayerNormalization(e, ones)',
            {"ones": np.ones(32), "u": np.sign(normal(32, 32)) * 4000},
        ),
        ("z = Mul(a, k) t = Tanh(z) c = Min(t, e) p = Abs(c) q = Min(p, e) b = Atanh(q)", {"k": 3, "e": 0.99999}),
        ("z = Mul(a, k) s = Softmax(z) p = MatMul(s, mel) b = Log(p)", {"k": 10, "mel": np.eye(32)}),
        ("s = Sigmoid(a) z = Mul(s, e) p = Pow(z, e) b = Mul(p, k)", {"e": 8, "k": 1e-4}),
        ("s = Add(a, m) b = Softmax(s)", {"m": (np.tri(4, 32, -1) - 1) * 1e4}),
        ("b = PRelu(a, k)", {"k": [5e4]}),
        ("b = LeakyRelu<alpha=50000.0>(a)", {}),
        ("b = Gemm<beta=100000.0>(a, v, k)", {"k": np.ones(32)}),
        ("s = Sigmoid(a) d = Mul(s, k) b = Div(a, d)", {"k": 1e-5}),
    ],
    ids=[
        "squares",
        "epsilon",
        "exp",
        "log",
        "angle",
        "large",
        "small",
        "tiny weights",
        "huge weights",
        "gains",
        "einsum",
        "inverse",
        "filter bank",
        "power",
        "mask of -10000",
        "slope",
        "alpha",
        "beta",
        "small divisor",
    ],
)
def test_what_float16_cannot_hold_stays(middle, weights):
    original = between_products(middle, **weights)
    assert snr(original, halved(original, "prune")[0], X) > 45


@pytest.mark.parametrize("first", ["c = Sub(x, m)  n = Div(c, s)  a = MatMul(n, v)", "a = Gemm(x, folded, bias)"])
@pytest.mark.parametrize(("mean", "deviation"), [(0, 1e6), (2020, 3)])
def test_inputs_that_the_model_normalizes_may_be_large(first, mean, deviation):
    text = f"(float[4, 32] x) => (float[4, 32] y) {{ {first}  b = Relu(a)  y = MatMul(b, v) }}"
    means, deviations = np.eye(32)[0] * mean, 1 + np.eye(32)[0] * deviation
    folded = normal(32, 32, scale=0.2) / deviations[:, None]
    original = model(text, m=means, s=deviations, v=([32, 32], 0.2), folded=folded, bias=-means @ folded)
    result, _ = halved(original)
    assert "MatMul" in operators_in("float16", result)
    assert snr(original, result, {"x": (X["x"] * deviations + means).astype(np.float32)}) > 55


@pytest.mark.parametrize(
    "middle",
    [
        "c = Conv(x, u) b = Mul(a, c)",
        "b = Mul(a, a)",
        "r = Relu(a) b = Conv(r, large)",
        "r = Relu(a) t = Transpose<perm=[0, 2, 1]>(r) b = MatMul(r, t)",
        "r = Relu(a) b = ReduceSum<axes=[2]>(r)",
    ],
    ids=["gate", "square", "gain", "gram", "sum"],
)
def test_an_image_may_come_as_bytes(middle):
    text = f"(float[1, 3, 900] x) => (float[1, 8, N] y) {{ a = Conv(x, v)  {middle}  y = Conv(b, w) }}"
    weights = {"v": ([8, 3, 3], 0.5), "u": ([8, 3, 3], 0.5), "large": ([8, 8, 3], 100), "w": ([8, 8, 1], 0.3)}
    original = model(text, 11, **weights)
    assert (
        snr(original, halved(original)[0], {"x": np.random.default_rng(0).uniform(0, 255, [1, 3, 900]).astype("f")})
        > 50
    )


@pytest.mark.parametrize(
    "start",
    [
        "n = LayerNormalization(x, ones)",
        "a = MatMul(x, v) n = LayerNormalization(a, ones)",
        "a = MatMul(x, v) r = Relu(a) n = LayerNormalization(r, ones)",
        "a = MatMul(x, v) c = Sub(a, far) n = Tanh(c)",
        "c = Clip(x, near, far) a = MatMul(c, v) n = Tanh(a)",
        "a = MatMul(x, v) s = Mul(a, a) m = ReduceMean<axes=[1]>(s) r = Sqrt(m) n = Div(a, r)",
        "c = LayerNormalization(x, ones) a = MatMul(c, v) r = Add(x, a) n = LayerNormalization(r, ones)",
        "t = Tanh(x) c = Concat<axis=1>(t, x) n = MatMul(c, folded)",
    ],
    ids=["norm", "layer and norm", "relu", "mean", "limit", "spelt-out norm", "residual", "features"],
)
def test_a_model_that_takes_any_size_still_does(start):
    text = f"(float[4, 32] x) => (float[4, 32] y) {{ {start}  y = MatMul(n, v) }}"
    original = model(text, ones=np.ones(32), v=([32, 32], 0.2), folded=([64, 32], 2e-4), near=0, far=1e5)
    result, _ = halved(original)
    assert "MatMul" in operators_in("float16", result)
    assert snr(original, result, {"x": normal(4, 32, scale=1e5)}) > 50


@pytest.mark.parametrize("pack", ["prune", "optimize"])
@pytest.mark.parametrize("size", [1e5, 1e-8])
@pytest.mark.parametrize(
    "start",
    [
        "a = MatMul(x, v) b = BatchNormalization<epsilon=0.0>(a, ones, zeros, zeros, variance)",
        "a = MatMul(x, v) r = Relu(a) c = MatMul(r, v)"
        " b = BatchNormalization<epsilon=0.0>(c, ones, zeros, zeros, variance)",
        "a = MatMul(x, v) r = Relu(a) b = Div(r, size)",
        "a = MatMul(x, v) r = Relu(a) b = MatMul(r, scaled)",
    ],
    ids=["batch norm", "later batch norm", "division", "weights"],
)
def test_later_constants_show_the_units_of_an_input(start, size, pack):
    text = f"(float[4, 32] x) => (float[4, 32] y) {{ {start}  t = Tanh(b)  y = MatMul(t, v) }}"
    constants = {"ones": np.ones(32), "zeros": np.zeros(32), "variance": np.full(32, size**2), "size": size}
    original = model(text, v=([32, 32], 0.2), scaled=([32, 32], 0.2 / size), **constants)
    result, _ = halved(original, pack)
    assert operators_in("float16", result).count("MatMul") == 1
    assert snr(original, result, {"x": normal(4, 32, scale=size)}) > 50


UNITS = np.where(np.arange(32) % 4, 1, 1e-8)


@pytest.mark.parametrize(
    "middle",
    [
        "c = MatMul(t, faint) r = Relu(c) b = Div(r, units)",
        "c = MatMul(t, faint) r = Relu(c) b = MatMul(r, loud)",
        "c = Mul(t, units) r = Relu(c) b = MatMul(r, loud)",
        "c = LayerNormalization(t, units) b = MatMul(c, loud)",
        "c = MatMul(t, faint) b = BatchNormalization<epsilon=0.0>(c, ones, zeros, zeros, variance)",
        "c = Gemm(t, v, mean) r = Relu(c) b = BatchNormalization(r, ones, zeros, mean, ones)",
    ],
    ids=["division", "product", "factor", "layer norm", "batch norm", "large mean"],
)
def test_a_channel_keeps_the_digits_that_are_magnified_later(middle):
    weights = normal(32, 32, scale=0.2)
    constants = {"units": UNITS, "faint": weights * UNITS, "loud": weights / UNITS[:, None], "variance": UNITS**2}
    constants |= {"ones": np.ones(32), "zeros": np.zeros(32), "mean": np.full(32, 2000)}
    original = between_products(f"t = Tanh(a) {middle}", **constants)
    result, _ = halved(original, "prune")
    assert operators_in("float16", result).count("MatMul") == 2
    assert snr(original, result, X) > 50


def test_a_faint_channel_counts_in_an_output_but_not_among_others():
    original = perceptron()
    for tensor in original.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32(normal(32, 32, scale=0.2) * UNITS), tensor.name))
    result, _ = halved(original)
    assert operators_in("float16", result).count("MatMul") == 1
    assert_close([run(original, X)[0] / UNITS], [run(result, X)[0] / UNITS], 1e-2)


@pytest.mark.parametrize(("name", "largest", "halves"), [("counts", 1_000_000, 1), ("attention_mask", 1, 2)])
def test_integers_that_multiply_data_may_be_large(name, largest, halves):
    original = between_products(f"f = Cast<to=1>({name}) m = Mul(a, f) b = Relu(m)", more=f", int64[4, 1] {name}")
    result, _ = halved(original)
    assert operators_in("float16", result).count("MatMul") == halves
    assert snr(original, result, {**X, name: np.array([[0], [1], [1], [largest]])}) > 50


@pytest.mark.parametrize(
    "square", ["s = Mul(f, f)", "s = Pow(f, two)", "t = Transpose(f) u = Mul(t, t) s = Transpose(u)"]
)
def test_a_float16_input_may_be_too_large_to_square(square):
    text = f"""(float16[4, 32] x) => (float[4, 32] y) {{
        f = Cast<to=1>(x)  {square}  a = MatMul(s, v)  r = Softsign(a)  y = MatMul(r, v) }}"""
    original = model(text, two=2, v=([32, 32], 0.2))
    result, _ = halved(original)
    assert operators_in("float16", result).count("MatMul") == 1
    assert snr(original, result, {"x": normal(4, 32, scale=300).astype(np.float16)}) > 50


def test_boxes_are_decoded_in_float32():
    text = """(float[4, 32] x) => (float[4, 32] y) {
        a = MatMul(x, v)  t = Sigmoid(a)  left = Sub(grid, t)  right = Add(grid, t)  y = Sub(right, left) }"""
    original = model(text, v=([32, 32], 0.2), grid=np.arange(32) * 20)
    assert snr(original, halved(original)[0], X) > 55


def test_the_functions_of_a_model_are_converted():
    text = """(float[4, 32] x) => (float[4, 32] y) { y = local.Dense(x, w) }
        <domain: "local", opset_import: ["" : 17]> Dense (a, b) => (c) { c = MatMul(a, b) }"""
    original = model(text, w=([32, 32], 0.2))
    original.opset_import.add(domain="local", version=1)
    assert operators_in("float16", halved(original, "prune")[0]) == ["MatMul"]


def test_positions_and_angles_keep_their_digits():
    middle = "p = Cast<to=1>(at) t = MatMul(p, rates) c = Cos(t) b = Mul(a, c)"
    original = between_products(middle, more=", int64[4, 1] at", rates=np.geomspace(1, 1e-4, 32)[None])
    result, _ = halved(original)
    assert operators_in("float16", result) == ["MatMul", "MatMul", "Mul"]
    assert snr(original, result, {**X, "at": np.array([[3], [2049], [30001], [100003]])}) > 50


@pytest.mark.parametrize("mask", ["m = Mul(hidden, lowest)", "m = Identity(given)"])
def test_a_row_that_is_masked_throughout_comes_out_as_before(mask):
    more = ", float[4, 32] hidden, float[4, 32] given"
    original = between_products(f"{mask} s = Add(a, m) b = Softmax(s)", more=more, lowest=LOWEST)
    hidden = 1 - np.tri(4, 32, -1, np.float32)
    result, _ = halved(original, "prune")
    assert operators_in("float16", result) == ["MatMul", "MatMul"]
    assert snr(original, result, {**X, "hidden": hidden, "given": hidden * LOWEST}) > 55


@pytest.mark.parametrize("fill", [-1e4, -1e9, LOWEST / 2])
@pytest.mark.parametrize(
    ("data", "mask", "heads"),
    [
        ([2, 2, 4, 8], [4, 4], ""),
        ([2, 4, 16], [2, 1, 4, 4], "<q_num_heads=2, kv_num_heads=2>"),
        ([2, 4, 16], [2, 2, 4, 4], "<q_num_heads=2, kv_num_heads=2>"),
    ],
    ids=["four axes", "three axes", "by head"],
)
def test_a_fused_attention_keeps_a_row_that_is_masked_throughout(data, mask, heads, fill):
    text = f"""(float{data} x, float{mask} hidden) => (float{data} y) {{
        m = Mul(hidden, fill)  t = Tanh(x)  y = Attention{heads}(t, t, t, m) }}"""
    original = model(text, 23, fill=fill)
    result, _ = halved(original)
    feed = {"x": normal(*data), "hidden": np.float32(normal(*mask) > 0)}
    feed["hidden"].reshape(-1, 4)[1] = 1
    assert "Attention" in operators_in("float16", result)
    assert snr(original, result, feed) > 55


def test_a_causal_attention_with_a_mask_stays():
    text = """(float[1, 2, 4, 8] x, float[4, 4] mask) => (float[1, 2, 4, 8] y) {
        t = MatMul(x, v)  y = Attention<is_causal=1>(t, t, t, mask) }"""
    original = model(text, 23, v=([8, 8], 0.3))
    result, _ = halved(original)
    feed = {"x": normal(1, 2, 4, 8), "mask": np.tile(np.float32([-1e9, -1e9, 0, 0]), [4, 1])}
    assert operators_in("float16", result) == ["MatMul"]
    assert_close(run(original, feed), run(result, feed), 1e-2)


@pytest.mark.parametrize("gate", ["h = Relu(u)", "h = Mul(u, u2)"])
def test_a_growing_residual_stream_stays_and_its_products_are_scaled(gate):
    text = f"""(float[4, 32] x) => (float[4, 32] y) {{
        n = LayerNormalization(x, ones)  u = MatMul(n, up)  u2 = MatMul(n, other)  {gate}
        d = Gemm(h, down, ones)  r = Add(x, d)  y = LayerNormalization(r, ones) }}"""
    down = 10 if "Mul" in gate else 500
    original = model(text, ones=np.ones(32), up=([32, 32], 20), other=([32, 32], 20), down=([32, 32], down))
    result, report = halved(original)
    assert report.fired["rescale"] == 1
    assert not {"MatMul", "Gemm"} & {*operators_in("float", result)}
    assert snr(original, result, X) > 50


@pytest.mark.parametrize(
    "middle",
    [
        """b = If(go) <then_branch = t () => (float[4, 32] p) { p = MatMul(a, u) },
                       else_branch = e () => (float[4, 32] q) { r = Tanh(a) q = MatMul(r, u) }>""",
        """n = Constant<value = int64 {3}>()
           b = Loop(n, go, a) <body = l (int64 i, bool c, float[4, 32] s) => (bool d, float[4, 32] t) {
               d = Identity(c)  p = MatMul(s, u)  q = Tanh(p)  t = Add(q, a) }>""",
        """last, b = Scan(start, a) <num_scan_inputs = 1,
           body = s (float[32] h, float[32] r) => (float[32] g, float[32] o) {
               p = MatMul(h, u)  q = Add(p, r)  g = Tanh(q)  o = Neg(g) }>""",
    ],
    ids=["If", "Loop", "Scan"],
)
def test_bodies_are_converted(middle):
    original = between_products(middle, more=", bool go", u=([32, 32], 0.2), start=([32], 1))
    result, _ = halved(original)
    assert "MatMul" not in operators_in("float", result)
    assert snr(original, result, {**X, "go": np.array(True)}) > 50


def test_a_sum_that_a_loop_carries_may_grow():
    middle = """n = Constant<value = int64 {200}>()  z = Mul(a, k)
        b = Loop(n, go, z) <body = l (int64 i, bool c, float[4, 32] s) => (bool d, float[4, 32] t) {
            d = Identity(c)  t = Add(s, z) }>"""
    original = between_products(middle, more=", bool go", k=300)
    assert snr(original, halved(original)[0], {**X, "go": np.array(True)}) > 50


def test_casts_at_the_boundary_cancel():
    text = """(float[1, 32] x, float[N, 32] past) => (float[M, 32] present, float[M, 32] y) {
        k = MatMul(x, w)  present = Concat<axis=0>(past, k)  y = MatMul(present, w) }"""
    result, _ = halved(model(text, w=([32, 32], 0.2)), input_type="*=float16", output_type="*=float16")
    onnx.checker.check_model(result, full_check=True)
    assert op_counts(result) == {"MatMul": 2, "Concat": 1}


@pytest.mark.parametrize(("word", "halves"), [("sec*", 1), ("y", 1), ("MatMul", 0), ("Conv", 2)])
def test_users_keep_nodes_by_name_or_operator(word, halves):
    result, _ = halved(perceptron(), keep_float32=word)
    assert operators_in("float16", result).count("MatMul") == halves


def test_a_marking_rule_can_be_skipped():
    original = between_products("c = Abs(a) b = Sin(c)")
    assert "Sin" in operators_in("float", halved(original)[0])
    assert not operators_in("float", halved(original, skip="keep_angles")[0])


def test_a_name_still_counts_after_its_node_is_fused():
    original = between_products("[inner] c = MatMul(a, u) b = Add(c, k)", u=([32, 32], 0.2), k=([32], 1))
    result, report = halved(original, keep_float32="inner")
    assert operators_in("float", result) == ["Gemm"]
    (group,) = report.to_dict()["precision"]["float32"]
    assert (group["reason"], [each["op"] for each in group["nodes"]]) == ("--keep-float32 names them", ["Gemm"])
    assert "as --keep-float32 names them:\n    1 Gemm" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float32": "secnod"}, "did you mean second"),
        ({"precision": "bfloat16", "opset": 12}, "needs a newer opset"),
        ({"precision": "half"}, "takes float16"),
        ({"precision": "bfloat16", "target": "onnxruntime"}, "would leave each MatMul in float32"),
        ({"without": "Cast"}, "needs a Cast"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        halved(perceptron(), **options)


def test_a_model_of_the_other_half_type_is_refused():
    half, _ = halved(perceptron())
    assert operators_in("float16", halved(half)[0]) == operators_in("float16", half)
    with pytest.raises(InputError, match="would leave each MatMul in float16"):
        halved(half, precision="bfloat16")


def test_a_norm_that_a_runtime_lacks_keeps_its_squares():
    original = between_products("c = Relu(a) b = LayerNormalization(c, ones)", ones=np.ones(32), v=([32, 32], 50))
    result, _ = halved(original, runtime=faulty(has("LayerNormalization")))
    assert "LayerNormalization" not in op_counts(result)
    assert snr(original, result, {"x": normal(4, 32, scale=4)}) > 50


def test_a_target_keeps_what_it_does_not_take_in_half(tmp_path):
    target = write_rules(tmp_path, "illegal Tanh(x) if dtype(x) == float16")
    result, report = halved(perceptron(), target=target, opset=9)
    assert operators_in("float", result) == ["Tanh"]
    assert "the target does not take them" in str(report)


def test_a_norm_that_an_older_opset_takes_apart_keeps_its_squares():
    original = between_products("b = LayerNormalization(a, ones)", ones=np.ones(32), v=([32, 32], 100))
    result, _ = halved(original, opset=11)
    assert "ReduceMean" in operators_in("float", result)
    assert snr(original, result, X) > 50


@pytest.mark.parametrize(("op", "opset"), [("Conv", 22), ("MatMul", 13)])
def test_bfloat16_raises_the_opset_unless_that_is_fixed(op, opset):
    original = model(f"(float[1, 8, 8] x) => (float[N, A, B] y) {{ y = {op}(x, w) }}", 11, w=([8, 8, 3], 1))
    result, _ = halved(original, precision="bfloat16", verify=True)
    onnx.checker.check_model(result, full_check=True)
    assert (operators_in("bfloat16", result), result.opset_import[0].version) == ([op], opset)
    assert result.ir_version >= onnx.helper.find_min_ir_version_for(result.opset_import)
    with pytest.raises(InputError, match=f"--opset {opset}"):
        halved(original, precision="bfloat16", opset=opset - 1)


def test_another_format_is_converted_on_its_way_to_onnx(tmp_path):
    net, weights = (
        tmp_path / "net.pbtxt",
        "dtype: DT_FLOAT tensor_shape { dim { size: 8 } dim { size: 8 } } float_val: 0.3",
    )
    net.write_text(placeholder("x", 1, 8) + constant("w", weights) + node("y", "MatMul", "x", "w"))
    rewrite.apply(rewrite.load(net), output=tmp_path / "net.onnx", precision="float16", feed={"x": normal(1, 8)})
    assert operators_in("float16", onnx.load(tmp_path / "net.onnx")) == ["MatMul"]


def test_weights_stream_from_disk(tmp_path):
    original = model("(float[1, 2048] x) => (float[1, 4096] y) { y = MatMul(x, w) }", w=np.full([2048, 4096], 0.25))
    onnx.save(original, tmp_path / "in.onnx")
    halved(perceptron())  # so that loading the rules is not counted
    tracemalloc.start()
    rewrite.apply(rewrite.load(tmp_path / "in.onnx"), output=tmp_path / "out.onnx", precision="float16")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (weight,) = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "out.onnx").graph.initializer)
    assert weight.dtype == np.float16 and (weight == 0.25).all()
    assert peak < weight.nbytes / 2


STEPS = [
    "{1} = MatMul({0}, v)",
    "{1} = Relu({0})",
    "{1} = Mul({0}, large)",
    "{1} = Mul({0}, small)",
    "{1} = Add({0}, a)",
    "{1} = Mul({0}, a)",
    "{1} = LayerNormalization({0}, ones)",
    "{1}s = Mul({0}, {0}) {1}m = ReduceMean<axes=[1]>({1}s) {1}r = Sqrt({1}m) {1} = Div({0}, {1}r)",
]


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_keep_their_signal(seed):
    names = [*"pcdefgb"]
    steps = np.random.default_rng(seed).choice(STEPS, 6)
    middle = " ".join(step.format(*pair) for step, *pair in zip(steps, names, names[1:]))
    original = between_products(f"p = Tanh(a) {middle}", large=300, small=1e-3, ones=np.ones(32))
    result, report = halved(original)
    assert report.fired["float16"]
    assert snr(original, result, X) > 40
