"""`rewrite join`."""

import gc

import numpy as np
import onnx
import pytest
from support import ROOT, assert_close, command_line, interface, parse, random_feeds, run

import rewrite

OLD = parse(
    "(float[batch, 2, 3] x) => (float[batch, 2, 3] y) <float[1] w = {2}> { a = Mul(x, w) y = Softmax<axis=1>(a) }", 11
)
NEW = parse("(float[N, 2, 3] x) => (float[N, 2, 3] y) <float[1] w = {5}> { a = Add(x, w) y = Softmax<axis=1>(a) }", 18)
TWO_OUTPUTS = parse("(float[N] x) => (float[N] p, float[N] q) { p = Neg(x) q = Abs(x) }")
TWO_INPUTS = parse("(float[M] a, float[M] b) => (float[M] y) { y = Sub(a, b) }")
X = np.float32([1, -2])


def joined(first, second, connect=None):
    result = rewrite.join(rewrite.load(first), rewrite.load(second), connect).to_proto()
    onnx.checker.check_model(result, full_check=True)
    return result


@pytest.mark.parametrize("first, second, batch", [(OLD, NEW, "batch"), (NEW, OLD, "N"), (OLD, OLD, "batch")])
def test_each_model_keeps_its_meaning_at_the_higher_opset(first, second, batch):
    result, feed = joined(first, second), random_feeds(first)
    assert result.opset_import[0].version == max(model.opset_import[0].version for model in (first, second))
    assert interface(result) == {"x": [batch, 2, 3], "y": [batch, 2, 3]}
    assert_close(run(second, {"x": run(first, feed)[0]}), run(result, feed))


def test_equal_names_connect_and_the_rest_stay():
    second = parse(
        "(float[M] q, float[M] x, float[N] more) => (float[M] y, float[N] p) { y = Sub(q, x) p = Neg(more) }"
    )
    result = joined(TWO_OUTPUTS, second)
    assert interface(result) == {"x": ["N"], "more": ["N_1"], "p": ["N"], "y": ["N"], "p_1": ["N_1"]}
    assert_close([-X, abs(X) - X, -X[:1]], run(result, {"x": X, "more": X[:1]}))


@pytest.mark.parametrize(
    "connect, expected", [("q=a,p=b", [2, 0]), (["p=a", "p=b"], [0, 0]), ({"x": "a", "q": "b"}, [0, -4])]
)
def test_connections_can_be_given(connect, expected):
    assert run(joined(TWO_OUTPUTS, TWO_INPUTS, connect), {"x": X})[-1].tolist() == expected


def test_wildcards_connect_a_cache():
    first = parse("(float[2] x) => (float[2] new0, float[2] new1) { new0 = Neg(x) new1 = Abs(x) }")
    second = parse("(float[2] old1, float[2] old0) => (float[2] y) { y = Sub(old1, old0) }")
    assert run(joined(first, second, "new*=old*"), {"x": X})[0].tolist() == [2, 0]


def test_a_fixed_batch_of_the_second_fixes_the_first():
    second = parse("(float[1, 2, 3] y) => (float[1, 3] z) <int64[2] s = {1, -1}> { z = Reshape(y, s) }")
    assert interface(joined(NEW, second)) == {"x": [1, 2, 3], "z": [1, 6]}


def test_functions_of_one_name_and_bodies_keep_apart():
    def model(op):
        text = f"""<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        model (float[2] x) => (float[2] y) <bool c = {{1}}> {{
            a = my.F(x)
            y = If(c) <then_branch = t () => (float[2] b) {{ b = Neg(a) }},
                       else_branch = e () => (float[2] b) {{ b = Abs(a) }}>
        }} <domain: "my", opset_import: ["" : 18]> F (v) => (w) {{ w = {op}(v) }}"""
        return onnx.parser.parse_model(text)

    assert_close([-np.tanh(-np.exp(X))], run(joined(model("Exp"), model("Tanh")), {"x": X}))


