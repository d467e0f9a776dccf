"""The legalizer: it replaces each illegal node by legal ones, and then cleans up."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from math import inf

from rewrite.conversion.empty_tensors import EMPTY_TENSOR_RULES, LoadRules, allow_empty_tensors
from rewrite.conversion.legalization import explain
from rewrite.conversion.legalization.boundary import retype_boundary
from rewrite.conversion.legalization.bridges import Bridges
from rewrite.conversion.legalization.folding import Folding
from rewrite.conversion.legalization.function_bodies import FunctionBodies
from rewrite.conversion.legalization.harm import require_no_harm
from rewrite.conversion.legalization.hazards import hazards, largest_safe_input
from rewrite.conversion.legalization.nearest_types import Retyping
from rewrite.conversion.legalization.remedies import Remedy, Rules, Setback, Step
from rewrite.conversion.legalization.search import Search
from rewrite.conversion.legalization.shape_reading import ShapeReading
from rewrite.conversion.legalization.target import Target
from rewrite.conversion.widening import WideningDialect
from rewrite.engine import Engine
from rewrite.errors import CheckFailed, Declined
from rewrite.frontends.onnx.body_outputs import implied_copies
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.nodes import Node
from rewrite.graph.tensor import is_integer
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit, plan_replacement
from rewrite.support import limits

OPERATOR_RULES, RANK_RULES, TYPE_RULES = "onnx/legalize.rules", "onnx/legalize/ranks.rules", "onnx/legalize/types.rules"


class Legalizer:
    """Fits the model that an engine works on to a target. `own_rules` are tried before the library's."""

    pass_names = (Retyping.name, ShapeReading.name, FunctionBodies.name)  # its remedies that are not rules

    def __init__(
        self,
        engine: Engine,
        dialect: WideningDialect,
        target: Target,
        own_rules: Sequence[Rule],
        load: LoadRules,
        skip: Collection[str],
    ) -> None:
        self._skip = skip
        self.engine, self.editor, self.model = engine, engine.editor, engine.model
        self.dialect, self.target, self.own_rules, self._load = dialect, target, own_rules, load
        self._bridges = Bridges(target.limits, dialect)
        self._hazards: dict[Node, str] = {}  # only the user's rules may replace these nodes
        self._known_names = {value.name for value in self.model.values()}  # those that --outputs would find

    @cached_property
    def library(self) -> list[Rule]:
        return self._rules_of(OPERATOR_RULES) + self._rules_of(RANK_RULES)

    @cached_property
    def type_rules(self) -> list[Rule]:
        return self._rules_of(TYPE_RULES) if self.target.limits.types else []

    @property
    def rules(self) -> list[Rule]:
        return [*self.own_rules, *self.library, *self.type_rules, *self._rules_of(EMPTY_TENSOR_RULES)]

    def run(self) -> None:
        """Make as many nodes legal as can be. The target may have changed since the last call."""
        if self._lacks_sizes():
            return
        assert isinstance(self.model.format, OnnxFormat)
        if self.model.format.functions:
            self.engine.run(Phase(["inline"]), self.dialect, self.dialect)
        given = set(self.model.graph.walk())
        self._legalize_and_clean_up()
        with self.keeping_legal():
            allow_empty_tensors(self.engine, self.dialect, self._load, given)

    def _legalize_and_clean_up(self) -> None:
        firings = self.engine.log.firings
        count = len(firings)
        if self.target.limits.types:
            self._find_hazards()
            retype_boundary(self.engine.rewriter, self.target.limits, self._bridges)
        for _ in range(limits.ROUNDS):  # cleaning up may open a way for a node that had none
            if any(map(self.target.objection, self.editor.infer_types())):
                self._replace_illegal_nodes()
            if len(firings) == count and not any(node in self._bridges for node in self.model.graph.walk()):
                return
            self._clean_up()
            if len(firings) == count:
                return
            count = len(firings)

    def keeping_legal(self, further: Target | None = None) -> AbstractContextManager[None]:
        """For a while, decline the edits that make a node illegal, for the target or for a further one."""
        target = self.target & (further or Target())
        return self.engine.rewriter.vetting(lambda edit: require_no_harm(edit, target, self.dialect, self._bridges))

    def illegal_nodes(self) -> dict[Node, str]:
        """Each illegal node with the objection to it, in running order."""
        illegal = {node: reason for node in self.editor.infer_types() if (reason := self.target.objection(node))}
        for owner, copy in implied_copies(self.model.graph):
            self.dialect.refresh(copy)
            if reason := self.target.objection(copy):
                illegal.setdefault(owner, f"its body needs {copy.op} to copy a result, and {reason}")
        return illegal

    def require_legal(self) -> None:
        """Raise CheckFailed if a node is illegal, and say why no way out was found."""
        sizes = explain.shape_options(self.model)
        if self._lacks_sizes():
            raise CheckFailed(f"the target needs fixed sizes; put numbers into {sizes}")
        if not (illegal := self.illegal_nodes()):
            return
        search = self._search()
        for node in self.editor.infer_types():
            search.folding.observe(node)

        def setbacks_at(node: Node) -> list[Setback]:
            return [Setback(Retyping.name, self._hazards[node])] if node in self._hazards else search.setbacks(node)

        # A bridge is left only because of what it leads to, so it is a cause only if that is the model's boundary.
        causes = {node: why for node, why in illegal.items() if node not in self._bridges}
        lines, needs_sizes = explain.by_cause(causes, setbacks_at)
        lines += explain.boundary_faults(self.model, self.target.limits)
        lines = lines or explain.by_cause(illegal, lambda node: [])[0]
        lines += explain.cut_advice(self.model, illegal, self._known_names)
        if needs_sizes and sizes:
            lines.append(f"Fixed sizes may open a way; put numbers into {sizes}")
        raise CheckFailed("\n".join(["these nodes cannot be made legal:", *lines]))

    def _find_hazards(self) -> None:
        nodes = list(self.editor.infer_types())
        self._hazards |= hazards(nodes, self.target.limits)
        has_integers = any(is_integer(value.dtype) for value in self.model.graph.inputs)
        if has_integers and (bound := largest_safe_input(nodes, self.target.limits)):
            self.model.note(f"In the target's types, an integer input beyond {bound:,} may make a result overflow.")

    def _lacks_sizes(self) -> bool:
        return any(value.readers and self.target.limits.is_dynamic(value) for value in self.model.graph.inputs)

    def _rules_of(self, name: str) -> list[Rule]:
        return [rule for phase in self._load(name) for rule in phase.rules]

    def _search(self) -> Search:
        dialect, spill, value_limits = self.dialect, self.model.spill, self.target.limits
        folding = Folding(dialect, spill)
        retyping = Retyping(value_limits, dialect, self._bridges, Rules(self.type_rules, dialect, spill))

        def unless_skipped(*passes: Retyping | ShapeReading | FunctionBodies) -> list[Remedy]:
            return [each for each in passes if each.name not in self._skip]

        tiers: list[list[Remedy]] = [
            [Rules(self.own_rules, dialect, spill)],
            [
                folding,
                *unless_skipped(retyping, ShapeReading(value_limits, dialect)),
                Rules(self.library, dialect, spill),
            ],
            unless_skipped(FunctionBodies(self.model, dialect)),
        ]
        return Search(self.engine.rewriter, dialect, self.target, tiers, folding, self._bridges)

    def _replace_illegal_nodes(self) -> None:
        """Sweep the graph, first for the user's rules alone, as the library would take apart what they match."""
        search, remaining = self._search(), self.editor.budget.remaining
        for only_own in (True, False) if self.own_rules else (False,):
            for node in self.editor.infer_types():
                self._legalize(node, search, 2 * limits.LEGALIZATION_DEPTH, inf, only_own)
        self.editor.budget.remaining = remaining  # the constants that legality needs do not count as growth

    def _legalize(self, node: Node, search: Search, depth: int, promised: float, only_own: bool = False) -> None:
        """Replace the node if it is illegal, and then the illegal nodes that replace it."""
        if node.graph is None:
            return
        if node.stale:
            self.editor.refresh(node)
        search.folding.observe(node)
        if depth == 0 or not (objection := self.target.objection(node)):
            return
        if self.engine.hooks.on_illegal:
            self.engine.hooks.on_illegal(node, objection)
        if self.editor.is_dead(node):
            self.engine.rewriter.commit("prune", Edit(node, deleted=[node]))
        elif step := self._bridges.cancellation(node):
            self._commit(node, step)
        elif plan := search.plan(node, promised, only_own or node in self._bridges or node in self._hazards):
            self._commit(node, plan.step)
            for new, cost in plan.costs.items():
                self._legalize(new, search, depth - 1, cost)

    def _commit(self, node: Node, step: Step) -> None:
        rewriter = self.engine.rewriter
        edit = plan_replacement(self.model, self.dialect, node, step.replacements, step.matched)
        assert edit
        rewriter.log.enlist(step.name, step.rule)
        if step.rule:
            try:
                rewriter.fire(step.rule, edit, step.names)
            except Declined as cause:
                rewriter.decline(step.name, step.rule, node, cause)
            for built in edit.built:  # the search sees to it that rules end, so one may match its own result
                built.built_by = None
        else:
            rewriter.commit(step.name, edit)

    def _run(self, name: str) -> None:
        for phase in self._load(name):
            self.engine.run(phase, self.dialect, self.dialect)

    def _clean_up(self) -> None:
        for node in self.model.graph.walk():  # one node may have become thousands, which is no sign of a loop
            node.origin = node.serial
        with self.keeping_legal():
            self._run("onnx/after_legalizing.rules")
