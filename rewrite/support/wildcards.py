"""Names with wildcards: `*` stands for any text. Nothing else is special, as models' names hold `[`, `?` and `.`."""

from collections.abc import Collection
from itertools import chain, repeat


def captures(pattern: str, name: str) -> list[str] | None:
    """The text that each `*` stands for, the earlier ones as short as can be. None if the name does not match."""
    if "*" not in pattern:
        return [] if pattern == name else None
    first, *middle, last = pattern.split("*")
    if not (name.startswith(first) and name[len(first) :].endswith(last)):
        return None
    found, rest = [], name[len(first) : len(name) - len(last)]
    for part in middle:
        if (start := rest.find(part)) < 0:
            return None
        found.append(rest[:start])
        rest = rest[start + len(part) :]
    return [*found, rest]


def matches(pattern: str, name: str) -> bool:
    return captures(pattern, name) is not None


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The names that match. One that is the pattern itself, stars and all, is the only one."""
    return [pattern] if pattern in names else [name for name in names if matches(pattern, name)]


def filled(pattern: str, texts: list[str]) -> str:
    """The pattern with each `*` replaced by the next of the texts, while they last."""
    first, *parts = pattern.split("*")
    return first + "".join(text + part for text, part in zip(chain(texts, repeat("*")), parts))
