"""Checks reading large, external, odd, damaged and hostile ONNX files, and saving them without loss."""

import os
import random
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from damage import MUTATIONS, mutated
from onnx import TensorProto, helper, numpy_helper
from support import ROOT, assert_same_results, command_line, op_counts, parse

import rewrite
from rewrite.frontends.onnx import format as onnx_format

TEXT = (ROOT / "examples" / "block.onnxtxt").read_text()


def layers(count=2, width=32):
    nodes = " ".join(f"t{n} = Transpose(w{n})  v{n + 1} = MatMul(v{n}, t{n})" for n in range(count))
    model = parse(f"(float[1,N,{width}] v0) => (float[1,N,{width}] v{count}) {{ {nodes} }}")
    weights = np.random.default_rng(0).standard_normal((count, width, width), np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(weight, f"w{n}") for n, weight in enumerate(weights))
    return model


def save_external(folder, location="weights.bin"):
    onnx.save(layers(), folder / "model.onnx", save_as_external_data=True, location=location, size_threshold=0)
    return folder / "model.onnx"


def optimize(source, target):
    model = rewrite.load(source)
    rewrite.apply(model)
    model.save(target)


def peak_memory(source, target):
    optimize(ROOT / "examples" / "block.onnxtxt", target)  # so that imports are not counted
    tracemalloc.start()
    optimize(source, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_weights_are_in_memory_one_at_a_time(tmp_path):
    onnx.save(layers(32, 512), tmp_path / "in.onnx")
    assert peak_memory(tmp_path / "in.onnx", tmp_path / "out.onnx") < (tmp_path / "in.onnx").stat().st_size / 2
    assert op_counts(onnx.load(tmp_path / "out.onnx")) == {"MatMul": 32}


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BFLOAT16", "INT4", "FLOAT8E4M3FN", "BOOL", "STRING", "INT64"])
@pytest.mark.parametrize("raw", [False, True])
def test_each_way_of_storing_a_tensor_survives(tmp_path, dtype, raw):
    code = TensorProto.DataType.Value(dtype)
    array = (np.arange(5001) % 7).astype(str if dtype == "STRING" else helper.tensor_dtype_to_np_dtype(code))
    tensor = numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", code, [5001], array)
    model = parse("(float[1] x) => (float[1] y) { y = acme.Use(x, w) }", 21, ', "acme" : 1')
    model.graph.initializer.append(tensor)
    model.graph.node[0].attribute.append(helper.make_attribute("also", tensor))
    onnx.save(model, tmp_path / "in.onnx")
    optimize(tmp_path / "in.onnx", tmp_path / "out.onnx")
    graph = onnx.load(tmp_path / "out.onnx").graph
    for stored in (graph.initializer[0], graph.node[0].attribute[0].t):
        assert (stored.data_type, numpy_helper.to_array(stored).tolist()) == (
            code,
            numpy_helper.to_array(tensor).tolist(),
        )


def test_external_data_in_place_gets_a_fresh_name_and_a_rerun_reuses_it(tmp_path):
    path = save_external(tmp_path, "model.onnx.data")
    before = contents(tmp_path)
    optimize(path, path)
    optimize(path, path)
    assert sorted(contents(tmp_path)) == ["model.onnx", "model.onnx.1.data", "model.onnx.data"]
    assert contents(tmp_path)["model.onnx.data"] == before["model.onnx.data"]
    assert_same_results(layers(), onnx.load(path))


def test_a_result_past_protobufs_limit_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_format, "PROTOBUF_LIMIT", 5000)
    optimize(layers(), tmp_path / "out.onnx")
    assert sorted(contents(tmp_path)) == ["out.onnx", "out.onnx.data"]
    assert_same_results(layers(), onnx.load(tmp_path / "out.onnx"))


