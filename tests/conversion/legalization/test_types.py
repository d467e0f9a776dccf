"""Element types that a target lacks."""

import numpy as np
import onnx
import pytest
from fitting import element_types, fitted, highest_rank, operators
from support import command_line, op_counts, parse, write_rules

from rewrite.errors import CheckFailed

NARROW = "target [types=[float32, int32, bool]]"
FLOATS = "target [types=[float32]]"


def test_int64_becomes_int32(tmp_path):
    graph = "(int64[N] x) => (int64[N] y) <int64 k = {7}> { m = Mul(x, k)  a = Abs(m)  y = Add(a, x) }"
    after, report = fitted(tmp_path, graph, NARROW, verify=True)
    assert element_types(after) == {"int32"}
    assert op_counts(after) == {"Mul": 1, "Abs": 1, "Add": 1}
    assert [value.name for value in (*after.graph.input, *after.graph.output)] == ["x", "y"]
    assert "The target has no int64, so these inputs and outputs are int32: x, y." in report.notes


@pytest.mark.parametrize("name", ["double", "float16"])
def test_floats_become_float32(tmp_path, name):
    graph = f"({name}[2, 3] x) => ({name}[2, 2] y) {{ t = Transpose(x)  p = MatMul(x, t)  y = Tanh(p) }}"
    after, _ = fitted(tmp_path, graph, NARROW, verify=True)
    assert element_types(after) == {"float32"}
    assert "Cast" not in operators(after)


def test_an_input_that_is_an_output_or_unread(tmp_path):
    after, _ = fitted(tmp_path, "(int64[3] x, double[1] u) => (int64[3] x, int64[3] y) { y = Neg(x) }", NARROW)
    assert element_types(after) == {"int32", "float32"}


def test_a_constant_output(tmp_path):
    after, _ = fitted(tmp_path, "(float[2, 3] x) => (int64[2] y, float[2, 3] z) { y = Shape(x)  z = Relu(x) }", NARROW)
    assert after.graph.output[0].type.tensor_type.elem_type == after.graph.initializer[0].data_type == 6


def test_casts(tmp_path):
    graph = (
        "(float[9] x) => (float[9] y) { i = Cast<to = 7>(x)  n = Neg(i)  d = Cast<to = 11>(n)  y = Cast<to = 1>(d) }"
    )
    after, _ = fitted(tmp_path, graph, NARROW)
    assert element_types(after) == {"float32", "int32"}


def test_an_open_end_stays_open(tmp_path):
    graph = """(float[6] x, int64[1] start) => (float[?] y) <int64[1] end = {9223372036854775807}>
        { y = Slice(x, start, end) }"""
    after, _ = fitted(tmp_path, graph, NARROW, feeds={"start": np.array([2])})
    assert element_types(after) == {"float32", "int32"}


def test_a_bound_saturates(tmp_path):
    graph = "(int64[6] x) => (int64[6] y) <int64 a = {0}, int64 b = {9223372036854775807}> { y = Clip(x, a, b) }"
    after, _ = fitted(tmp_path, graph, NARROW, "prune")
    assert element_types(after) == {"int32"}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(int64[3] x) => (int64[3] y) <int64 k = {5000000000}> { y = Max(x, k) }", "may reach"),
        ("(int64[3] x) => (bool[3] y) <int64 k = {5000000000}> { y = Less(x, k) }", "does not fit int32"),
        ("(int64[3] x) => (int64[3] y) <int64 k = {5000000000}> { y = Add(x, k) }", "may reach"),
        ("(double[3] x) => (double[3] y) <double k = {1e300}> { y = Mul(x, k) }", "does not fit float32"),
        (
            "(int64[3] x) => (int64[3] y) <int64 k = {1009}> { a = Mul(x, k)  b = Add(a, x)  y = Mul(b, k) }",
            "may reach",
        ),
        ("(uint8[3] x) => (uint8[3] y) { y = Add(x, x) }", "would not compute the same"),
        ("(int32[3] x) => (float[3] y) { b = Cast<to = 2>(x)  y = Cast<to = 1>(b) }", "would not compute the same"),
        ("(float[3] x) => (int64[1, ?] y) { y = NonZero(x) }", "NonZero"),
    ],
)
def test_what_would_be_wrong_is_refused(tmp_path, graph, message):
    with pytest.raises(CheckFailed, match=message):
        fitted(tmp_path, graph, NARROW)


