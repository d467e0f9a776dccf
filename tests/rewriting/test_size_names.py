"""Two axes with one name are equal only where a node ties them."""

import numpy as np
import pytest
from support import assert_close, assert_same_results, op_counts, parse, rewritten, run

import rewrite

DIFFERENCE = "m = Shape<end=1>(a) n = Shape<end=1>(b) gap = Sub(m, n)"


def model_with(nodes):
    return parse(f"(float[N,4] a, float[N,4] b) => (int64[1] gap, float[?,?] y) {{ {DIFFERENCE} {nodes} }}")


@pytest.mark.parametrize("nodes", ["y = Concat<axis=0>(a, b)", "y = Gemm<transB=1>(a, b)"])
def test_a_shared_name_alone_proves_nothing(nodes):
    model = model_with(nodes)
    feeds = {"a": np.ones((2, 4), np.float32), "b": np.ones((5, 4), np.float32)}
    assert_close(run(model, feeds), run(rewritten(model)[0], feeds))


@pytest.mark.parametrize("nodes", ["y = Concat<axis=1>(a, b)", "y = Gemm<transA=1>(a, b)", "y = Add(a, b)"])
def test_a_node_that_needs_or_broadcasts_both_ties_them(nodes):
    assert "Shape" not in op_counts(rewritten(model_with(nodes))[0])


def test_a_tie_inside_a_branch_does_not_hold_outside_it():
    model = parse(f"""(float[N,4] a, float[N,4] b, bool c) => (int64[1] gap, float[?,?] y) {{ {DIFFERENCE}
        y = If<then_branch = t () => (float[?,?] u) {{ u = Concat<axis=1>(a, b) }},
               else_branch = e () => (float[?,?] v) {{ v = Neg(a) }}>(c) }}""")
    feeds = {"a": np.ones((2, 4), np.float32), "b": np.ones((5, 4), np.float32), "c": np.array(False)}
    assert_close(run(model, feeds), run(rewritten(model)[0], feeds))


@pytest.mark.parametrize(
    ("nodes", "batches"),
    [
        ("s = Shape(b) y = Expand(a, s)", (1, 3)),
        (
            """rest = Constant<value_ints=[-1, 4]>() s = Concat<axis=0>(n, rest) frames = Reshape(a, s)
            one = Constant<value_ints=[1]>() text = Unsqueeze(b, one) t = Add(frames, text) y = Flatten(t)""",
            (6, 2),
        ),
    ],
)
def test_fitting_one_input_to_the_other_ties_nothing(nodes, batches):
    model = model_with(nodes)
    feeds = {name: np.ones((batch, 4), np.float32) for name, batch in zip("ab", batches)}
    assert_close(run(model, feeds), run(rewritten(model)[0], feeds))


def test_the_names_are_written_back():
    result, _ = rewritten(model_with("y = Concat<axis=0>(a, b)"))
    assert [value.type.tensor_type.shape.dim[0].dim_param for value in result.graph.input] == ["N", "N"]


def test_a_name_that_the_user_gives_twice_is_one_size():
    model = rewrite.load(model_with("y = Concat<axis=0>(a, b)"))
    rewrite.apply(model, input_shape=["a=B,4", "b=B,4"])
    assert "Shape" not in op_counts(model.to_proto())


@pytest.mark.parametrize(("limit", "is_learnt"), [(8, True), (1, False)])
def test_a_sum_that_meets_its_own_clamp_is_within_the_limit(limit, is_learnt):
    """A clamp to 1 broadcasts with any length, and so proves nothing."""
    model = parse(f"""(float[P] past, float[S] new, float[{limit}] table) => (float[?] y, int64[1] kept)
        <int64[1] zero = {{0}}, int64[1] limit = {{{limit}}}> {{
        all = Concat<axis=0>(past, new)  n = Shape(all)  cut = Slice(table, zero, n)  y = Add(all, cut)
        p = Shape(past)  kept = Min(p, limit) }}""")
    result, _ = rewritten(model)
    assert ("Min" not in op_counts(result)) == is_learnt
    assert_same_results(model, result, P=5, S=3)
