"""`--verify` succeeds only if each firing was exercised, or agrees on its own values."""

import os

import numpy as np
import onnx
import pytest
from support import command_line, parse, rewritten, write_rules
from verifying import WRONG

import rewrite
from rewrite.backends.onnxruntime import OnnxRuntime

UNCHECKED = "rule odd [unchecked, once]: Tanh(x) => Neg(Tanh(Neg(x)))\n"
NEVER = "m = ReduceMax<keepdims=0>(x)  never = Greater(m, far)"
NOTHING = "f = Reshape(x, flat)  c = Greater(f, far)  none = Compress(f, c)"
BRANCHES = "<then_branch = t() => (float[N, 4] a) { a = Tanh(x) }, else_branch = e() => (float[N, 4] a) { a = Neg(x) }>"
HIDDEN = {
    "branch": (f"{NEVER}  y = If(never) {BRANCHES}", "not seen to run"),
    "value for a branch": (
        f"""{NEVER}  h = Tanh(x)  y = If(never)
            <then_branch = t() => (float[N, 4] a) {{ a = Abs(h) }},
             else_branch = e() => (float[N, 4] b) {{ b = Neg(x) }}>""",
        "not seen to run",
    ),
    "loop": (
        f"""{NEVER}  y = Loop("", never, x)
            <body = b(int64 i, bool go, float[N, 4] v) => (bool on, float[N, 4] w) {{ on = Not(go)  w = Tanh(v) }}>""",
        "not seen to run",
    ),
    "empty": (f"{NOTHING}  y = Tanh(none)", "empty or not finite"),
    "nan": ("s = Sub(x, far)  l = Log(s)  y = Tanh(l)", "empty or not finite"),
    "unknown operator": ("g = acme.Gate(x)  y = Tanh(g)", "cannot run in ONNX Runtime"),
    "empty part": (f"{NOTHING}  t = Tanh(none)  y = Concat<axis=0>(t, f)", "no output depended"),
    "never selected": (f"{NEVER}  t = Tanh(x)  y = Where(never, t, x)", "no output depended"),
    "saturated": ("t = Tanh(x)  y = Max(t, far)", "no output depended"),
}


def model_of(nodes):
    graph = f"(float[N, 4] x) => (float[] y) <float far = {{100}}, int64[1] flat = {{-1}}> {{ {nodes} }}"
    return parse(graph, more=', "acme" : 1')


@pytest.mark.parametrize(("nodes", "reason"), HIDDEN.values(), ids=HIDDEN)
def test_a_wrong_firing_that_no_output_shows_is_caught(verify, nodes, reason):
    with pytest.raises(rewrite.CheckFailed, match=rf"(?s)changes its own values.*{reason}.*rule drop_tanh"):
        verify(model_of(nodes), WRONG)


@pytest.mark.parametrize("case", ["branch", "value for a branch", "loop", "empty", "nan", "unknown operator"])
def test_a_right_one_passes_on_its_own_values(verify, case):
    verification = verify(model_of(HIDDEN[case][0]), UNCHECKED)
    assert (verification["firings_exercised"], verification["firings_compared_alone"]) == (0, 1)


def test_a_branch_that_runs_is_exercised(verify):
    verification = verify(model_of(f"{NEVER}  always = Not(never)  y = If(always) {BRANCHES}"), UNCHECKED)
    assert (verification["firings_exercised"], verification["firings_compared_alone"]) == (1, 0)


def test_a_feed_can_take_the_branch(verify):
    feed = {"x": np.full((2, 4), 200.0)}
    assert verify(model_of(HIDDEN["branch"][0]), UNCHECKED, feed=feed)["firings_exercised"] == 1


def test_a_fault_of_our_own_in_an_idle_branch_is_caught(verify, monkeypatch):
    from rewrite.dialects.onnx import kernels

    monkeypatch.setitem(kernels.ARITHMETIC, "Neg", lambda node, x: x)
    nodes = HIDDEN["branch"][0].replace("a = Tanh(x)", "n = Neg(far)  a = Add(x, n)")
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)changes its own values.*--skip fold"):
        verify(model_of(nodes), "use fold")


