"""A model that was exported with a fixed batch gives each item, at a new batch, what it gave it before."""

from math import prod
from random import Random

import numpy as np
import onnx
import pytest
from graphdef_text import constant, node, placeholder
from support import assert_close, op_counts, parse, random_feeds, rewritten, run, write_rules

import rewrite
from rewrite.errors import CheckFailed


def ints(name, *numbers):
    return f"{name} = Constant<value = int64[{len(numbers)}] {{{', '.join(map(str, numbers))}}}>()"


def tensor(name, dtype, shape, numbers):
    return f"{name} = Constant<value = {dtype}{list(shape)} {{{', '.join(map(str, numbers))}}}>()"


def weight(name, *shape):
    return tensor(name, "float", shape, np.linspace(-1, 1, prod(shape)).round(3))


def model_of(batch, body, rank=3, sizes="2, 4", opset=17):
    return parse(f"(float[{batch}, {sizes}] x) => (float[{','.join('?' * rank)}] y) {{ {body} }}", opset, ', "my" : 1')


def assert_same_items(original, result, batch, new_batch, **sizes):
    onnx.checker.check_model(result, full_check=True)
    name = original.graph.input[0].name
    feeds = [random_feeds(original, seed, **sizes)[name] for seed in range(new_batch)]
    expected = np.concatenate([run(original, {name: x})[0] for x in feeds])
    kept = len(expected) // batch
    assert_close([expected[:kept]], run(result, {name: np.concatenate(feeds)[:new_batch]}))


# Each gives the nodes of a graph from x, of shape [b, 2, 4], to y, and the rank of y.
GRAPHS = {
    "flatten": lambda b: (f"{ints('s', b, -1)} y = Reshape(x, s)", 2),
    "windows": lambda b: (
        f"{ints('s', 4 * b, 2)} {ints('t', b, 2, 4)} r = Reshape(x, s) m = Softmax(r) y = Reshape(m, t)", 3),
    "heads_behind_time": lambda b: (
        f"""{ints("s", 2, 2 * b, 2)} {ints("t", b, 2, 2, 2)} a = Transpose<perm=[1,0,2]>(x) r = Reshape(a, s)
        h = Transpose<perm=[1,0,2]>(r) k = Transpose<perm=[0,2,1]>(h) m = MatMul(h, k) y = Reshape(m, t)""", 4),
    "rows_behind_time": lambda b: (
        f"""{ints("s", 2 * b, 4)} {ints("t", 2, b, 4)} {weight("w", 4, 4)} a = Transpose<perm=[1,0,2]>(x)
        r = Reshape(a, s) g = Gemm(r, w) u = Reshape(g, t) y = Transpose<perm=[1,0,2]>(u)""", 3),
    "class_token": lambda b: (f"{tensor('c', 'float', (b, 1, 4), [1, 2, 3, 4] * b)} y = Concat<axis=1>(c, x)", 3),
    "mask": lambda b: (f"{tensor('c', 'float', (b, 2, 1), [1, 0] * b)} y = Mul(x, c)", 3),
    "mask_of_merged_heads": lambda b: (
        f"""{ints("s", 2 * b, 4)} {ints("t", b, 8)} {tensor("c", "float", (2 * b, 1), [1, 5] * b)}
        r = Reshape(x, s) m = Add(r, c) y = Reshape(m, t)""", 2),
    "constant_behind_time": lambda b: (
        f"""{ints("s", 2 * b, 4)} {ints("t", 2, b, 4)} {tensor("c", "float", (2 * b, 1), [1] * b + [5] * b)}
        a = Transpose<perm=[1,0,2]>(x) r = Reshape(a, s) m = Add(r, c) n = Softmax(m) u = Reshape(n, t)
        y = Transpose<perm=[1,0,2]>(u)""", 3),
    "state": lambda b: (
        f"""{weight("w", 1, 2, 4)} {weight("r", 1, 2, 2)} {tensor("h", "float", (1, b, 2), [1, 2] * b)}
        a = Transpose<perm=[1,0,2]>(x) all, last = RNN<hidden_size=2>(a, w, r, "", "", h)
        y = Transpose<perm=[1,0,2]>(last)""", 3),
    "expand": lambda b: (f"{ints('s', b, 2, 4)} m = ReduceMax<axes=[1]>(x) y = Expand(m, s)", 3),
    "resize": lambda b: (f'{ints("s", b, 2, 8)} y = Resize(x, "", "", s)', 3),
    "filled": lambda b: (f"{ints('s', b, 1, 4)} c = ConstantOfShape(s) y = Concat<axis=1>(x, c)", 3),
    "whole_slice": lambda b: (f"{ints('s', 0, 1)} {ints('e', b, 2)} y = Slice(x, s, e)", 3),
    "guidance": lambda b: (
        f"{ints('s', b, b)} n = Exp(x) c = Concat<axis=0>(x, n) r = Relu(c) p, q = Split(r, s) y = Sub(p, q)", 3),
    "squeeze_all": lambda b: ("m = ReduceMax<axes=[1]>(x) s = Squeeze(m) y = Flatten<axis=-1>(s)", 2),
    "assignment": lambda b: (
        f"""{tensor("i", "int64", (b, 1, 2), [n for item in range(b) for n in (item, 1)])}
        m = ReduceMax<axes=[1]>(x) y = ScatterND(x, i, m)""", 3),
    "pooled_token": lambda b: (
        f"""{ints("s", 2 * b, 4)} {ints("first", *range(0, 2 * b, 2))} m = ReduceMax<axes=[2], keepdims=0>(x)
        a = ArgMax<axis=1, keepdims=0>(m) i = Add(a, first) r = Reshape(x, s) y = Gather(r, i)""", 2),
    "einsum": lambda b: (f'{ints("s", b, 4)} e = Einsum<equation="...ik,...jk->...ij">(x, x) y = Reshape(e, s)', 2),
    "filled_like": lambda b: ("s = Shape(x) y = ConstantOfShape(s)", 3),
}  # fmt: skip


