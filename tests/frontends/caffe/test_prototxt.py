"""Protobuf text without a schema."""

from contextlib import suppress
from random import Random

import pytest
from blob_nets import cases
from damage import MUTATIONS, mutated

from rewrite.errors import InputError
from rewrite.frontends.caffe.prototxt import Message, Word, parse, render


def test_every_spelling():
    message = parse("""a: [1, -2]; b < c: 'x' "y\\n\\303\\251" >, d: { } e [{}, {f: - 3}] # note""")
    assert message.numbers("a") == [1, -2]
    assert message.message("b").text("c") == "xy\né"
    assert message.messages("e") == [[], [("f", "-3")]]
    assert message[-1] == ("#", "# note")


@pytest.mark.parametrize(
    ("word", "meaning"),
    [("0x1F", 31), ("010", 8), (".5f", 0.5), ("1e-2", 0.01), ("-inf", float("-inf")), ("t", True), ("MAX", "MAX")],
)
def test_words(word, meaning):
    assert Word(word).meaning() == meaning


def test_strings_are_escaped():
    message = Message([("name", 'a" } layer { \\ \n \x1b é #')])
    assert parse(render(message)) == message
    assert render(message).count("\n") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a {\n b: 1\n", "line 2: .* cut off"),
        ("a: 1\nb 2", "line 2: expected ':'"),
        ('a: "b\nc: 1', "line 1: .* ends on its line"),
        ("a { b: 1 >", "expected a field's name or '}'"),
        ("a: [1 2]", "expected ','"),
        ('a: "\\377"', "UTF-8"),
        ("a {" * 100_000, "nest at most"),
        ("a [{" * 100_000, "nest at most"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_mutated_text_is_refused_or_survives_writing():
    random, text = Random(0), cases("caffe")["format_text_syntax"].contents[0]
    for _ in range(1000 * MUTATIONS):
        with suppress(InputError):
            message = parse(mutated(text, random).decode(errors="replace"))
            assert parse(render(message)) == message
