"""What the pages on writing rules show is run, and what is generated is current."""

import json
import re
import shlex
import shutil

import pytest
from support import ROOT, command_line, write_rules

from rewrite.authoring.examples import run_examples
from rewrite.authoring.lints import lint
from rewrite.authoring.manual import pages
from rewrite.authoring.standalone import StandaloneRules
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.language.rule import TAGS
from rewrite.language.syntax.parse import KEYWORDS
from rewrite.support import limits


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name):
    return re.findall(r"^```(\w*)\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("tutorial.md", "report.html"),
        ("targets.md", "fit.onnx"),
        ("commands.md", "block.onnx"),
        ("verifying.md", "block.onnx"),
    ],
)
def test_a_tutorial(tmp_path, name, written):
    """A block of rules is saved under the name on its first line. In a command's output, `...` stands for any text."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for kind, text in blocks(name):
        first, _, rest = text.partition("\n")
        if kind == "rules":
            write_rules(tmp_path, text, first.removeprefix("# "))
        elif first.startswith("$ "):
            result = command_line(*shlex.split(first.removeprefix("$ rewrite")), cwd=tmp_path)
            output = result.stdout + result.stderr
            assert re.fullmatch(".*".join(map(re.escape, rest.split("..."))), output, re.DOTALL), output
            assert bool(result.returncode) == ("error:" in rest)
    assert (tmp_path / written).exists()


@pytest.mark.parametrize(
    "text", [text for kind, text in blocks("language.md") if kind == "rules"], ids=lambda text: text[:30]
)
def test_the_reference(tmp_path, text):
    standalone = StandaloneRules(write_rules(tmp_path, text), keep_going=True)
    outcomes = list(run_examples(standalone))
    assert outcomes
    assert [*map(str, lint(standalone)), *(str(outcome) for outcome in outcomes if outcome.failed)] == []


def test_the_reference_states_the_limits():
    table = page("language.md").partition("## Limits")[2]
    names = ["EXPRESSION_NESTING", "EXPANDED_RULES", "MATCH_STEPS", "LIST_LENGTH", "INTEGER_BITS", "COMPUTED_ELEMENTS"]
    assert all(f"| {getattr(limits, name):,}" in table for name in names)
    assert f"| {limits.RULE_FILE_BYTES // limits.MB} MB" in table


def test_generated_pages_are_current():
    stale = [name for name, content in pages().items() if page(name) != content]
    assert not stale, "run: python -m rewrite.authoring.manual docs"


def scopes(line):
    """As a TextMate engine would: the leftmost match wins, and then the earliest pattern."""
    grammar = json.loads((ROOT / "editors/vscode/rules.tmLanguage.json").read_text(encoding="utf-8"))
    found, position = {}, 0
    while matches := [
        (m, rule) for rule in grammar["patterns"] if (m := re.compile(rule["match"]).search(line, position))
    ]:
        match, rule = min(matches, key=lambda pair: pair[0].start())
        for group, capture in rule.get("captures", {0: rule}).items():
            found[match[int(group)]] = capture["name"].removesuffix(".rules")
        position = match.end()
    return found


def test_highlighting():
    found = scopes('rule r [once]: com.acme.Gate(x: const, to="# a") if rank(x) == 1e-5 => x  # if')
    assert found["r"] == "entity.name.section"
    assert found["com.acme.Gate"] == "entity.name.type"
    assert found["to"] == "variable.parameter"
    assert found['"# a"'] == "string.quoted.double"
    assert found["rank"] == "support.function"
    assert found["1e-5"] == "constant.numeric"
    assert found["# if"] == "comment.line.number-sign"
    assert "x" not in found
    found = scopes('"a/*": region("b": x) if named(x, "c")')
    assert [found[word] for word in ('"a/*"', "region", '"c"')] == [
        "entity.name.tag",
        "keyword.other",
        "string.quoted.double",
    ]
    assert [word for word in (*KEYWORDS, *CONSTANTS, *TAGS) if word not in scopes(f"{word} a")] == ["tolerance", "snr"]
