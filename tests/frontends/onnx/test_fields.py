"""What an ONNX file holds beside its nodes and dense weights survives, and what refers to a value stays true."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import field, op_counts, parse, run

import rewrite
from rewrite.frontends import encoding
from rewrite.frontends.onnx.tensors import tensors_in

ACME = ', "acme" : 1'
UNKNOWN = b"\xa3\x06\x08\x07" + encoding.header(9, 2000) + bytes(2000) + b"\xa4\x06\xad\x06abcd"  # a group, a fixed32


def saved(folder, model, *rules, **options):
    """The path of the rewritten model, in a folder of its own."""
    (folder / "in.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    (folder / "out").mkdir(exist_ok=True)
    rewrite.apply(rewrite.load(folder / "in.onnx"), *rules, output=folder / "out" / "out.onnx", **options)
    return folder / "out" / "out.onnx"


def sparse(count, name="w"):
    values = numpy_helper.from_array(np.arange(1, count + 1, dtype=np.float32), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.arange(count) * 2), [2 * count])


def move_out(model, folder):
    with (folder / "data").open("wb") as stream:
        for tensor in tensors_in(model):
            if tensor.raw_data:
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="data")
                tensor.external_data.add(key="offset", value=str(stream.tell()))
                stream.write(tensor.raw_data)
                tensor.ClearField("raw_data")
        stream.write(bytes(5000))


def payloads(model, folder):
    for tensor in tensors_in(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    return sorted(tensor.raw_data for tensor in tensors_in(model))


def with_sparse(where, count):
    kind = f"float[{2 * count}]"
    head, add = f"({kind} x, bool c) => ({kind} y)", "w = Constant()  y = Add(x, w)"
    branches = (
        f"then_branch = t () => ({kind} a) {{ a = Add(x, w) }}, else_branch = e () => ({kind} b) {{ b = Neg(x) }}"
    )
    function = f'<domain: "acme", opset_import: ["" : 17]> F (x) => (y) {{ {add} }}'
    text = {
        "constant": f"{{ {add} }}",
        "body": f"{{ y = If(c) <{branches}> }}",
        "function": f"{{ y = acme.F(x) }} {function}",
    }
    model = parse(f"{head} {text.get(where, '{ y = Add(x, w) }')}", more=ACME)
    if where in ("constant", "function"):
        holder = model.functions[0] if model.functions else model.graph
        holder.node[0].attribute.append(helper.make_attribute("sparse_value", sparse(count)))
    else:
        graph = model.graph.node[0].attribute[0].g if where == "body" else model.graph
        graph.sparse_initializer.append(sparse(count))
    if where == "default":
        model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2 * count]))
    return model


@pytest.mark.parametrize("where", ["initializer", "default", "constant", "body", "function"])
@pytest.mark.parametrize("count", [3, 1000])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("pack", ["optimize", "prune"])
def test_a_sparse_tensor_keeps_its_data(tmp_path, where, count, external, pack):
    """The data are compared as stored, since ONNX Runtime now and then crashes on sparse tensors."""
    model = with_sparse(where, count)
    stored = payloads(model, tmp_path)
    folded = [np.stack([np.arange(1, count + 1), np.zeros(count)], axis=1).astype(np.float32).tobytes()]
    if external:
        move_out(model, tmp_path)
    path = saved(tmp_path, model, pack)
    assert payloads(onnx.load(path, load_external_data=False), path.parent) in (stored, folded)
    assert payloads(rewrite.load(tmp_path / "in.onnx").to_proto(), tmp_path) == stored


def test_a_sparse_tensor_stays_on_disk(tmp_path):
    saved(tmp_path, with_sparse("initializer", 3))
    data = with_sparse("initializer", 2_000_000).SerializeToString()
    tracemalloc.start()
    path = saved(tmp_path, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(data) / 2
    assert onnx.load(path).graph.sparse_initializer[0] == sparse(2_000_000)


@pytest.mark.parametrize("external", [False, True])
def test_tensors_in_every_other_place_keep_their_data(tmp_path, external):
    function = '<domain: "acme", opset_import: ["acme" : 1]> F (x) => (y) { y = acme.Use(x) }'
    model = parse(f"(float[1] x) => (float[1] y) {{ y = acme.Use(x) }} {function}", more=ACME)
    dense = (numpy_helper.from_array(np.full(500, n, np.float32), f"t{n}") for n in range(99))
    for attributes in (
        model.graph.node[0].attribute,
        model.functions[0].node[0].attribute,
        model.functions[0].attribute_proto,
    ):
        body = helper.make_graph([], "body", [], [helper.make_empty_tensor_value_info("k")], [next(dense)])
        body.initializer[0].name = "k"
        contents = {"a": next(dense), "b": [next(dense), next(dense)], "c": [sparse(400)], "d": [body]}
        attributes.extend(helper.make_attribute(*entry) for entry in contents.items())
    info = model.training_info.add()
    info.algorithm.initializer.append(next(dense))
    info.initialization.initializer.append(next(dense))
    expected = payloads(model, tmp_path)
    if external:
        move_out(model, tmp_path)
    path = saved(tmp_path, model)
    assert payloads(onnx.load(path, load_external_data=False), path.parent) == expected


def test_text_does_not_lose_a_sparse_tensor(tmp_path):
    with pytest.raises(rewrite.InputError, match="sparse tensors, which text would lose"):
        rewrite.load(with_sparse("initializer", 3)).save(tmp_path / "out.onnxtxt")


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float4_e2m1fn"])
def test_a_packed_tensor_without_a_length_takes_only_its_own_bytes(tmp_path, dtype):
    model = parse("(float[1] x) => (float[1] y) { y = acme.Use(x, w) }", 23, ACME)
    model.graph.initializer.append(numpy_helper.from_array((np.arange(4001) % 3).astype(dtype), "w"))
    expected = payloads(model, tmp_path)
    move_out(model, tmp_path)
    assert payloads(onnx.load(saved(tmp_path, model)), tmp_path) == expected


@pytest.mark.parametrize("runs", [(999, 1), (1, 999), (500, 500), (400, 1, 599)])
@pytest.mark.parametrize("packed", [True, False])
def test_floats_in_several_runs_are_joined(tmp_path, runs, packed):
    numbers = np.arange(1000, dtype=np.float32)
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1000]).SerializeToString()
    for part in np.split(numbers, np.cumsum(runs)[:-1]):
        tensor += field(4, part.tobytes()) if packed or len(part) > 1 else b"\x25" + part.tobytes()
    data = parse("(float[1000] x) => (float[1000] y) { y = Add(x, w) }").SerializeToString()
    path = saved(tmp_path, data + field(7, field(5, tensor)))
    np.testing.assert_array_equal(run(path, {"x": numbers})[0], 2 * numbers)


def test_unknown_fields_survive(tmp_path):
    def places(model):
        graph = model.graph
        node = graph.node[0]
        return [
            model,
            *model.opset_import,
            graph,
            *graph.input,
            *graph.output,
            *graph.initializer,
            node,
            node.attribute[0].t,
        ]

    model = parse("(float[1] x) => (float[1] y) { y = acme.Use <t = float[1] {1}> (x, w) }", more=ACME)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(999, np.float32), "w"))
    for message in places(model):
        message.MergeFromString(UNKNOWN)
    for result in (onnx.load(saved(tmp_path, model)), rewrite.load(model).to_proto()):
        assert [encoding.unknown_fields(message) for message in places(result)] == [UNKNOWN] * 9


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("y = RandomNormal<shape = [2]>(x)", 17, "RandomNormal node 'y' has 1 input, and at opset 17 it must have 0"),
        ('y = Relu(x, "")', 17, "has 2 inputs"),
        ("y = Add(x)", 17, "must have 2"),
        ("y = Clip(x, x, x)", 9, "must have 1"),
        ("y, z = Relu(x)", 17, "has 2 outputs"),
        ("y = Sum()", 17, "at least 1"),
        ('y = Add(x, "")', 17, "leaves out input 1"),
        ('y = acme.F(x) } <domain: "acme", opset_import: ["" : 17]> F (a) => (b) { b = Neg(a, a)', 17, "Neg node 'b'"),
    ],
)
def test_a_node_with_the_wrong_number_of_operands_is_named(node, opset, message):
    with pytest.raises(rewrite.InputError, match=message):
        rewrite.load(parse(f"(float[2] x) => (float[2] y) {{ {node} }}", opset, ACME))


def test_annotations_follow_their_tensors(tmp_path):
    constants = "float s = {2}, float same = {2}, float unused = {3}, uint8 z = {1}"
    nodes = "a = Mul(x, s)  gone = Neg(a)  b = Neg(gone)  c = Tanh(b)  y = Identity(c)"
    model = parse(f"(float[2] x) => (float[2] y) <{constants}> {{ {nodes} }}")
    for name, scale in (("x", "s"), ("gone", "unused"), ("c", "same")):
        entries = model.graph.quantization_annotation.add(tensor_name=name).quant_parameter_tensor_names
        entries.add(key="SCALE_TENSOR", value=scale)
        entries.add(key="ZERO_POINT_TENSOR", value="z")
    graph = onnx.load(saved(tmp_path, model, verify=True)).graph
    stored = {tensor.name: numpy_helper.to_array(tensor).item() for tensor in graph.initializer}
    found = {
        annotation.tensor_name: [stored[entry.value] for entry in annotation.quant_parameter_tensor_names]
        for annotation in graph.quantization_annotation
    }
    assert found == {"x": [2, 1], "y": [2, 1]}
    assert "unused" not in stored


def test_sharding_specs_follow_their_tensors(tmp_path):
    model = parse("(float[2] x) => (float[2] y) { a = Identity(x)  b = Tanh(a)  y = Identity(b) }")
    specs = model.graph.node[1].device_configurations.add(configuration_id="c").sharding_spec
    specs.add(tensor_name="a")
    specs.add(tensor_name="b")
    (node,) = onnx.load(saved(tmp_path, model)).graph.node
    assert [spec.tensor_name for spec in node.device_configurations[0].sharding_spec] == ["x", "y"]


def trainable():
    nodes = "t = Neg(w)  a = Mul(x, t)  b = Neg(a)  y = Neg(b)"
    model = parse(f"(float[500] x) => (float[500] y) <float rate = {{0.5}}> {{ {nodes} }}")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(500, np.float32), "w"))
    info = model.training_info.add()
    info.algorithm.CopyFrom(
        onnx.parser.parse_graph("step () => (float[500] new) { d = Mul(b, rate)  new = Sub(w, d) }")
    )
    info.update_binding.add(key="w", value="new")
    return model


def test_training_finds_its_values_and_its_variables_are_not_folded(tmp_path):
    def step(model):
        model.graph.MergeFrom(model.training_info[0].algorithm)
        (weight,) = (tensor for tensor in model.graph.initializer if tensor.name == "w")
        weight.raw_data = np.full(500, 3, np.float32).tobytes()
        return run(model, {"x": np.ones(500, np.float32)})

    loaded = rewrite.load(trainable())
    rewrite.apply(loaded)
    for result in (onnx.load(saved(tmp_path, trainable(), verify=True)), loaded.to_proto()):
        np.testing.assert_array_equal(step(result), step(trainable()))


def test_training_that_a_cut_breaks_is_left_out():
    model = rewrite.load(trainable())
    rewrite.apply(model, outputs="a")
    result = model.to_proto()
    assert (op_counts(result), list(result.training_info)) == ({"Neg": 1, "Mul": 1}, [])
    assert "training_info is left out" in model.notes[-1]
