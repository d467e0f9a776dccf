"""`--verify` catches a wrong model, names the firing at fault, and raises no false alarm."""

import os

import numpy as np
import onnx
import pytest
from support import command_line, parse, random_feeds, rewritten, run, write_rules
from verifying import RIGHT, WRONG, with_weights

import rewrite
from rewrite.frontends import wire
from rewrite.frontends.onnx import format as onnx_format

SMALL = "(float[N, 4] x) => (float[N, 4] y) { a = Tanh(x)  y = Relu(a) }"


def test_dynamic_sizes_are_tried_twice_and_the_result_is_that_of_a_plain_run(tmp_path):
    model, rules = parse(SMALL), write_rules(tmp_path, RIGHT)
    result, report = rewritten(model, rules, verify=True)
    assert report.verification == {
        "compared": ["y"],
        "outputs": [{"name": "y", "largest_difference": 0, "snr": None}],
        "inputs": ["x: float32[2, 4]", "x: float32[1, 4]"],
        "largest_difference": 0,
        "amplifies_rounding": False,
        "firings_exercised": 1,
        "firings_compared_alone": 0,
        "absorbed_rules": [],
        "not_compared": [],
    }
    assert "Verified 1 value in ONNX Runtime" in str(report)
    assert result == rewritten(model, rules)[0]


def test_a_difference_exits_1_names_the_firing_and_writes_nothing(tmp_path):
    steps = " ".join(f"v{n + 1} = {'Tanh' if n == 25 else 'Relu'}(v{n})" for n in range(40))
    onnx.save(parse(f"(float[N, 4] v0) => (float[N, 4] v40) {{ {steps} }}"), tmp_path / "in.onnx")
    write_rules(tmp_path, RIGHT + WRONG)
    done = command_line("apply", "in.onnx", "-o", "out.onnx", "-r", "my.rules", "--verify", cwd=tmp_path)
    assert done.returncode == 1
    assert "v40 differs" in done.stderr
    assert "The first firing at fault is 26 of 40: rule drop_tanh (my.rules:2) at v26\n" in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["in.onnx", "my.rules"]


def test_the_harmless_firings_of_a_wrong_rule_are_not_blamed(verify):
    graph = "(float[8] x) => (float[8] y) { a = Exp(x)  b = Relu(a)  c = Log(b)  y = Relu(c) }"
    with pytest.raises(rewrite.CheckFailed, match=r"2 of 2: rule drop .* at y"):
        verify(graph, "rule drop [unchecked]: Relu(x) => x")


def test_a_fault_of_our_own_is_found_too(verify, monkeypatch):
    from rewrite.dialects.onnx import kernels

    monkeypatch.setitem(kernels.ARITHMETIC, "Neg", lambda node, x: x)
    graph = "(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { a = Relu(x)  n = Neg(w)  y = Add(a, n) }"
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)rule fold at n\n.*--skip fold"):
        verify(graph, "use fold\n" + RIGHT)


def test_a_fault_at_one_size_alone_is_caught(verify):
    graph = "(float[N, 4] x) => (float[N, 4] y) { y = Softmax<axis=0>(x) }"
    with pytest.raises(rewrite.CheckFailed, match=r"on x: float32\[2, 4\]"):
        verify(graph, "rule one [unchecked]: Softmax(x, axis=0) => Div(x, x)")


def test_a_result_that_does_not_run_is_a_fault(verify):
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)the result fails in ONNX Runtime.*rule fix"):
        verify(SMALL, "rule fix [unchecked]: Tanh(x) => Reshape(x, [5, 4])")


def test_small_results_are_held_to_a_small_error(verify):
    graph = "(float[1, 1000] x) => (float[1, 1000] y) { y = Softmax(x) }"
    with pytest.raises(rewrite.CheckFailed):
        verify(graph, "rule off [unchecked, once]: Softmax(x) => Mul(Softmax(x), 1.002)")


