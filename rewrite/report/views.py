"""The report that users get. Each of its views is built only when it is asked for."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from rewrite.report.record import RunRecord
from rewrite.report.summary import summarize
from rewrite.support import files

SUFFIXES = (".json", ".html")


class Report(RunRecord):
    """What a run did. It prints as a summary, and can be saved as JSON or HTML."""

    def to_dict(self) -> dict[str, Any]:
        """Everything, as the JSON file holds it."""
        from rewrite.report.document import document

        return document(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .json or an .html file."""
        import json

        from rewrite.report.page import page

        path = Path(path)
        files.require_writable(path, "a report", SUFFIXES)
        text = (page if path.suffix.lower() == ".html" else json.dumps)(self.to_dict())
        with files.replacing(path) as (stream,):
            stream.write(f"{text}\n".encode())

    def save_all(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.save(path)

    def __str__(self) -> str:
        return summarize(self)