def test_a_branch_of_an_inlined_function_may_be_idle_too(verify):
    graph = f"""(float[N, 4] x) => (float[N, 4] y) <float far = {{100}}> {{ y = my.Choose(x, far) }}
                <domain: "my", opset_import: ["" : 17]> Choose(x, far) => (y) {{ {HIDDEN["branch"][0]} }}"""
    with pytest.raises(rewrite.CheckFailed, match="changes its own values"):
        verify(parse(graph, more=', "my" : 1'), "use inline\n" + WRONG)


def test_a_firing_that_nothing_can_compare_exits_2_and_writes_nothing(tmp_path):
    onnx.save(model_of(HIDDEN["branch"][0].replace("Tanh", "RandomNormalLike")), tmp_path / "in.onnx")
    write_rules(tmp_path, "rule calm [unchecked]: RandomNormalLike(x) => x")
    done = command_line("apply", "in.onnx", "-o", "out.onnx", "-r", "my.rules", "--verify", cwd=tmp_path)
    assert done.returncode == 2
    assert "could not exercise 1 firing, such as rule calm (my.rules:1) at a" in done.stderr
    assert "Give --feed inputs that run it." in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["in.onnx", "my.rules"]


def test_nor_can_one_that_builds_an_operator_that_the_runtime_lacks(verify):
    with pytest.raises(rewrite.InputError, match=r"(?s)rule fuse.*does not have acme.Fused.*No input can exercise it"):
        verify(model_of("y = Tanh(x)"), "op acme.Fused(x)\nrule fuse: Tanh(x) => acme.Fused(x)")


def test_dead_code_need_not_be_exercised(verify):
    assert verify(model_of("t = Tanh(x)  dead = Neg(t)  y = Relu(x)"), WRONG)["firings_compared_alone"] == 0


def test_a_change_that_the_outputs_absorb_passes_and_is_named(tmp_path):
    model = parse("(float[N, 40] x) => (int64[N, 1] y) { p = Softmax(x)  y = ArgMax<axis=1>(p) }")
    report = rewritten(model, write_rules(tmp_path, "rule logits [unchecked]: Softmax(x) => x"), verify=True)[1]
    assert (report.verification["compared"], report.verification["absorbed_rules"]) == (["y"], ["logits"])
    assert "logits changes its own values" in str(report)


@pytest.mark.parametrize("first", ["Neg", "acme.Gate"])
def test_many_firings_need_few_runs(verify, monkeypatch, first):
    def load(backend, model):
        loads.append(model)
        return real(backend, model)

    real, loads = OnnxRuntime.load, []
    monkeypatch.setattr(OnnxRuntime, "load", load)
    steps = " ".join(f"v{n + 1} = Tanh(v{n})" for n in range(300))
    verification = verify(model_of(f"v0 = {first}(x)  {steps}  y = Neg(v300)"), UNCHECKED)
    assert verification["firings_exercised"] + verification["firings_compared_alone"] == 300
    assert len(loads) < 30


@pytest.mark.parametrize("choice", ["If", "Where"])
def test_other_weights_are_another_match(verify, choice):
    add = "a = Add(same, bias)"
    branches = BRANCHES.replace("a = Tanh(x)", add).replace("Neg(x)", "Neg(same)").replace("N, 4", "N, 300")
    ending = f"y = If(never) {branches}" if choice == "If" else f"{add}  y = Where(never, a, same)"
    model = parse(f"""(float[N, 300] x) => (float[N, 300] y) <float far = {{100}}>
                      {{ {NEVER}  same = Add(x, zeros)  {ending} }}""")
    for name, weight in {"zeros": np.zeros(300, "f"), "bias": np.ones(300, "f")}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)changes its own values.*2 of 2: rule no_bias"):
        verify(model, "rule no_bias [unchecked]: Add(x, const) => Identity(x)")


def test_what_a_rule_assumes_narrows_the_comparison_of_its_own_values(verify):
    model, rule = model_of(HIDDEN["branch"][0]), "rule small [unchecked]: Tanh(x) assume abs(x) < 1e-4 => x"
    assert verify(model, rule)["firings_compared_alone"] == 1
    with pytest.raises(rewrite.CheckFailed, match="changes its own values"):
        verify(model, rule.replace("1e-4", "2"))