def test_a_rule_s_tolerance_is_honoured_but_excuses_no_more(verify):
    graph = "(float[N, 64] x) => (float[N, 64] y) { a = Gelu(x)  b = Neg(a)  y = Tanh(b) }"
    model, near = parse(graph, 20), 'Gelu(x) => Gelu(x, approximate="tanh")\n'
    assert 1e-5 < verify(model, f"rule near [tolerance=1e-3]: {near}")["largest_difference"] < 1e-3
    with pytest.raises(rewrite.CheckFailed, match="rule near"):
        verify(model, f"rule near [unchecked]: {near}")
    with pytest.raises(rewrite.CheckFailed, match="rule drop_tanh"):
        verify(model, f"rule near [tolerance=1e-3]: {near}{WRONG}")


def test_a_net_that_amplifies_rounding_raises_no_false_alarm(verify, tmp_path):
    layers = " ".join(f"m{n} = MatMul(v{n}, w)  v{n + 1} = Tanh(m{n})" for n in range(24))
    model = with_weights(f"(float[4, 64] v0) => (float[4, 64] v24) {{ {layers} }}", 0.6, w=(64, 64))
    rule = "Tanh(x) => Sub(Mul(Sigmoid(Mul(x, 2)), 2), 1)"
    feeds, (result, _) = random_feeds(model), rewritten(model, write_rules(tmp_path, rule))
    assert np.abs(run(model, feeds)[0] - run(result, feeds)[0]).max() > 2e-4
    verification = verify(model, rule)
    assert (verification["compared"], verification["amplifies_rounding"]) == (["v24"], True)


def test_random_operators_draw_the_same_numbers_on_both_sides(verify):
    graph = """(float[N, 4] x) => (float[N, 4] y) <float p = {0.5}, bool training = {1}>
               { r = RandomNormalLike(x)  d = Dropout(r, p, training)  a = Tanh(d)  y = Relu(a) }"""
    assert verify(graph, RIGHT)["compared"] == ["y"]
    with pytest.raises(rewrite.CheckFailed, match="rule drop_tanh"):
        verify(graph, RIGHT + WRONG)


def test_so_do_those_inside_functions(verify):
    graph = """(float[64] x) => (float[64] y) { a = Neg(x)  b = Neg(a)  y = my.Noise(b) }
               <domain: "my", opset_import: ["" : 17]> Noise(x) => (y) { y = RandomNormalLike(x) }"""
    assert verify(parse(graph, more=', "my" : 1'), "Neg(Neg(x)) => x")["compared"] == ["y"]


def test_a_result_without_a_finite_number_is_left_out(verify):
    graph = "(float[4] x) => (float[4] y, float[4] z) { y = Relu(x)  zero = Sub(x, x)  z = Log(zero) }"
    verification = verify(graph, RIGHT)
    assert (verification["compared"], verification["not_compared"]) == (["y"], ["z, as none of its numbers is finite"])


def test_what_flows_into_an_unknown_operator_is_still_compared(verify):
    graph = "(float[8] x) => (float[8] y) { a = Tanh(x)  b = Relu(a)  c = acme.Gate(b)  y = Neg(c) }"
    model = parse(graph, more=', "acme" : 1')
    verification = verify(model, RIGHT)
    assert verification["compared"] == ["b"]
    assert verification["not_compared"] == ["y, as it depends on acme.Gate, which ONNX Runtime does not have"]
    with pytest.raises(rewrite.CheckFailed, match="rule drop_tanh"):
        verify(model, WRONG)


def test_it_says_when_nothing_changed_and_nothing_could_be_compared():
    model = parse("(float[8] x) => (float[8] y) { y = acme.Gate(x) }", more=', "acme" : 1')
    summary = str(rewritten(model, verify=True)[1])
    assert "Not verified: nothing could be compared." in summary
    assert "Verified" not in summary


@pytest.mark.parametrize("options", [{"opset": 21}, {"precision": "float16"}])
def test_a_change_of_which_nothing_can_be_compared_is_refused(tmp_path, options):
    graph = "(float[8] x) => (float[8] y) <float[8] g> { g = acme.Gate(x)  y = MatMul(g, w) }"
    model = with_weights(graph, w=(8, 8))
    model.opset_import.add(domain="acme", version=1)
    with pytest.raises(rewrite.InputError, match=r"nothing that it can compare.\nNot compared: y"):
        rewritten(model, verify=True, output=tmp_path / "out.onnx", **options)
    assert not (tmp_path / "out.onnx").exists()


