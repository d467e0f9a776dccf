"""Checks that the cache of parsed rule files saves a parse and never changes a result."""

import os
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import new_process, write_rules

from rewrite.language import rule
from rewrite.language.load import LIBRARY
from rewrite.language.syntax import parse as parser
from rewrite.language.syntax.cache import parse_cached
from rewrite.rulebook import Rulebook
from rewrite.support import cache

TEXT = "Relu(x) => Max(x, 0)"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other platforms have other folders")


def load(text=TEXT):
    """Parse through the cache on disk, without the one in memory."""
    return parse_cached.__wrapped__("my.rules", text)


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """Cache TEXT in an empty folder and return its entry."""
    monkeypatch.setattr(cache, "user_cache_path", lambda *_, **__: tmp_path)
    load()
    (path,) = tmp_path.iterdir()
    return path


@pytest.fixture
def parse(entry, monkeypatch):
    """Count the parses that follow the first."""
    monkeypatch.setattr(parser, "parse", spy := Mock(wraps=parser.parse))
    return spy


def test_a_whole_entry_is_a_hit(parse):
    assert len(load()) == 1
    assert not parse.called


def test_another_text_is_a_miss(parse):
    assert len(load(f"{TEXT}\n{TEXT}")) == 2


def test_another_parser_is_a_miss(parse, monkeypatch):
    monkeypatch.setattr(cache, "code_checksum", lambda *_: b"next")
    load()
    assert parse.called


def test_any_flipped_byte_is_a_miss(entry, parse):
    whole = entry.read_bytes()
    for at, byte in enumerate(whole):
        entry.write_bytes(whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :])
        load()
        assert parse.call_count == at + 1


def test_any_truncation_is_a_miss(entry, parse):
    whole = entry.read_bytes()
    for length in range(len(whole)):
        entry.write_bytes(whole[:length])
        load()
        assert parse.call_count == length + 1


def test_a_damaged_entry_is_replaced(entry, parse):
    entry.write_bytes(entry.read_bytes() + b"\0")
    load()
    load()
    assert parse.call_count == 1


def test_a_planted_entry_runs_nothing(entry, parse, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    cache.write("my.rules", None, Planted())
    assert len(load()) == 1
    assert parse.called
    assert not (tmp_path / "ran").exists()


def outline(trees):
    return [(part.text, part.line, part.__match_args__) for tree in trees for part in tree.walk()]


def test_a_stored_tree_has_every_part(entry):
    text = (LIBRARY / "onnx/attention.rules").read_text()
    assert outline(load(text)) == outline(load(text))


def index_keys(source):
    book = Rulebook([source], "onnx", 18)
    rules = [each for phase in book.requested(book.onnx, book.onnx) for each in phase.rules]
    return [(each.name, each.root_operators, each.index_key) for each in rules]


def test_the_index_keys_of_a_pack_are_computed_once(entry, monkeypatch):
    computed = index_keys("optimize")
    monkeypatch.setattr(rule, "index_key", Mock(side_effect=AssertionError))
    assert index_keys("optimize") == computed


def test_index_keys_follow_an_edit_of_a_used_file(entry, monkeypatch, tmp_path_factory):
    library = tmp_path_factory.mktemp("library").resolve()
    monkeypatch.setattr("rewrite.language.load.LIBRARY", library)
    (library / "pack.rules").write_text('use "parts.rules"\nNeg(Inner(x)) => x')
    for op in ("Neg", "Abs"):
        (library / "parts.rules").write_text(f"pattern Inner(x) = {op}(x)")
        ((_, _, key),) = index_keys(library / "pack.rules")
        assert key.ops == {"Neg", op}


@pytest.mark.parametrize("found", [RuntimeError("no home"), Path("relative"), Path(__file__, "under a file")])
def test_rules_load_without_a_cache_folder(tmp_path, monkeypatch, found):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "user_cache_path", Mock(side_effect=[found, found]))
    assert len(load()) == 1
    assert not list(tmp_path.iterdir())


def test_tests_have_a_cache_of_their_own(private_cache, monkeypatch):
    assert cache._entry("my.rules").is_relative_to(private_cache)
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache._entry("my.rules").is_relative_to(private_cache)


@linux_only
@pytest.mark.parametrize(("variable", "folder"), [("XDG_CACHE_HOME", "nn-rewrite"), ("HOME", ".cache/nn-rewrite")])
def test_the_folder_on_linux(tmp_path, monkeypatch, variable, folder):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv(variable, str(tmp_path))
    assert new_process("rules", write_rules(tmp_path, TEXT)).returncode == 0
    assert list((tmp_path / folder).glob("*.pickle"))
