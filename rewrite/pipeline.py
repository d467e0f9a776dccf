"""One run over one model: its interface, its own dialect's rules, lowering, ONNX's rules, and legalization."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from rewrite.conversion.finalize import finalize_lowering
from rewrite.conversion.kernels import FitKernels, HasKernel, best_opset, missing_kernels
from rewrite.conversion.raise_opset import raise_opset
from rewrite.conversion.surgery.request import Surgery
from rewrite.conversion.versions import Versions
from rewrite.dialects.base import Dialect
from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.dialects.onnx.schemas import NEWEST, split_name
from rewrite.engine import Engine
from rewrite.errors import CheckFailed, InputError
from rewrite.frontends.base import FileFormat
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.frontends.registry import PASSES
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.language.load import LIBRARY, Phase
from rewrite.language.rule import Rule
from rewrite.options import HALF_PRECISIONS, INTEGER_PRECISIONS, Options
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface
from rewrite.rewriting.log import Log
from rewrite.rewriting.rewriter import Hooks, Stopped
from rewrite.rulebook import LOWERED_OPSET, Rulebook, RuleSource, require_rule_names
from rewrite.support.gc import paused_gc
from rewrite.support.text import suggestion

if TYPE_CHECKING:
    from rewrite.conversion.legalization.legalizer import Legalizer
    from rewrite.conversion.legalization.request import Request
    from rewrite.conversion.legalization.target import Target
    from rewrite.conversion.precision.half.conversion import Calibration
    from rewrite.conversion.precision.integers import Quantizer
    from rewrite.conversion.resizing.claims import Claim
    from rewrite.conversion.resizing.planning import Workbench

_NODES_SHOWN = 50


class Pipeline:
    """Call `prepare`, `change_interface` and `rewrite`."""

    def __init__(self, model: Model, rules: Sequence[RuleSource], options: Options, hooks: Hooks | None = None) -> None:
        """Load and validate every rule. The model is not changed yet."""
        self.model, self.options = model, options
        format = model.format
        if options.to not in (None, "onnx", format.dialect):
            raise InputError(f"a model can be converted to onnx alone, not to {options.to}")
        self.lowers = options.to == "onnx" and format.dialect != "onnx"
        if (options.opset or options.precision) and not self.lowers and format.dialect != "onnx":
            raise InputError(f"{'--opset' if options.opset else '--precision'} is for ONNX results")
        if options.surgery != Surgery() and not self.lowers and format.dialect != "onnx":
            raise InputError("--rename, --add-outputs, --input-value and the options for types are for ONNX results")
        opset = format.opset or min(max(options.opset or 0, LOWERED_OPSET), NEWEST)
        self.rulebook = rulebook = Rulebook(rules, format.dialect, opset, options.functions)
        rulebook.omit(self._format.unneeded_rules(model))
        self.own_phases = [] if options.lowerings_only else rulebook.requested(rulebook.own, rulebook.own)
        self.onnx_phases = (
            rulebook.requested(rulebook.onnx, rulebook.onnx) if self.lowers and not options.lowerings_only else []
        )
        if rulebook.own is not rulebook.onnx:
            rulebook.lowering  # noqa: B018 (a mistake in it should show now)
        self.request = self._read_request() if options.targets or options.without else None
        self.fusion_phases = self._load_fusions()
        self.calibration: Calibration | None = None  # runs the model on the user's inputs, for half precision
        self.kept_float32: dict[Node, str] = {}  # the nodes that --precision has left, each with the reason
        self.editor = Editor(model, rulebook.dialects, options.growth_budget(format.stored_bytes))
        self.engine = Engine(self.editor, {**PASSES, FitKernels.name: FitKernels}, hooks or Hooks())
        self.quantizer = self._load_quantizer()
        self._marking_rules = self._load_marking_rules() if options.precision in HALF_PRECISIONS else []
        limits = (self.request.opset, self.request.ir_version) if self.request else (None, None)
        self.aim_for(Versions.asked(format.opset, options.opset, *limits))
        self.require_rules(options.skip)
        self.claims: list[Claim] = []  # what `prepare` leaves to check in a runtime, of new input shapes
        self.prepared_firings = 0  # how many came before `rewrite`

    @property
    def log(self) -> Log:
        return self.engine.log

    @property
    def pass_names(self) -> list[str]:
        return [*PASSES, *(self.legalizer.pass_names if self.legalizer else ())]

    def require_rules(self, names: Iterable[str]) -> None:
        if not self.rulebook.loader.names.issuperset(names):  # some rules load only when needed
            self.rulebook.load_omitted()
            if self.legalizer:
                self.legalizer.rules  # noqa: B018
        require_rule_names(names, [*self.rulebook.loader.names, *self.pass_names])

    def legalizer_for(self, target: "Target") -> "Legalizer":
        """A legalizer that prefers this run's `[legalize]` rules to the library's."""
        from rewrite.conversion.legalization.legalizer import Legalizer

        onnx, skip = self.rulebook.onnx, self.options.skip
        phases = [*(self.onnx_phases if self.lowers else self.own_phases), *self.target_phases]
        own_rules = [rule for phase in phases for rule in phase.without(skip).rules if "legalize" in rule.tags]

        def load(name: str) -> list[Phase]:
            return [phase.without(skip) for phase in self.rulebook.load(LIBRARY / name, onnx, onnx)]

        return Legalizer(self.engine, onnx, target, list(dict.fromkeys(own_rules)), load, skip)

    def aim_for(self, versions: Versions, found: "Target | None" = None) -> None:
        """Set the versions to write, and what was `found` of a runtime. Both add to the target that was asked for."""
        self.versions, target = versions, self.request.target if self.request else found
        if self.request and found:
            target = self.request.target & found
        if target and self._needs_kernels:
            kernels = HasKernel(self.rulebook.onnx, self.rulebook.backend, versions.opset)
            target = replace(target, constraints=[*target.constraints, kernels])
        if versions.opset and versions.opset < max(self.rulebook.onnx.opset, versions.working_opset or 0):
            from rewrite.conversion.lower_opset import with_older_opset

            target = with_older_opset(target, self.model, versions.opset)
        self.legalizer = self.legalizer_for(target) if target else None

    def prepare(self) -> None:
        """Give the model the inputs and outputs that the user asked for."""
        editor, surgery = self.editor, self.options.surgery
        interface = surgery.spelt_out(self.options.interface, self.model)
        with paused_gc():
            self._format.set_interface(editor, interface)
            if interface != Interface():
                editor.invalidate_shapes()
            if keep := surgery.names(self.options.keep, self.model):
                self._format.prepare_names(editor, keep)
                editor.keep(self._format.find(self.model, keep))
            self.options = replace(self.options, surgery=self._operate())
            if editor.old_input_shapes:
                self._resize()

    def change_interface(self) -> None:
        """Fire the `input` and `output` rules. They come first, so that --verify has them in both of its models."""
        phases, skip = (*self.own_phases, *self.onnx_phases, *self.target_phases), self.options.skip
        rules = dict.fromkeys(rule for phase in phases for rule in phase.rules if rule.text.interface_side)
        for text in dict.fromkeys(rule.text for rule in rules if rule.name not in skip):
            self._fire_at_interface([rule for rule in rules if rule.text is text])
        self.prepared_firings = len(self.log.firings)

    def rewrite(self) -> None:
        """Run every phase. At the hooks' `most_firings` it stops early, and leaves a sound graph."""
        rulebook = self.rulebook
        with paused_gc(), suppress(Stopped):
            if not self.lowers:
                self._raise_opset()
            if rulebook.own is rulebook.onnx and rulebook.onnx.opset < OLDEST:
                self.model.note(f"Rules do not fire below opset {OLDEST}. Raise the opset with --opset.")
            elif not self.lowers:
                self._run(self.own_phases, rulebook.own, rulebook.own)
            if self.lowers:
                self._rewrite_and_lower()
                self._raise_opset()
                self._run(self.onnx_phases, rulebook.onnx, rulebook.onnx)
            if self.lowers or self._needs_kernels:
                self._fit_kernels()
            self._run(self.target_phases, rulebook.onnx, rulebook.onnx)
            self._fuse_for_target()
            self._quantize()
            self._choose_opset(may_rise=False)  # for the operators that rules have built
            self.legalize()
            if self.options.precision in HALF_PRECISIONS:
                self._convert_to_half(self.options.precision)
            self.editor.infer_types()
        self._import_domains()
        if isinstance(self.model.format, OnnxFormat) and not self.options.lowerings_only:
            self.model.format.writes_inferred_types = self.options.value_info

    def legalize(self) -> None:
        """Make as many nodes legal as can be. If all are, the model gets the versions that were asked for."""
        if self.legalizer and self.versions.opset and self.versions.opset < self.rulebook.onnx.opset:
            from rewrite.conversion.lower_opset import lower_opset

            lower_opset(self.legalizer, self.versions.opset)
        elif self.legalizer:
            self.legalizer.run()
        self.versions.set_ir_version(self.model)

    def nearest_type(self, dtype: str | None) -> str | None:
        """The element type that an input or an output of this one has in the result."""
        return (self.legalizer and self.legalizer.target.limits.nearest_type(dtype)) or dtype

    def enforce_legality(self) -> None:
        if self.editor.old_input_shapes:  # folding may have brought more sizes to light
            from rewrite.conversion.resizing.resizer import require_consistent

            require_consistent(self.editor)
        if self.legalizer:
            self.legalizer.require_legal()
        self.versions.enforce_ir_limit(self.model)

    def enforce_forbidden(self) -> None:
        forbidden = set(self.options.forbid)
        if not forbidden:
            return
        left = [node for node in self.model.graph.walk() if forbidden & {node.op, split_name(node.op)[1]}]
        met = {node.op for node in chain(left, *(firing.removed for firing in self.log.firings))}
        known = {*met, *chain(*(dialect.operator_names() for dialect in self.rulebook.dialects.values()))}
        for op in sorted(forbidden - known - {split_name(name)[1] for name in known}):
            if hint := suggestion(op, known):
                raise InputError(f"--forbid names the unknown operator {op}{hint}")
        if left:
            lines = [f"  {node}" for node in left[:_NODES_SHOWN]]
            if len(left) > _NODES_SHOWN:
                lines.append(f"  and {len(left) - _NODES_SHOWN} more")
            raise CheckFailed("\n".join(["forbidden operators are left:", *lines]))

    @property
    def _format(self) -> FileFormat:
        assert isinstance(self.model.format, FileFormat)
        return self.model.format

    @property
    def target_phases(self) -> list[Phase]:
        return self.request.phases if self.request else []

    def _read_request(self) -> "Request":
        from rewrite.conversion.legalization.request import read_request, require_operators

        options, onnx = self.options, self.rulebook.onnx
        if not self.lowers and self.rulebook.own is not onnx:
            raise InputError("--target and --without are for ONNX results")
        request = read_request(options.targets, options.without, self.model, self.rulebook.loader)
        if options.without:
            require_operators(options.without, {*onnx.operator_names(), *self.model.operator_counts()})
        return request

    def _operate(self) -> Surgery:
        """Carry out the surgery, and return the part of it that must wait for the lowering."""
        if self.options.surgery == Surgery():
            return Surgery()
        from rewrite.conversion.surgery.surgeon import operate

        pending = operate(self.editor, self.options.surgery, self.rulebook.onnx)
        self.engine.reset()
        return pending

    def _resize(self) -> None:
        from rewrite.conversion.resizing.resizer import Resizer

        self.claims = Resizer(self._workbench(), self.editor.old_input_shapes).run()
        self.engine.reset()

    def _workbench(self) -> "Workbench":
        from rewrite.conversion.resizing.planning import Workbench

        onnx = self.rulebook.onnx

        def run(name: str) -> None:
            self.engine.reset()
            self._run(self.rulebook.load(LIBRARY / name, onnx, onnx), onnx, onnx)

        def onnx_copy() -> Workbench:
            sources = [] if self.model.format.dialect == "onnx" else self.rulebook.sources
            options = Options(to="onnx", functions=self.options.functions, lowerings_only=True)
            copy = Pipeline(clone_model(self.model), sources, options)
            copy._rewrite_and_lower()
            return copy._workbench()

        return Workbench(self.engine.rewriter, run, self._rewrite_and_lower if self.lowers else None, onnx_copy)

    def _run(self, phases: list[Phase], source: Dialect, target: Dialect) -> None:
        for phase in map(Phase.without_legalizations, phases):
            self.engine.run(phase.without(self.options.skip) if self.options.skip else phase, source, target)

    def _load_marking_rules(self) -> list[Rule]:
        """The rules that say what stays in float32."""
        onnx = self.rulebook.onnx
        (phase,) = self.rulebook.load(LIBRARY / "onnx/precision/float32.rules", onnx, onnx)
        return phase.without(self.options.skip).rules

    def _convert_to_half(self, dtype: str) -> None:
        """This comes after legalization, which may take apart a node whose parts would overflow."""
        from rewrite.conversion.precision.half.conversion import Conversion

        onnx, legalizer = self.rulebook.onnx, self.legalizer
        if isinstance(self.model.format, OnnxFormat) and self.model.format.functions:
            self._run([Phase(["inline"])], onnx, onnx)
        conversion = Conversion(self.engine.rewriter, onnx, dtype, legalizer.target if legalizer else None)
        conversion.run(self._marking_rules, self.options.keep_float32, self.calibration)
        self.kept_float32 = conversion.kept
        self.versions.set_ir_version(self.model)

    def _load_quantizer(self) -> "Quantizer | None":
        if self.options.precision not in INTEGER_PRECISIONS:
            return None
        from rewrite.conversion.precision.integers import Quantizer

        options, bits = self.options, 4 if self.options.precision == "int4" else 8
        return Quantizer(
            self.engine, self.rulebook.onnx, self.rulebook.loader, bits, options.skip, options.keep_float32
        )

    def _quantize(self) -> None:
        """Store the weights as integers. This follows the fusions, which look for products by plain weights."""
        if self.quantizer and self.request and self.legalizer:
            self.quantizer.use_runtime_operators(self.legalizer, self.request.invitations)
        if self.quantizer:
            self.quantizer.use_standard_operators(None if self._chooses_opset else self.versions.opset)

    @property
    def _needs_kernels(self) -> bool:
        return bool(self.request and self.request.needs_kernels)

    @property
    def _chooses_opset(self) -> bool:
        return bool(self.request and self.request.needs_kernels and not (self.options.opset or self.request.opset))

    def _load_fusions(self) -> list[Phase]:
        if not (self.request and self.request.invitations):
            return []
        from rewrite.conversion.legalization.fusions import FUSIONS

        return self.rulebook.load(LIBRARY / FUSIONS, self.rulebook.onnx, self.rulebook.onnx)

    def _fuse_for_target(self) -> None:
        """Bring in those of ONNX Runtime's operators that the target admits."""
        if self.request and self.legalizer and self.fusion_phases:
            from rewrite.conversion.legalization.target import Target

            constraints = (self.request.invitations, self.quantizer)
            with self.legalizer.keeping_legal(Target([each for each in constraints if each])):
                self._run(self.fusion_phases, self.rulebook.onnx, self.rulebook.onnx)

    def _choose_opset(self, may_rise: bool) -> None:
        """Aim for the opset that suits ONNX Runtime's kernels, if the target leaves that open."""
        if self.request and self._chooses_opset:
            own = self.rulebook.onnx.opset
            best = best_opset(self.model, own, self.rulebook.backend)
            self.aim_for(Versions.asked(own, None, best if may_rise else min(best, own), self.request.ir_version))

    def _fire_at_interface(self, rows: Sequence[Rule]) -> None:
        """Fire one such rule. The opset is raised ahead of time only if the rule may need that."""
        from rewrite.rewriting.interface_rules import change_interface

        name, onnx, declines = rows[0].name, self.rulebook.onnx, dict(self.log.declines)
        if rows[0].context.source is not onnx and self.model.format.dialect == "onnx":
            raise InputError(f"the model was lowered for its new batch, so rule {name} must be under `dialect onnx`")
        if onnx.opset >= OLDEST and (change_interface(self.engine.rewriter, rows) or self.log.declines == declines):
            return
        if not self.lowers and (self.versions.working_opset or 0) > onnx.opset:
            self.log.declines = declines
            self._raise_opset()
            self.model.note(f"The opset was raised for {name}, so --verify does not cover that step.")
            change_interface(self.engine.rewriter, rows)

    def _raise_opset(self) -> None:
        self._choose_opset(may_rise=True)
        if self.request and self.fusion_phases and not self._chooses_opset:
            needed = self.request.invitations.opset_needed(rule for phase in self.fusion_phases for rule in phase.rules)
            self.aim_for(self.versions.working_at(needed, self.rulebook.onnx.opset))
        if opset := self.versions.working_opset:
            raise_opset(self.engine, self.rulebook.onnx, self.rulebook.loader, opset)

    def _rewrite_and_lower(self) -> None:
        """Run the rules of the model's own dialect and take it to ONNX, unless a new batch has needed that already."""
        if self.model.format.dialect != "onnx":
            self._run(self.own_phases, self.rulebook.own, self.rulebook.own)
            self._lower()

    def _lower(self) -> None:
        rulebook, budget = self.rulebook, self.editor.budget
        self._format.prepare_lowering(self.editor)
        self.engine.reset()
        self._run(rulebook.load("lower", rulebook.own, rulebook.own), rulebook.own, rulebook.own)
        remaining = budget.remaining
        self._run(rulebook.lowering, rulebook.own, rulebook.onnx)
        budget.remaining = remaining  # what lowerings add does not count
        finalize_lowering(self.editor, rulebook.onnx.opset, rulebook.lowering_rules, self.log)
        rulebook.onnx.widens = False  # ONNX's own rules count on being declined for a type
        self._operate()
        self._tidy_lowering()

    def _tidy_lowering(self) -> None:
        onnx = self.rulebook.onnx
        self._run(self.rulebook.load("lower", onnx, onnx), onnx, onnx)

    def _fit_kernels(self) -> None:
        """Avoid the types that ONNX Runtime lacks. This comes last, as any rule may build such a node."""
        onnx = self.rulebook.onnx
        if any(missing_kernels(node, onnx) for node in self.editor.infer_types()):
            self._tidy_lowering()
            self.engine.run(Phase([FitKernels.name]), onnx, onnx)
            self._tidy_lowering()

    def _import_domains(self) -> None:
        format = self.model.format
        if isinstance(format, OnnxFormat) and (declared := self.rulebook.onnx.declared):
            for op in declared.keys() & self.model.operator_counts():
                format.imports.setdefault(split_name(op)[0], declared[op].version)