def test_bytes_are_widened(tmp_path):
    graph = "(uint8[2, 3] x) => (float[3, 2] y) { t = Transpose(x)  y = Cast<to = 1>(t) }"
    after, _ = fitted(tmp_path, graph, NARROW, feeds={"x": np.arange(250, 256, dtype=np.uint8).reshape(2, 3)})
    assert element_types(after) == {"int32", "float32"}


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Greater(a, b)",
        "y = LessOrEqual(a, b)",
        "f = Floor(a)  g = Floor(b)  y = Equal(f, g)",
        "f = Floor(a)  y = Cast<to = 9>(f)",
        "g = Less(a, b)  n = Not(g)  y = And(n, c)",
        "g = Less(a, b)  o = Or(g, c)  y = Xor(o, g)",
        "g = Less(a, b)  t = Transpose(g)  y = And(t, g)",
    ],
)
def test_booleans_become_floats(tmp_path, nodes):
    graph = f"(float[6, 6] a, float[6, 6] b, bool[6, 6] c) => (bool[6, 6] y) {{ {nodes} }}"
    after, _ = fitted(tmp_path, graph, FLOATS, verify=True)
    assert element_types(after) == {"float32"}
    assert "Cast" not in operators(after)


def test_a_mask_without_booleans(tmp_path):
    graph = """(float[2, 4] x, int64[2, 4] mask) => (float[2, 4] y) <int64 z = {0}, float low = {-1e9}>
        { t = Tanh(x)  e = Equal(mask, z)  w = Where(e, low, t)  y = Softmax(w) }"""
    after, _ = fitted(tmp_path, graph, "target [types=[float32, int32]]")
    assert element_types(after) == {"float32", "int32"}


def test_integers_become_floats(tmp_path):
    graph = """(float[20] x) => (int64[20] y) <float ten = {10}, int64 k = {3}>
        { s = Mul(x, ten)  i = Cast<to = 7>(s)  d = Div(i, k)  m = Mod(i, k)  y = Add(d, m) }"""
    after, _ = fitted(tmp_path, graph, FLOATS)
    assert element_types(after) == {"float32"}


def test_type_and_rank_together(tmp_path):
    graph = """(int64[48] x) => (int64[48] y) <int64[5] s = {2, 2, 3, 2, 2}, int64[1] flat = {48}>
        { a = Reshape(x, s)  t = Transpose<perm = [1, 0, 2, 4, 3]>(a)  b = Sub(t, a)  y = Reshape(b, flat) }"""
    after, _ = fitted(tmp_path, graph, "target [rank=4, types=[int32]]")
    assert (element_types(after), highest_rank(after) <= 4) == ({"int32"}, True)
    assert "Cast" not in operators(after)


def test_a_nan_cannot_be_told_without_booleans(tmp_path):
    with pytest.raises(CheckFailed, match="can tell a NaN"):
        fitted(tmp_path, "(float[3] x) => (bool[3] y) { y = IsNaN(x) }", FLOATS)


TWO_BILLION = "int64 k = {2000000000}"


@pytest.mark.parametrize(
    ("constants", "nodes"),
    [
        ("", "y = Mul(x, x)"),
        ("", "y = ReduceProd(x)"),
        ("int64 k = {2}", "y = Pow(k, x)"),
        (TWO_BILLION, "a = Max(x, k)  y = Add(a, a)"),
        (f"{TWO_BILLION}, int64[2] p = {{1, 1}}", "a = Pad(x, p, k)  y = Add(a, a)"),
        (TWO_BILLION, "a = Sign(x)  b = Mul(a, k)  y = ReduceSum(b)"),
        ("int64[4, 1] k = {30000, 30000, 30000, 30000}", "y = MatMul(x, k)"),
        ("float k = {1e12}", "a = Mul(f, k)  y = Cast<to = 7>(a)"),
        ("float k = {1e-12}", "a = Div(f, k)  y = Cast<to = 7>(a)"),
    ],
)
def test_a_likely_overflow_is_refused(tmp_path, constants, nodes):
    graph = f"(int64[4] x, float[4] f) => (int64[?] y) <{constants}> {{ {nodes} }}"
    with pytest.raises(CheckFailed, match="which int32 does not hold"):
        fitted(tmp_path, graph, NARROW)


