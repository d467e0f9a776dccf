"""What can go wrong, and how text from a stranger's file is made fit for a terminal."""

from collections.abc import Iterable


class RewriteError(Exception):
    """A failure that the user can act on. The command line prints it and exits with `status`."""

    status = 2


class InputError(RewriteError):
    """A model, rule file or option cannot be used."""


class CheckFailed(RewriteError):
    """The input was usable, but a rule was wrong, rules looped, or the result fell short."""

    status = 1


class Declined(Exception):
    """A replacement cannot be made. The graph stays as it is and the reason is logged."""


class Unavailable(Declined):
    """The model cannot have this operator at all."""

    def __init__(self, op: str, reason: str) -> None:
        super().__init__(reason)
        self.op = op


class Unknown(Exception):
    """An answer depends on something that is not known before the model runs."""


def printable(text: str) -> str:
    """The text with control characters, other than the newline, spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A closing question that names the nearest known word, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
