"""Raising the opset keeps what each old operator meant."""

import numpy as np
import pytest
from support import assert_same_results, op_counts, parse, rewritten, run, write_rules

import rewrite

IMAGE = "(float[1,4,3,5] x) => (float[?,?,?,?] y)"
OLD = {
    "upsample": (7, f"{IMAGE} {{ y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x) }}"),
    "linear upsample": (9, f'{IMAGE} <float[4] s = {{1, 1, 2, 3}}> {{ y = Upsample<mode="linear">(x, s) }}'),
    "resize up": (10, f"{IMAGE} <float[4] s = {{1, 1, 1.7, 2}}> {{ y = Resize(x, s) }}"),
    "resize down": (10, f"{IMAGE} <float[4] s = {{1, 1, 0.7, 0.6}}> {{ y = Resize(x, s) }}"),
    "resize both ways": (10, f"{IMAGE} <float[4] s = {{1, 1, 1.7, 0.6}}> {{ y = Resize(x, s) }}"),
    "resize by sizes": (11, f"{IMAGE} <float[0] e = {{}}, int64[4] s = {{1, 4, 5, 2}}> {{ y = Resize(x, e, e, s) }}"),
    "softmax": (11, f"{IMAGE} {{ y = Softmax(x) }}"),
    "log softmax of the last axis": (11, f"{IMAGE} {{ y = LogSoftmax<axis=3>(x) }}"),
    "scatter": (9, "(float[3] x, float[2] u) => (float[3] y) <int64[2] i = {2, 0}> { y = Scatter(x, i, u) }"),
    "clip": (9, f"{IMAGE} {{ y = Clip<max=0.5>(x) }}"),
    "pad": (9, f"{IMAGE} {{ y = Pad<pads=[0, 0, 1, 0, 0, 0, 0, 2], value=1.5>(x) }}"),
    "split": (11, f"{IMAGE} {{ a, b = Split<axis=1>(x)  y = Sub(a, b) }}"),
    "slice and mean": (9, f"{IMAGE} {{ s = Slice<starts=[1], ends=[3], axes=[1]>(x)  y = ReduceMean<axes=[2]>(s) }}"),
    "top k": (9, f"{IMAGE} {{ y, i = TopK<k=2>(x) }}"),
    "batch norm": (7, f"{IMAGE} <float[4] k = {{1, 2, 3, 4}}> {{ y = BatchNormalization<spatial=1>(x, k, k, k, k) }}"),
    "roi align": (10, f"{IMAGE} <float[1,4] r = {{0, 0, 3, 2}}, int64[1] b = {{0}}> {{ y = RoiAlign(x, r, b) }}"),
    "grid sample": (
        16,
        '(float[1,1,3,3] x, float[1,2,2,2] g) => (float[1,1,2,2] y) { y = GridSample<mode="bicubic">(x, g) }',
    ),
    "fourier": (17, "(float[1,4,2,1] x) => (float[1,4,2,2] y) { y = DFT(x) }"),
}


@pytest.mark.parametrize("name", OLD)
def test_an_old_operator_keeps_its_meaning(name):
    opset, graph = OLD[name]
    original = parse(graph, opset)
    result, _ = rewritten(original, "cse", opset=21)
    assert result.opset_import[0].version == 21
    assert_same_results(original, result)


@pytest.mark.parametrize("opset", [13, 14])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_old_softmax_still_takes_empty_tensors(axis, opset):
    original = parse(f"(float[A,B,C,D] x) => (float[A,B,C,D] y) {{ y = Softmax<axis={axis}>(x) }}", 11)
    result, _ = rewritten(original, opset=opset)
    for sizes in ({}, *({name: 0} for name in "ABCD")):
        assert_same_results(original, result, **sizes)


