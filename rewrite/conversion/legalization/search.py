"""The search for the cheapest way from an illegal node to legal ones. It never changes the graph."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from rewrite.conversion.legalization import cost
from rewrite.conversion.legalization.bridges import Bridges
from rewrite.conversion.legalization.folding import Folding
from rewrite.conversion.legalization.remedies import Remedy, Setback, Step
from rewrite.conversion.legalization.target import Target
from rewrite.dialects.base import Dialect, refine_type
from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import topological_sort
from rewrite.graph.signature import signature
from rewrite.rewriting.edit import check_type, plan_replacement
from rewrite.rewriting.rewriter import Rewriter
from rewrite.support import limits

Tiers = Sequence[Sequence[Remedy]]


class Plan(NamedTuple):
    """A step whose new nodes are all legal, or can be made so."""

    step: Step
    growth: float  # the cost of the constants that it adds
    costs: Mapping[Node, float]  # of each new node once it is legal, in running order

    @property
    def cost(self) -> float:
        return cost.STEP + self.growth + sum(self.costs.values())


class _Allowance(NamedTuple):
    """How far a search may go from a node: in steps, and in cost, beyond which a plan in hand is better."""

    depth: int = limits.LEGALIZATION_DEPTH
    cost: float = inf

    def covers(self, other: "_Allowance") -> bool:
        return self.depth >= other.depth and self.cost >= other.cost


class Search:
    """Searches depth first, by branch and bound. What it learns of a detached node serves for all that are alike.

    `tiers` are the remedies in order of preference: one is tried only if all those before it fail.
    """

    def __init__(
        self, rewriter: Rewriter, dialect: Dialect, target: Target, tiers: Tiers, folding: Folding, bridges: Bridges
    ) -> None:
        self._rewriter, self._dialect, self._target, self._tiers = rewriter, dialect, target, tiers
        self.folding, self._bridges = folding, bridges
        self._costs: dict[Hashable, float] = {}
        # A node that is being searched counts as a dead end, which cuts circles short.
        self._dead_ends: dict[Hashable, _Allowance] = {}
        self._visits_left = 0
        self._given_up: set[Hashable] = set()  # the signatures of the graph's nodes at which the visits ran out

    def plan(self, node: Node, promised: float, only_first_tier: bool) -> Plan | None:
        """The best plan for an illegal node of the graph. `only_first_tier` limits its first step.

        A node that an earlier step built keeps to the cost that was `promised` for it, so steps cannot go in a circle.
        """
        if self._given_up and signature(node) in self._given_up:
            return None
        self._visits_left = limits.LEGALIZATION_VISITS
        tiers = self._tiers[:1] if only_first_tier else self._tiers
        plan = self._best(tiers, node, _needed_outputs(node), _Allowance(), promised)
        if plan is None and self._visits_left == 0:
            self._given_up.add(signature(node))
        return plan

    def setbacks(self, node: Node) -> list[Setback]:
        """Why each remedy that is meant for a node of the graph fails there."""
        self._visits_left = limits.LEGALIZATION_VISITS
        drafts = self._drafts([remedy for tier in self._tiers for remedy in tier], node, _needed_outputs(node), True)
        outcomes = [self._priced(d, node, _Allowance()) if isinstance(d, Plan) else d for d in drafts]
        return [outcome for outcome in outcomes if isinstance(outcome, Setback)]

    def _best(
        self, tiers: Tiers, node: Node, needed: Collection[Value], allowance: _Allowance, promised: float = inf
    ) -> Plan | None:
        best: Plan | None = None
        for tier in tiers:
            drafts = [draft for draft in self._drafts(tier, node, needed) if isinstance(draft, Plan)]
            for draft in sorted(drafts, key=lambda draft: draft.cost):
                if draft.cost >= allowance.cost:  # making its nodes legal will hardly make it cheaper
                    break
                plan = self._priced(draft, node, allowance)
                if isinstance(plan, Plan) and plan.cost < allowance.cost:
                    best, allowance = plan, allowance._replace(cost=plan.cost)
            # A tier that was merely too dear has not failed, so the next one does not get its turn.
            if best.cost <= promised if best else drafts and allowance.cost < inf:
                break
        return best

    def _drafts(
        self, remedies: Sequence[Remedy], node: Node, needed: Collection[Value], explaining: bool = False
    ) -> Iterator[Plan | Setback]:
        """A plan for each step that the remedies offer, priced as if its new nodes were legal."""
        for offer in (offer for remedy in remedies for offer in remedy.steps(node, explaining)):
            if isinstance(offer, Setback):
                yield self._logged(offer, node)
                continue
            try:
                yield self._draft(offer, node, needed)
            except Declined as cause:
                yield self._logged(Setback(offer.name, str(cause), matched=offer.rule), node)

    def _draft(self, step: Step, node: Node, needed: Collection[Value]) -> Plan:
        step, built = self._completed(step, node, needed)
        reads, old_reads = _read_by(step, built), {value for old in step.matched for value in old.reads()}
        if not reads.isdisjoint(node.outputs):
            raise Declined("its result still needs the illegal node")
        growth = max(cost.of_constants(reads - old_reads) - cost.of_constants(old_reads - reads), 0)
        return Plan(step, growth, {new: 0 if new in self._bridges else cost.of_node(new) for new in built})

    def _priced(self, draft: Plan, node: Node, allowance: _Allowance) -> Plan | Setback:
        """The plan with what its new nodes cost once they are legal."""
        step, reads, costs = draft.step, _read_by(draft.step, draft.costs), {}
        spare = allowance.cost - draft.cost
        for new, estimate in draft.costs.items():
            needed = [value for value in new.outputs if value in reads]
            costs[new] = self._cost(new, needed, _Allowance(allowance.depth - 1, spare + estimate))
            if costs[new] == inf:
                reason = f"it leads to {new.op}, and {self._target.objection(new)}"
                if allowance.cost < inf:
                    reason += "; another way out is cheaper"
                return self._logged(Setback(step.name, reason, matched=step.rule), node)
            spare -= costs[new] - estimate
        return draft._replace(costs=costs)

    def _logged(self, setback: Setback, node: Node) -> Setback:
        if node.graph and setback.matched:
            self._rewriter.decline(setback.name, setback.matched, node, Declined(setback.reason))
        return setback

    def _completed(self, step: Step, node: Node, needed: Collection[Value]) -> tuple[Step, Sequence[Node]]:
        """The step as it would be committed, and its new nodes. Raises Declined."""
        if missing := [value for value in needed if value not in step.replacements]:
            raise Declined(f"it gives no value for output {node.outputs.index(missing[0])}")
        replacements = self._folded(
            {old: new for old, new in step.replacements.items() if old in needed or old.readers}, node
        )
        for old, new in replacements.items():
            check_type(old, new)
        if node.graph:
            edit = plan_replacement(self._rewriter.model, self._dialect, node, replacements, step.matched)
            if edit is None:
                raise Declined("it changes nothing")
            replacements = dict(edit.replaced)
        built = _new_nodes(replacements.values(), node)
        for old, new in replacements.items():
            if new.producer in built and new.shape is None:
                refine_type(new, old.dtype, old.shape)
        return step._replace(replacements=replacements), built

    def _folded(self, replacements: dict[Value, Value], node: Node) -> dict[Value, Value]:
        """Fold what is constant in a right side, as a target or a rule may ask that an operand be a constant."""
        constants: dict[Value, Value] = {}
        for new in _new_nodes(replacements.values(), node):
            if new.stale or not constants.keys().isdisjoint(new.inputs):
                new.inputs = [value and constants.get(value, value) for value in new.inputs]
                self._dialect.refresh(new)
            constants |= self.folding.free_results(new)
            self.folding.observe(new)
        return {old: constants.get(new, new) for old, new in replacements.items()}

    def _cost(self, node: Node, needed: Collection[Value], allowance: _Allowance) -> float:
        """What a detached node costs once it is legal. Infinite if no way was found within the allowance."""
        if node in self._bridges:
            return 0
        key = (signature(node), *(value in needed for value in node.outputs))
        if key in self._costs:
            return self._costs[key]
        if key in self._dead_ends and self._dead_ends[key].covers(allowance):
            return inf
        if not self._target.objection(node):
            return self._costs.setdefault(key, cost.of_node(node))
        if allowance.depth == 0 or self._visits_left == 0:
            return inf
        self._visits_left -= 1
        earlier = len(self._dead_ends)
        self._dead_ends[key] = allowance
        plan = self._best(self._tiers, node, needed, allowance)
        if plan or self._visits_left == 0:  # what failed meanwhile may have failed only for want of this node
            while len(self._dead_ends) > earlier:
                self._dead_ends.popitem()
        return self._costs.setdefault(key, plan.cost) if plan else inf


def _needed_outputs(node: Node) -> list[Value]:
    return [value for value in node.outputs if value.readers]


def _read_by(step: Step, built: Collection[Node]) -> set[Value]:
    return {*step.replacements.values(), *(value for new in built for value in new.reads())}


def _new_nodes(results: Collection[Value], replaced: Node) -> list[Node]:
    """The nodes of a right side, in running order. The node that they replace may itself be part of another."""
    older = {replaced, *(value.producer for value in replaced.reads())}

    def is_new(node: Node) -> bool:
        return node.graph is None and node not in older

    return topological_sort([value.producer for value in results if value.producer and is_new(value.producer)], is_new)
