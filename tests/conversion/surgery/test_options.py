"""--rename, --size, --input-value, --input-type, --output-type and --add-outputs."""

import numpy as np
import onnx
import pytest
from graphdef_text import node, placeholder
from support import assert_close, command_line, interface, op_counts, parse, random_feeds, rewritten, run, size_lists

import rewrite

TOKENS = parse("""(int64[batch, length] ids, int64[batch, length] mask, bool doubled)
    => (float[batch, length, 2] hidden) <float[4, 2] table = {1, 2, 3, 4, 5, 6, 7, 8}, int64[1] last = {2}> {
    rows = Gather(table, ids)
    column = Unsqueeze(mask, last)
    weights = Cast<to=1>(column)
    kept = Mul(rows, weights)
    hidden = If(doubled) <then_branch = yes () => (float[batch, length, 2] twice) { twice = Add(kept, kept) },
                          else_branch = no () => (float[batch, length, 2] once) { once = Tanh(kept) }>
}""")
FEED = {"ids": np.array([[0, 3, 1], [2, 2, 1]]), "mask": np.array([[1, 1, 0], [1, 0, 1]]), "doubled": np.array(True)}
CACHE = parse("""(float[B, P] "past.0.key", float[B, P] "past.1.key", float[B, 1] x)
    => (float[B, T] "present.0.key", float[B, T] "present.1.key") {
    "present.0.key" = Concat<axis=1>("past.0.key", x)
    negated = Neg(x)
    "present.1.key" = Concat<axis=1>("past.1.key", negated)
}""")
PAIR = parse("(float[N] a, int32[M, 2] b) => (float[N] y, int32[M, 2] z) { inner = Relu(a) y = Neg(inner) z = Abs(b) }")


def edited(model, *rules, **options):
    result, _ = rewritten(model, *rules, **options)
    onnx.checker.check_model(result, full_check=True)
    return result


def test_names_are_swapped_at_once():
    result = edited(PAIR, rename="a=b,b=a,y=z,z=y,N=M,M=N")
    assert interface(result) == {"b": ["M"], "a": ["N", 2], "z": ["M"], "y": ["N", 2]}
    feed = random_feeds(PAIR)
    assert_close(run(PAIR, feed), run(result, {"b": feed["a"], "a": feed["b"]}))


def test_an_inner_value_gives_up_its_name():
    result = edited(PAIR, rename={"y": "inner"})
    assert [output.name for output in result.graph.output] == ["inner", "z"]
    assert_close(run(PAIR, feed := random_feeds(PAIR)), run(result, feed))


def test_wildcards_carry_over_to_the_new_name():
    result = edited(CACHE, rename=["past.*.key=k*", "present.*.key=new_k*", "T=total"])
    assert list(interface(result)) == ["k0", "k1", "x", "new_k0", "new_k1"]
    assert interface(result)["new_k1"] == ["B", "total"]


def test_a_size_is_renamed_in_branches_too():
    assert b"batch" not in edited(TOKENS, rename="batch=N").SerializeToString()


def test_renamings_of_two_runs_add_up():
    model = rewrite.load(CACHE)
    rewrite.apply(model, rename="present.0.key=first,T=U")
    rewrite.apply(model, rename="first=second,U=V")
    assert size_lists(*model.to_proto().graph.output) == {"second": ["B", "V"], "present.1.key": ["B", "V"]}


@pytest.mark.parametrize("ids, batch", [("ids", "batch"), ("tokens", "N")])
def test_other_options_take_the_old_name_or_the_new(ids, batch):
    result = edited(TOKENS, rename="ids=tokens,batch=N", input_type={ids: np.int32}, size={batch: 2})
    assert result.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT32
    assert interface(result)["tokens"] == [2, "length"]


def test_a_size_is_fixed_wherever_it_occurs():
    result = edited(CACHE, size="B=2,P=5")
    assert list(interface(result).values()) == [[2, 5], [2, 5], [2, 1], [2, 6], [2, 6]]


def test_fixing_one_size_does_not_tie_the_others():
    model = parse("(float[B, P] a, float[B, P] b) => (int64[2] y) { y = Shape(b) first = Shape(a) }")
    feed = {"a": np.ones((1, 2), np.float32), "b": np.ones((1, 7), np.float32)}
    assert run(edited(model, size="B=1"), feed)[0].tolist() == [1, 7]


