"""What imports what. The layers themselves are checked by import-linter."""

import subprocess
import sys
from pathlib import Path

import grimp
import networkx as nx

import rewrite
from rewrite.frontends.registry import FORMATS


def test_no_import_is_circular():
    imports = grimp.build_graph("rewrite", cache_dir=None)
    graph = nx.DiGraph({module: imports.find_modules_directly_imported_by(module) for module in imports.modules})
    assert [sorted(circle) for circle in nx.strongly_connected_components(graph) if len(circle) > 1] == []


def test_each_format_lists_the_names_of_its_passes():
    for record in FORMATS.values():
        assert list(record.pass_names) == [each.name for each in record.implementation().passes]


def test_a_default_run_imports_nothing_that_it_does_not_use(tmp_path):
    script = "import sys, rewrite; rewrite.apply(rewrite.load(sys.argv[1]), output=sys.argv[2]); print(*sys.modules)"
    rewrite.load(Path(__file__).parents[1] / "examples/block.onnxtxt").save(tmp_path / "in.onnx")
    command = [sys.executable, "-c", script, tmp_path / "in.onnx", tmp_path / "out.onnx"]
    subprocess.run(command, check=True, capture_output=True)  # the first run fills the cache of parsed rules
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    ours = ("passes.tensorflow", "dialects.caffe", "conversion.legalization", "conversion.precision", "probing")
    assert "rewrite.engine" in imported
    assert {"networkx", "lark", "onnx", "onnxruntime", *(f"rewrite.{name}" for name in ours)}.isdisjoint(imported)