@pytest.mark.parametrize(("batch", "new"), [(1, "N"), (2, "N"), (4, 3)])
@pytest.mark.parametrize("name", GRAPHS)
def test_each_item_gets_what_it_got(name, batch, new):
    original = model_of(batch, *GRAPHS[name](batch))
    result, _ = rewritten(original, "prune", input_shape={"x": [new, 2, 4]})
    assert_same_items(original, result, batch, 5 if new == "N" else new)
    declared = result.graph.output[0].type.tensor_type.shape.dim[0]
    assert (declared.dim_param or declared.dim_value) == new


@pytest.mark.parametrize("seed", range(20))
def test_random_rearrangements(seed):
    random, batch = Random(seed), 1 + seed % 2
    factors, nodes = [("batch", batch), ("a", 2), ("b", 2), ("c", 3)], ["v0 = Identity(x)"]
    for step in range(4):
        order = (
            sorted(range(4), key=lambda axis: factors[axis][0] != "batch") if step == 3 else random.sample(range(4), 4)
        )
        sizes, cut = [size for _, size in factors], random.randint(1, 3)
        nodes.append(f"""{ints(f"s{step}", prod(sizes[:cut]), -1)} {ints(f"t{step}", *sizes)}
            m{step} = Reshape(v{step}, s{step}) e{step} = Sin(m{step}) r{step} = Reshape(e{step}, t{step})
            v{step + 1} = Transpose<perm={order}>(r{step})""")
        factors = [factors[axis] for axis in order]
    original = model_of(batch, " ".join([*nodes, "y = Softmax<axis=1>(v4)"]), 4, "2, 2, 3")
    assert_same_items(original, rewritten(original, "prune", input_shape="x=N,2,2,3")[0], batch, 5)


@pytest.mark.parametrize("batch", [1, 2])
def test_another_size_may_stay_open(batch):
    body = f"""{ints("b", batch)} {ints("h", 2, 2)} s = Shape<start=1, end=2>(x) t = Concat<axis=0>(b, s, h)
        r = Reshape(x, t) m = Softmax(r) whole = Shape(x) c = ConstantOfShape(whole) back = Reshape(m, whole)
        y = Concat<axis=2>(back, c)"""
    original = model_of(batch, body, sizes="T, 4")
    assert_same_items(original, rewritten(original, input_shape="x=N,T,4")[0], batch, 5, T=7)


