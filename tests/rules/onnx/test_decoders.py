"""Decoders with a key-value cache, in the forms that PyTorch exports."""

import numpy as np
import onnx
import pytest
from support import assert_close, op_counts, parse, random_feeds, rewritten, run

LIMIT = 12  # the positions in GPT-2's causal table


def scores_masked_as_in_llama(i):
    return f"cut{i} = Slice(mask, zero, total{i}, three)  masked{i} = Add(scores{i}, cut{i})"


def scores_masked_as_in_gpt2(i):
    return f"""new{i} = Shape<start=2, end=3>(q{i})  old{i} = Sub(total{i}, new{i})
        rows{i} = Slice(table, old{i}, total{i}, two)  seen{i} = Slice(rows{i}, zero, total{i}, three)
        causal{i} = Where(seen{i}, scores{i}, lowest)  masked{i} = Add(causal{i}, mask)"""


def layer(i, masking):
    """Four query heads share two heads of keys and values."""
    heads = "".join(
        f"""{n}f{i} = MatMul(x{i}, w{n})  {n}s{i} = Reshape({n}f{i}, split)
        {n}{i} = Transpose<perm=[0,2,1,3]>({n}s{i}) """
        for n in "qkv"
    )
    caches = "".join(f"present_{n}{i} = Concat<axis=2>(past_{n}{i}, {n}{i}) " for n in "kv")
    repeats = "".join(
        f"""{n}u{i} = Unsqueeze(present_{n}{i}, two)  {n}e{i} = Expand({n}u{i}, copies{i})
        {n}r{i} = Reshape({n}e{i}, all{i}) """
        for n in "kv"
    )
    return f"""{heads} {caches} total{i} = Shape<start=2, end=3>(present_k{i})
        copies{i} = Concat<axis=0>(batch, two, two, total{i}, two)  all{i} = Concat<axis=0>(batch, four, total{i}, two)
        {repeats} kt{i} = Transpose<perm=[0,1,3,2]>(kr{i})  scores{i} = MatMul(q{i}, kt{i})  {masking(i)}
        p{i} = Softmax(masked{i})  a{i} = MatMul(p{i}, vr{i})  t{i} = Transpose<perm=[0,2,1,3]>(a{i})
        x{i + 1} = Reshape(t{i}, join)"""