@pytest.mark.parametrize(
    ("constants", "nodes"),
    [
        ("int64 k = {0}", "a = CumSum(x, k)  y = Mul(a, x)"),
        ("int64 k = {100000}, int64 n = {9}, int64 z = {0}", "a = Clip(x, z, n)  y = Mul(a, k)"),
        ("int64 k = {100000}, int64 n = {9}", "a = Mod(x, n)  y = Mul(a, k)"),
        ("float k = {224}", "a = Mul(f, k)  y = Cast<to = 7>(a)"),
    ],
)
def test_arithmetic_on_masks_and_positions_is_narrowed(tmp_path, constants, nodes):
    after, _ = fitted(tmp_path, f"(int64[4] x, float[4] f) => (int64[?] y) <{constants}> {{ {nodes} }}", NARROW)
    assert element_types(after) == {"int32", "float32"}


@pytest.mark.parametrize(
    ("nodes", "bound"),
    [
        ("y = Mul(x, k)", 2**21),
        ("y = Mul(x, z)", 2**15),
        ("d = Cast<to = 11>(x)  s = Floor(d)  y = Cast<to = 7>(s)", 2**24),
    ],
)
def test_the_summary_says_how_large_an_input_may_be(tmp_path, nodes, bound):
    graph = f"(int64[2] x, int64[2] z) => (int64[2] y) <int64 k = {{1000}}> {{ {nodes} }}"
    _, report = fitted(tmp_path, graph, NARROW, feeds=dict.fromkeys("xz", np.array([bound, -bound])))
    assert f"In the target's types, an integer input beyond {bound:,} may make a result overflow." in report.notes


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ReduceSum(x)",
        'y = Einsum<equation="i->">(x)',
        'i = Sub(x, x)  y = ScatterElements<reduction="add">(x, i, x)',
    ],
)
def test_the_bound_allows_for_a_long_sum(tmp_path, nodes):
    rank = "" if "Einsum" in nodes else "[?]"
    feeds = {"x": np.full(2**16, 2**14)}
    _, report = fitted(tmp_path, f"(int64[N] x) => (int64{rank} y) {{ {nodes} }}", NARROW, "prune", feeds=feeds)
    assert "In the target's types, an integer input beyond 16,384 may make a result overflow." in report.notes


def test_a_sum_of_large_terms_over_an_open_length_is_refused(tmp_path):
    graph = "(int64[N] x) => (int64[1] y) <int64 k = {30000}> { a = Mul(x, k)  y = ReduceSum(a) }"
    with pytest.raises(CheckFailed, match="which int32 does not hold"):
        fitted(tmp_path, graph, NARROW, "prune")


def test_moving_integers_adds_no_bound(tmp_path):
    _, report = fitted(tmp_path, "(int64[2, 3] x) => (int64[3, 2] y) { y = Transpose(x) }", NARROW)
    assert not any("overflow" in note for note in report.notes)


@pytest.mark.parametrize("code", [10, 16])
def test_rounding_to_half_precision_is_not_dropped(tmp_path, code):
    graph = f"(float[2, 2] x) => (float[2, 2] y) {{ h = Cast<to = {code}>(x)  t = Transpose(h)  y = Cast<to = 1>(t) }}"
    with pytest.raises(CheckFailed, match="counts on its rounding"):
        fitted(tmp_path, graph, NARROW)


def test_half_precision_between_casts_is_widened(tmp_path):
    graph = "(float[3] x) => (float[3] y) { h = Cast<to = 10>(x)  t = Floor(h)  y = Cast<to = 1>(t) }"
    after, _ = fitted(tmp_path, graph, NARROW)
    assert op_counts(after) == {"Floor": 1}