@pytest.mark.parametrize(
    "body",
    [
        """f = If<then_branch = p () => (float[2,8] u) { u = Reshape(x, s) },
                  else_branch = q () => (float[2,8] v) { e = Exp(x) v = Reshape(e, s) }>(c) y = Concat<axis=1>(f, k)""",
        """l = Loop<body = p (int64 i, bool on, float[2,2,4] a) => (bool more, float[2,2,4] u)
            { more = Identity(on) e = Sin(a) t = Shape(a) u = Reshape(e, t) }>(n, c, x) y = Flatten(l)""",
    ],
)
def test_the_batch_passes_through_bodies(body):
    constants = "int64[2] s = {2, 8}, int64 n = {2}, float[2,1] k = {3, 3}"
    original = parse(f"(float[2,2,4] x, bool c) => (float[?,?] y) <{constants}> {{ {body} }}")
    result, _ = rewritten(original, input_shape="x=N,2,4")
    for flag in (True, False):
        feeds = random_feeds(original) | {"c": np.array(flag)}
        assert_close([run(original, feeds)[0][[1, 0, 1]]], run(result, feeds | {"x": feeds["x"][[1, 0, 1]]}))


@pytest.mark.parametrize("sizes", [(2, 4), (1, 2, 4)])
def test_an_axis_that_broadcasting_supplied_comes_back(sizes):
    body = f"""{ints("s", *sizes)} {ints("t", 1, 1, 2, 4)} {weight("w", 4, 4)} {weight("k", 1, 3, 1, 1)}
        r = Reshape(x, s) m = MatMul(r, w) u = Reshape(x, t) h = Mul(u, k) p = GlobalMaxPool(h) y = Add(m, p)"""
    original = model_of(1, body, 4)
    assert_same_items(original, rewritten(original, "prune", input_shape="x=N,2,4")[0], 1, 5)


def test_a_reshape_that_stood_for_a_transpose_moves_the_batch():
    body = f"""{weight("w", 1, 2, 4)} {weight("r", 1, 2, 2)} {ints("s", 2, 1, 4)} {ints("t", 1, 2, 2)}
        a = Reshape(x, s) all = RNN<hidden_size=2>(a, w, r) y = Reshape(all, t)"""
    original = model_of(1, body)
    assert_same_items(original, rewritten(original, input_shape="x=N,2,4")[0], 1, 5)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_single_token_is_not_taken_for_a_batch(batch):
    body = f"""{ints("s", batch, 1, 4)} q = Reshape(x, s) k = Transpose<perm=[0,2,1]>(q) m = MatMul(q, k)
        p = Softmax(m) y = MatMul(p, q)"""
    with pytest.raises(CheckFailed, match="Reshape q"):
        rewritten(model_of(batch, body, sizes="1, 4"), input_shape={"x": [batch, 3, 4]})


def test_an_output_declares_a_multiple_of_the_batch():
    result, _ = rewritten(model_of(1, f"{ints('s', 4, 2)} y = Reshape(x, s)", 2), input_shape="x=N,2,4")
    assert result.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "4*N"


def test_the_batch_need_not_lead():
    body = f"{weight('w', 1, 2, 4)} {weight('r', 1, 2, 2)} {weight('h', 1, 1, 2)} {ints('s', 3, 1, 2)}"
    original = model_of(3, body + ' all = RNN<hidden_size=2>(x, w, r, "", "", h) y = Reshape(all, s)', sizes="1, 4")
    feeds = [random_feeds(original, seed) for seed in range(2)]
    result, _ = rewritten(original, input_shape="x=3,N,4")
    expected = np.concatenate([run(original, feed)[0] for feed in feeds], 1)
    assert_close([expected], run(result, {"x": np.concatenate([feed["x"] for feed in feeds], 1)}))


RARELY_MIXED = "m = ReduceMax(x) c = Constant<value_float=5000.0>() g = Greater(m, c) n = Neg(x) y = Where(g, n, x)"
RARELY_STOPPED = """n = Constant<value_int=2>() c = Constant<value_float=5000.0>() go = Constant<value = bool {1}>()
    y = Loop(n, go, x) <body = b (int64 i, bool on, float[?, 2, 4] v) => (bool more, float[?, 2, 4] w) {
        m = ReduceMax<keepdims=0>(v) more = Less(m, c) w = Add(v, v) }>"""


