from pathlib import Path

import onnx
import pytest
from support import command_line, parse, write_rules

import rewrite
from rewrite.authoring.why import MissExplainer
from rewrite.errors import InputError
from rewrite.options import Options

MODEL = parse("""(float[N,4] x, float[4,4] u, int64[?] sizes) => (float[N,4] y, float[N,4] z, float[?] v)
    <float[4,4] w = {1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6}> {
    g1 = Gemm<transB=1>(x, w)
    g2 = Gemm(g1, u)
    r1 = Relu(g2)
    n1 = Neg(r1)
    add_7 = Add(r1, n1)
    y = Relu(add_7)
    t = Transpose(w)
    z = MatMul(x, t)
    loose = Reshape(x, sizes)
    v = Abs(loose)
}""")


@pytest.fixture
def why(tmp_path):
    def ask(text, name="r", model=MODEL, in_full=False, **options):
        rules = [write_rules(tmp_path, text)]
        return MissExplainer(name, rewrite.load(model), rules, Options.parse(**options)).answer(in_full)

    return ask


@pytest.mark.parametrize(
    ("rule", "reason", "node"),
    [
        ("Gemm(a, b: const) => MatMul(a, b)", "transB is 1, and the pattern leaves it out", "g1"),
        ("Gemm(a, b: const) => MatMul(a, b)", "Gemm's B is an input, not a constant", "g2"),
        ("Gemm(a, b, transB=2) => MatMul(a, b)", "transB is 1, not 2", "g1"),
        ("Gemm(a, b, c, transB=_) => a", "Gemm's C is absent", "g1, g2"),
        ("MatMul(a, b: const) => a", "not a constant; `use fold` would make it one", "z"),
        ("Neg(Relu(x)) => Min(Neg(x), 0)", "r1 is also read by add_7, and the rule is not [shared]", "n1"),
        ("Neg(Abs(x)) => x", "Neg's X is from Relu, not from Abs", "n1"),
        ("Add(a, a) => Mul(a, 2)", "a is r1, but here it is n1", "add_7"),
        ("Neg(x) if rank(x) > 1 and shape(x)[1] == 5 => x", "`shape(x)[1] == 5` is false: shape(x)[1] is 4", "n1"),
        ("Neg(x) if shape(x)[0] > 1 => x", "depends on the input", "n1"),
        ("Neg(x) if shape(x)[5] > 1 => x", "[N, 4] has no item 5", "n1"),
        ("Neg(x) => Gelu(x)", "declined: Gelu needs opset 20, and the model has opset 17", "n1"),
        ("y: Neg(_) => y", "its result would change nothing", "n1"),
    ],
)
def test_the_reason_and_the_node_are_named(why, rule, reason, node):
    assert f"{reason}\n      at {node}" in why(f"rule r: {rule}")


def test_an_unknown_rank_is_named(why):
    model = parse("(float[N] x, int64[?] s) => (float[?] y) { t = Reshape(x, s) a = Abs(t) y = Neg(a) }")
    assert "the rank of t is unknown" in why("rule r: Abs(x) if rank(x) == 1 => x", model=model)


def test_the_failing_clause_is_quoted_with_its_line(why):
    assert "my.rules:3:8: 1 node\n    3 |     if rank(x) == 3\n" in why(
        "rule r:\n    Neg(x)\n    if rank(x) == 3\n    => x"
    )


def test_the_nearest_miss_comes_first(why):
    answer = why("rule r: Relu(Add(a, Neg(b))) if rank(a) == 9 => b")
    assert answer.index("rank(a) is 2") < answer.index("is from Gemm, not from Add")


def test_like_misses_are_grouped(why):
    nodes = " ".join(f"v{index + 1} = Relu(v{index})" for index in range(30))
    model, rule = parse(f"(float[2] v0) => (float[2] v30) {{ {nodes} }}"), "rule r: Relu(x) if rank(x) == 2 => x"
    assert "at v1, v2 and 28 more" in why(rule, model=model)
    assert "v29, v30" in why(rule, model=model, in_full=True)


def test_firings_are_counted_and_not_explained(why):
    answer = why("rule r: Gemm(a, b) => MatMul(a, b)")
    assert answer.startswith("r fired 1 time.")
    assert "at g2" not in answer


@pytest.mark.parametrize("between", ["\n", "\nthen\n"])
def test_a_node_that_another_rule_took(why, between):
    answer = why(f"rule greedy: Neg(x) => Mul(x, -1){between}rule r: Add(a, Neg(a)) => Sub(a, a)")
    assert "it matched, but greedy rewrote its Neg first\n      at add_7" in answer


def test_a_node_that_a_step_took(why):
    assert "fold rewrote its Transpose first" in why("use fold\nrule r: Transpose(w: const) => transpose(w)")


def test_the_graph_is_as_it_stood_when_the_rule_was_tried(why):
    answer = why("rule first: Gemm(a, b) => MatMul(a, b)\nthen\nrule r: Relu(Sigmoid(x)) => Sigmoid(x)")
    assert "is from MatMul, not from Sigmoid\n      at r1" in answer


def test_what_keeps_a_rule_from_being_tried(why):
    assert "The model has no Elu or Selu" in why("rule r: Elu(x) | Selu(x) => x")
    assert "this onnx model never reaches" in why("dialect tf\nrule r: Relu(x) => x")
    assert "--skip" in why("rule r: Relu(x) => x", skip="r")
    with pytest.raises(InputError, match="did you mean fuse_it"):
        why("rule fuse_it: Relu(x) => x", name="fuze_it")


def test_a_lowering_that_misses(tmp_path):
    model = write_rules(
        tmp_path,
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }'
        ' attr { key: "shape" value { shape { dim { size: 2 } } } } } node { name: "y" op: "Gate" input: "x" }',
        "graph.pbtxt",
    )
    rules = write_rules(tmp_path, "dialect tf to onnx\nop Gate(x)\nrule r: Gate(x) if rank(x) == 4 => Relu(x)")
    assert "rank(x) is 1\n      at y" in MissExplainer("r", rewrite.load(model), [rules], Options()).answer()


def test_the_command(tmp_path):
    onnx.save(MODEL, tmp_path / "in.onnx")
    rules = write_rules(tmp_path, "Gemm(a, b: const) => MatMul(a, b)")
    result = command_line("why", "my.rules:1", tmp_path / "in.onnx", "-r", rules)
    assert result.returncode == 0
    assert "transB is 1" in result.stdout


def test_a_rule_that_prepares_a_lowering():
    model = rewrite.load(Path(__file__).parents[1] / "frontends/tensorflow/saved_model_table")
    assert MissExplainer("open_table", model, ["optimize"], Options.parse()).answer().startswith("open_table fired 1")
