"""Open files are given back promptly, and a lack of memory or space is reported as what it is."""

import errno
import gc
import io
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from blob_nets import cases
from onnx import numpy_helper
from support import command_line, parse, write_rules

import rewrite
from rewrite.frontends import wire
from rewrite.graph.clone import clone_model
from rewrite.graph.storage import Span

on_linux = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it lists open descriptors")


def open_in(folder):
    links = []
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            links.append(os.readlink(f"/proc/self/fd/{name}"))
    return [link for link in links if link.startswith(str(folder))]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It is the temporary folder too, and no garbage is collected."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.disable()
    yield tmp_path
    gc.enable()


def scaled(folder, **options):
    """A model whose rewriting computes a weight of 1 MB, and declines to fold a fill."""
    nodes = (
        "p = MatMul(x, w)  q = Mul(p, k)  f = ConstantOfShape<value = float[1] {2}>(s)  r = Gemm(q, f)  y = Pow(r, k)"
    )
    model = parse(f"(float[1,512] x) => (float[1,512] y) <int64[2] s = {{512, 512}}> {{ {nodes} }}")
    weight = np.random.default_rng(0).random((512, 512), np.float32)
    model.graph.initializer.extend(
        [numpy_helper.from_array(weight, "w"), numpy_helper.from_array(np.float32(0.3), "k")]
    )
    onnx.save(model, folder / "in.onnx", **options)
    return [folder / "in.onnx"]


def external(folder):
    return scaled(folder, save_as_external_data=True, size_threshold=0, location="data")


def caffe(folder):
    return cases("caffe")["fold_convolution"].written_back(folder, "prune")


def caffe2(folder):
    return cases("caffe2")["fold_conv"].written_back(folder, "prune")


@on_linux
@pytest.mark.parametrize("make", [scaled, external, caffe, caffe2])
@pytest.mark.parametrize("options", [{}, {"verify": True}, {"dry_run": True}, {"to": "onnx"}], ids=str)
def test_a_dropped_model_closes_its_files(folder, make, options):
    def work():
        model = rewrite.load(*make(folder))
        shapes = {} if make is not caffe2 else {"input_shape": cases("caffe2")["fold_conv"].shapes()}
        return rewrite.apply(model, **shapes, **options), rewrite.apply(model)

    reports = work()
    assert open_in(folder) == []
    shutil.rmtree(folder)
    assert reports[0].to_dict()["firings"]
    assert reports[1].to_dict()["result"]


@on_linux
def test_a_clone_outlives_its_original(folder):
    model = rewrite.load(*scaled(folder))
    rewrite.apply(model, value_info=False)
    expected, clone = model.to_proto(), clone_model(model)
    del model
    assert clone.to_proto() == expected
    assert len(open_in(folder)) == 2
    del clone
    assert open_in(folder) == []


@on_linux
@pytest.mark.parametrize("make", [scaled, external, caffe, caffe2])
@pytest.mark.parametrize("links", [True, False])
def test_no_input_is_open_while_it_is_replaced(tmp_path, monkeypatch, make, links):
    def replace(source, target):
        seen.append({*open_in(tmp_path)} & names)
        os.rename(source, target)

    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    files, seen = make(tmp_path), []
    names = set(map(str, tmp_path.iterdir()))
    model, other = rewrite.load(*files), rewrite.load(*files)
    (tmp_path / "copies").mkdir()
    copy = tmp_path / "copies" / files[0].name
    other.save(copy)
    before = copy.read_bytes()
    rewrite.apply(model)
    monkeypatch.setattr(os, "replace", replace)
    if not links:
        monkeypatch.setattr(os, "link", refuse)
    model.save(files[0])
    first = [path.read_bytes() for path in files]
    model.save(files[0])
    assert seen and not any(seen)
    other.save(copy)
    assert ([path.read_bytes() for path in files], copy.read_bytes()) == (first, before)
    assert not list(tmp_path.glob("*.backup"))


@pytest.mark.parametrize(
    ("words", "advice"), [([], "TMPDIR"), (["-r", "prune", "--verify"], "TMPDIR"), (["-r", "prune"], "another disk")]
)
def test_a_limit_on_file_size_is_explained(tmp_path, words, advice):
    resource = pytest.importorskip("resource")
    cap = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))  # noqa: E731
    done = command_line("apply", *scaled(tmp_path), "-o", tmp_path / "out.onnx", *words, preexec_fn=cap)
    assert (done.returncode, os.listdir(tmp_path)) == (2, ["in.onnx"])
    assert "File too large" in done.stderr
    assert advice in done.stderr


def test_a_full_disk_under_the_result_of_verify_is_not_a_wrong_result(tmp_path, monkeypatch):
    def write(pieces, stream):
        calls.append(real(pieces, stream))
        if len(calls) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    real, calls = wire.write, []
    monkeypatch.setattr(wire, "write", write)
    with pytest.raises(rewrite.InputError, match=r"No space left.*TMPDIR"):
        rewrite.apply(rewrite.load(*scaled(tmp_path)), verify=True)


def test_short_writes_lose_nothing():
    class Short(io.BytesIO):
        def write(self, data):
            return super().write(data[:3])

    wire.write([b"0123456789", wire.Payload(8, lambda: [b"abcd", b"efgh"])], stream := Short())
    assert stream.getvalue() == b"0123456789abcdefgh"


@pytest.mark.parametrize("stage", ["load", "apply", "save", "thread", "function"])
def test_a_lack_of_memory_is_explained(tmp_path, monkeypatch, stage):
    def grow(*_):
        raise RuntimeError("can't start new thread") if stage == "thread" else MemoryError

    model = rewrite.load(*scaled(tmp_path))
    rules = write_rules(tmp_path, "Pow(x, k: const) => Pow(x, grow(k))")
    monkeypatch.setattr(wire, "_THREADED_FROM", 0)
    if stage != "function":
        monkeypatch.setattr(*((threading.Thread, "start") if stage == "thread" else (Span, "read_into")), grow)
    actions = {
        "load": lambda: rewrite.load(tmp_path / "in.onnx"),
        "apply": lambda: rewrite.apply(model),
        "function": lambda: rewrite.apply(model, rules, functions=grow),
    }
    with pytest.raises(rewrite.InputError, match="out of memory"):
        actions.get(stage, lambda: model.save(tmp_path / "out.onnx"))()
    assert not list(tmp_path.glob("out*"))
