"""The report as JSON data. This is a stored format, which docs/reports.md describes."""

from collections.abc import Iterable, Sequence

from rewrite.graph.nodes import Node, Value
from rewrite.graph.sizes import Shape
from rewrite.graph.snapshot import Snapshot
from rewrite.report.lineage import fates, stand_ins
from rewrite.report.notation import literal
from rewrite.report.operands import operand_fields
from rewrite.report.record import ModelStats, RunRecord
from rewrite.report.rule_entries import Record, RuleEntries, place_of
from rewrite.rewriting.log import Firing
from rewrite.support.text import one_line

VERSION = 1  # adding a field keeps the version; removing or redefining one raises it


def document(report: RunRecord, tables: "Tables | None" = None) -> Record:
    tables, log = tables or Tables(report), report.log
    places = {rule: place_of(rule) for rule in {firing.rule for firing in log.firings}}
    firings = [{"rule": firing.name, **places[firing.rule], **tables.firing(firing)} for firing in log.firings]
    result, original = tables.uses(report.result), tables.uses(report.original)
    before, after = (
        {**_stats(stats), "inputs": tables.value_indices(side.inputs), "outputs": tables.value_indices(side.outputs)}
        for stats, side in ((report.before, report.original), (report.after, report.result))
    )
    for entry, firing in zip(firings, log.firings):
        entry["matched"] = [index for index in map(tables.index_of, firing.matched) if index is not None]
    tables.add_lineage()
    tables.add_beginning()
    rules = RuleEntries(report, tables.index_of)
    return {
        "format": "rewrite-report",
        "version": VERSION,
        "model": report.model or None,
        "error": report.error,
        "sources": list(report.sources),
        "seconds": round(report.seconds, 6),
        "before": before,
        "after": after,
        "notes": list(report.notes),
        "verification": report.verification,
        "firings_before_verifying": report.firings_before_verifying,
        "changed_by_options": report.loaded != report.prepared,
        "precision": report.precision,
        "rules": rules.all(),
        "definitions": rules.definitions,
        "never_fired": report.never_fired,
        "declined": [
            {"rule": decline.name, "place": decline.place, "reason": decline.reason, "node": tables.index_of(node)}
            for (_, node), decline in log.declines.items()
        ],
        "firings": firings,
        "original": original,
        "result": result,
        "nodes": tables.nodes,
        "values": tables.values,
    }


def _stats(stats: ModelStats) -> Record:
    return {**stats._asdict(), "operators": dict(stats.operators.most_common()), "nodes": stats.operators.total()}


def _sizes(shape: Shape | None) -> list[int | str] | None:
    return None if shape is None else [size if isinstance(size, int) else str(size) for size in shape]


class Tables:
    """The report's tables of nodes and values. Each is described once, and elsewhere referred to by its index."""

    def __init__(self, report: RunRecord) -> None:
        self._report = report
        self.nodes: list[Record] = []
        self.values: list[Record] = []
        self._indices: dict[Node | Value, int] = {}

    def index_of(self, node: Node | None) -> int | None:
        return self._indices.get(node) if node else None

    def uses(self, graph: Snapshot) -> list[Record]:
        uses = {node: self.use(node, inputs) for node, inputs in graph.operands.items()}
        for node, bodies in graph.body_results.items():
            uses[node]["bodies"] = {name: self.value_indices(results) for name, results in bodies.items()}
        return list(uses.values())

    def add_lineage(self) -> None:
        firings = self._report.log.firings
        for node, (firing, how, successor) in fates(firings).items():
            self.nodes[self._indices[node]]["fate"] = {"firing": firing, "how": how, "node": self.index_of(successor)}
        for old, new in stand_ins(firings, self._report.result).items():
            self.values[self._indices[old]]["stand_in"] = self._indices[new]

    def add_beginning(self) -> None:
        """Note the names and types that have changed since the run began, and the nodes that an option added."""
        loaded, prepared = self._report.loaded, self._report.prepared
        for value in prepared.names.keys() & self._indices.keys():
            entry, (dtype, shape) = self.values[self._indices[value]], prepared.types.get(value, (None, None))
            then = {"name": prepared.names[value], "type": dtype, "shape": _sizes(shape)}
            if changes := {key: old for key, old in then.items() if old and old != entry[key]}:
                entry["originally"] = changes
        for node in self._report.original.operands:
            entry = self.nodes[self._indices[node]]
            name = node.name or next(filter(None, map(prepared.names.get, node.outputs)), None)
            if name and one_line(name) != entry["name"]:
                entry["originally"] = {"name": one_line(name)}
            if loaded.nodes and node not in loaded.nodes:
                entry["added_by_option"] = True

    def firing(self, firing: Firing) -> Record:
        return {
            "place": firing.place,
            "checked": firing.verdict.checked,
            "reason": firing.verdict.reason,
            "removed": [self.use(node, node.inputs) for node in firing.removed],
            "added": [*map(self.use, firing.added, firing.added_inputs)],
            "replaced": [self.value_indices(pair) for pair in firing.replaced.items()],
        }

    def use(self, node: Node, inputs: Sequence[Value | None]) -> Record:
        """A reference to a node, with its inputs. Those change as other rules fire, so each reference has its own."""
        if node not in self._indices:
            self._indices[node] = len(self.nodes)
            attributes = {name: literal(content) for name, content in node.nondefault_attributes.items()}
            outputs = self.value_indices(node.outputs)
            self.nodes.append({"op": node.op, "name": node.label, "attributes": attributes, "outputs": outputs})
            self.nodes[-1] |= operand_fields(node, self._report.operand_names.get((node.dialect, node.op), []))
            if node in self._report.illegal:
                self.nodes[-1]["illegal"] = self._report.illegal[node]
        return {"node": self._indices[node], "inputs": self.value_indices(inputs)}

    def value_indices(self, values: Iterable[Value | None]) -> list[int | None]:
        return [None if value is None else self._value(value) for value in values]

    def _value(self, value: Value) -> int:
        if value not in self._indices:
            self._indices[value] = len(self.values)
            self.values.append(
                {
                    "name": value.name or "",
                    "type": value.dtype,
                    "shape": _sizes(value.shape),
                    "constant": value.tensor is not None,
                    "literal": literal(value.tensor),
                    **({"bytes": value.tensor.nbytes} if value.tensor else {}),
                }
            )
        return self._indices[value]
