"""Fitting a model to what it must run on: an opset, a target, and the operators that the target invites."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from rewrite.conversion.empty_tensors import allow_empty_tensors
from rewrite.conversion.kernel_versions import HasKernel, best_opset, require_kernels_kept
from rewrite.conversion.raise_opset import raise_opset
from rewrite.conversion.versions import Versions
from rewrite.language.load import Phase
from rewrite.rulebook import LOWERED_OPSET
from rewrite.stages.runner import Runner

if TYPE_CHECKING:
    from rewrite.conversion.legalization.legalizer import Legalizer
    from rewrite.conversion.legalization.request import Request
    from rewrite.conversion.legalization.target import Constraint, Target


class Fitting:
    """Without a target or a lower opset there is no `legalizer`, and none of its code is loaded."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._model, self._onnx, options = runner, runner.model, runner.onnx, runner.options
        self.request = request = self._read_request() if options.targets or options.without else None
        self.phases = request.phases if request else []  # the rules in the targets' files
        self.fusion_phases = self._load_fusions()
        self.needs_kernels = bool(request and request.needs_kernels)
        self.chooses_opset = bool(request and request.needs_kernels and not (options.opset or request.opset))
        own = self._model.format.opset or LOWERED_OPSET
        self._raised_from = own if own < (options.opset or 0) else None
        limits = (request.opset, request.ir_version) if request else (None, None)
        self.aim_for(Versions.asked(self._model.format.opset, options.opset, *limits))

    def aim_for(self, versions: Versions, found: "Target | None" = None) -> None:
        """Set the versions to write, and what was `found` of a runtime. Both add to the target that was asked for."""
        self.versions, target = versions, self.request.target if self.request else found
        if self.request and found:
            target = self.request.target & found
        if target and self.needs_kernels:
            kernels = HasKernel(self._onnx, self._runner.rulebook.backend, versions.opset)
            target = replace(target, constraints=[*target.constraints, kernels])
        if versions.opset and versions.opset < max(self._onnx.opset, versions.working_opset or 0):
            from rewrite.conversion.lower_opset import with_older_opset

            target = with_older_opset(target, self._model, versions.opset)
        self.legalizer = self.legalizer_for(target) if target else None

    def legalizer_for(self, target: "Target") -> "Legalizer":
        """A legalizer that prefers this run's `[legalize]` rules to the library's."""
        from rewrite.conversion.legalization.legalizer import Legalizer

        runner, skip = self._runner, self._runner.options.skip
        phases = [*(runner.onnx_phases if runner.lowers else runner.own_phases), *self.phases]
        own_rules = [rule for phase in phases for rule in phase.without(skip).rules if "legalize" in rule.tags]
        return Legalizer(runner.engine, self._onnx, target, list(dict.fromkeys(own_rules)), runner.library, skip)

    def raise_opset(self) -> None:
        """Give the model the opset at which the rules are to work."""
        self.choose_opset(may_rise=True)
        if self.request and self.fusion_phases and not self.chooses_opset:
            needed = self.request.invitations.opset_needed(rule for phase in self.fusion_phases for rule in phase.rules)
            self.aim_for(self.versions.working_at(needed, self._onnx.opset))
        if opset := self.versions.working_opset:
            self.raise_to(opset)

    def raise_to(self, opset: int) -> None:
        """Give the model at least this opset."""
        runner, given = self._runner, set(self._model.graph.walk())
        raise_opset(runner.engine, self._onnx, runner.rulebook.loader, opset)
        with self.keeping_legal():
            allow_empty_tensors(runner.engine, self._onnx, runner.library, given)

    def keeping_legal(self) -> AbstractContextManager[None]:
        """For a while, decline the edits that make a node illegal, if there is a target."""
        return self.legalizer.keeping_legal() if self.legalizer else nullcontext()

    def choose_opset(self, may_rise: bool) -> None:
        """Aim for the opset that suits ONNX Runtime's kernels, if the target leaves that open."""
        if self.request and self.chooses_opset:
            own = self._onnx.opset
            best = best_opset(self._model, own, self._runner.rulebook.backend)
            self.aim_for(Versions.asked(own, None, best if may_rise else min(best, own), self.request.ir_version))

    def fuse(self, constraint: "Constraint | None") -> None:
        """Bring in those of ONNX Runtime's operators that the target admits, and the further constraint."""
        if self.request and self.legalizer and self.fusion_phases:
            from rewrite.conversion.legalization.target import Target

            with self.legalizer.keeping_legal(Target([self.request.invitations, *filter(None, [constraint])])):
                self._runner.run(self.fusion_phases)

    def legalize(self) -> None:
        """Make as many nodes legal as can be. If all are, the model gets the versions that were asked for."""
        if self.legalizer and self.versions.opset and self.versions.opset < self._onnx.opset:
            from rewrite.conversion.lower_opset import lower_opset

            lower_opset(self.legalizer, self.versions.opset)
        elif self.legalizer:
            self.legalizer.run()
        self.versions.set_ir_version(self._model)

    def require_legal(self) -> None:
        if self.legalizer:
            self.legalizer.require_legal()
        self.versions.enforce_ir_limit(self._model)
        if self._raised_from and not self._runner.options.targets:  # a target says for itself what it can run
            require_kernels_kept(self._model, self._raised_from, self._onnx.opset, self._runner.rulebook.backend)

    def nearest_type(self, dtype: str | None) -> str | None:
        """The element type that an input or an output of this one has in the result."""
        return (self.legalizer and self.legalizer.target.limits.nearest_type(dtype)) or dtype

    def _read_request(self) -> "Request":
        from rewrite.conversion.legalization.request import read_request, require_operators

        options = self._runner.options
        request = read_request(options.targets, options.without, self._model, self._runner.rulebook.loader)
        if options.without:
            require_operators(options.without, {*self._onnx.operator_names(), *self._model.operator_counts()})
        return request

    def _load_fusions(self) -> list[Phase]:
        if not (self.request and self.request.invitations):
            return []
        from rewrite.conversion.legalization.fusions import FUSIONS

        return self._runner.library(FUSIONS)
