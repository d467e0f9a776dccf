"""Rules whose left side is `input(...)` or `output(...)`."""

import json

import numpy as np
import onnx
import pytest
from graphdef_text import node, placeholder
from support import assert_close, parse, random_feeds, rewritten, run, write_rules
from surgery import CLASSIFIER, example, operators, signature

import rewrite
from rewrite.authoring.why import MissExplainer
from rewrite.errors import CheckFailed, InputError
from rewrite.options import Options

IMAGE = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8)
PIXELS = (IMAGE.transpose(0, 3, 1, 2) / np.float32(255) - np.float32(0.5)) / np.float32(0.25)
THREE = parse("""(float[N,2] a, float[N,2] b, float[N,2] c) => (float[N,2] p, float[N,2] q, float[N,2] r) {
    p = Neg(a)
    inner = Sub(p, b)
    q = Softmax(inner)
    r = Abs(c)
}""")
A, B, C = random_feeds(THREE).values()
P, Q, R = run(THREE, {"a": A, "b": B, "c": C})


@pytest.fixture
def change(tmp_path):
    def apply(text, model=THREE, **options):
        after, report = rewritten(model, write_rules(tmp_path, text), **options)
        onnx.checker.check_model(after, full_check=True)
        return after, report

    return apply


def names(declarations):
    return "".join(each.name for each in declarations)


@pytest.mark.parametrize("rules", [(example("image_input"), "optimize"), ("optimize", example("image_input"))])
def test_image_input_folds_into_the_first_conv(rules):
    after, report = rewritten(CLASSIFIER, *rules, verify=True)
    assert signature(after.graph.input) == ["image[batch,4,4,3]"]
    assert sorted(operators(after)) == sorted([*operators(CLASSIFIER), "Cast", "Transpose"])
    assert_close(run(CLASSIFIER, {"pixels": PIXELS}), run(after, {"image": IMAGE}))
    assert report.fired["image_input"] == 1 and report.verification["compared"] == ["logits"]


def test_label_output():
    after, _ = rewritten(CLASSIFIER, example("label_output"))
    assert signature(after.graph.output) == ["label[batch]"]
    assert_close([run(CLASSIFIER, {"pixels": PIXELS})[0].argmax(1)], run(after, {"pixels": PIXELS}))


DETECTOR = "(float[1,3,4] x, float[1,1,3] s) => (float[1,3,4] boxes, float[1,1,3] scores) {boxes=Abs(x) scores=Abs(s)}"
DETECTIONS = {"x": np.float32([[[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]]]), "s": np.float32([[[0.5, 0.9, 0.3]]])}


def test_append_nms():
    after, _ = rewritten(parse(DETECTOR), example("append_nms"), "optimize", verify=True)
    assert [each.name for each in after.graph.output] == ["boxes", "scores", "selected"]
    assert run(after, DETECTIONS)[2].tolist() == [[0, 0, 1], [0, 0, 2]]


def test_the_opset_is_raised_for_a_rule_that_needs_it():
    assert "needs opset 10" in str(rewritten(parse(DETECTOR, 9), example("append_nms"))[1])
    after, report = rewritten(parse(DETECTOR, 9), example("append_nms"), opset=13, verify=True)
    assert run(after, DETECTIONS)[2].tolist() == [[0, 0, 1], [0, 0, 2]]
    assert not report.log.declines and "does not cover" in str(report)


def test_no_rule_fires_at_an_opset_that_broadcasts_differently(tmp_path):
    old = parse("(float[2,2] x) => (float[2,2] y) { y = Relu(x) }", 6)
    rules = write_rules(tmp_path, "output(y) => Add(y, [1, 2])")
    assert operators(rewritten(old, rules)[0]) == ["Relu"]
    assert_close([np.maximum(A[:2], 0) + np.float32([1, 2])], run(rewritten(old, rules, opset=13)[0], {"x": A[:2]}))