def decoder(masking, dtype="float", layers=3):
    caches = [f"{n}{i}" for i in range(layers) for n in "kv"]
    model = parse(
        f"""({dtype}[B,S,8] x0, {dtype}[B,1,{"S" if masking is scores_masked_as_in_llama else 1},T] mask,
         {", ".join(f"{dtype}[B,2,P,2] past_{name}" for name in caches)})
        => ({dtype}[B,S,8] x{layers}, {", ".join(f"{dtype}[B,2,?,2] present_{name}" for name in caches)})
        <int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] three = {{3}}, int64[1] four = {{4}},
         int64[4] split = {{0, 0, -1, 2}}, int64[3] join = {{0, 0, 8}}>
        {{ batch = Shape<end=1>(x0) {" ".join(layer(i, masking) for i in range(layers))} }}""",
        23,
    )
    kind, random = np.float32 if dtype == "float" else np.float16, np.random.default_rng(0)
    constants = {f"w{n}": random.uniform(-0.5, 0.5, (8, 8 if n == "q" else 4)).astype(kind) for n in "qkv"}
    constants |= {"table": np.tri(LIMIT, dtype=bool)[None, None], "lowest": np.array(np.finfo(kind).min)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    return model


def padded_feeds(model, batch, new, old):
    """The first sequence starts with two tokens of padding, which see nothing if they are among the new ones."""
    feeds = random_feeds(model, B=batch, S=new, P=old, T=old + new)
    mask = feeds["mask"]
    mask[:] = np.where(np.tri(mask.shape[2], old + new, old + new - mask.shape[2]), 0, np.finfo(mask.dtype).min)
    mask[0, ..., :2] = np.finfo(mask.dtype).min
    return feeds


@pytest.mark.parametrize(
    ("masking", "dtype", "tolerance"),
    [
        (scores_masked_as_in_llama, "float", 1e-4),
        (scores_masked_as_in_llama, "float16", 1e-2),
        (scores_masked_as_in_gpt2, "float", 1e-4),
    ],
)
def test_the_cache_and_the_heads_go_into_the_operator_and_come_out_again(masking, dtype, tolerance):
    original = decoder(masking, dtype)
    fused, _ = rewritten(original)
    onnx.checker.check_model(fused, full_check=True)
    counts = op_counts(fused)
    assert counts["Attention"] == 3
    assert not counts.keys() & {"Concat", "Transpose", "Reshape", "Softmax"}
    assert counts["Equal"] == 1  # the mask is prepared once
    others = [rewritten(fused, "decompose")[0], rewritten(fused, opset=17)[0]]
    assert not any("Attention" in op_counts(other) for other in others)
    for sizes in (1, 4, 0), (2, 1, 5), (2, 3, 1), (1, 1, 0), (3, 2, LIMIT - 2):
        feeds = padded_feeds(original, *sizes)
        for result in fused, *others:
            assert_close(run(original, feeds), run(result, feeds), tolerance)


def test_layers_that_cut_the_mask_may_have_caches_of_different_lengths():
    original = decoder(scores_masked_as_in_llama)
    feeds = padded_feeds(original, 2, 2, 5)
    feeds |= {name: feeds[name][:, :, :3] for name in ("past_k1", "past_v1")}
    assert_close(run(original, feeds), run(rewritten(original)[0], feeds))


@pytest.mark.parametrize("masking", [scores_masked_as_in_llama, scores_masked_as_in_gpt2])
def test_a_mask_of_one_column_still_broadcasts(masking):
    original = decoder(masking)
    feeds = random_feeds(original, B=2, S=2, P=4, T=1)
    assert_close(run(original, feeds), run(rewritten(original)[0], feeds))


def test_cross_attention_is_fused_where_bart_flattens_batch_and_heads():
    original = parse(
        """(float[B,2,S,4] q, float[B,2,E,4] k, float[B,2,E,4] v, float[1,1,1,E] mask) => (float[B,2,S,4] y)
        <int64[1] two = {2}, int64[2] rest = {-1, 4}>
        { whole = Shape(q)  b = Shape<end=1>(q)  s = Shape<start=2, end=3>(q)  rows = Mul(b, two)
          flat = Concat<axis=0>(rows, rest)  q3 = Reshape(q, flat)  k3 = Reshape(k, flat)  v3 = Reshape(v, flat)
          e = Shape<start=1, end=2>(k3)  split = Concat<axis=0>(b, two, s, e)  joined = Concat<axis=0>(rows, s, e)
          t = Transpose<perm=[0,2,1]>(k3)  s3 = MatMul(q3, t)  s4 = Reshape(s3, split)  m4 = Add(s4, mask)
          m3 = Reshape(m4, joined)  p = Softmax(m3)  y3 = MatMul(p, v3)  y = Reshape(y3, whole) }""",
        23,
    )
    result, _ = rewritten(original)
    assert "Attention" in op_counts(result)
    for sizes in {"B": 1, "S": 1, "E": 1}, {"B": 3, "S": 2, "E": 5}:
        feeds = random_feeds(original, **sizes)
        assert_close(run(original, feeds), run(result, feeds))


def test_both_branches_of_a_merged_decoder_are_fused():
    """The step without a cache is fed a past of any size."""

    def attending(name, keys):
        return f"""t{name} = Transpose<perm=[0,1,3,2]>({keys})  s{name} = MatMul(x, t{name})
            m{name} = Add(s{name}, mask)  p{name} = Softmax(m{name})  {name} = MatMul(p{name}, {keys})"""

    original = parse(
        f"""(bool cached, float[B,2,S,4] x, float[B,1,1,T] mask, float[B,2,P,4] past) => (float[B,2,S,4] y)
        {{ y = If(cached) <
            then_branch = later () => (float[] a) {{ all = Concat<axis=2>(past, x)  {attending("a", "all")} }},
            else_branch = first () => (float[] b) {{ {attending("b", "x")} }}> }}""",
        23,
    )
    result, report = rewritten(original)
    assert report.fired["fuse_attention"] == 2
    later = random_feeds(original, B=2, S=3, P=4, T=7) | {"cached": np.array(True)}
    first = later | {"cached": np.array(False), "mask": later["mask"][..., :3], "past": later["past"][:1, :, :1]}
    for feeds in later, first:
        assert_close(run(original, feeds), run(result, feeds))


@pytest.mark.parametrize(
    ("otherwise", "beside"), [("Concat<axis=0>(a, b)", "Shape(a)"), ("Neg(a)", "Shape(b)"), ("Neg(b)", "Shape(a)")]
)
def test_what_one_branch_needs_of_sizes_does_not_hold_outside_it(otherwise, beside):
    original = parse(
        f"""(bool c, float[N] a, float[N] b) => (float[?] y, int64[1] n, int64[1] m)
        {{ y = If(c) <then_branch = sum () => (float[?] s) {{ s = Add(a, b) }},
                      else_branch = other () => (float[?] o) {{ o = {otherwise} }}>
           n = Shape(y)  m = {beside} }}"""
    )
    feeds = {"c": np.array(False), "a": np.ones(2, np.float32), "b": np.ones(5, np.float32)}
    assert_close(run(original, feeds), run(rewritten(original)[0], feeds))


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_row_that_pytorch_turns_from_nan_to_zeros_stays_zeros(dtype):
    original = parse(
        f"""({dtype}[1,2,3,4] q, {dtype}[1,2,4,3] k, {dtype}[1,2,3,4] v, {dtype}[3,3] mask) => ({dtype}[1,2,3,4] y)
        <{dtype} zero = {{0}}> {{ s = MatMul(q, k)  m = Add(s, mask)  p = Softmax(m)  n = IsNaN(p)
        w = Where(n, zero, p)  y = MatMul(w, v) }}""",
        23,
    )
    result, _ = rewritten(original)
    assert "Attention" in op_counts(result)
    feeds = random_feeds(original)
    feeds["mask"][1] = -np.inf
    assert_close(run(original, feeds), run(result, feeds), 1e-2)


@pytest.mark.parametrize(
    "weighting",
    [
        "p = Softmax(s)  w = Cast<to=10>(p)",
        "h = MatMul(q16, k16)  f = Cast<to=1>(h)  p = Softmax(f)  w = Cast<to=10>(p)",
    ],
)
def test_a_softmax_in_float32_is_fused_in_a_float16_model(weighting):
    original = parse(
        f"""(float[1,2,3,4] q, float[1,2,4,3] k, float16[1,2,3,4] q16, float16[1,2,4,3] k16, float16[1,2,3,4] v)
        => (float16[1,2,3,4] y) {{ s = MatMul(q, k)  {weighting}  y = MatMul(w, v) }}""",
        23,
    )
    result, _ = rewritten(original)
    assert "Attention" in op_counts(result)
    feeds = random_feeds(original)
    assert_close(run(original, feeds), run(result, feeds), 1e-2)
