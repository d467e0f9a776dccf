"""The report as the text that `rewrite apply` prints."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rewrite.language.rule import Rule
from rewrite.report.record import RunRecord
from rewrite.rewriting.log import Decline, Verdict
from rewrite.support.text import counted, one_line, shortened, size_in_words, some_of

_REASONS = 3  # for each rule; the other reports hold them all
_AMPLIFIED = "This model amplifies rounding: errors in its own last digits cause differences of that order."


def summarize(report: RunRecord) -> str:
    paragraphs = [
        _fired(report),
        operator_table(report),
        _declined(report),
        _never_fired(report),
        _kept_float32(report.precision),
        report.notes,
        _verification(report.verification),
    ]
    return "\n\n".join("\n".join(map(one_line, lines)) for lines in paragraphs if lines)


def _fired(report: RunRecord) -> list[str]:
    if not report.fired:
        return ["No rule fired."]
    verdicts: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
    for firing in report.log.firings:
        if firing.rule and not firing.rule.builtin:
            verdicts[firing.name][firing.verdict] += 1
    rows = [(name, f"{count:,}") for name, count in report.fired.most_common()]
    heading, *lines = _table([("rule", "fired"), *rows])
    rules = report.log.rules
    return [heading, *(line + _checks(verdicts[name], rules.get(name)) for line, (name, _) in zip(lines, rows))]


def _checks(verdicts: Counter[Verdict], rule: Rule | None) -> str:
    words = []
    for verdict, count in verdicts.most_common(_REASONS):
        outcome = "checked" if verdict.checked else f"not checked: {verdict.reason}"
        words.append(f"{count:,} {outcome}" if len(verdicts) > 1 else outcome)
    if len(verdicts) > _REASONS:
        words.append("...")
    assumed = " and ".join(condition.text for condition in rule.text.assumptions) if rule else ""
    return f"  {'; '.join(words)}{assumed and ', assuming ' + assumed}" if words else ""


def operator_table(report: RunRecord, first: str = "before", second: str = "after") -> list[str]:
    before, after = report.before.operators, report.after.operators
    changed = sorted((op for op in before | after if before[op] != after[op]), key=lambda op: after[op] - before[op])
    unchanged = sorted((op for op in before if before[op] == after[op]), key=lambda op: -after[op])
    counts = [*((op, before[op], after[op]) for op in changed + unchanged), ("total", before.total(), after.total())]
    return _table(
        [
            ("operator", first, second, ""),
            *((op, f"{old:,}", f"{new:,}", f"{new - old:+,}" if old != new else "") for op, old, new in counts),
            ("constants", size_in_words(report.before.constant_bytes), size_in_words(report.after.constant_bytes), ""),
        ]
    )


def _declined(report: RunRecord) -> list[str]:
    by_rule: defaultdict[str, defaultdict[str, list[Decline]]] = defaultdict(lambda: defaultdict(list))
    for decline in report.log.declines.values():
        if decline.rule and not decline.rule.builtin:
            by_rule[decline.name][decline.reason].append(decline)
    lines = []
    for name, by_reason in by_rule.items():
        groups = sorted(by_reason.values(), key=len, reverse=True)
        for first, *others in groups[:_REASONS]:
            more = f" and {len(others):,} more" if others else ""
            lines.append(f"{name} was declined at {first.place}{more}: {first.reason}.")
        if rest := sum(map(len, groups[_REASONS:])):
            lines.append(f"{name} was declined at {counted(rest, 'other node')}; --report lists them.")
    return lines


def _never_fired(report: RunRecord) -> list[str]:
    if not (names := report.never_fired):
        return []
    from shlex import join

    rules = [word for source in report.sources for word in ("-r", source)]
    return [
        f"Never fired: {', '.join(names)}",
        f"To see why: {join(['rewrite', 'why', names[0], 'MODEL', *rules])}",
    ]


def _kept_float32(precision: dict[str, Any] | None) -> list[str]:
    lines = []
    for group in precision["float32"] if precision else ():
        nodes = group["nodes"]
        operators = [f"{count:,} {op}" for op, count in Counter(node["op"] for node in nodes).most_common()]
        lines += [f"  as {group['reason']}:", f"    {some_of(operators, 6)}; the first is {nodes[0]['name']}"]
    return ["These nodes stay in float32", *lines] if lines else []


def _verification(verification: dict[str, Any] | None) -> list[str]:
    if verification is None:
        return []
    lines = []
    if outputs := verification["outputs"]:
        lines += [
            f"Verified {counted(len(outputs), 'value')} in ONNX Runtime;"
            f" the largest difference is {verification['largest_difference']:.2g}.",
            *(f"  on {shortened(inputs)}" for inputs in verification["inputs"]),
            *_table([("  value", "largest difference", "signal to noise"), *map(_accuracy, outputs)]),
        ]
    elif not verification["firings_compared_alone"]:
        lines.append("Not verified: nothing could be compared.")
    if verification["amplifies_rounding"]:
        lines.append(_AMPLIFIED)
    if alone := verification["firings_compared_alone"]:
        lines.append(f"{counted(alone, 'firing')} reached no compared output, so each one's own values were compared.")
    lines += [f"{name} changes its own values; other inputs may show it." for name in verification["absorbed_rules"]]
    return [*lines, *(f"Not compared: {reason}." for reason in verification["not_compared"])]


def _accuracy(output: dict[str, Any]) -> tuple[str, str, str]:
    ratio = "identical" if output["snr"] is None else f"{output['snr']:.0f} dB"
    return f"  {output['name']}", f"{output['largest_difference']:.2g}", ratio


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Format rows as a table, with the first column aligned left and the others right."""
    first, *others = (min(max(map(len, column)), 60) for column in zip(*rows))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip() for name, *cells in rows]
