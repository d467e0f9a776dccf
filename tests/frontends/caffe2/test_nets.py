"""What a Caffe2 model keeps, how its inputs are found, and what is refused."""

import numpy as np
import pytest
from blob_nets import cases, lowered
from google.protobuf import text_format
from support import assert_close, run, write_rules

import rewrite
from rewrite.errors import InputError
from rewrite.frontends.caffe2.nets import NetDef

FIELDS = {int: "i", float: "f", bytes: "s", NetDef: "n"}


def op(type, inputs, outputs, **arguments):
    def argument(name, value):
        if isinstance(value, list):
            return {"name": name, "floats" if isinstance(value[0], float) else "ints": value}
        return {"name": name, FIELDS[value.__class__]: value}

    args = [argument(*entry) for entry in arguments.items()]
    return {"type": type, "input": inputs.split(), "output": outputs.split(), "arg": args}


def given(name, array):
    return op("GivenTensorFill", "", name, shape=list(np.shape(array)), values=np.ravel(array).astype(float).tolist())


def model_files(folder, ops, fills=(), **fields):
    paths = folder / "predict.pb", folder / "init.pb"
    for path, net in zip(paths, [NetDef(op=ops, **fields), NetDef(name="init", op=fills)]):
        path.write_bytes(net.SerializeToString())
    return paths


def written(files, *rules, **options):
    target = files[0].with_name("out.pb")
    rewrite.apply(rewrite.load(*files), *rules, output=target, **options)
    return [NetDef.FromString(path.read_bytes()) for path in (target, target.with_suffix(".init.pb"))]


def wiring(net):
    return [(op.type, *op.input, ">", *op.output) for op in net.op]


def test_a_net_that_no_rule_changes_loses_nothing(tmp_path):
    files = model_files(tmp_path, [op("FC", "x w b", "y")], [given("w", np.ones([2, 300])), given("b", [1, 2])])
    files[0].write_bytes(files[0].read_bytes() + b"\xf8\x07\x01")  # an unknown field
    assert written(files) == [NetDef.FromString(path.read_bytes()) for path in files]
    with pytest.raises(InputError, match="text would lose"):
        rewrite.load(*files).save(tmp_path / "out.pbtxt")


def test_large_weights_stay_on_disk_packed_or_not(tmp_path):
    w, x = np.random.default_rng(0).standard_normal([2, 3, 30_000]).astype(np.float32)
    ops = [op("FC", "x w b", "f"), op("Scale", "f", "y", scale=2.0)]
    files = model_files(tmp_path, ops, [given("w", w), given("b", [0, 0, 0])])
    written(files)
    packed = tmp_path / "out.pb", tmp_path / "out.init.pb"
    assert packed[1].stat().st_size < 0.9 * files[1].stat().st_size
    for pair in (files, packed):
        tensor = next(iter(rewrite.load(*pair).graph.nodes)).inputs[1].tensor
        assert tensor.span or tensor.recipe
        assert_close([2 * x @ w.T], run(lowered(pair, "prune", input_shape="x=N,K"), {"x": x}))


def test_the_message_is_one_net_with_its_fills(tmp_path):
    net = rewrite.load(*cases("caffe2")["init_input_placeholder"].files(tmp_path)).to_proto()
    assert [op.type for op in net.op] == ["GivenTensorFill", "GivenTensorFill", "Conv"]
    assert list(net.external_input) == ["data"]


def test_quantized_weights_count_as_missing_too(tmp_path):
    with pytest.raises(InputError, match="weights are missing"):
        lowered(model_files(tmp_path, [op("Int8Conv", "x w b", "y")])[:1])


def test_text_nets(tmp_path):
    case = cases("caffe2")["fold_conv"]
    files = tmp_path / "my net.PBTXT", tmp_path / "init.pbtxt"
    for path, data in zip(files, case.contents):
        text = text_format.MessageToString(NetDef.FromString(data)) + "device_option { cuda_gpu_id: 1 }"
        path.write_bytes(f"\ufeff# é\n{text}".replace("\n", "\r\n").encode())
    case.assert_lowers(files)


def test_a_shape_is_asked_for_only_where_no_operator_tells_the_rank(tmp_path):
    (declared,) = lowered(cases("caffe2")["training_leftovers"].files(tmp_path)).graph.input
    assert len(declared.type.tensor_type.shape.dim) == 4
    with pytest.raises(InputError, match="--input-shape x="):
        lowered(model_files(tmp_path, [op("Relu", "x", "y")]))