def test_an_epoch_is_not_subtracted_in_float32(tmp_path):
    with pytest.raises(CheckFailed, match="loses even whole numbers"):
        fitted(tmp_path, "(double[3] x) => (double[3] y) <double k = {1.7e9}> { y = Sub(x, k) }", NARROW)


@pytest.mark.parametrize(
    "nodes",
    ["g = Equal(x, x)", "s = Sqrt(x)  g = Greater(s, k)", "s = Log(x)  g = Cast<to = 9>(s)"],
)
def test_a_nan_that_the_model_may_compute_is_not_compared_without_booleans(tmp_path, nodes):
    with pytest.raises(CheckFailed, match="can tell a NaN"):
        fitted(tmp_path, f"(float[9] x) => (float[9] y) <float k = {{1}}> {{ {nodes}  y = Cast<to = 1>(g) }}", FLOATS)


def test_a_norm_is_compared_without_booleans(tmp_path):
    graph = "(float[9] x) => (bool[9] y) <float k = {1}> { p = Mul(x, x)  a = Add(p, k)  s = Sqrt(a)  y = Less(x, s) }"
    assert element_types(fitted(tmp_path, graph, FLOATS)[0]) == {"float32"}


def test_one_hot_of_narrowed_indices_loads(tmp_path):
    graph = "(int64[4] x) => (float[4, 4] y) <int64 d = {4}, float[2] v = {1, 5}> { y = OneHot(x, d, v) }"
    after, _ = fitted(tmp_path, graph, NARROW, feeds={"x": np.array([-1, 0, 3, 7])})
    assert "int64" not in element_types(after)


@pytest.mark.parametrize("target", [NARROW, FLOATS])
def test_verify_follows_an_input_into_its_new_type(tmp_path, target):
    graph = "(int64[N] x) => (int64[N] y, int64[N] z) <int64 k = {-3}> { y = Mod(x, k)  z = Mod<fmod = 1>(x, k) }"
    _, report = fitted(tmp_path, graph, target, verify=True)
    assert report.verification["compared"] == ["y", "z"]


def test_a_wider_type_without_a_kernel_is_avoided(tmp_path):
    after, _ = fitted(tmp_path, "(int32[9] x) => (int32[9] y) { y = Relu(x) }", "target [types=[int64]]")
    assert element_types(after) == {"int64"}


def test_a_power_through_doubles_may_overflow(tmp_path):
    graph = "(int64[3] x) => (int64[3] y) <double k = {2}> { d = Cast<to = 11>(x)  p = Pow(k, d)  y = Cast<to = 7>(p) }"
    with pytest.raises(CheckFailed, match="which int32 does not hold"):
        fitted(tmp_path, graph, NARROW)


def test_a_function_body_may_not_truncate_an_attribute(tmp_path):
    with pytest.raises(CheckFailed, match="drops the fraction"):
        fitted(tmp_path, "(int32[9] x) => (int32[9] y) { y = Shrink<bias = 1.5>(x) }", "illegal Shrink")


def test_the_lowest_float_stays_unequal_to_minus_infinity(tmp_path):
    graph = "(float[3] x) => (bool[3] y) <float k = {-inf}> { y = Equal(x, k) }"
    feeds = {"x": np.array([-np.inf, np.finfo(np.float32).min, 3], np.float32)}
    assert element_types(fitted(tmp_path, graph, FLOATS, feeds=feeds)[0]) == {"float32"}


def test_an_integer_power_does_not_fall_short(tmp_path):
    graph = "(int64[3] x) => (int64[3] y) <int64 k = {2}> { y = Pow(k, x) }"
    after, _ = fitted(tmp_path, graph, "illegal Pow", feeds={"x": np.array([40, 5, 3])})
    assert "Pow" not in operators(after)


def test_retyping_goes_by_its_name_in_why_and_skip(tmp_path):
    onnx.save(parse("(double[3] x) => (double[3] y) { y = Neg(x) }"), tmp_path / "in.onnx")
    target = ["--target", write_rules(tmp_path, FLOATS)]
    assert "retype fired" in command_line("why", "retype", tmp_path / "in.onnx", *target).stdout
    assert command_line("apply", tmp_path / "in.onnx", "--dry-run", *target, "--skip", "retype").returncode == 1