@pytest.mark.parametrize(
    ("batch", "body", "culprit"),
    [
        (1, "m = ReduceMean<axes=[0]>(x) y = Sub(x, m)", "ReduceMean m"),
        (2, "s = Shape<end=1>(x) n = Cast<to=1>(s) y = Div(x, n)", "Cast n computes with the size"),
        (2, "y = Softmax<axis=0>(x)", "Softmax y"),
        (1, RARELY_MIXED, "ReduceMax m"),
        (1, RARELY_STOPPED, "Loop y stops at once"),
        (
            1,
            f"l = SplitToSequence<axis=1>(x) k = ConcatFromSequence<axis=1>(l) {RARELY_MIXED.replace('n, x', 'n, k')}",
            "ReduceMax m",
        ),
        (1, "r = RandomUniform<shape=[2, 4]>() y = Add(x, r)", "same random numbers"),
        (2, f"{weight('c', 2, 1, 1)} y = Add(x, c)", "Add y reads the constant"),
        (2, f"{ints('i', 1, 0)} y = Gather(x, i)", "Gather y"),
        (2, f"{tensor('c', 'int64', (2, 1, 1), [0, 9])} i = Cast<to=7>(x) s = Add(i, c) y = Cast<to=1>(s)", "Add s"),
    ],
)
def test_a_model_that_does_not_treat_items_alike_is_refused(tmp_path, batch, body, culprit):
    with pytest.raises(CheckFailed, match=culprit):
        rewrite.apply(rewrite.load(model_of(batch, body)), input_shape="x=N,2,4", output=tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


def test_an_input_that_was_left_at_the_old_batch_is_named():
    with pytest.raises(CheckFailed, match="also reads the input z"):
        rewritten(parse("(float[2,3] x, float[2,3] z) => (float[2,3] y) { y = Add(x, z) }"), input_shape="x=N,3")


def test_a_model_that_no_runtime_runs_is_changed_with_a_note():
    original = model_of(1, f"{ints('s', 1, -1)} r = Reshape(x, s) y = my.Op(r)", 2)
    result, report = rewritten(original, input_shape="x=N,2,4")
    assert [onnx.numpy_helper.to_array(each).tolist() for each in result.graph.initializer] == [[-1, 8]]
    assert any("not run" in note for note in report.notes)


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        (f"{ints('s', 1, -1)} r = my.Op(x) y = Reshape(r, s)", "Reshape y"),
        (f"{ints('s', 2, 1, 4)} r = Reshape(x, s) y = my.Op(r)", "Reshape r"),
        (f"{weight('c', 1, 1, 4)} r = Concat<axis=1>(x, c) y = my.Op(r)", "Concat r"),
    ],
)
def test_a_constant_that_cannot_be_checked_is_not_trusted(body, culprit):
    with pytest.raises(CheckFailed, match=culprit):
        rewritten(model_of(1, body, 2), input_shape="x=N,2,4")


def test_repairs_are_firings_and_verify_blames_the_right_one(tmp_path):
    original = model_of(1, f"{ints('s', 1, -1)} r = Reshape(x, s) y = Relu(r)", 2)
    _, report = rewritten(original, input_shape="x=N,2,4", verify=True)
    assert "resize" in [firing.name for firing in report.log.firings]
    rules = write_rules(tmp_path, "rule wrong [unchecked]: Relu(x) => Abs(x)")
    with pytest.raises(CheckFailed, match="rule wrong"):
        rewritten(original, rules, input_shape="x=N,2,4", verify=True)


def tensorflow_model(folder, *target):
    sizes = " ".join(f"int_val: {size}" for size in target)
    shape = constant("s", f"dtype: DT_INT32 tensor_shape {{ dim {{ size: {len(target)} }} }} {sizes}")
    nodes = [placeholder("x", 1, 2, 4), shape, node("r", "Reshape", "x", "s"), node("y", "Softmax", "r")]
    (folder / "in.pbtxt").write_text("\n".join(nodes))
    return rewrite.load(folder / "in.pbtxt")


@pytest.mark.parametrize("target", [(1, -1), (1, 8), (-1, 8)])
def test_tensorflow_gets_the_same_on_its_way_to_onnx(tmp_path, target):
    original, model = tensorflow_model(tmp_path, *target), tensorflow_model(tmp_path, *target)
    rewrite.apply(original, to="onnx")
    rewrite.apply(model, to="onnx", input_shape="x=N,2,4", verify=True)
    assert_same_items(original.to_proto(), model.to_proto(), 1, 5)
    assert op_counts(model.to_proto()) == {"Reshape": 1, "Softmax": 1}


def test_tensorflow_that_stays_tensorflow_is_not_scrambled(tmp_path):
    model = tensorflow_model(tmp_path, 1, -1)
    rewrite.apply(model, input_shape="x=3,2,4")
    assert rewrite.run(model, {"x": np.ones((3, 2, 4), np.float32)})["y:0"].shape == (3, 8)
