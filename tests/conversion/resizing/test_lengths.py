"""A size that is no batch, or was open, gives a model that runs or a refusal that names the node."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import assert_close, op_counts, parse, random_feeds, rewritten, run

from rewrite.errors import CheckFailed


def image_model(body, constants, height=4, width=4, rank=4):
    kernel = "float[2,2,1,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2,2,2,1] v = {1, 2, 3, 4, 5, 6, 7, 8}"
    return parse(f"""(float[1,2,{height},{width}] x) => (float[{",".join("?" * rank)}] y) <{kernel}, {constants}>
        {{ b = Conv<pads=[0,0,0,1]>(x, w) c = Conv<pads=[0,0,1,0]>(b, v) {body} }}""")


# Each gives a model as it would be exported at a height and a width.
EXPORTS = {
    "convolutions": lambda h, w: image_model("y = Mul(c, k)", "float k = {2}", h, w),
    "channel_shuffle": lambda h, w: image_model(
        "r = Reshape(c, s) t = Transpose<perm=[0,2,1,3,4]>(r) y = Reshape(t, u)",
        f"int64[5] s = {{1, 1, 2, {h}, {w}}}, int64[4] u = {{1, 2, {h}, {w}}}", h, w),
    "tokens_and_back": lambda h, w: image_model(
        "r = Reshape(c, s) m = Softmax(r) y = Reshape(m, u)",
        f"int64[3] s = {{1, 2, -1}}, int64[4] u = {{1, 2, -1, {w}}}", h, w),
    "rows_by_minus_one": lambda h, w: image_model(
        "y = Reshape(c, s)", f"int64[2] s = {{-1, {2 * h * w}}}", h, w, rank=2),
}  # fmt: skip


@pytest.mark.parametrize("shape", ["1,2,6,8", "1,2,H,W", "N,2,6,8"])
@pytest.mark.parametrize("name", EXPORTS)
def test_the_result_is_what_an_export_at_the_new_size_gives(name, shape):
    result, _ = rewritten(EXPORTS[name](4, 4), input_shape=f"x={shape}")
    onnx.checker.check_model(result, full_check=True)
    feeds = random_feeds(exported := EXPORTS[name](6, 8))
    assert_close(run(exported, feeds), run(result, feeds))


@pytest.mark.parametrize("height", [8, "H"])
@pytest.mark.parametrize(
    ("body", "constants", "culprit"),
    [
        ("y = Add(c, p)", "float[4,1] p = {1, 2, 3, 4}", "Add y"),
        ("r = Reshape(c, s) y = Relu(r)", "int64[4] s = {-1, 2, 2, 8}", "Reshape r"),
        ("y = Slice(c, s, e, a)", "int64[1] s = {1}, int64[1] e = {4}, int64[1] a = {2}", "Slice y"),
        ("y = Gather<axis=2>(c, i)", "int64[1] i = {3}", "Gather y"),
        ("m = ReduceMax<axes=[2]>(c) y = Expand(m, s)", "int64[4] s = {1, 2, 4, 4}", "Expand y"),
        ('y = Resize(c, "", "", s)', "int64[4] s = {1, 2, 4, 8}", "Resize y"),
    ],
)
def test_a_constant_for_the_old_height_is_refused(body, constants, culprit, height):
    with pytest.raises(CheckFailed, match=culprit):
        rewritten(image_model(body, constants), input_shape={"x": [1, 2, height, 4]})


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("y = Add(x, p)", "float[4] p = {1, 2, 3, 4}"),
        ("y = Reshape(x, s)", "int64[2] s = {-1, 2}"),
        ("y = Gather(x, i)", "int64[1] i = {3}"),
        ("y = Expand(x, s)", "int64[1] s = {4}"),
    ],
)
def test_an_open_size_cannot_be_fixed_at_a_number_that_the_graph_refuses(body, constants):
    with pytest.raises(CheckFailed, match=r"cannot run with its new inputs: \w+ y"):
        rewritten(parse(f"(float[T] x) => (float[] y) <{constants}> {{ {body} }}"), input_shape="x=3")


def test_fixing_an_open_size_loads_no_runtime(tmp_path):
    onnx.save(parse("(float[N,3] x) => (float[N,3] y) { y = Relu(x) }"), path := tmp_path / "in.onnx")
    script = "import rewrite, sys; rewrite.apply(rewrite.load(sys.argv[1]), input_shape='x=2,3')"
    assert not subprocess.run([sys.executable, "-c", f"{script}; exit('onnxruntime' in sys.modules)", path]).returncode


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_an_old_pool_that_rounds_up_still_loads(pool):
    original = parse(f"""(float[1,1,T] x) => (float[1,1,3] y) <float[3] k = {{1, 2, 3}}> {{
        p = {pool}<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x) y = Add(p, k) }}""")
    feeds = random_feeds(original, T=5)
    assert_close(run(original, feeds), run(rewritten(original, input_shape="x=1,1,5")[0], feeds))


@pytest.mark.parametrize("pack", ["optimize", "decompose"])
@pytest.mark.parametrize(
    "body",
    [
        """y = If<then_branch = a () => (float[?] u) { u = Add(x, k) },
                  else_branch = b () => (float[?] v) { v = Neg(x) }>(c)""",
        """n = Size(x) trips = Div(n, four) y = Loop<body = b (int64 i, bool on, float[?] s) => (bool more, float[?] u)
            { more = Identity(on) t = Add(x, k) u = Add(s, t) }>(trips, "", x)""",
    ],
)
def test_a_body_that_cannot_run_at_the_new_size_goes(body, pack):
    original = parse(
        f"(float[T] x, bool c) => (float[?] y) <float[4] k = {{1,2,3,4}}, int64 four = {{4}}> {{ {body} }}"
    )
    result, _ = rewritten(original, pack, input_shape="x=3")
    feeds = random_feeds(original) | {"c": np.array(False)}
    assert_close(run(original, feeds), run(result, feeds))
    assert not op_counts(result).keys() & {"If", "Loop"}


@pytest.mark.parametrize(
    ("condition", "branch", "shape"),
    [
        ("Identity(c)", "u = Reshape(x, rows)", (0, 3)),
        ("Greater(n, zero)", "u = Reshape(x, rows)", (0, 3)),
        ("Greater(n, zero)", "u = Concat<axis=0>(x, row)", (0, 0)),
    ],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_branch_that_an_empty_input_rules_out_goes(condition, branch, shape, is_nested):
    choice = f"""If<then_branch = a () => (float[?,?] u) {{ {branch} }},
                    else_branch = b () => (float[?,?] v) {{ v = Neg(x) }}>(on)"""
    if is_nested:
        choice = f"""If<then_branch = p () => (float[?,?] s) {{ s = Abs(x) }},
                        else_branch = q () => (float[?,?] t) {{ t = {choice} }}>(is_negative)"""
    original = parse(f"""(float[A,B] x, bool c) => (float[?,?] y)
        <int64 zero = {{0}}, int64[2] rows = {{0,-1}}, float[1,3] row = {{1,2,3}}>
        {{ n = Size(x) is_negative = Less(n, zero) on = {condition} y = {choice} }}""")
    result, _ = rewritten(original, input_shape="x={},{}".format(*shape))
    feeds = {"x": np.zeros(shape, np.float32), "c": np.array(False)}
    assert_close(run(original, feeds), run(result, feeds))
    assert "If" not in op_counts(result)


def test_a_branch_that_joins_an_empty_part_is_not_taken_for_dormant():
    original = parse("""(float[A,B] past, float[C,D] x, bool c) => (float[?,?] y) {
        y = If<then_branch = a () => (float[?,?] u) { u = Concat<axis=0>(past, x) },
               else_branch = b () => (float[?,?] v) { v = Neg(x) }>(c) }""")
    with pytest.raises(CheckFailed, match="Concat u"):
        rewritten(original, input_shape=["past=0,0", "x=2,3"])


def test_a_length_that_the_model_reads_takes_its_new_number():
    body = "s = Shape<start=1>(x) n = Cast<to=1>(s) y = Div(x, n)"
    result, _ = rewritten(parse(f"(float[1,2] x) => (float[1,2] y) {{ {body} }}"), input_shape="x=1,4")
    assert run(result, {"x": np.ones((1, 4), np.float32)})[0].tolist() == [[0.25] * 4]


def test_a_loop_that_may_run_must_fit_the_new_size():
    original = parse("""(float[T] x, int64 n) => (float[?] y) <float[4] k = {1, 2, 3, 4}> {
        y = Loop<body = b (int64 i, bool on, float[?] s) => (bool more, float[?] u)
            { more = Identity(on) t = Add(x, k) u = Add(s, t) }>(n, "", x) }""")
    with pytest.raises(CheckFailed, match="Add t"):
        rewritten(original, input_shape="x=3")


def test_a_rank_that_an_axis_lies_beyond_is_refused():
    with pytest.raises(CheckFailed, match="Softmax y does not suit its operands"):
        rewritten(parse("(float[] x) => (float[] y) { y = Softmax<axis=2>(x) }"), input_shape="x=2,3")
