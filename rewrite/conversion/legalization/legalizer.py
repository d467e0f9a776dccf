"""The legalizer: it replaces each illegal node by legal ones, and then cleans up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import inf

from rewrite.conversion.legalization.folding import Folding
from rewrite.conversion.legalization.remedies import Remedy, Rules, Step
from rewrite.conversion.legalization.search import Search
from rewrite.conversion.legalization.target import Target
from rewrite.dialects.base import Dialect
from rewrite.engine import Engine
from rewrite.errors import CheckFailed, Declined
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit, plan_replacement
from rewrite.support import limits

LoadRules = Callable[[str], list[Phase]]  # from a file of the library


class Legalizer:
    """Fits the model that an engine works on to a target. `own_rules` are tried before the library's."""

    def __init__(
        self, engine: Engine, dialect: Dialect, target: Target, own_rules: Sequence[Rule], load: LoadRules
    ) -> None:
        self.engine, self.editor, self.model = engine, engine.editor, engine.model
        self.dialect, self.target, self._own_rules, self._load = dialect, target, own_rules, load

    @cached_property
    def library(self) -> list[Rule]:
        return [rule for phase in self._load("onnx/legalize.rules") for rule in phase.rules]

    def run(self) -> None:
        """Make as many nodes legal as can be. The target may have changed since the last call."""
        firings = self.engine.log.firings
        for _ in range(limits.ROUNDS):  # cleaning up may open a way for a node that had none
            if not self.illegal_nodes():
                return
            count = len(firings)
            self._sweep()
            if len(firings) == count:
                return
            self._clean_up()

    def illegal_nodes(self) -> dict[Node, str]:
        """Each illegal node with the objection to it, in running order."""
        return {node: reason for node in self.editor.infer_types() if (reason := self.target.objection(node))}

    def require_legal(self) -> None:
        if illegal := self.illegal_nodes():
            lines = [f"  {node}: {reason}" for node, reason in illegal.items()]
            search, _folding = self._new_search()
            lines += [f"    {each.name}: {each.reason}" for each in search.setbacks(next(iter(illegal)))]
            raise CheckFailed("\n".join(["these nodes cannot be made legal:", *lines]))

    def _new_search(self) -> tuple[Search, Folding]:
        dialect, spill = self.dialect, self.model.spill
        folding = Folding(dialect, spill)
        tiers: list[list[Remedy]] = [
            [Rules(self._own_rules, dialect, spill)],
            [folding, Rules(self.library, dialect, spill)],
        ]
        return Search(self.model, dialect, self.target, tiers, folding), folding

    def _sweep(self) -> None:
        search, folding = self._new_search()

        def legalize(node: Node, depth: int, promised: float) -> None:
            if node.graph is None:
                return
            if node.stale:
                self.editor.refresh(node)
            folding.observe(node)
            if self.editor.is_dead(node) and self.target.objection(node):
                self.engine.rewriter.commit("prune", Edit(node, deleted=[node]))
            elif depth and self.target.objection(node) and (plan := search.plan(node, promised)):
                self._commit(node, plan.step)
                for new, cost in plan.costs.items():
                    legalize(new, depth - 1, cost)

        with self._outside_the_budget():
            for node in self.editor.infer_types():
                legalize(node, 2 * limits.LEGALIZATION_DEPTH, inf)

    def _commit(self, node: Node, step: Step) -> None:
        edit = plan_replacement(self.model, self.dialect, node, step.replacements, step.matched)
        assert edit
        rewriter = self.engine.rewriter
        rewriter.log.rules[step.name] = step.rule
        if step.rule:
            rewriter.fire(step.rule, edit)
        else:
            rewriter.commit(step.name, edit)

    @contextmanager
    def _outside_the_budget(self) -> Iterator[None]:
        """The constants that legality needs do not count as growth."""
        remaining = self.editor.budget.remaining
        yield
        self.editor.budget.remaining = remaining

    def _clean_up(self) -> None:
        with self.engine.rewriter.vetting(self._require_no_harm):
            for phase in self._load("onnx/after_legalizing.rules"):
                self.engine.run(phase, self.dialect, self.dialect)

    def _require_no_harm(self, edit: Edit) -> None:
        """Raise Declined if the edit would build an illegal node, or make one of a node that reads its results."""
        for node in edit.built:
            if reason := self.target.objection(node):
                raise Declined(f"its {node.op} would be illegal: {reason}")
        for reader in {
            reader for old in edit.replaced for reader in old.readers if reader.outputs and not reader.bodies
        }:
            clone = Cloner(edit.replaced).node(reader)
            self.dialect.refresh(clone)
            if (reason := self.target.objection(clone)) and not self._is_illegal(reader):
                raise Declined(f"{reader} would be illegal: {reason}")

    def _is_illegal(self, node: Node) -> bool:
        if node.stale:
            self.dialect.fill_canonical_form(node)
        return self.target.objection(node) is not None