@pytest.mark.parametrize(
    ("rule", "inputs", "feed"),
    [
        ('input("b": x) => Add("u": input(shape(x)), "v": input([1]))', "auvc", {"u": B - 1, "v": np.float32([1])}),
        ('input("b": x) => "u": input(shape(x))', "auc", {"u": B}),
        ('input("b": x) => Neg("b": input(shape(x)))', "abc", {"b": -B}),
        ('input("a": x, "b": y) => Identity(y), Identity(x)', "abc", {"a": B, "b": A}),
        ('input("b": x) => Mul(x, 2)', "abc", {"b": B / 2}),
        ('input("b": x) => Sub(x, "u": input(shape(x)))', "abuc", {"b": B + 1, "u": np.ones_like(B)}),
        ('input("{n}": x) => Neg("{n}{n}": input(shape(x)))', "aabbcc", {"aa": -A, "bb": -B, "cc": -C}),
        ('input("b": x) => Reshape("u": input([shape(x)[0], 1, 2]), shape(x))', "auc", {"u": B[:, None]}),
        (
            'input("c": x, "a": _) => *Split("u": input([shape(x)[0], 4]), [2, 2], axis=1)',
            "ub",
            {"u": np.hstack([C, A])},
        ),
        ('rule r for k in ["a", "c"]: input("{k}": x) => Neg("{k}": input(shape(x)))', "abc", {"a": -A, "c": -C}),
    ],
)
def test_inputs_are_computed_from_new_ones(change, rule, inputs, feed):
    after, _ = change(rule)
    assert names(after.graph.input) == inputs
    assert {each[each.index("[") + 1] for each in signature(after.graph.input)} <= {"N", "1"}
    given = {"a": A, "b": B, "c": C} | feed
    assert_close([P, Q, R], run(after, {each.name: given[each.name] for each in after.graph.input}))


@pytest.mark.parametrize(
    ("rule", "outputs", "expected"),
    [
        ('output("p": y) => "u": Abs(y), "v": Neg(y)', "uvqr", [abs(P), -P, Q, R]),
        ('output("p": y) => Abs(y)', "pqr", [abs(P), Q, R]),
        ('output("p": y) => Abs(y), "u": y', "puqr", [abs(P), P, Q, R]),
        ('output("p": y) => "u": y, y', "upqr", [P, P, Q, R]),
        ('output("p": y) => ReduceSum(y, [1], keepdims=0)', "pqr", [P.sum(1), Q, R]),
        ('output("p": y) => Cast(y, to=float64)', "pqr", [P.astype(np.float64), Q, R]),
        ('output("p": _) => none', "qr", [Q, R]),
        ('output(Softmax(x)) => "u": x', "pur", [P, P - B, R]),
        ('output(Abs(x)) => "u": x', "pqu", [P, Q, C]),
        ('output("r": y, "p": z) => "u": Add(y, z)', "uq", [R + P, Q]),
        ('output("r": y, "p": z) => "p": y, "r": z', "rqp", [P, Q, R]),
        ('output("{n}": y) => "{n}{n}": Neg(y)', "ppqqrr", [-P, -Q, -R]),
        ("output(y) => Neg(y)", "pqr", [-P, -Q, -R]),
    ],
)
def test_outputs_give_way_to_computations(change, rule, outputs, expected):
    after, _ = change(rule)
    assert names(after.graph.output) == outputs
    assert_close(expected, run(after, {"a": A, "b": B, "c": C}))


def test_an_output_that_keeps_its_name_is_declared_anew(change):
    after, _ = change('output("p": y) => Transpose(y)')
    assert signature(after.graph.output)[0] == "p[2,N]"


def test_an_output_may_need_a_new_input(change):
    after, _ = change('output("r": y) => "large": Greater(y, "limit": input([]))')
    assert_close([P, Q, R > 1], run(after, {"a": A, "b": B, "c": C, "limit": np.array(1, np.float32)}))