def test_an_output_of_an_unknown_operator_keeps_its_declared_sizes():
    model = parse("(float[B, 3] x) => (float[B, 10] y) { y = acme.Head(x) }", more=', "acme" : 1')
    assert interface(edited(model, size="B=4"))["y"] == [4, 10]


def test_a_size_is_fixed_in_what_a_cut_leaves():
    result = edited(CACHE, size="B=2", inputs="negated,past.1.key", outputs="present.1.key")
    assert list(interface(result).values())[:2] == [[2, 1], [2, "P"]]


def test_wildcards_serve_shapes_and_cuts():
    result = edited(CACHE, input_shape="past*=1,4", outputs="*.1.key")
    assert interface(result) == {"past.1.key": [1, 4], "x": ["B", 1], "present.1.key": [1, 5]}


@pytest.mark.parametrize("text, truth", [("true", True), ("False", False), ("1", True), ("[0]", False)])
def test_a_constant_condition_picks_its_branch(text, truth):
    result = edited(TOKENS, input_value=f"doubled={text}")
    assert not op_counts(result)["If"]
    assert_close(run(TOKENS, FEED | {"doubled": np.array(truth)}), run(result, {k: FEED[k] for k in ("ids", "mask")}))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("-.5", [[-0.5, -0.5], [-0.5, -0.5]]),
        ("1, 2e1", [[1, 20], [1, 20]]),
        ("[[1, 2], [3, -inf]]", [[1, 2], [3, -np.inf]]),
    ],
)
def test_values_are_read_from_text(text, expected):
    model = parse("(float[2, 2] x, float[2, 2] c) => (float[2, 2] y) { y = Add(x, c) }")
    assert run(edited(model, input_value=f"c={text}"), {"x": np.zeros((2, 2), np.float32)})[0].tolist() == expected


def test_a_zero_that_integers_are_divided_by_is_refused():
    model = parse("(int64[2] x, int64[2] d) => (int64[2] y) { y = Div(x, d) }")
    with pytest.raises(rewrite.InputError, match="Div y would divide by zero"):
        rewritten(model, input_value="d=1,0")


def test_a_value_is_read_from_a_file(tmp_path):
    np.save(path := tmp_path / "my mask, é=1.npy", FEED["mask"].astype(">i4"))
    result = edited(TOKENS, input_value=f"mask={path}")
    assert_close(run(TOKENS, FEED), run(result, {name: FEED[name] for name in ("ids", "doubled")}))


def test_a_number_fills_open_sizes_as_another_input_has_them():
    result = edited(TOKENS, input_value="mask=1", verify=True)
    expected = run(TOKENS, FEED | {"mask": np.ones((2, 3), np.int64)})
    assert_close(expected, run(result, {name: FEED[name] for name in ("ids", "doubled")}))


@pytest.mark.parametrize(
    "types, casts",
    [
        ({"ids": "int32", "mask": "int32"}, 1),
        ({"mask": "float32"}, 0),
        ({"mask": "bool"}, 1),
        ({"ids": "uint8"}, 2),
        ({"doubled": "int64"}, 2),
    ],
)
def test_a_new_input_type_takes_few_casts(types, casts):
    result = edited(TOKENS, input_type=types)
    assert op_counts(result)["Cast"] == casts
    assert_close(run(TOKENS, FEED), run(result, FEED | {name: FEED[name].astype(types[name]) for name in types}))


def test_a_cast_that_wraps_around_still_does():
    model = parse("(int64[2] x) => (uint8[2] y) { y = Cast<to=2>(x) }")
    result = edited(model, input_type="x=float32")
    assert op_counts(result)["Cast"] == 2
    assert run(result, {"x": np.float32([300, -1])})[0].tolist() == [44, 255]


def test_types_of_a_whole_cache_change_with_one_option_each():
    result = edited(CACHE, input_type="past*=float16", output_type="present*=float16")
    feed = random_feeds(result)
    expected = run(CACHE, {name: array.astype(np.float32) for name, array in feed.items()})
    assert_close([array.astype(np.float16) for array in expected], run(result, feed))
    assert interface(result) == interface(CACHE)


