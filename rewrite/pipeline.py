"""One run over one model: its stages, in order."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.dialects.onnx.schemas import split_name
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.registry import PASSES
from rewrite.graph.model import Model
from rewrite.options import Options
from rewrite.rewriting.log import Log
from rewrite.rewriting.rewriter import Hooks, Stopped
from rewrite.rulebook import RuleSource, require_rule_names
from rewrite.stages.fitting import Fitting
from rewrite.stages.interface_rules import fire_interface_rules
from rewrite.stages.lowering import fit_kernels, require_runnable, rewrite_and_lower
from rewrite.stages.precision import Precision
from rewrite.stages.runner import Runner
from rewrite.stages.surgery import set_interface
from rewrite.support.gc import paused_gc

if TYPE_CHECKING:
    from rewrite.conversion.resizing.claims import Claim


class Pipeline(Runner):
    """Call `prepare`, `change_interface`, `rewrite` and `enforce_legality`."""

    def __init__(self, model: Model, rules: Sequence[RuleSource], options: Options, hooks: Hooks | None = None) -> None:
        """Load and validate every rule. The model is not changed yet."""
        with paused_gc():
            super().__init__(model, rules, options, hooks or Hooks())
            self.fitting = Fitting(self)
            self.precision = Precision(self, self.fitting)
        self.require_rules(options.skip)
        self.claims: list[Claim] = []  # what `prepare` leaves to check in a runtime, of new input shapes
        self.prepared_firings = 0  # how many came before `rewrite`

    @property
    def log(self) -> Log:
        return self.engine.log

    @property
    def pass_names(self) -> list[str]:
        return [*PASSES, *(self.fitting.legalizer.pass_names if self.fitting.legalizer else ())]

    def require_rules(self, names: Iterable[str]) -> None:
        if not self.rulebook.loader.names.issuperset(names):  # some rules load only when needed
            self.rulebook.load_omitted()
            if self.fitting.legalizer:
                self.fitting.legalizer.rules  # noqa: B018
        require_rule_names(names, [*self.rulebook.loader.names, *self.pass_names])

    def prepare(self) -> None:
        """Give the model the inputs and outputs that the options ask for."""
        with paused_gc():
            set_interface(self)
            if self.editor.old_input_shapes:
                from rewrite.stages.resizing import resize

                self.claims = resize(self)

    def change_interface(self) -> None:
        """Fire the `input` and `output` rules. They come first, so that --verify has them in both of its models."""
        fire_interface_rules(self, self.fitting)
        self.prepared_firings = len(self.log.firings)

    def rewrite(self) -> None:
        """Run every phase. At the hooks' `most_firings` it stops early, and leaves a sound graph."""
        fitting, precision = self.fitting, self.precision
        with paused_gc(), suppress(Stopped):
            self._run_requested_rules()
            if self.lowers or fitting.needs_kernels:
                fit_kernels(self)
            self.run(fitting.phases)
            fitting.fuse(precision.quantizer)
            precision.quantize()
            precision.raise_opset()
            fitting.choose_opset(may_rise=False)  # for the operators that rules have built
            fitting.legalize()
            precision.convert_to_half()
            self.editor.infer_types()
        if isinstance(self.format, OnnxFormat):
            self._finish_header(self.format)

    def enforce_legality(self) -> None:
        if self.editor.old_input_shapes:  # folding may have brought more sizes to light
            from rewrite.conversion.resizing.resizer import require_consistent

            require_consistent(self.editor)
        elif self.lowers:
            require_runnable(self)
        self.fitting.require_legal()

    def _run_requested_rules(self) -> None:
        if self.lowers:
            rewrite_and_lower(self)
            if self.editor.old_input_shapes:
                from rewrite.stages.resizing import drop_dormant_bodies

                drop_dormant_bodies(self)
        self.fitting.raise_opset()
        if self.lowers:
            self.run(self.onnx_phases)
        elif self.rulebook.own is self.onnx and self.onnx.opset < OLDEST:
            self.model.note(f"Rules do not fire below opset {OLDEST}. Raise the opset with --opset.")
        elif self.own_phases and self.rulebook.has_only_packs and (why := self.format.reason_to_stay_whole(self.model)):
            self.model.note(f"The model is left as it is, since {why}.")
        else:
            self.run(self.own_phases, self.rulebook.own)

    def _finish_header(self, format: OnnxFormat) -> None:
        if declared := self.onnx.declared:
            for op in declared.keys() & self.model.operator_counts():
                format.imports.setdefault(split_name(op)[0], declared[op].version)
        if not self.options.lowerings_only:
            format.writes_inferred_types = self.options.value_info
