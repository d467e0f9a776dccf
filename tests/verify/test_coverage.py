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
    "empty part": (f"{NOTHING}  t = Tanh(none)  y = Concat<axis=0>(t, f)", "made them differ"),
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


RELU6 = (
    "(float[N, 64] x) => (float[N, 64] y) <float low = {0}, float high = {6}> { a = Neg(x)  y = Clip(a, low, high) }"
)
NO_CAP = "rule no_cap [unchecked]: Clip(x, 0, 6) => Relu(x)"
UNSEEN = {
    "large numbers": (RELU6, NO_CAP),
    "long rows": (
        "(float[N, S] x) => (float[N, T] y) <int64[1] a = {0}, int64[1] b = {512}, int64[1] c = {1}>"
        "{ y = Slice(x, a, b, c) }",
        "rule whole [unchecked]: Slice(x, [0], [512], [1]) => Identity(x)",
    ),
    "less than the outputs' bound": (
        "(float[2, 64] x, float[64] g) => (float[2, 64] y) { y = LayerNormalization<epsilon=1e-12>(x, g) }",
        "rule usual [unchecked, once]: LayerNormalization(x, g, epsilon=_) => LayerNormalization(x, g)",
    ),
    "an operand that another rule built": (
        RELU6.replace("a = Neg(x)  y = Clip(a, low, high)", "y = Abs(x)"),
        "rule split: Abs(x) => Add(Clip(Neg(x), 0, 6), Max(x, Sub(Neg(x), 6), 0))\n" + NO_CAP,
    ),
}


@pytest.mark.parametrize(("graph", "rules"), UNSEEN.values(), ids=UNSEEN)
def test_outputs_do_not_vouch_for_a_change_that_no_input_brought_out(verify, graph, rules):
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)the pattern gives.*made them differ.*Give --feed"):
        verify(graph, rules)


def test_nor_do_they_on_a_feed_unless_the_rule_says_what_it_assumes(verify):
    feed = {"x": np.linspace(-3, 3, 64)[None]}
    with pytest.raises(rewrite.CheckFailed, match="made them differ"):
        verify(RELU6, NO_CAP, feed=feed)
    assumed = NO_CAP.replace("=>", "assume x <= 6 =>")
    assert verify(RELU6, assumed, feed=feed)["absorbed_rules"] == []


def test_a_feed_can_bring_out_a_change_that_does_no_harm(verify):
    graph = RELU6.replace("y = Clip(a, low, high)", "c = Clip(a, low, high)  y = Sign(c)")
    with pytest.raises(rewrite.CheckFailed, match="made them differ"):
        verify(graph, NO_CAP)
    assert verify(graph, NO_CAP, feed={"x": np.linspace(-9, 9, 64)[None]})["absorbed_rules"] == ["no_cap"]


def test_a_change_of_layout_that_a_second_rule_undoes_passes(verify):
    rules = "rule turn [unchecked, once]: Relu(x) => Transpose(Relu(x), perm=[1, 0])\n"
    rules += "rule back [unchecked, once]: Softmax(x) => Softmax(Transpose(x, perm=[1, 0]))"
    graph = "(float[N, M] x) => (float[N, M] y) { a = Relu(x)  b = Tanh(a)  y = Softmax(b) }"
    assert sorted(verify(graph, rules)["absorbed_rules"]) == ["back", "turn"]


SHIFT = "s = Add(x, far)  a = Softmax(s)"
NO_SHIFT = "rule no_shift [unchecked]: Add(x, 100) => x"


@pytest.mark.parametrize("in_branch", [False, True])
def test_so_does_a_shift_before_a_softmax(verify, in_branch):
    branches = BRANCHES.replace("a = Tanh(x)", "t = Abs(x)  " + SHIFT.replace("(x", "(t"))
    nodes = f"{NEVER}  always = Not(never)  y = If(always) {branches}" if in_branch else f"{SHIFT}  y = Neg(a)"
    assert verify(model_of(nodes), NO_SHIFT)["absorbed_rules"] == ["no_shift"]


def test_the_change_must_come_in_a_run_that_takes_its_branch(verify):
    branches = BRANCHES.replace("a = Tanh(x)", "a = Clip(x, low, high)")
    graph = f"""(float[N, 4] x, bool go) => (float[N, 4] y) <float low = {{0}}, float high = {{6}}>
                {{ y = If(go) {branches} }}"""
    feeds = [{"x": np.ones((1, 4)), "go": True}, {"x": np.full((2, 4), 9.0), "go": False}]
    with pytest.raises(rewrite.CheckFailed, match="made them differ"):
        verify(graph, NO_CAP, feed=feeds)


def test_a_change_inside_a_loop_cannot_be_seen(verify):
    nodes = HIDDEN["loop"][0].replace("never, x)", "always, x)").replace("y = Loop", "always = Not(never)  y = Loop")
    with pytest.raises(rewrite.CheckFailed, match="inside a loop"):
        verify(
            model_of(nodes.replace("w = Tanh(v)", "w = Min(v, far)")),
            "rule free [unchecked]: Min(x, 100) => Identity(x)",
        )


def test_each_of_a_small_model_s_changes_must_matter(verify):
    steps = [f"p{n} = Softmax(x)  y{n} = Hardmax(p{n})" for n in range(12)]
    steps[5] = f"{NEVER}  p5 = Softmax(x)  y5 = Where(never, p5, x)"
    total = f"y = Sum({', '.join(f'y{n}' for n in range(12))})"
    with pytest.raises(rewrite.CheckFailed, match=r"(?s)no output depended.*at p5"):
        verify(model_of("  ".join([*steps, total])), "rule logits [unchecked]: Softmax(x) => x")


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


@pytest.mark.parametrize(("to", "dialect"), [(None, "caffe"), ("onnx", "caffe"), ("onnx", "onnx")])
def test_a_change_is_seen_through_the_lowering_of_another_format(tmp_path, to, dialect):
    path = tmp_path / "net.prototxt"
    path.write_text("""
        input: "data" input_shape { dim: 2 dim: 40 }
        layer { name: "a" type: "AbsVal" bottom: "data" top: "a" }
        layer { name: "b" type: "Sigmoid" bottom: "a" top: "b" }
        layer { name: "c" type: "ArgMax" bottom: "b" top: "c" argmax_param { axis: 1 } }
    """)
    rules = write_rules(tmp_path, f"dialect {dialect}\nrule logits [unchecked]: Sigmoid(x) => x")
    assert rewrite.apply(rewrite.load(path), rules, to=to, verify=True).verification["absorbed_rules"] == ["logits"]