def test_a_default_takes_its_input_s_new_type():
    model = parse("(float[2] x, float[2] w) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }")
    assert run(edited(model, input_type="w=float64"), {"x": np.float32([1, 2])})[0].tolist() == [2, 6]


@pytest.mark.parametrize("seed", range(20))
def test_retyped_inputs_keep_the_results_of_random_readers(seed):
    random, values, lines = np.random.default_rng(seed), ["x"], []
    moves = ["Identity({})", "Transpose({})", "Gather({}, order)", "Reshape({}, square)"]
    ends = ["Cast<to=1>({})", "Cast<to=6>({})", "Shape({})", "Neg({})", "Gather(table, {})", "Identity({})"]
    for index in range(4):
        lines.append(f"v{index} = {random.choice(moves).format(random.choice(values))}")
        values.append(f"v{index}")
    for index in range(3):
        lines.append(f"e{index} = {random.choice(ends).format(random.choice(values))} y{index} = Cast<to=11>(e{index})")
    constants = "<int64[2] order = {1, 0}, int64[2] square = {2, 2}, float[4] table = {5, 6, 7, 8}>"
    model = parse(f"(int64[2, 2] x) => (y0, y1, y2) {constants} {{ {' '.join(lines)} }}")
    dtype, x = str(random.choice(["int32", "float32", "uint8", "float16"])), random.integers(0, 4, (2, 2))
    result, _ = rewritten(model, "prune", input_type={"x": dtype})
    assert_close(run(model, {"x": x}), run(result, {"x": x.astype(dtype)}))


def test_an_added_output_survives_the_rules():
    model = parse("(float[N] x) => (float[N] y) { once = Neg(x) twice = Neg(once) y = Relu(twice) }")
    result = edited(model, add_outputs="once,y", verify=True)
    assert interface(result) == {"x": ["N"], "y": ["N"], "once": ["N"]}
    assert run(result, {"x": np.float32([1, -2])})[1].tolist() == [-1, 2]