@pytest.mark.parametrize(
    "fill",
    [op("ConstantFill", "", "x", shape=[1]), given("x", [[0]]), given("x", [[1, 2]])],
    ids=["blank", "zero", "sample"],
)
def test_a_placeholder_is_an_input(tmp_path, fill):
    ops = [op("Add", "x zero", "a", broadcast=1), op("Copy", "a", "c"), op("FC", "c w b", "y")]
    fills = [op("ConstantFill", "", "zero", shape=[1]), given("w", [[1, 2]]), fill, given("b", [0])]
    files = model_files(tmp_path, ops, fills, external_input=["w", "b", "zero", "x"])
    assert [value.name for value in rewrite.load(*files).graph.inputs] == ["x"]
    predict, init = written(files)
    assert list(predict.external_input) == ["w", "b", "x"]
    assert init.op[0] == NetDef(op=[fill]).op[0]


def test_inputs_settle_which_fills_are_placeholders(tmp_path):
    fills = [op("ConstantFill", "", "a", shape=[1]), given("b", [5])]
    model = lowered(model_files(tmp_path, [op("Sub", "a b", "y")], fills), inputs="b", input_shape="b=2")
    assert_close([np.float32([-1, -2])], run(model, {"b": np.float32([1, 2])}))


def test_new_operators_are_as_caffe2_wants_them(tmp_path):
    rules = write_rules(
        tmp_path,
        """rule r [unchecked]: MatMul(x, w: const) =>
               Dropout(Scale(Reshape(Concat(FC(x, w), x, axis=1), shape=[0, -1]), scale=2))""",
    )
    on_gpu = op("MatMul", "x w", "y") | {"device_option": {"device_type": 1}}
    predict, init = written(model_files(tmp_path, [on_gpu], [given("w", np.eye(2))]), rules)
    fc, concat, reshape, scale, dropout = predict.op
    assert (len(fc.input), len(concat.output), len(reshape.output)) == (3, 2, 2)
    assert (scale.arg[0].f, dropout.arg[0].name, dropout.arg[0].i) == (2.0, "is_test", 1)
    assert {op.device_option.device_type for op in (*predict.op, init.op[-1])} == {1}


def test_a_nested_net_finds_its_blobs_by_name(tmp_path):
    branch = NetDef(op=[op("Add", "c w", "y")])
    ops = [op("Tanh", "x", "t"), op("Copy", "t", "c"), op("Dropout", "c", "d", is_test=1), op("IsEmpty", "d", "e")]
    files = model_files(tmp_path, [*ops, op("If", "e", "", then_net=branch)], [given("w", [1])], external_output=["y"])
    predict, init = written(files)
    assert wiring(predict) == [
        ("Tanh", "x", ">", "t"),
        ("IsEmpty", "t", ">", "e"),
        ("Copy", "t", ">", "c"),
        ("If", "e", ">"),
    ]
    assert wiring(init) == [("GivenTensorFill", ">", "w")]


def test_an_unknown_operator_stays_in_place(tmp_path):
    ops = [op("Copy", "x", "c"), op("ScatterAssign", "c i v", "c"), op("Add", "c x", "y")]
    predict, _ = written(model_files(tmp_path, ops))
    assert wiring(predict)[:2] == [("Copy", "x", ">", "c"), ("ScatterAssign", "c", "i", "v", ">", "c")]


@pytest.mark.parametrize(
    ("ops", "fills", "message"),
    [
        ([op("Relu", "z", "y")], [], "undefined blob z"),
        ([op("Conv", "x w", "y", kernel=1)], [given("v", [1])], "does not fill the weights w"),
        ([op("Conv", "x w", "y", kernel=1)], [], "if callers feed them"),
        ([op("Conv", "x w", "y", kernel=3)], [given("w", np.ones([1, 2, 1, 1]))], "do not fit"),
        ([op("Add", "x w", "y")], [op("GivenTensorFill", "", "w", shape=[3], values=[1.0])], "do not fit its shape"),
        ([op("Add", "x w", "y")], [op("ConstantFill", "", "w", shape=[2**20, 2**20])], "limit"),
        ([op("Add", "x w", "y")], [op("XavierFill", "", "w", shape=[3])], "XavierFill: no lowering"),
        ([op("Dropout", "x", "y")], [], "is_test"),
        ([op("Relu", "x", "y", slope=0.5)], [], "slope"),
        ([op("Alias", "x", "a"), op("Relu", "a", "a"), op("Add", "a x", "y")], [], "memory that it shares"),
    ],
)
def test_refusals(tmp_path, ops, fills, message):
    with pytest.raises(InputError, match=message):
        lowered(model_files(tmp_path, ops, fills, external_input=["x", "w"]), input_shape="x=1,2,3,3")


def test_crossed_clip_bounds_give_the_lower_one(tmp_path):
    model = lowered(model_files(tmp_path, [op("Clip", "x", "y", min=1.0, max=-1.0)]), input_shape={"x": [3]})
    assert_close([np.ones(3, np.float32)], run(model, {"x": np.float32([-2, 0, 2])}))
