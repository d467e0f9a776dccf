"""Element types that a target lacks."""

import numpy as np
import pytest
from fitting import element_types, fitted, highest_rank, operators
from support import op_counts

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
        ("(int64[3] x) => (int64[3] y) <int64 k = {5000000000}> { y = Max(x, k) }", "does not fit int32"),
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
