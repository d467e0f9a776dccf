"""The report as JSON data. This is a stored format, which docs/reports.md describes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rewrite.graph.nodes import Node, Value
from rewrite.language.load import LIBRARY
from rewrite.language.rule import Rule
from rewrite.report.notation import literal
from rewrite.report.record import ModelStats, RunRecord
from rewrite.rewriting.log import Firing

VERSION = 1  # adding a field keeps the version; removing or redefining one raises it

Record = dict[str, Any]


def document(report: RunRecord) -> Record:
    tables, log = _Tables(), report.log
    places = {rule: _place(rule) for rule in {*log.rules.values(), *(firing.rule for firing in log.firings), None}}
    return {
        "format": "rewrite-report",
        "version": VERSION,
        "sources": list(report.sources),
        "seconds": round(report.seconds, 6),
        "before": _stats(report.before),
        "after": _stats(report.after),
        "notes": list(report.notes),
        "verification": report.verification,
        "precision": report.precision,
        "rules": _rules(report, places),
        "never_fired": report.never_fired,
        "declined": [{"rule": d.name, "place": d.place, "reason": d.reason} for d in log.declines.values()],
        "firings": [{"rule": firing.name, **places[firing.rule], **tables.firing(firing)} for firing in log.firings],
        "result": [tables.use(node, node.inputs) for node in report.nodes],
        "nodes": tables.nodes,
        "values": tables.values,
    }


def _stats(stats: ModelStats) -> Record:
    return {**stats._asdict(), "operators": dict(stats.operators.most_common()), "nodes": stats.operators.total()}


def _place(rule: Rule | None) -> Record:
    if rule is None:
        return {"file": None, "line": None}
    path = rule.text.source.path
    file = Path(path).resolve().relative_to(LIBRARY).as_posix() if rule.builtin else path
    return {"file": file, "line": rule.text.line}


def _rules(report: RunRecord, places: dict[Rule | None, Record]) -> list[Record]:
    log = report.log
    by_name = defaultdict(list)
    for firing in log.firings:
        by_name[firing.name].append(firing)
    declined = Counter(decline.name for decline in log.declines.values())
    rules = log.rules | {name: firings[0].rule for name, firings in by_name.items()}
    return [
        {
            "name": name,
            **places[rule],
            "built_in": rule is None or rule.builtin,
            "comment": rule.text.comment if rule else "",
            "assumptions": [condition.text for condition in rule.text.assumptions] if rule else [],
            "source": _source(rule) if rule else None,
            "fired": len(by_name[name]),
            "checked": sum(firing.verdict.checked for firing in by_name[name]),
            "declined": declined[name],
            "nodes_removed": sum(len(firing.removed) for firing in by_name[name]),
            "nodes_added": sum(len(firing.added) for firing in by_name[name]),
            "seconds": round(log.seconds.get(name, 0.0), 6),
        }
        for name, rule in rules.items()
    ]


def _source(rule: Rule) -> str:
    """The rule's source text, without its examples."""
    text = rule.text
    return text.source.text[text.start : text.examples[0].start if text.examples else text.end].rstrip()


class _Tables:
    """The report's tables of nodes and values. Each is described once, and elsewhere referred to by its index."""

    def __init__(self) -> None:
        self.nodes: list[Record] = []
        self.values: list[Record] = []
        self._indices: dict[Node | Value, int] = {}

    def firing(self, firing: Firing) -> Record:
        return {
            "place": firing.place,
            "checked": firing.verdict.checked,
            "reason": firing.verdict.reason,
            "removed": [self.use(node, node.inputs) for node in firing.removed],
            "added": [*map(self.use, firing.added, firing.added_inputs)],
            "replaced": [self._values(pair) for pair in firing.replaced.items()],
        }

    def use(self, node: Node, inputs: Sequence[Value | None]) -> Record:
        """A reference to a node, with its inputs. Those change as other rules fire, so each reference has its own."""
        if node not in self._indices:
            self._indices[node] = len(self.nodes)
            attributes = {name: literal(content) for name, content in node.nondefault_attributes.items()}
            outputs = self._values(node.outputs)
            self.nodes.append({"op": node.op, "name": node.label, "attributes": attributes, "outputs": outputs})
        return {"node": self._indices[node], "inputs": self._values(inputs)}

    def _values(self, values: Iterable[Value | None]) -> list[int | None]:
        return [None if value is None else self._value(value) for value in values]

    def _value(self, value: Value) -> int:
        if value not in self._indices:
            self._indices[value] = len(self.values)
            shape = None if value.shape is None else [n if isinstance(n, int) else str(n) for n in value.shape]
            self.values.append(
                {
                    "name": value.name or "",
                    "type": value.dtype,
                    "shape": shape,
                    "constant": value.tensor is not None,
                    "literal": literal(value.tensor),
                }
            )
        return self._indices[value]