def test_the_runtime_is_asked_which_operators_it_has(verify):
    graph = """(float[2, 4] x) => (float[2, 4] y) <float[4] w = {1, 2, 3, 4}>
               { n = SimplifiedLayerNormalization<axis=-1, epsilon=1e-5, stash_type=1>(x, w)  y = Relu(n) }"""
    assert verify(graph, RIGHT)["compared"] == ["y"]
    graph = "(double[8] x) => (double[8] y, double[8] z) { y = Relu(x)  z = Tan(y) }"
    verification = verify(graph, RIGHT)
    assert verification["compared"] == ["y"]
    assert verification["not_compared"] == ["z, as it depends on Tan, which ONNX Runtime does not have"]


def test_a_model_that_is_newer_than_the_runtime_is_verified(verify):
    model = parse(SMALL, onnx.defs.onnx_opset_version())
    model.ir_version = onnx.IR_VERSION
    assert verify(model, RIGHT)["compared"] == ["y"]
    assert verify(SMALL, RIGHT, opset=onnx.defs.onnx_opset_version())["compared"] == ["y"]
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)y differs.*rule drop_tanh"):
        verify(model, WRONG)


@pytest.mark.parametrize(("cut", "compared"), [({"inputs": "a"}, "y"), ({"outputs": "c"}, "c")])
def test_a_cut_at_a_value_of_unknown_rank_is_verified(verify, cut, compared):
    graph = """(float[N, 1, 5] x) => (float[N, 3] y)
               { a = Squeeze(x)  b = Tanh(a)  c = Relu(b)  y = Gemm(c, w) }"""
    model = with_weights(graph, w=(5, 3))
    assert verify(model, RIGHT, **cut)["compared"] == [compared]
    with pytest.raises(rewrite.CheckFailed, match="rule drop_tanh"):
        verify(model, WRONG, **cut)


def test_each_output_has_its_own_difference_and_signal_to_noise_ratio(tmp_path):
    model = parse("(float[64] x) => (float[64] y, float[64] z) { y = Tanh(x)  z = Neg(x) }")
    rules = write_rules(tmp_path, "rule gain [tolerance=2e-3, once]: Tanh(x) => Mul(Tanh(x), 1.001)")
    report = rewritten(model, rules, feed={"x": np.linspace(-9, 9, 64)})[1]
    assert report.to_dict()["verification"]["outputs"] == [
        {"name": "y", "largest_difference": pytest.approx(1e-3, rel=1e-3), "snr": 60},
        {"name": "z", "largest_difference": 0, "snr": None},
    ]
    rows = [line.split() for line in str(report).splitlines()[-2:]]
    assert rows == [["y", "0.001", "60", "dB"], ["z", "0", "identical"]]


def test_weights_that_did_not_change_are_written_once(verify, monkeypatch):
    def write(pieces, stream):
        written.append(wire.length_of(pieces))
        real(pieces, stream)

    real, written = wire.write, []
    monkeypatch.setattr(wire, "write", write)
    graph = "(float[N, 256] x) => (float[N, 256] y) { a = MatMul(x, w)  y = Relu(a) }"
    verify(with_weights(graph, w=(256, 256)), RIGHT)
    assert written == [4 * 256 * 256, 0]


def test_made_up_indices_cover_their_table_and_stay_inside_it(verify):
    graph = """(int32[N, 50] ids) => (float[N, 50, 4] y)
               { wide = Cast<to=7>(ids)  rows = Gather(table, wide)  y = Relu(rows) }"""
    assert verify(with_weights(graph, table=(3, 4)), RIGHT)["compared"] == ["y"]
    with pytest.raises(rewrite.CheckFailed):
        verify(with_weights(graph, table=(90, 4)), "rule cap [unchecked, once]: Gather(t, i) => Gather(t, Min(i, 70))")