def test_an_input_that_is_an_output_or_unread(change):
    model = parse("(float[2] x, float[2] unread) => (float[2] x) {}")
    after, _ = change('input("{n}": x) => Neg("new_{n}": input(shape(x)))', model)
    assert signature([*after.graph.input, *after.graph.output]) == ["new_x[2]", "new_unread[2]", "x[2]"]
    assert_close([-A[0]], run(after, {"new_x": A[0], "new_unread": B[0]}))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('input("a": x) => Neg("b": input(shape(x)))', "give the name b to a second value"),
        ('input("a": x) => Add(x, "a": input(shape(x)))', "give the name a to a second value"),
        ('input(x) => Neg("u": input(shape(x)))', "give the name u to a second value"),
        ('input("a": x) => Add("u": input([1]), "u": input(shape(x)))', "give the name u twice"),
        ('output("p": y) => "q": Neg(y)', "give the name q to a second value"),
        ('output("p": y) => "inner": Neg(y)', "give the name inner to a second value"),
        ('output("p": y) => y, "p": Neg(y)', "give the name p twice"),
        ('input("a": x) => Neg(input([2]))', "a new input needs a name"),
        ('input("a") => 0', "a quoted name stands before a pattern"),
        ('input("*": x) => "u*": input([2])', "a new name has no wildcard"),
        ("Neg(input(x)) => x", "cannot be part of a pattern"),
        ("input(x), Neg(x) => x, x", "is a whole left side"),
        ('Neg(x) => "u": Abs(x)', "only an `input` or `output` rule gives names"),
        ("rule r [legalize]: output(y) => Neg(y)", "neither a lowering nor"),
    ],
)
def test_errors(change, rule, message):
    with pytest.raises(InputError, match=message):
        change(rule)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ('input("a": x) => "u": input(shape(x), uint8)', "the result would be uint8, where it was float32"),
        ('input("a": x) => "u": input([3, 3])', "shape would be [3, 3]"),
        ('input("a": x) => "u": input(["N", "M"])', "has the size 2 where the result has M; --input-shape can free it"),
        ('input("a": x, "b": y) => y, x', "both replaced and a result"),
        ('output("p": y) => y, Neg(y)', "result 2 needs a name"),
        ('output("p": y) => TopK(y, [5], outputs=2)[1]', "the TopK would be invalid"),
        ('output("p": y) => Add(y, "bias": input([3]))', "the Add would be invalid"),
        ('input("a": x) => Softmax(x, axis=2)', "the Softmax would be invalid"),
        ("rule r [unchecked]: Abs(x) => Softmax(x, axis=2)", "the Softmax would be invalid"),
        ("output(x, y, z) => none", "would have no output"),
        ('op com.acme.F(x) output("p": y) => com.acme.F(y)', "the type of p is unknown"),
        ('output("s": y) => Neg(y)', 'needs the name "s", and the model\'s outputs are p, q, r'),
    ],
)
def test_the_summary_says_why_nothing_changed(change, rule, reason):
    after, report = change(rule)
    assert reason in str(report) and not report.fired
    assert (after.graph.input, after.graph.output) == (THREE.graph.input, THREE.graph.output)


@pytest.mark.parametrize("feed", [None, {"image": IMAGE}])
def test_verify_finds_a_wrong_rule_that_ran_later(tmp_path, feed):
    wrong = write_rules(
        tmp_path, "rule to_max: Relu(x) => Max(x, 0)\nthen rule wrong [unchecked, once]: MatMul(x, w) => MatMul(x, -w)"
    )
    with pytest.raises(CheckFailed, match=r"(?s)label differs.*on image.*at fault is 5 of 5: rule wrong"):
        rewritten(CLASSIFIER, example("image_input"), wrong, example("label_output"), verify=True, feed=feed)


