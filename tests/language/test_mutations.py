"""A damaged rule gives a result or a clear error, never a traceback."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from damage import MUTATIONS
from support import ROOT

from rewrite.authoring.assistant import Assistant
from rewrite.authoring.examples import run_examples
from rewrite.authoring.lints import lint
from rewrite.authoring.standalone import StandaloneRules
from rewrite.errors import RewriteError
from rewrite.language.evaluate.functions import FUNCTIONS

SEEDS = 4
TOKEN = re.compile(r'"[^"\n]*"|[\w.]+|=>|\*\*|[=!<>]=|\s+|.')
VALUES = [
    "0",
    "-1",
    "2.5",
    "1e99",
    "99999999999",
    '"a"',
    '""',
    "[]",
    "[[1], 2]",
    "none",
    "true",
    "inf",
    "x",
    "_",
    "Add",
]
ODDITIES = [*VALUES, *"()[],:?*|=\"'`#\\\0\u00e9", "**", "const", "if", "for", "in", "then", "use", "dialect", "=>"]


def samples():
    """Each rule, after its file's definitions."""
    for path in [Path(__file__).with_name("constructs.rules"), *sorted((ROOT / "examples").glob("*.rules"))]:
        statements = re.split(
            r"^(?=rule |pattern |define |op )", re.sub("#.*", "", path.read_text("utf-8")), flags=re.M
        )
        definitions = [text for text in statements[1:] if not text.startswith("rule ")]
        for rule in (text for text in statements if text.startswith("rule ")):
            needs_them = any(re.match(r"\w+ ([^(]+)", text)[1] in rule for text in definitions)
            yield "".join(definitions * needs_them) + rule


def mutated(text, chance):
    """Most changes put a word for a word, so that the rule still parses and gets as far as running."""
    tokens = TOKEN.findall(text)
    for _ in range(chance.choice([1, 1, 2])):
        words = [index for index, token in enumerate(tokens) if re.fullmatch(r'[\w."]+', token)]
        word, anywhere = chance.choice(words), chance.randrange(len(tokens))
        match chance.randrange(8):
            case 0:
                tokens[anywhere] = chance.choice(ODDITIES)
            case 1:
                del tokens[anywhere : anywhere + chance.choice([1, 2, 5])]
            case 2:
                tokens[word] = tokens[chance.choice(words)]
            case 3 | 4:
                arguments = [tokens[word], *chance.choices(VALUES, k=chance.randrange(3))]
                tokens[word] = (
                    f"{chance.choice(sorted(FUNCTIONS))}({', '.join(chance.sample(arguments, len(arguments)))})"
                )
            case 5:
                tokens[word] += chance.choice([" + ", " * ", " // ", " < ", " == ", " in ", " | "]) + chance.choice(
                    VALUES
                )
            case _:
                tokens[word] = chance.choice(VALUES)
    return "".join(tokens)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_mutated_rules(seed):
    chance, texts, path = random.Random(seed), list(samples()), Path("mutant.rules")
    findings = []
    for turn in range(150 * MUTATIONS):
        text = mutated(chance.choice(texts), chance)
        try:
            with suppress(RewriteError):
                standalone = StandaloneRules(path, "onnx", keep_going=True, buffers={path: text})
                findings += map(str, [*lint(standalone), *run_examples(standalone, most_variations=5)])
            if not turn % 10:
                assistant = Assistant(path, {path: text}, {})
                assistant.findings()
                assistant.term_at(chance.randrange(len(text)))
        except Exception as error:
            error.add_note(text)
            raise
    assert findings and all(findings)
