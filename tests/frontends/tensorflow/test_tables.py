"""Lookup tables keep their contents, or the model is refused."""

import shutil
from pathlib import Path

import pytest

import rewrite
from rewrite.errors import InputError

CASES = Path(__file__).with_name("cases")


def written(model, tmp_path, **options):
    rewrite.apply(model, output=tmp_path / "out.pb", **options)
    return {node.name: node for node in model.to_proto().node}


def test_a_frozen_graph_keeps_its_own_set_up(tmp_path):
    nodes = written(rewrite.load(CASES / "frozen_table/model.pb"), tmp_path)
    (fill,) = (name for name, node in nodes.items() if node.op == "LookupTableImportV2")
    assert nodes["init_all_tables"].input == [f"^{fill}"]


def test_a_saved_table_is_filled_before_it_is_read(tmp_path):
    nodes = written(rewrite.load(CASES.with_name("saved_model_table")), tmp_path)
    (lookup,) = (node for node in nodes.values() if node.op == "LookupTableFindV2")
    table, fill = nodes[lookup.input[0]].input
    assert (nodes[fill[1:]].op, nodes[fill[1:]].input[0]) == ("LookupTableImportV2", table)


@pytest.mark.parametrize(("output", "message"), [("out.pb", "may change"), ("out.onnx", "MutableHashTableV2")])
def test_a_table_that_the_signature_changes_is_refused(output, message, tmp_path):
    with pytest.raises(InputError, match=message):
        rewrite.apply(rewrite.load(CASES.with_name("saved_model_table")), output=tmp_path / output, signature="learn")


def test_a_vocabulary_without_the_column_is_refused(tmp_path):
    shutil.copytree(CASES / "saved_model_tables/saved_model", tmp_path / "model")
    (tmp_path / "model/assets/words.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"words\.txt does not hold the keys and values"):
        rewrite.load(tmp_path / "model")
