"""The rules of packs and files, as `rewrite rules` and the manual list them."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

from rewrite.authoring.standalone import Section, StandaloneRules
from rewrite.language.syntax import tree as s
from rewrite.report.rule_entries import describe_step

_NAME_WIDTH, _WIDTH = 36, 120


class Entry(NamedTuple):
    """One rule or pass in a listing."""

    name: str
    comment: str
    text: s.RuleText | None  # None for a pass


class Chapter(NamedTuple):
    """What one pack or file does in one dialect."""

    title: str
    introduction: str
    entries: list[Entry]


def chapters(standalone: StandaloneRules) -> Iterator[Chapter]:
    for section in standalone.sections:
        passes = dict.fromkeys(name for phase in section.phases for name in phase.passes)
        texts = dict.fromkeys(rule.text for phase in section.phases for rule in phase.rules)
        entries = [*map(pass_entry, passes)] + [Entry(text.title, text.comment, text) for text in texts]
        if entries:
            yield Chapter(f"{standalone.source} ({section.title})", _introduction(standalone, section), entries)


def pass_entry(name: str) -> Entry:
    return Entry(name, describe_step(name), None)


def _introduction(standalone: StandaloneRules, section: Section) -> str:
    """The comment that opens the file, unless it belongs to a rule."""
    statements = next(iter(section.rulebook.loader.parsed.values()), [])
    if not statements or (section.stage[0] != section.stage[1] and standalone.path):
        return ""
    first = statements[0]
    opening = [line.lstrip("#").strip() for line in takewhile(lambda line: line.startswith("#"), first.source.lines)]
    return "" if isinstance(first, s.RuleText) and len(opening) == first.line - 1 else " ".join(opening)


def as_text(listed: Sequence[Chapter]) -> str:
    def lines(chapter: Chapter) -> Iterator[str]:
        heading = f"{chapter.title}: {chapter.introduction}" if chapter.introduction else chapter.title
        yield fill(heading, _WIDTH)
        for name, comment, text in chapter.entries:
            summary = comment or (text.gist if text else "")
            margin = f"  {name} ".ljust(_NAME_WIDTH)
            yield fill(summary, _WIDTH, initial_indent=margin, subsequent_indent=" " * _NAME_WIDTH) or margin.rstrip()

    return "\n\n".join("\n".join(lines(chapter)) for chapter in listed)


def as_source(entry: Entry) -> str:
    """An entry's source text, with its location, its comment and its examples."""
    text = entry.text
    if text is None:
        return f"# {entry.name} is a pass, written in Python.\n# {entry.comment}\nuse {entry.name}"
    comment = fill(entry.comment, _WIDTH, initial_indent="# ", subsequent_indent="# ")
    heading = f"# {Path(text.source.path)}:{text.line}"
    return "\n".join(filter(None, [heading, comment, text.source.text[text.start : text.end]]))
