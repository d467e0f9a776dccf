"""Runs the `fires` and `skips` examples that stand beside rules."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from rewrite.authoring.example_graph import ExampleChecker, ExampleGraph
from rewrite.authoring.standalone import Section, StandaloneRules
from rewrite.authoring.variations import Variation, variations
from rewrite.backends.isolated import IsolatedRuntime
from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.dialects.onnx.schemas import NEWEST
from rewrite.engine import Engine
from rewrite.errors import Declined, RewriteError
from rewrite.graph.order import detached_nodes
from rewrite.language.evaluate.scope import Miss
from rewrite.language.evaluate.values import describe
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.options import Options
from rewrite.report.misses import Match, diagnose
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface_rules import change_interface
from rewrite.rewriting.log import Log, Verdict
from rewrite.rewriting.rewriter import Hooks
from rewrite.rulebook import LOWERED_OPSET
from rewrite.verify.hunt.assumptions import Assumption, assumptions_of
from rewrite.verify.hunt.comparison import StatedAccuracy
from rewrite.verify.hunt.experiment import Claim
from rewrite.verify.hunt.search import Effort, Hunter, Unmet, Unrunnable
from rewrite.verify.hunt.sides import FragmentPair, NotChecked

VARIATIONS = 40  # of each example, unless the user asks for another number
_OLDEST_LOWERED = 13
_backend = cache(IsolatedRuntime)


class Grade(IntEnum):
    """Ranks how a try at an example went. Of several tries, the greatest counts."""

    INVALID = 0  # it describes no graph
    UNFIRED = 1
    UNRUNNABLE = 2
    UNCOMPARED = 3
    PASSED = 4
    WRONG = 5


class Result(NamedTuple):
    grade: Grade
    detail: str = ""


class Outcome(NamedTuple):
    rule: Rule
    example: s.Example
    grade: Grade
    detail: str

    @property
    def failed(self) -> bool:
        return self.grade not in (Grade.PASSED, Grade.UNCOMPARED)

    def __str__(self) -> str:
        return f"{self.example.place}: rule {self.rule.name}: {self.detail}\n{self.example.quote()}"


def run_examples(
    standalone: StandaloneRules, names: Collection[str] = (), most_variations: int = VARIATIONS
) -> Iterator[Outcome]:
    """Run each example of the named rules, or of all rules, and yield its outcome."""
    hunter = cache(lambda rulebook: Hunter(rulebook, _backend(), tries_empty=True))
    for section, rows in standalone.rules():
        if not names or rows[0].name in names:
            for example in rows[0].text.examples:
                yield _ExampleRun(example, rows, section, hunter(section.rulebook), most_variations).outcome()


class _ExampleRun:
    def __init__(
        self, example: s.Example, rows: list[Rule], section: Section, hunter: Hunter, most_variations: int
    ) -> None:
        self.example, self.rows, self.rulebook, self.hunter = example, rows, section.rulebook, hunter
        self.most_variations = most_variations
        source, target = section.stage
        self.opsets = range(OLDEST if source == "onnx" else _OLDEST_LOWERED, NEWEST + 1)
        if target != "onnx":
            self.opsets = range(LOWERED_OPSET, LOWERED_OPSET + 1)

    def outcome(self) -> Outcome:
        """Run the example. One that uses the names of a `for` is tried for each row in which it is a valid graph."""
        text = self.rows[0].text
        used = self.example.names_in()
        variables = [name.name for loop in text.loops for name in loop.names if name.name in used]
        by_values = {tuple(repr(row.context.constants[name]) for name in variables): row for row in self.rows}
        outcomes = []
        for row in by_values.values():
            grade, detail = self._across_opsets(row)
            values = "".join(f"for {name} = {describe(row.context.constants[name])}, " for name in variables)
            outcomes.append(Outcome(row, self.example, grade, values + detail))
        failures = [outcome for outcome in outcomes if outcome.failed and outcome.grade is not Grade.INVALID]
        return max(failures or outcomes, key=lambda outcome: outcome.grade)

    def _across_opsets(self, row: Rule) -> Result:
        try:
            ExampleChecker(row.context).expressions(self.example.outputs)
        except s.RuleError as error:
            return Result(Grade.INVALID, error.reason)
        newest, result = self._first_to_apply(row, reversed(self.opsets))
        if result.grade is not Grade.PASSED:
            return result
        oldest = self._first_to_apply(row, range(self.opsets.start, newest))[1]
        results = chain([oldest], () if row.text.interface_side else self._varied(row, newest))
        return next((other for other in results if other.grade is Grade.WRONG), result)

    def _varied(self, row: Rule, opset: int) -> Iterator[Result]:
        """Try graphs like the example. The rule may leave them alone, but where it fires it must be right."""
        self.rulebook.onnx.opset = opset
        leaves = ExampleGraph(Variation(self.example), row.context, opset).inputs.leaves
        for variation in islice(variations(self.example, leaves), self.most_variations):
            # Nothing tells whether another dialect's graph is still valid, unless only its precision changed.
            if row.context.source.name == "onnx" or variation.default_type in ("float16", "float64"):
                yield self._try(row, opset, variation)

    def _first_to_apply(self, row: Rule, opsets: Iterable[int]) -> tuple[int, Result]:
        best = Result(Grade.INVALID)
        for opset in opsets:
            result = self._try(row, opset, Variation(self.example))
            if result.grade >= Grade.PASSED:
                return opset, result
            # A failure to run outranks the newer opsets, where the runtime lacked a kernel and nothing was compared.
            if not best.detail or result.grade > best.grade or result.grade is Grade.UNRUNNABLE:
                best = result
            if result.grade is Grade.UNRUNNABLE:
                break
        return 0, best

    def _try(self, row: Rule, opset: int, variation: Variation) -> Result:
        self.rulebook.onnx.opset = opset
        try:
            example_graph = ExampleGraph(variation, row.context, opset)
        except Declined as reason:
            return Result(Grade.INVALID, f"the example is not a valid graph: {reason}")
        if variation.text and example_graph.has_lost_a_rank:
            return Result(Grade.INVALID)
        assumptions: list[Assumption] = []
        at_interface: list[Match | Miss | None] = []

        def note_assumptions(rule: Rule, edit: Edit, names: Mapping[str, Any]) -> Verdict:
            assumptions.extend(assumptions_of(rule, names))
            return Verdict(True)

        editor = Editor(example_graph.model, self.rulebook.dialects, Options().growth_budget(0))
        engine = Engine(editor, {}, Hooks(check=note_assumptions))
        where = f"at opset {opset}{variation.text and ' ' + variation.text}"
        try:
            if row.text.interface_side:
                example_graph.expose_outputs(editor)
                engine.hooks.on_visit = lambda node, phase: at_interface.append(diagnose(self.rows, node))
                change_interface(engine.rewriter, self.rows)
            else:
                engine.run(Phase([], self.rows), row.context.source, row.context.target)
        except RewriteError as error:
            return Result(Grade.WRONG, f"{where}, {error}")
        if not self.example.fires and not variation.text:
            return Result(Grade.WRONG, f"it fires {where}") if engine.log.firings else Result(Grade.PASSED)
        if not engine.log.firings:
            why = "" if variation.text else f"it does not fire: {self._why_not(engine, at_interface)}"
            return Result(Grade.UNFIRED, why)
        if "unchecked" in row.tags:
            return Result(Grade.PASSED)
        grade, detail = self._compare(_claim(row, example_graph, engine.log, assumptions), row, variation)
        return Result(grade, f"{where}, {detail}" if grade is Grade.WRONG else detail)

    def _compare(self, claim: Claim, row: Rule, variation: Variation) -> Result:
        is_open = any(isinstance(size, str) for shape in variation.shapes.values() for size in shape or ())
        effort = Effort.BRIEF if row.is_lowering or (variation.shapes and not is_open) else Effort.FULL
        try:
            fault = self.hunter.counterexample(claim, effort)
        except Unrunnable as reason:
            return Result(Grade.WRONG if row.is_lowering else Grade.UNRUNNABLE, str(reason))
        except Unmet as reason:
            return Result(Grade.UNRUNNABLE, str(reason))
        except NotChecked as reason:
            return Result(Grade.UNCOMPARED, str(reason))
        return Result(Grade.WRONG, fault) if fault else Result(Grade.PASSED)

    def _why_not(self, engine: Engine, at_interface: list[Match | Miss | None]) -> str:
        for decline in engine.log.declines.values():
            return decline.reason
        found = at_interface or [diagnose(self.rows, node) for node in reversed(engine.model.graph.nodes)]
        if any(isinstance(match, Match) for match in found):
            return "its result would change nothing"
        misses = [miss for miss in found if isinstance(miss, Miss)]
        return max(misses, key=lambda miss: miss.progress).reason if misses else "it has no node to start at"


def _claim(row: Rule, example_graph: ExampleGraph, log: Log, assumptions: list[Assumption]) -> Claim:
    """That the rewritten example gives what the original does."""
    new = example_graph.model.graph.outputs or example_graph.outputs
    # A lowering, or a change of the interface, has nothing to be compared with. Its result only has to run.
    old = new if row.is_lowering or row.text.interface_side else example_graph.original
    removed = [node for firing in log.firings for node in firing.removed]
    inside = {*detached_nodes(old), *example_graph.model.graph.nodes, *removed}
    pair = FragmentPair.cut(old, new, inside, [v for each in assumptions for v in each.values])
    return Claim(pair, StatedAccuracy.of(row), example_graph.inputs.intervals, assumptions)
