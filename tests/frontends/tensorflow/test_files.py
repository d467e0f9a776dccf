"""Files that are odd, damaged, or ask too much."""

import random
import re
import shutil
from pathlib import Path

import cramjam
import pytest
from damage import MUTATIONS, mutated, outcome

import rewrite
from rewrite.errors import InputError
from rewrite.frontends.tensorflow.leveldb import Table
from rewrite.frontends.tensorflow.messages import GraphDef

CASES = Path(__file__).with_name("cases")
ROUNDS = 25 * MUTATIONS


def constant(name, dims, values):
    shape = "".join(f"dim {{ size: {size} }} " for size in dims)
    tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ {shape} }} {values} }}"
    return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ {tensor} }} }} }}\n'


def load_text(folder, text, name="in.pbtxt"):
    (folder / name).write_bytes(text.encode())
    return rewrite.load(folder / name)


def saved_model(folder):
    return Path(shutil.copytree(CASES / "saved_model_recurrent/saved_model", folder / "model"))


def test_text_as_windows_saves_it(tmp_path):
    text = "\ufeff# größer\r\n" + constant("c", [2], "float_val: [1, 2]").replace(" ", "\t").replace("{", "{\r\n")
    assert load_text(tmp_path, text, "MODÈLE.PBTXT").graph.outputs[0].tensor.array().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('node { name: "a" op: "Neg" input: "b" }', "a reads b, which no node defines"),
        ('node { name: "a" op: "Neg" input: "b" } node { name: "b" op: "Neg" input: "a" }', "cycle"),
        (constant("c", [], "") + 'node { name: "a" op: "Neg" input: "c:1" }', "c:1 is read"),
        (constant("c", [], "") * 2, "two nodes are named c"),
        ('node { name: "a" op: "Neg" }', "has 0 inputs"),
        ('node { name: "a" op: "Neg" inptu: "b" }', "inptu"),
        ('node { name: "a" op: "Neg" ', "not a TensorFlow GraphDef"),
        (constant("c", [3], 'tensor_content: "abcd"'), "does not fit"),
        (constant("c", [-1], ""), "does not fit"),
        (constant("c", [1] * 65, ""), "at most 64 axes"),
        (constant("c", [10**6, 10**6], "float_val: 1"), "at most 1024 MB"),
        ('node { name: "a" attr { key: "f" value { ' + 'func { attr { key: "f" value { ' * 5000, "nest too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_faulty_graphs(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize(("callee", "message"), [(lambda n: 0, "calls itself"), (lambda n: n + 1, "calls may nest")])
def test_functions_without_end(callee, message, tmp_path):
    graph = GraphDef()
    graph.node.add(name="call", op="f0")
    for number in range(40):
        function = graph.library.function.add(signature={"name": f"f{number}"})
        for name in "ab":
            function.node_def.add(name=name, op=f"f{callee(number)}")
    (tmp_path / "in.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(InputError, match=message):
        rewrite.apply(rewrite.load(tmp_path / "in.pb"))


def test_repeated_values_stay_compact(tmp_path):
    text = constant("huge", [10**4, 10**4], "float_val: [1, 2]") + constant("flat", [1000, 1000], "float_val: 3")
    model = load_text(tmp_path, text + 'node { name: "y" op: "Neg" input: "flat" }')
    rewrite.apply(model)
    model.save(tmp_path / "out.pb")
    assert not model.operator_counts()
    assert (tmp_path / "out.pb").stat().st_size < 300


@pytest.mark.parametrize("count", [300, 400])
def test_long_lists_of_floats(count, tmp_path):
    load_text(tmp_path, constant("c", [400], f"float_val: {list(range(count))}")).save(tmp_path / "once.pb")
    rewrite.load(tmp_path / "once.pb").save(tmp_path / "twice.pb")
    array = rewrite.load(tmp_path / "twice.pb").graph.outputs[0].tensor.array()
    assert array.tolist() == [min(index, count - 1) for index in range(400)]


@pytest.mark.parametrize("name", ["out.prototxt", "out", "saved_model.pb"])
def test_other_output_formats_are_refused(name, tmp_path):
    with pytest.raises(InputError, match="saved as a frozen graph"):
        rewrite.load(CASES / "addn/model.pb").save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_model_can_replace_its_own_file(tmp_path):
    path = Path(shutil.copy(CASES / "conv_bn_relu/model.pb", tmp_path))
    model = rewrite.load(path)
    model.save(path)
    assert rewrite.load(path).to_proto() == model.to_proto()


def test_a_shard_outside_the_folder_is_refused(tmp_path):
    folder = saved_model(tmp_path)
    (shard,) = folder.glob("variables/*.data-*")
    shard.symlink_to(shard.rename(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="outside the model's folder"):
        rewrite.load(folder)


@pytest.mark.parametrize("pattern", ["saved_model.pb", "variables/*.index", "variables/*.data-*"])
def test_a_cut_off_saved_model(pattern, tmp_path):
    (path,) = saved_model(tmp_path).glob(pattern)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="cut off"):
        rewrite.load(tmp_path / "model")


def snappy_table():
    def block(entries):
        packed = bytes(cramjam.snappy.compress_raw(entries + bytes(4) + (1).to_bytes(4, "little")))
        return packed + b"\x01" + bytes(4), len(packed)

    data, length = block(b"\x00\x03\x01abcx\x02\x01\x01dy")
    index, index_length = block(b"\x00\x01\x02b" + bytes([0, length]))
    return data + index + bytes([0, 0, len(data), index_length]).ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")


def test_compressed_blocks_and_shared_keys():
    assert dict(Table(snappy_table()).entries()) == {b"abc": b"x", b"abd": b"y"}


def mutated_text(data, chance):
    """Words swap with others of their kind, so that the file still parses and means something odd."""
    text = data.decode()
    for _ in range(chance.randint(1, 3)):
        field = chance.choice(["op", "input", "i", "size", "key", "type", "s", "name", "int_val"])
        if found := list(re.finditer(rf"\b{field}: (.*)", text)):
            start, end = chance.choice(found).span(1)
            odd = ["-1", "0", "99999"] if field in ("i", "size", "int_val") else []
            text = text[:start] + chance.choice([chance.choice(found)[1], *odd]) + text[end:]
    return text.encode()


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_mutated_graphs(suffix, tmp_path):
    graphs, path = sorted(set(CASES.glob("*/model.pb")) - set(CASES.glob("operators_*/*"))), tmp_path / f"in{suffix}"
    outcomes = set()
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        rewrite.load(chance.choice(graphs)).save(path)
        path.write_bytes((mutated if suffix == ".pb" else mutated_text)(path.read_bytes(), chance))
        outcomes.add(outcome([path], tmp_path / "out.pb"))
    assert outcomes == {"written", "refused"}


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index"])
def test_mutated_saved_models(name, tmp_path):
    path = saved_model(tmp_path) / name
    originals = [path.read_bytes(), *[snappy_table()] * name.endswith(".index")]
    outcomes = set()
    for seed in range(ROUNDS // 2):
        chance = random.Random(seed)
        path.write_bytes(mutated(chance.choice(originals), chance))
        outcomes.add(outcome([tmp_path / "model"], tmp_path / "out.pb"))
    assert "refused" in outcomes


def test_damaged_variables_are_refused(tmp_path):
    (path,) = saved_model(tmp_path).glob("variables/*.data-*")
    path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))
    with pytest.raises(InputError, match="does not match its checksum"):
        rewrite.load(tmp_path / "model")
