"""What the tests share: small models from text, ONNX Runtime as the judge, and the command line."""

import gc
import subprocess
import sys
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import DEFAULT, patch

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import rewrite
import rewrite.cli
from rewrite.frontends.encoding import header

ROOT = Path(__file__).parents[1]


def parse(graph, opset=17, more=""):
    """A model from the text of its graph, which starts at the inputs' parenthesis."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}{more}]>\nmodel {graph}')


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


def run(model, feeds):
    return session(model).run(None, feeds)


def random_feeds(model, seed=0, **sizes):
    """Sizes that the model leaves open are 3 unless given by name."""
    random, feeds = np.random.default_rng(seed), {}
    stored = {tensor.name for tensor in model.graph.initializer}
    for declared in model.graph.input:
        tensor = declared.type.tensor_type
        shape = [
            d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else sizes.get(d.dim_param, 3)
            for d in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        numbers = 2 * random.standard_normal(shape)
        if declared.name not in stored:
            feeds[declared.name] = np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)
    return feeds


def assert_close(expected, actual, tolerance=1e-4):
    """The tolerance is a share of the largest expected magnitude."""
    for want, got in zip(expected, actual, strict=True):
        want, got = np.asarray(want), np.asarray(got)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=0).item()
            share = max(tolerance, 1e-2) if want.dtype == np.float16 else tolerance
            np.testing.assert_allclose(got, want, rtol=0, atol=share * scale + 1e-6)
        else:
            np.testing.assert_array_equal(got, want)


def assert_same_results(before, after, **sizes):
    onnx.checker.check_model(after, full_check=True)
    for seed in range(2):
        feeds = random_feeds(before, seed, **sizes)
        assert_close(run(before, feeds), run(after, feeds))


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def op_counts(model):
    return Counter(node.op_type for node in all_nodes(model.graph) if node.op_type != "Constant")


def field(number, content):
    """A protobuf field that holds these bytes."""
    return header(number, len(content)) + content


def size_lists(*slots):
    """The sizes that each input or output declares, by its name."""
    return {slot.name: [dim.dim_param or dim.dim_value for dim in slot.type.tensor_type.shape.dim] for slot in slots}


def interface(model):
    return size_lists(*model.graph.input, *model.graph.output)


def write_rules(folder, text, name="my.rules"):
    path = Path(folder, name)
    path.write_text(text, encoding="utf-8")
    return path


def rewritten(original, *rules, **options):
    """The ModelProto after the rules, and the report."""
    model = rewrite.load(original)
    report = rewrite.apply(model, *rules, **options)
    return model.to_proto(), report


def command_line(*words, cwd=".", **options):
    """Run a command in this process, which is much quicker. Options of `subprocess.run` get a process of its own."""
    if options:
        return new_process(*words, cwd=cwd, **options)
    stdout, stderr = StringIO(), StringIO()
    with (
        chdir(cwd),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        patch("sys.argv", ["rewrite", *map(str, words)]),
        patch.dict("os.environ"),
        patch.multiple("rewrite.cli", atexit=DEFAULT, gc=DEFAULT, signal=DEFAULT),  # these would outlast the command
        pytest.raises(SystemExit) as stop,
    ):
        try:
            rewrite.cli.main()
        finally:
            gc.enable()
    return subprocess.CompletedProcess(words, stop.value.code, stdout.getvalue(), stderr.getvalue())


def new_process(*words, **options):
    """Run a command as a user does."""
    return subprocess.run(
        [sys.executable, "-m", "rewrite", *map(str, words)], capture_output=True, text=True, **options
    )