def test_weights_on_disk_outlive_the_models_that_they_came_from(tmp_path):
    weights = np.random.default_rng(0).standard_normal((2, 200, 200), np.float32)
    paths = [tmp_path / "first é.onnx", tmp_path / "second.onnx"]
    for path, weight, is_external in zip(paths, weights, (False, True)):
        model = parse("(float[N, 200] x) => (float[N, 200] y) { y = MatMul(x, w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        onnx.save(model, path, save_as_external_data=is_external)
    model = rewrite.join(*map(rewrite.load, paths))
    gc.collect()
    rewrite.apply(model, output=tmp_path / "by python.onnx", verify=True)
    done = command_line("join", *paths, "-o", paths[1])
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Connected y to x.")
    for path in (tmp_path / "by python.onnx", paths[1]):
        assert_close([weights[0] @ weights[1]], run(path, {"x": np.eye(200, dtype=np.float32)}))


@pytest.mark.parametrize(
    "first, second, connect, message",
    [
        (TWO_OUTPUTS, TWO_INPUTS, None, "say which feeds which"),
        (TWO_OUTPUTS, TWO_INPUTS, "pp=a", "no output named 'pp'; did you mean p?"),
        (TWO_OUTPUTS, TWO_INPUTS, "p=c", "no input named 'c'"),
        (TWO_OUTPUTS, TWO_INPUTS, "*=a", "several values for one input"),
        (TWO_OUTPUTS, TWO_INPUTS, "p=a,q=a", "several values for one input"),
        (
            parse("(int64[2] x) => (seq(int64[1]) s) { s = SplitToSequence(x) }"),
            parse("(seq(float[1]) s) => (float[N] y) { y = ConcatFromSequence<axis=0>(s) }"),
            None,
            "sequence of int64 cannot feed",
        ),
        (TWO_OUTPUTS, OLD, None, "none of those fit"),
        (TWO_OUTPUTS, parse("(int64[N] p) => (int64[N] y) { y = Neg(p) }"), None, "cannot feed"),
        (
            parse("(float[N] x) => (float[4] y) { y = Concat<axis=0>(x, x) }"),
            parse("(float[4] y) => (float[4] z) { z = Neg(y) }"),
            None,
            "has a size of 4, which the first model may not give",
        ),
    ],
)
def test_doubts_and_mistakes_are_named(first, second, connect, message):
    with pytest.raises(rewrite.InputError, match=message):
        joined(first, second, connect)


def test_one_output_feeds_every_input_that_a_wildcard_matches():
    assert_close([abs(X), 0 * X], run(joined(TWO_OUTPUTS, TWO_INPUTS, "p=*"), {"x": X}))


def test_the_outputs_declare_the_sizes_that_they_have_after_the_join():
    fixed = parse("(float[2] p) => (float[2] y) { y = Neg(p) }")
    assert interface(joined(TWO_OUTPUTS, fixed)) == {"x": [2], "q": [2], "y": [2]}
    counts = parse("(float[M] p) => (int64[1, N] y) { y = NonZero(p) }")
    assert interface(joined(TWO_OUTPUTS, counts)) == {"x": ["N"], "q": ["N"], "y": [1, "N_1"]}


def test_a_size_of_the_second_model_can_be_fixed_afterwards():
    second = parse("(float[M] p, float[K] more) => (float[M] y, float[K] z) { y = Neg(p) z = Neg(more) }")
    rewrite.apply(model := rewrite.join(rewrite.load(TWO_OUTPUTS), rewrite.load(second)), size="K=3")
    assert interface(model.to_proto())["z"] == [3]


def test_a_lowered_loop_s_outputs_keep_their_ranks():
    rewrite.apply(model := rewrite.load(ROOT / "tests/frontends/tensorflow/cases/tf2_while/model.pb"), to="onnx")
    declared = interface(model.to_proto())
    rewrite.apply(model)
    onnx.checker.check_model(model.to_proto())
    assert [*map(len, interface(model.to_proto()).values())] == [*map(len, declared.values())]


def test_a_size_that_the_second_model_s_weights_contradict_is_refused():
    first = parse("(float[N, 4] x) => (float[N, 4] y) { y = Neg(x) }")
    second = parse("(float[M, K] y) => (float[M, 1] z) <float[3, 1] w = {1, 2, 3}> { z = MatMul(y, w) }")
    with pytest.raises(rewrite.CheckFailed, match="MatMul z needs a size of"):
        joined(first, second)


@pytest.mark.parametrize(
    "node", ["Softmax<axis=2>(y)", "Transpose<perm=[2, 0, 1]>(y)", "ReduceMax<axes=[-3]>(y)", "Flatten<axis=3>(y)"]
)
def test_a_rank_that_the_second_model_cannot_take_is_refused(node):
    second = parse(f"(float[] y) => (float[] z) {{ z = {node} }}")
    fitting = rewrite.join(rewrite.load(NEW), rewrite.load(second)).to_proto()
    assert run(fitting, random_feeds(NEW))[0].size
    with pytest.raises(rewrite.CheckFailed, match=r"cannot run with its new inputs: \w+ z"):
        joined(parse("(float[N, 4] x) => (float[N, 4] y) { y = Neg(x) }"), second)