def test_it_asks_for_a_feed_where_it_cannot_guess(verify):
    graph = "(float[77] x, int64[2] shape) => (float[A, B] y) { a = Reshape(x, shape)  y = Relu(a) }"
    with pytest.raises(rewrite.InputError, match="--feed"):
        verify(graph, RIGHT)
    feed = {"x": np.linspace(-1, 1, 77), "shape": [7, 11]}
    assert verify(graph, RIGHT, feed=feed)["inputs"] == ["x: float32[77], shape: int64[2]"]
    with pytest.raises(rewrite.InputError, match="the original model fails on the inputs in --feed"):
        verify(graph, RIGHT, feed={**feed, "shape": [7, 12]})


def test_the_items_of_a_sequence_are_compared(verify):
    graph = "(float[2, 4] x) => (seq(float[1, 4]) y) { a = Tanh(x)  y = SplitToSequence(a) }"
    assert verify(graph, RIGHT)["compared"] == ["y[0]", "y[1]"]
    with pytest.raises(rewrite.CheckFailed, match=r"y\[0\] differs"):
        verify(graph, WRONG)


def test_it_compares_the_interface_that_was_asked_for(verify):
    graph = """(float[N, 4] x, float[4] w) => (float[N, 4] y) <float[4] w = {1, 2, 3, 4}>
               { a = Mul(x, w)  b = Relu(a)  y = Tanh(b) }"""
    verification = verify(graph, RIGHT + WRONG, outputs="b", input_shape="x=5,4", opset=21)
    assert (verification["compared"], verification["inputs"]) == (["b"], ["x: float32[5, 4]"])


@pytest.mark.parametrize("external", [False, True])
def test_weights_need_not_fit_in_a_protobuf(tmp_path, monkeypatch, external):
    monkeypatch.setattr(onnx_format, "PROTOBUF_LIMIT", 10_000)
    graph = "(float[N, 200] x) => (float[N, 200] y) { a = MatMul(x, w)  b = Tanh(a)  y = Relu(b) }"
    path = tmp_path / "in.onnx"
    onnx.save(with_weights(graph, w=(200, 200)), path, save_as_external_data=external)
    report = rewrite.apply(rewrite.load(path), write_rules(tmp_path, RIGHT), verify=True)
    assert (report.verification["compared"], report.notes) == (["y"], [])
    with pytest.raises(rewrite.CheckFailed, match="rule drop_tanh"):
        rewrite.apply(rewrite.load(path), write_rules(tmp_path, WRONG), verify=True)


def test_a_dynamic_size_that_a_weight_fixes_is_taken_from_it(verify):
    graph = "(float[N, C, H, W] x) => (float[N, 2, H, W] y) { a = Conv(x, w)  y = Relu(a) }"
    inputs = verify(with_weights(graph, w=(2, 5, 1, 1)), RIGHT)["inputs"]
    assert inputs == ["x: float32[2, 5, 64, 32]", "x: float32[1, 5, 32, 64]"]


@pytest.mark.parametrize(
    ("to", "wrong", "place"),
    [
        (None, "rule wrong [unchecked]: TanH(x) => Sigmoid(x)", "squash"),
        ("onnx", "rule wrong [unchecked]: TanH(x) => Sigmoid(x)", "squash"),
        ("onnx", "dialect onnx\nrule wrong [unchecked]: Relu(x) => Abs(x)", "clip"),
    ],
)
def test_other_formats_are_verified_through_their_lowering(tmp_path, to, wrong, place):
    path = tmp_path / "net.prototxt"
    path.write_text("""
        input: "data" input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }
        layer { name: "squash" type: "TanH" bottom: "data" top: "squash" }
        layer { name: "clip" type: "ReLU" bottom: "squash" top: "clip" }
    """)
    verification = rewrite.apply(rewrite.load(path), to=to, verify=True).verification
    assert verification["compared"] == ["clip"]
    assert verification["not_compared"] == ["the lowering to ONNX itself, as both models go through it"]
    with pytest.raises(rewrite.CheckFailed, match=f"rule wrong .* at {place}"):
        rewrite.apply(rewrite.load(path), write_rules(tmp_path, wrong), to=to, verify=True)