@pytest.mark.parametrize("location", ["../secret.bin", "{secret}", "link.bin"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    path = save_external(folder)
    (folder / "weights.bin").rename(secret := tmp_path / "secret.bin")
    (folder / "link.bin").symlink_to(secret)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location.format(secret=secret)
    path.write_bytes(model.SerializeToString())
    with pytest.raises(rewrite.InputError, match="outside the model's folder"):
        rewrite.load(path)


@pytest.mark.parametrize("subfolder", [".", "onnx"])
def test_the_links_of_a_hugging_face_cache_are_followed(tmp_path, subfolder):
    blobs, snapshot = (
        tmp_path / "models--acme--net" / "blobs",
        tmp_path / "models--acme--net" / "snapshots" / "1f" / subfolder,
    )
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    save_external(blobs)
    for number, name in enumerate(("model.onnx", "weights.bin")):
        (snapshot / name).symlink_to(os.path.relpath((blobs / name).rename(blobs / str(number)), snapshot))
    optimize(snapshot / "model.onnx", tmp_path / "out.onnx")
    assert_same_results(layers(), onnx.load(tmp_path / "out.onnx"))


@pytest.mark.parametrize(("keep", "message"), [(None, "is missing"), (100, "cut off")])
def test_missing_external_data_is_named(tmp_path, keep, message):
    path, data = save_external(tmp_path), tmp_path / "weights.bin"
    data.unlink() if keep is None else os.truncate(data, keep)
    with pytest.raises(rewrite.InputError, match=f"weights.bin.* {message}"):
        rewrite.load(path)


def test_a_file_that_changes_after_loading_is_not_copied(tmp_path):
    model = rewrite.load(save_external(tmp_path))
    os.truncate(tmp_path / "weights.bin", 10)
    with pytest.raises(rewrite.InputError, match="changed after it was loaded"):
        model.save(tmp_path / "out.onnx")
    assert sorted(contents(tmp_path)) == ["model.onnx", "weights.bin"]


def test_a_full_disk_loses_nothing(tmp_path):
    resource = pytest.importorskip("resource")

    def cap_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    path = save_external(tmp_path)
    before = contents(tmp_path)
    done = command_line("apply", path, "-o", path, preexec_fn=cap_file_size)
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_between_renames_leaves_a_whole_model(tmp_path, renames):
    path = save_external(tmp_path, "model.onnx.data")
    script = f"""
import os, rewrite
model, left, rename = rewrite.load({str(path)!r}), {renames}, os.replace
rewrite.apply(model)
def replace(*names):
    global left
    rename(*names) if left else os.kill(os.getpid(), 9)
    left -= 1
os.replace = replace
model.save({str(path)!r})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert_same_results(layers(), onnx.load(path))


@pytest.mark.parametrize(
    "saved",
    [TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, TEXT.replace("  ", "\t").rstrip(), "# déjà vu\n" + TEXT],
    ids=["crlf", "byte-order mark", "tabs", "accents"],
)
def test_text_as_people_save_it(tmp_path, saved):
    (tmp_path / "my modèle.ONNXTXT").write_bytes(saved.encode())
    optimize(tmp_path / "my modèle.ONNXTXT", tmp_path / "a b.ONNX")
    optimize(ROOT / "examples" / "block.onnxtxt", tmp_path / "clean.onnx")
    assert (tmp_path / "a b.ONNX").read_bytes() == (tmp_path / "clean.onnx").read_bytes()


def test_text_is_written_without_losing_digits_or_odd_names(tmp_path):
    original = layers(1, 4)
    original.graph.node[1].name = 'the "first"\\layer é'
    optimize(original, tmp_path / "out.onnxtxt")
    optimize(original, tmp_path / "out.onnx")
    text, binary = (rewrite.load(tmp_path / name).to_proto().graph for name in ("out.onnxtxt", "out.onnx"))
    assert (text.initializer, text.node[0].name) == (binary.initializer, binary.node[0].name)


@pytest.mark.parametrize(
    ("graph", "opset", "message"),
    [
        ("a = Add(x, y)  y = Relu(a)", 17, "has a cycle"),
        ("y = Relu(nothing)", 17, "reads 'nothing', which nothing defines"),
        ("y = Relu(x)  y = Neg(x)", 17, "defined twice"),
        ("y = Relu(x)", 999, "opset 999"),
    ],
)
def test_a_broken_graph_is_named(graph, opset, message):
    with pytest.raises(rewrite.InputError, match=message):
        rewrite.apply(rewrite.load(parse(f"(float[2] x) => (float[2] y) {{ {graph} }}", opset)))


def doubling_functions(depth):
    head = '<domain: "f", opset_import: ["" : 17, "f" : 1]>'
    calls = "".join(f"{head} F{n} (a) => (b) {{ t = f.F{n + 1}(a)  b = f.F{n + 1}(t) }}" for n in range(depth))
    return f"{{ y = f.F0(x) }} {calls} {head} F{depth} (a) => (b) {{ b = Tanh(a) }}"


def nested_ifs(depth):
    inner, otherwise = "o0 = Identity(x)", "else_branch = e () => (float[2] e) { e = Neg(x) }"
    for n in range(depth):
        inner = f"o{n + 1} = If(c) <then_branch = t () => (float[2] o{n}) {{ {inner} }}, {otherwise}>"
    return f"<bool c = {{1}}> {{ {inner}  y = Relu(o{depth}) }}"


HOSTILE = {
    "huge fill": ("<int64[2] s = {1000000, 1000000}> { k = ConstantOfShape(s)  m = ReduceSum(k)  y = Add(x, m) }", 0),
    "huge range": (
        "<float a = {0}, float b = {1e12}, float c = {0.7}> { r = Range(a, b, c)  m = ReduceSum(r)  y = Add(x, m) }",
        0,
    ),
    "huge tile": ("<float[1] k = {1}, int64[1] n = {99999999999}> { t = Tile(k, n)  y = Add(x, t) }", 0),
    "huge window": ("<int64 n = {2000000000}> { t = HannWindow(n)  y = Add(x, t) }", 0),
    "huge transform": ("<float[1,2,1] k = {1, 2}, int64 n = {1073741824}> { t = DFT(k, n)  y = Add(x, t) }", 0),
    "huge declared tensor": ("<float[1000000,1000000] k = {1}> { y = Add(x, k) }", 2),
    "doubling functions": (doubling_functions(40), 2),
    "recursive function": ('{ y = f.F(x) } <domain: "f", opset_import: ["f" : 1]> F (a) => (b) { b = f.F(a) }', 2),
    "deep graphs": (nested_ifs(30), 2),
    "deep brackets": ("{" * 100_000, 2),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_small_hostile_file_meets_a_limit(tmp_path, name):
    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    body, status = HOSTILE[name]
    header = '<ir_version: 10, opset_import: ["" : 17, "f" : 1]> g (float[2] x) => (float[2] y)'
    (tmp_path / "in.onnxtxt").write_text(f"{header} {body}")
    done = command_line("apply", tmp_path / "in.onnxtxt", "-o", tmp_path / "out.onnx", preexec_fn=cap)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert "out of memory" not in done.stderr


def test_a_mutated_file_gives_a_model_or_a_clear_error(tmp_path):
    traps = sorted((ROOT / "tests" / "rules" / "onnx" / "traps").iterdir())
    outcomes = set()
    for seed in range(400 * MUTATIONS):
        choose = random.Random(seed)
        text = choose.choice(traps).read_text()
        path = tmp_path / ("in.onnx" if seed % 4 else "in.onnxtxt")
        model = layers(1, 17) if seed % 16 == 1 else onnx.parser.parse_model(text)
        path.write_bytes(mutated(model.SerializeToString() if seed % 4 else text.encode(), choose))
        try:
            optimize(path, tmp_path / "out.onnx")
            outcomes.add("model")
        except rewrite.InputError:
            outcomes.add("error")
    assert outcomes == {"model", "error"}


def test_a_huge_weight_is_scaled_in_little_more_than_its_own_size(tmp_path):
    model = parse("(float[1,1,3000] x) => (float[1,1,3000] y) <float k = {0.3}> { p = MatMul(x, w)  y = Mul(p, k) }")
    weight = np.random.default_rng(0).standard_normal((3000, 3000), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "in.onnx")
    assert peak_memory(tmp_path / "in.onnx", tmp_path / "out.onnx") < 1.5 * weight.nbytes
    (scaled,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(scaled), weight * np.float32(0.3))
