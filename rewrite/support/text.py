"""Wording for messages, and making text from a model safe to print."""

from collections.abc import Collection, Iterable, Sequence


def printable(text: str) -> str:
    """The text with control characters, other than the newline, spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A closing question that names the nearest known word, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def unknown_name(kind: str, name: str, known: Collection[str]) -> str:
    hint = suggestion(name, known) or (f"; it has {some_of(list(known), 10)}" if known else "")
    return f"the model has no {kind} named {name!r}{hint}"


def one_line(text: str) -> str:
    """Escape control characters and newlines, so that a name cannot pass for a line of our output."""
    return text if text.isprintable() else printable(text).replace("\n", "\\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_in_words(size: int) -> str:
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def shortened(text: str) -> str:
    """The text, cut at a word if it is longer than a line or two."""
    from textwrap import shorten

    return shorten(text, 200, placeholder=" ...")


def some_of(names: Sequence[str], most: int) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
