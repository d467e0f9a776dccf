"""What the report says of each rule: its text, the definitions that it uses, its counts and its nearest misses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rewrite.frontends.registry import PASSES
from rewrite.graph.nodes import Node
from rewrite.language.evaluate.scope import Context, Miss
from rewrite.language.load import LIBRARY
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.report.misses import MATCHED, NOT_TRIED
from rewrite.report.record import RunRecord

Record = dict[str, Any]

# The steps that are neither rules nor passes that a rule file can use.
_STEPS = {
    "kernels": "Computes a node in a wider type where ONNX Runtime has no kernel for its own.",
    "retype": "Computes a node in the nearest element type that the target has.",
    "cancel_casts": "Removes two Casts that meet between nodes whose types were changed for the target.",
    "expand_function": "Replaces an operator that the target lacks by the body that ONNX defines for it.",
    "read_sizes_upstream": "Reads sizes off an earlier value, where the target cannot read them off this one.",
    "separate_neighbours": "Puts an Identity between nodes that the runtime gets wrong as neighbours.",
    "resize": "Rewrites a constant that stood for one of the inputs' old sizes.",
    "rescale": "Scales a product by a power of two, so that it stays within the range of half precision.",
    **dict.fromkeys(
        ["float16", "bfloat16"], "Computes a node in half precision, with Casts where its neighbours do not."
    ),
}


def place_of(rule: Rule | None) -> Record:
    return {"file": None, "line": None} if rule is None else _place(rule.text)


class RuleEntries:
    def __init__(self, report: RunRecord, index_of: Callable[[Node], int | None]) -> None:
        self._report, self._index_of = report, index_of
        self.definitions: list[Record] = []
        self._indices: dict[s.Definition, int] = {}

    def all(self) -> list[Record]:
        log, by_name = self._report.log, defaultdict(list)
        for firing in log.firings:
            by_name[firing.name].append(firing)
        declined = Counter(decline.name for decline in log.declines.values())
        rules = {decline.name: decline.rule for decline in log.declines.values() if decline.name not in log.rules}
        rules = log.rules | rules | {name: firings[0].rule for name, firings in by_name.items()}
        return [
            {
                "name": name,
                **place_of(rule),
                "built_in": rule is None or rule.builtin,
                "comment": rule.text.comment if rule else "",
                "description": rule.text.comment if rule else describe_step(name),
                "assumptions": [condition.text for condition in rule.text.assumptions] if rule else [],
                "source": _source(rule.text) if rule else None,
                "definitions": self._used_by(rule.text, rule.context) if rule else {},
                "fired": len(by_name[name]),
                "checked": sum(firing.verdict.checked for firing in by_name[name]),
                "declined": declined[name],
                "never_matched": not (by_name[name] or declined[name]) and self._never_matched(name, rule),
                "misses": self._misses(misses) if (misses := self._report.misses.get(name)) is not None else None,
                "nodes_removed": sum(len(firing.removed) for firing in by_name[name]),
                "nodes_added": sum(len(firing.added) for firing in by_name[name]),
                "seconds": round(log.seconds.get(name, 0.0), 6),
            }
            for name, rule in rules.items()
        ]

    def _never_matched(self, name: str, rule: Rule | None) -> bool:
        """Known only of a user's rule that was watched through a whole run, and tried wherever it could start."""
        misses = self._report.misses.get(name)
        if misses is None or rule is None or rule.builtin or self._report.error is not None:
            return False
        return all(NOT_TRIED < miss.progress < MATCHED for _, miss in misses)

    def _used_by(self, text: s.Syntax, context: Context) -> dict[str, int]:
        """The index of each pattern, piece and function that the text names."""
        used = {}
        for name in sorted(text.names_in()):
            if (found := context.pattern(name) or context.piece(name)) and found.definition is not text:
                definition = found.definition
                if definition not in self._indices:
                    self._indices[definition] = len(self.definitions)
                    source = definition.source.text[definition.start : definition.end]
                    entry = {"name": name, **_place(definition), "description": definition.comment, "source": source}
                    self.definitions.append(entry)
                    entry["definitions"] = self._used_by(definition, found.context)
                used[name] = self._indices[definition]
        return used

    def _misses(self, misses: Sequence[tuple[Node | str, Miss]]) -> list[Record]:
        """One entry for each place in the rule, with the nodes that missed there by reason."""
        groups: defaultdict[s.Syntax, defaultdict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
        for node, miss in misses:
            name, index = (node, None) if isinstance(node, str) else (node.label, self._index_of(node))
            groups[miss.at][miss.reason].append({"place": name, "node": index})
        matched = {miss.reason for _, miss in misses if miss.progress >= MATCHED}
        return [
            {
                **_place(at),
                "quote": _quoted(at),
                "reasons": [
                    {"reason": why, "matched": why in matched, "places": nodes} for why, nodes in reasons.items()
                ],
            }
            for at, reasons in groups.items()
        ]


def describe_step(name: str) -> str:
    """The first paragraph of a pass's docstring, or what another step in Python does."""
    return " ".join((PASSES[name].__doc__ or "").split("\n\n")[0].split()) if name in PASSES else _STEPS.get(name, "")


def _place(text: s.Syntax) -> Record:
    return {"file": _file(text.source.path), "line": text.line}


def _quoted(piece: s.Syntax) -> list[str]:
    """A piece of a rule, between the text before it and after it on its lines."""
    text = piece.source.text
    before, after = text[max(piece.start - 200, 0) : piece.start], text[piece.end : piece.end + 200]
    return [before.rpartition("\n")[2].lstrip(), text[piece.start : piece.end], after.partition("\n")[0]]


def _file(path: str) -> str:
    resolved = Path(path).resolve()
    return resolved.relative_to(LIBRARY).as_posix() if resolved.is_relative_to(LIBRARY) else path


def _source(text: s.RuleText) -> str:
    """The rule's source text, without its examples."""
    return text.source.text[text.start : text.examples[0].start if text.examples else text.end].rstrip()
