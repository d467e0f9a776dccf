"""The comparison of two models, as text and as a page."""

from collections import defaultdict
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from rewrite.comparing import wording
from rewrite.comparing.matching import Matching
from rewrite.comparing.regions import Region, regions
from rewrite.dialects.base import Dialect
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.snapshot import Snapshot
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.report.document import Tables, document
from rewrite.report.page import page
from rewrite.report.record import ModelStats, RunRecord
from rewrite.report.summary import operator_table
from rewrite.rewriting.log import BUILT_IN, Firing, Log
from rewrite.support import files
from rewrite.support.text import counted, one_line

_KINDS = 20  # that a brief answer shows


class Diff:
    """How two models differ. It is false if they have the same interface, opset and graph."""

    def __init__(self, first: Model, second: Model, dialects: Mapping[str, Dialect]) -> None:
        """Both models must have their types."""
        matching = Matching(first, second, dialects)
        self._pairs, self._regions = matching.nodes, regions(matching, first, second)
        self._names = [first.name or "the first model", second.name or "the second model"]
        self.interface = list(wording.interface_changes(first, second))  # a sentence for each difference
        self.definitions = list(wording.definition_changes(first, second))  # the same, for domains and functions
        self.places: dict[str, list[str]] = defaultdict(list)  # where the graphs differ, by the kind of difference
        for region in self._regions:
            details = wording.details(region)
            self.places[wording.kind_of(region)].append(wording.place_of(region) + (details and f": {details}"))
        self.places = dict(sorted(self.places.items(), key=lambda kind: -len(kind[1])))

        # The page shows each region as a firing that turns the first model's nodes into the second's.
        log = Log([*map(_as_firing, self._regions)], original=Snapshot.of(first.graph))
        self._record = RunRecord(" and ".join(self._names), (), ModelStats.of(first), log=log)
        self._record.notes = self.interface + self.definitions
        self._record.seal(second, dialects)

    def __bool__(self) -> bool:
        return bool(self._record.notes or self.places) or self._record.before.opset != self._record.after.opset

    def __str__(self) -> str:
        return self.text()

    def text(self, in_full: bool = False) -> str:
        sides = zip(("first: ", "second:"), self._names, (self._record.before, self._record.after))
        heading = [f"{side} {name}, {s.dialect}{f' at opset {s.opset}' * bool(s.opset)}" for side, name, s in sides]
        table = operator_table(self._record, "first", "second")
        paragraphs = [heading, self.interface or ["The inputs and outputs are the same."], table, self._graph(in_full)]
        return "\n\n".join("\n".join(map(one_line, lines)) for lines in paragraphs)

    def save(self, path: str | PathLike[str]) -> None:
        """Write an .html page."""
        files.require_writable(Path(path), "a comparison", [".html"])
        tables = Tables(self._record)
        data = document(self._record, tables)
        data["format"] = "rewrite-diff"
        data["counterparts"] = [[tables.index_of(a), tables.index_of(b)] for a, b in self._pairs.items()]
        for entry, region in zip(data["firings"], self._regions):
            entry["details"] = wording.details(region)
            entry["readers"] = [tables.index_of(node) for node in dict.fromkeys(region.readers) if node.dialect]
        with files.replacing(Path(path)) as (stream,):
            stream.write(f"{page(data)}\n".encode())

    def _graph(self, in_full: bool) -> list[str]:
        if not self.places:
            return self.definitions or ["The graphs are the same."]
        places, kinds = sum(map(len, self.places.values())), list(self.places.items())
        lines = [f"The graphs share {counted(len(self._pairs), 'node')}, and differ in {counted(places, 'place')}."]
        for kind, listed in kinds[: None if in_full else _KINDS]:
            lines += [f"{len(listed):5,}  {kind}", *(f"         at {at}" for at in listed[: None if in_full else 1])]
        if not in_full and places > len(kinds[:_KINDS]):
            lines.append("--all lists every place.")
        return lines + self.definitions


def compare(first: Model, second: Model) -> Diff:
    ours, theirs = _typed_copy(first), _typed_copy(second)
    return Diff(ours.model, theirs.model, {**theirs.rulebook.dialects, **ours.rulebook.dialects})


def _typed_copy(model: Model) -> Pipeline:
    """Calls are inlined, so that a difference inside a function shows."""
    has_functions = isinstance(model.format, OnnxFormat) and model.format.functions
    pipeline = Pipeline(clone_model(model), ["inline"] if has_functions else [], Options())
    pipeline.prepare()
    pipeline.rewrite()
    return pipeline


def _as_firing(region: Region) -> Firing:
    kind, place, inputs = wording.kind_of(region), wording.place_of(region), [node.inputs for node in region.second]
    return Firing(kind, None, place, region.first, region.second, inputs, region.ends, BUILT_IN)