def test_a_model_of_another_format_gets_them_on_its_way_to_onnx(tmp_path):
    source = tmp_path / "net.prototxt"
    source.write_text("""input: "data" input_shape { dim: 1 dim: 2 } input: "gain" input_shape { dim: 1 dim: 2 }
        layer { name: "act" type: "ReLU" bottom: "data" top: "active" }
        layer { name: "mul" type: "Eltwise" bottom: "active" bottom: "gain" top: "out"
                eltwise_param { operation: PROD } }""")
    options = [
        "--rename=data=image,out=y",
        "--input-type=data=int8",
        "--output-type=y=float64",
        "--input-value=gain=2,3",
    ]
    done = command_line("apply", source, "-o", tmp_path / "out.onnx", *options, "--add-outputs=active", "--verify")
    assert done.returncode == 0, done.stderr
    assert_close(
        [np.float64([[0, 12]]), np.float32([[0, 4]])], run(tmp_path / "out.onnx", {"image": np.int8([[-1, 4]])})
    )
    with pytest.raises(rewrite.InputError, match="are for ONNX results"):
        rewrite.apply(rewrite.load(source), rename="data=image")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"rename": "idz=x"}, "no input, output or size named 'idz'; did you mean ids?"),
        ({"rename": "ids=mask"}, "would give 'mask' to two values"),
        ({"rename": "ids"}, "takes OLD=NEW"),
        ({"rename": "ids=a*"}, "more wildcards"),
        ({"rename": "batch=2"}, "--size fixes one"),
        ({"size": "bach=1"}, "no input size named 'bach'; did you mean batch?"),
        ({"size": "batch=-1"}, "takes NAME=NUMBER"),
        ({"input_value": "doubled=2"}, "does not fit"),
        ({"input_value": "doubled=yes"}, "must be a number"),
        ({"input_value": "mask=[[1], [2, 3]]"}, "must be a number"),
        ({"input_value": "mask=[[[1]]]"}, r"has the shape \[batch, length\], not \[1, 1, 1\]"),
        ({"input_value": "mask=0.5"}, "does not fit"),
        ({"input_value": "mask=absent.npy"}, "No such file"),
        ({"input_value": ["mask=1", "ids=1"]}, "give a whole array"),
        ({"input_value": {"mask": 1j}}, "does not fit"),
        ({"rename": {"batch": ""}}, "empty name"),
        ({"input_type": "ids=float"}, "did you mean float32"),
        ({"input_type": "ids=int33"}, "did you mean int32"),
        ({"input_type": "ids=int4"}, "opset 17 has no Cast"),
        ({"output_type": "ids=int32"}, "no output named 'ids'"),
        ({"add_outputs": "row"}, "did you mean rows"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(rewrite.InputError, match=message):
        rewritten(TOKENS, **options)


def test_the_last_setting_of_a_name_overrides_a_wildcard_between():
    result = edited(PAIR, input_type=["a=int8", "*=float64", "a=uint8"], size=["N=1", "*=2", "N=3"])
    assert [each.type.tensor_type.elem_type for each in result.graph.input] == [onnx.TensorProto.UINT8, 11]
    assert size_lists(*result.graph.input) == {"a": [3], "b": [2, 2]}


def test_a_wildcard_renames_sizes_only_if_it_matches_no_value():
    model = parse("(float[past_length] past_key) => (float[past_length] y) { y = Neg(past_key) }")
    assert interface(edited(model, rename="past_*=*")) == {"key": ["past_length"], "y": ["past_length"]}
    assert interface(edited(model, rename="*_length=*")) == {"past_key": ["past"], "y": ["past"]}


def test_a_wildcard_leaves_overridable_weights_their_type():
    model = parse("(float[1] x, float[1] w) => (float[1] y) <float[1] w = {0.1234567}> { y = Add(x, w) }")
    assert run(edited(model, input_type="*=float16"), {"x": np.float16([0])})[0] == np.float32(0.1234567)


def test_a_wildcard_adds_only_results_that_are_read(tmp_path):
    statistics = placeholder("x", 1, 1, 1, 2) + placeholder("s", 2)
    norm = node("bn", "FusedBatchNormV3", "x", "s", "s", "s", "s", is_training="b: false")
    (tmp_path / "m.pbtxt").write_text(statistics + norm + node("wait", "NoOp") + node("y", "Relu", "bn", "^wait"))
    rewrite.apply(model := rewrite.load(tmp_path / "m.pbtxt"), to="onnx", add_outputs="*")
    assert [output.name for output in model.to_proto().graph.output] == ["y:0", "bn:0"]


def test_an_output_may_be_both_cut_at_and_added():
    assert list(interface(edited(PAIR, outputs="y", add_outputs="inner,y"))) == ["a", "y", "inner"]


def test_a_cut_after_an_unknown_operator_needs_a_type():
    text = "(float[2] x) => (float[2] y) {} {{ r = acme.Filter(x) e = Tanh(r) y = Add(e, x) }}"
    model = parse(text.format(""))
    with pytest.raises(rewrite.InputError, match="the type of the input r is unknown"):
        rewritten(model, inputs="r,x")
    with pytest.raises(rewrite.InputError, match="with r as float16, the Add would be invalid"):
        rewritten(model, inputs="r,x", input_type="r=float16")
    told = edited(model, inputs="r,x", input_type="r=float32", input_shape="r=2")
    for result in (told, edited(parse(text.format("<float[2] r>")), inputs="r,x")):
        assert_close([np.float32([1, 2])], run(result, {"r": np.float32([0, 0]), "x": np.float32([1, 2])}))


def test_a_size_declared_as_minus_one_gives_way_to_a_constant_s():
    model = parse("(float[-1] x) => (float[-1] y) { y = Neg(x) }")
    assert interface(edited(model, input_value="x=1,2,3")) == {"y": [3]}


@pytest.mark.parametrize(
    "text, value",
    [
        ("(float[N, 4] x, float[N, K] v) => (float[N, 4] y) { y = Mul(x, v) }", "1,2,3"),
        ("(float[2, 4] x, int64[2] v) => (float[A, B] y) { y = Reshape(x, v) }", "3,3"),
        ("(float[2, 4] x, int64[1] v) => (float[2, K] y) { y, i = TopK(x, v) }", "5"),
    ],
)
def test_a_constant_that_the_graph_contradicts_is_refused(text, value):
    with pytest.raises(rewrite.CheckFailed, match=" y needs a size of"):
        rewritten(parse(text), input_value={"v": value})
