"""Small pieces of wording."""

from rewrite.errors import printable


def one_line(text: str) -> str:
    """A name with a newline in it must not pass for a line of ours."""
    return text if text.isprintable() else printable(text).replace("\n", "\\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_in_words(size: int) -> str:
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
