"""`rewrite why`: the misses of one rule, as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rewrite.errors import InputError, WrongRule
from rewrite.frontends.registry import PASSES
from rewrite.graph.model import Model
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.report.misses import Misses, Watcher, start_watching
from rewrite.report.missing_names import missing_names
from rewrite.rewriting.rewriter import Hooks
from rewrite.rulebook import RuleSource
from rewrite.support.text import counted, one_line
from rewrite.verify.lazy import check_lazily

_STOPS = "`apply` would stop:"
_PLACES, _REASONS, _NODES = 6, 4, 2  # how much a brief answer shows


class MissExplainer:
    """Implements `rewrite why`: it makes the same run as `apply`, and watches one rule."""

    def __init__(self, name: str, model: Model, rules: Sequence[RuleSource], options: Options) -> None:
        self.name = name
        if options.targets or options.without:
            options = replace(options, to="onnx")
        hooks = Hooks()
        self.pipeline = pipeline = Pipeline(model, rules, options, hooks)
        self.rows = self._rows_in(pipeline.own_phases)
        if not self.rows and name not in PASSES and pipeline.rulebook.own is not pipeline.rulebook.onnx:
            self.pipeline = pipeline = Pipeline(model, rules, replace(options, to="onnx"), hooks)
            lowering = [*pipeline.rulebook.preparation(), *pipeline.rulebook.lowering]
            self.rows = self._rows_in(lowering) or self._rows_in(pipeline.onnx_phases)
        if not self.rows and pipeline.fitting.legalizer:
            self.rows = self._rows_in(
                [
                    *pipeline.fitting.phases,
                    *pipeline.fitting.fusion_phases,
                    Phase(rules=pipeline.fitting.legalizer.rules),
                ]
            )
        if not self.rows and pipeline.precision.quantizer:
            self.rows = self._rows_in(pipeline.precision.quantizer.phases)
        pipeline.require_rules([name])
        hooks.check = check_lazily(pipeline.rulebook)
        self._watchers = [Watcher(self.rows)] if self.rows else []
        self._remarks: list[str] = []

    def answer(self, in_full: bool = False) -> str:
        if self.name in self.pipeline.options.skip:
            return f"{self.name} is left out by --skip."
        if not self.rows and self.name not in self.pipeline.pass_names:
            return f"{self.name} is for a dialect that this {self.pipeline.rulebook.own.name} model never reaches."
        self._run()
        firings = [firing for firing in self.pipeline.log.firings if firing.name == self.name]
        paragraphs = [f"{self.name} fired {counted(len(firings), 'time')}." if firings else f"{self.name} never fired."]
        if self.rows:
            paragraphs += _grouped(self._watchers[0].misses(self.pipeline), in_full)
        else:
            declines = [decline for decline in self.pipeline.log.declines.values() if decline.name == self.name]
            if declines:
                paragraphs.append("\n".join(_by_reason([(d.place, d.reason) for d in declines], in_full)))
        operators = sorted({op for rule in self.rows for op in rule.root_operators})
        if operators and not self._watchers[0].has_met_its_root:
            paragraphs.append(f"The model has no {' or '.join(operators)}, which is where the rule starts.")
        if self.rows and not firings:
            paragraphs += missing_names(self.rows[0], self.pipeline.model, self.pipeline.log)
        return "\n\n".join([*paragraphs, *self._remarks, *self.pipeline.model.notes])

    def _rows_in(self, phases: list[Phase]) -> list[Rule]:
        return list(dict.fromkeys(rule for phase in phases for rule in phase.rules if rule.name == self.name))

    def _run(self) -> None:
        start_watching(self.pipeline, self._watchers, self._note_wrong_rule)
        try:
            self.pipeline.rewrite()
        except InputError as error:  # a failed lowering may be what the user is asking about
            if not self.pipeline.lowers:
                raise
            self._remarks.append(f"The run stops: {error}")

    def _note_wrong_rule(self, error: WrongRule) -> None:
        if not any(remark.startswith(_STOPS) for remark in self._remarks):
            self._remarks.append(f"{_STOPS} {error}")


def _grouped(misses: Misses, in_full: bool) -> Iterator[str]:
    """One paragraph for each place in the rule at which matches failed, the nearest misses first."""
    places = defaultdict(list)
    for node, miss in misses:
        places[miss.at.place, miss.at.quote()].append((node.label, miss.reason))
    groups = list(places.items())
    for (place, quote), failures in groups[: None if in_full else _PLACES]:
        yield "\n".join([f"{place}: {counted(len(failures), 'node')}", quote, *_by_reason(failures, in_full)])
    if not in_full and (rest := sum(len(failures) for _, failures in groups[_PLACES:])):
        yield f"{counted(rest, 'node')} came less near; --all lists them."


def _by_reason(failures: list[tuple[str, str]], in_full: bool) -> Iterator[str]:
    labels = defaultdict(list)
    for label, reason in failures:
        labels[reason].append(label)
    for reason, names in list(labels.items())[: None if in_full else _REASONS]:
        shown = names[: None if in_full else _NODES]
        more = f" and {len(names) - len(shown):,} more" if names != shown else ""
        yield one_line(f"  {reason}")
        yield one_line(f"      at {', '.join(shown)}{more}")
    if not in_full and len(labels) > _REASONS:
        yield f"  and {counted(len(labels) - _REASONS, 'other reason')}; --all lists them"