@pytest.mark.parametrize("options", [{"opset": 13, "target": "coreml"}, {"opset": 13, "without": "Expand"}])
def test_an_old_softmax_needs_no_expand_on_a_target_without_one(options):
    original = parse("(float[N,T,8] x) => (float[N,T,8] y) { y = Softmax<axis=1>(x) }", 11)
    result, _ = rewritten(original, **options)
    assert "Expand" not in op_counts(result)
    assert_same_results(original, result)
    assert_same_results(original, result, N=2, T=0)


def test_an_old_softmax_of_nothing_goes():
    result, _ = rewritten(parse("(float[2,3,0] x) => (float[2,3,0] y) { y = Softmax<axis=1>(x) }", 11), opset=13)
    assert op_counts(result) == {"Identity": 1}


def test_an_old_softmax_of_unknown_rank_is_raised():
    original = parse("(float[12] x, int64[N] s) => (float[] y) { r = Reshape(x, s)  y = Softmax(r) }", 11)
    feed = {"x": np.arange(12, dtype=np.float32), "s": np.array([2, 2, 3])}
    np.testing.assert_allclose(run(rewritten(original, opset=13)[0], feed), run(original, feed), rtol=1e-6)


def test_a_group_norm_gets_a_scale_for_each_channel():
    constants = "<float[{0}] s = {{{1}}}>"
    body = "{ y = GroupNormalization<num_groups=2>(x, s, s) }"
    result, _ = rewritten(parse(f"{IMAGE} {constants.format(2, '2, 3')} {body}", 18), opset=21)
    assert_same_results(parse(f"{IMAGE} {constants.format(4, '2, 2, 3, 3')} {body}", 21), result)


def test_a_model_from_before_numpy_broadcasting_passes_through_or_is_raised():
    original = parse("(float[2,3] x, float[3] b) => (float[2,3] y) { i = Identity(x)  y = Add<broadcast=1>(i, b) }", 6)
    assert rewritten(original)[0] == original
    result, _ = rewritten(original, opset=13)
    assert_same_results(parse("(float[2,3] x, float[3] b) => (float[2,3] y) { y = Add(x, b) }"), result)
    assert op_counts(result) == {"Add": 1}


def test_what_no_newer_opset_can_say_is_refused():
    norm = "y = BatchNormalization<spatial=0>(x, k, k, k, k)"
    original = parse(f"(float[2, 2, 2] x, float[2, 2] k) => (float[2, 2, 2] y) {{ {norm} }}", 7)
    with pytest.raises(rewrite.InputError, match="cannot be raised to opset 13"):
        rewritten(original, opset=13)


@pytest.mark.parametrize("op", ["RandomNormalLike", "Bernoulli", "HardSwish", "Relu"])
def test_an_opset_at_which_onnx_runtime_lacks_a_kernel_is_refused(tmp_path, op):
    before, feeds = parse(f"(float[2] x) => (float[2] y) {{ y = {op}(x) }}"), {"x": np.float32([0, 1])}
    for_another, _ = rewritten(before, target=write_rules(tmp_path, "target [opset=23]"))
    try:
        run(for_another, feeds)
    except Exception:
        with pytest.raises(rewrite.CheckFailed, match=f"no kernel for {op} at opset 23. It has at opset 21"):
            rewritten(before, opset=23)
        assert run(rewritten(before, opset=21)[0], feeds)[0].shape == (2,)
    else:
        assert run(rewritten(before, opset=23)[0], feeds)[0].shape == (2,)


def test_a_file_in_the_working_folder_does_not_replace_the_upgrade_rules(tmp_path, monkeypatch):
    (tmp_path / "onnx").mkdir()
    write_rules(tmp_path / "onnx", "rule mine [unchecked]: Relu(x) => Abs(x)", "upgrade.rules")
    monkeypatch.chdir(tmp_path)
    model = parse(f"{IMAGE} {{ s = Softmax(x)  n = Neg(s)  y = Relu(n) }}", 11)
    assert_same_results(model, rewritten(model, opset=13)[0])