def test_a_target_an_older_opset_and_the_reports(tmp_path):
    reports = [tmp_path / "report.json", tmp_path / "report.html"]
    rules = example("image_input"), example("label_output")
    after, _ = rewritten(CLASSIFIER, *rules, opset=11, without=["Sub"], verify=True, report=reports)
    assert "Sub" not in operators(after) and after.opset_import[0].version == 11
    assert_close([run(CLASSIFIER, {"pixels": PIXELS})[0].argmax(1)], run(after, {"image": IMAGE}))
    firings = json.loads(reports[0].read_text())["firings"][:2]
    assert [(f["rule"], f["place"], len(f["added"])) for f in firings] == [
        ("image_input", "pixels", 5),
        ("label_output", "logits", 1),
    ]


def test_skip():
    after, _ = rewritten(CLASSIFIER, example("label_output"), skip=["label_output"])
    assert after.graph.output == CLASSIFIER.graph.output


def test_why(tmp_path):
    rules = [write_rules(tmp_path, 'rule r: input("{n}": x) if n == "b" => Neg(x)')]
    answer = MissExplainer("r", rewrite.load(THREE), rules, Options.parse()).answer()
    assert "r fired 1 time" in answer and 'n is "a"\n      at a' in answer and "at b" not in answer


@pytest.fixture
def tensorflow(tmp_path):
    path = tmp_path / "model.pbtxt"
    path.write_text("\n".join([placeholder("pixels", -1, 3, 4, 4), node("logits", "Relu", "pixels")]))
    return rewrite.load(path)


def test_a_model_of_another_format(tensorflow):
    rewrite.apply(tensorflow, example("image_input"), example("label_output"), "optimize", to="onnx", verify=True)
    assert_close([np.maximum(PIXELS, 0).argmax(-1)], run(tensorflow.to_proto(), {"image": IMAGE}))


def test_rules_in_the_format_s_own_dialect(tensorflow, tmp_path):
    rules = write_rules(tmp_path, 'input(x) => Neg("u": input(shape(x)))\noutput(y) => "v": Square(y)')
    rewrite.apply(tensorflow, rules, verify=True, output=tmp_path / "out.pb")
    results = rewrite.run(rewrite.load(tmp_path / "out.pb"), {"u": -PIXELS})
    assert_close([np.maximum(PIXELS, 0) ** 2], [results["v:0"]])


def test_a_new_input_has_the_batch_that_input_shape_frees(change):
    model = parse("""(float[1,2,2] x) => (float[1,4] y) <int64[2] flat = {1, 4}> { y = Reshape(x, flat) }""")
    after, _ = change('input(x) => Neg("u": input(shape(x)))', model, input_shape={"x": ["N", 2, 2]}, verify=True)
    assert signature([*after.graph.input, *after.graph.output]) == ["u[N,2,2]", "y[N,4]"]
    assert_close([np.full((3, 4), -1, np.float32)], run(after, {"u": np.ones((3, 2, 2), np.float32)}))


def test_an_input_with_a_default_is_matched_by_its_full_name_alone(change):
    model = parse("(float[1] x, float[1] w) => (float[1] y) <float[1] w = {3}> { y = Sub(x, w) }")
    assert names(change('input("{n}": v) => Neg("{n}2": input([1]))', model)[0].graph.input) == "x2w"
    after, _ = change('input("w": v) => Neg("u": input([1]))', model)
    assert_close([np.float32([3])], run(after, {"x": np.float32([1]), "u": np.float32([2])}))


def test_the_sizes_that_an_output_declared_do_not_follow_it_inside(change):
    model = parse("(float[N] x) => (float[N] y) { a = Exp(x) b = Sin(a) c = Cos(b) y = Concat<axis=0>(b, c) }")
    after, _ = change("output(y) => Sin(Cos(y))", model)
    assert not any(each.type.tensor_type.shape.dim[0].dim_param for each in after.graph.value_info[3:])
    assert_close([np.sin(np.cos(run(model, feed := random_feeds(model))[0]))], run(after, feed))
