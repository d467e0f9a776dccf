"""The built-in packs and the files in examples/ are held to what users' files are, and to having examples."""

import re
from functools import cache
from pathlib import Path

import onnx.parser
import pytest
from support import ROOT, assert_close, op_counts, random_feeds, rewritten, run

from rewrite.authoring.examples import run_examples
from rewrite.authoring.lints import lint
from rewrite.authoring.standalone import StandaloneRules
from rewrite.language.load import LIBRARY, PACKS
from rewrite.language.syntax import tree

VARIATIONS = 5  # one of each kind; `rewrite test` tries more
TASKS = sorted(Path(__file__).with_name("tasks").glob("*.onnxtxt"))
UPGRADES = "onnx/upgrade.rules"
SOURCES = [
    *PACKS,
    "onnx/group_norm.rules",
    "onnx/legalize.rules",
    *(f"onnx/legalize/{name}.rules" for name in ("ranks", "types", "approximations", "empty_tensors")),
    "onnx/onnxruntime.rules",
    "onnx/onnxruntime/processor.rules",
    *(f"onnx/precision/{name}.rules" for name in ("float32", "masks")),
    *(f"onnx/quantize/{name}.rules" for name in ("standard", "onnxruntime")),
    "onnx/resizing/pools.rules",
    UPGRADES,
    *(f"targets/{name}.rules" for name in ("coreml", "opencv4")),
    *sorted((ROOT / "examples").glob("*.rules")),
]
each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda source: Path(source).stem)


@cache
def standalone(source):
    return StandaloneRules(source, keep_going=True)


def test_the_sources_have_every_rule_of_the_library():
    tested = {rule.name for source in SOURCES for _, (rule, *_) in standalone(source).rules()}
    texts = (path.read_text(encoding="utf-8") for path in LIBRARY.rglob("*.rules"))
    assert {name for text in texts for name in re.findall(r"^rule (\w+)", text, re.MULTILINE)} - tested == set()


@each_source
def test_check_finds_nothing(source):
    assert "\n".join(map(str, lint(standalone(source)))) == ""


@each_source
def test_examples_pass(source):
    outcomes = run_examples(standalone(source), most_variations=VARIATIONS)
    assert "\n".join(str(outcome) for outcome in outcomes if outcome.failed) == ""


@pytest.mark.parametrize("source", [each for each in SOURCES if each != UPGRADES], ids=lambda source: Path(source).stem)
def test_every_rule_fires_and_every_guard_skips(source):
    """Most upgrades need two opsets, so their examples are the old models in tests/conversion."""
    lacking = []
    for _, (rule, *_) in standalone(source).rules():
        kinds = {example.fires for example in rule.text.examples}
        is_guarded = any(isinstance(clause, tree.Guard) for clause in rule.text.clauses)
        if True not in kinds or (is_guarded and False not in kinds):
            lacking.append(f"{rule.text.place} {rule.name}")
    assert "\n".join(lacking) == ""


@pytest.mark.parametrize("path", TASKS, ids=lambda path: path.stem)
def test_an_example_does_its_job(path):
    """A task's header says which operators must be absent or present afterwards, and how many."""
    text = path.read_text(encoding="utf-8")
    header = dict(re.findall(r"^# (absent|present|count|tolerance): (.*)", text, re.MULTILINE))
    before = onnx.parser.parse_model(text)
    after, report = rewritten(before, ROOT / "examples" / f"{path.stem}.rules")
    onnx.checker.check_model(after, full_check=True)

    counts = op_counts(after)
    wanted = [f"{op}=0" for op in header.get("absent", "").split()] + header.get("count", "").split()
    assert [f"{op}={counts[op]}" for op in (entry.split("=")[0] for entry in wanted)] == wanted
    assert all(counts[op] for op in header.get("present", "").split())
    assert {firing.verdict.checked for firing in report.log.firings} == {True}
    feeds = random_feeds(before)
    assert_close(run(before, feeds), run(after, feeds), float(header.get("tolerance", 1e-4)))
