"""One run over one model: its interface, its own dialect's rules, lowering, and ONNX's rules."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

from rewrite.dialects import LOWERED_OPSET, Rulebook, RuleSource
from rewrite.engine import Engine, Hooks, Stopped
from rewrite.errors import CheckFailed, InputError, suggestion
from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.interface import Interface
from rewrite.graph.model import Model
from rewrite.language.load import Phase
from rewrite.log import Log
from rewrite.ops.dialect import Dialect, forget_types
from rewrite.ops.onnx.dialect import OLDEST
from rewrite.ops.onnx.schemas import NEWEST, split_name
from rewrite.options import Options
from rewrite.steps import STEPS, step_class


class Pipeline:
    """Making one loads and checks every rule, and leaves the model alone."""

    def __init__(self, model: Model, rules: Sequence[RuleSource], options: Options, hooks: Hooks | None = None) -> None:
        self.model, self.options = model, options
        format = model.format
        if options.to not in (None, "onnx", format.dialect):
            raise InputError(f"a model can be converted to onnx alone, not to {options.to}")
        self.lowers = options.to == "onnx" and format.dialect != "onnx"
        if options.opset and not self.lowers and format.dialect != "onnx":
            raise InputError("--opset is for ONNX results")
        if options.opset and self.lowers and not 13 <= options.opset <= NEWEST:
            raise InputError(f"a model is lowered to an opset from 13 to {NEWEST}")
        opset = format.opset if isinstance(format, OnnxFormat) else options.opset or LOWERED_OPSET
        self.book = book = Rulebook(rules, format.dialect, opset, options.functions)
        self.own_phases = book.requested(book.own, book.own)
        self.onnx_phases = book.requested(book.onnx, book.onnx) if self.lowers else []
        if book.own is not book.onnx:
            book.lowering  # noqa: B018 (a mistake in it should show now)
        for name in options.skip:
            self.require_rule(name)
        self.engine = Engine(model, book.dialects, step_class, options.allowance(format.stored_bytes), hooks or Hooks())

    @property
    def log(self) -> Log:
        return self.engine.log

    def require_rule(self, name: str) -> None:
        known = [*self.book.loader.names, *STEPS]
        if name not in known:
            raise InputError(f"none of these rules is named {name}{suggestion(name, known)}")

    def prepare(self) -> None:
        """Give the model the inputs and outputs that the user asked for."""
        model, interface = self.model, self.options.interface
        with without_collector():
            model.format.set_interface(model, interface, self.engine.infer)
            if interface != Interface():
                forget_types(model.graph.walk())
            if self.options.keep:
                model.flow.rewire(model.kept.sink, [*model.kept.outputs, *model.format.find(model, self.options.keep)])

    def rewrite(self) -> None:
        """After `prepare`. It ends early, leaving a whole model, at the hooks' `most_firings`."""
        book = self.book
        with without_collector(), suppress(Stopped):
            if self.options.opset and not self.lowers:
                from rewrite.upgrade import raise_opset

                raise_opset(self.engine, book, self.options.opset)
            if book.own is book.onnx and book.onnx.opset < OLDEST:
                self.model.note(f"Rules do not fire below opset {OLDEST}. Raise the opset with --opset.")
            else:
                self._run(self.own_phases, book.own, book.own)
            if self.lowers:
                self._lower()
                self._run(self.onnx_phases, book.onnx, book.onnx)
            self.engine.infer()
        self._import_domains()

    def enforce_forbidden(self) -> None:
        forbidden = set(self.options.forbid)
        if not forbidden:
            return
        left = [node for node in self.model.graph.walk() if forbidden & {node.op, split_name(node.op)[1]}]
        met = {node.op for node in chain(left, *(firing.removed for firing in self.log.firings))}
        known = {*met, *chain(*(dialect.operator_names() for dialect in self.book.dialects.values()))}
        for op in sorted(forbidden - known - {split_name(name)[1] for name in known}):
            if hint := suggestion(op, known):
                raise InputError(f"--forbid names the unknown operator {op}{hint}")
        if left:
            lines = [f"  {node}" for node in left[:50]] + [f"  and {len(left) - 50} more"] * (len(left) > 50)
            raise CheckFailed("\n".join(["forbidden operators are left:", *lines]))

    def _run(self, phases: list[Phase], source: Dialect, target: Dialect) -> None:
        skip = set(self.options.skip)
        for phase in phases:
            if skip:
                steps = [step for step in phase.steps if step not in skip]
                phase = Phase(steps, [rule for rule in phase.rules if rule.name not in skip])
            self.engine.run(phase, source, target)

    def _lower(self) -> None:
        from rewrite.lowering.handover import hand_over

        book, editor = self.book, self.engine.editor
        self.model.format.prepare_lowering(self.model)
        self.engine.restart_steps()
        self._run(book.load("lower", book.own, book.own), book.own, book.own)
        allowance = editor.allowance
        self._run(book.lowering, book.own, book.onnx)
        editor.allowance = allowance  # lowerings are exempt
        hand_over(self.model, book.onnx.opset, book.lowering_rules, self.log)
        self._run(book.load("lower", book.onnx, book.onnx), book.onnx, book.onnx)

    def _import_domains(self) -> None:
        format = self.model.format
        if isinstance(format, OnnxFormat) and (declared := self.book.onnx.declared):
            for op in declared.keys() & self.model.operator_counts():
                format.imports.setdefault(split_name(op)[0], declared[op].version)


@contextmanager
def without_collector() -> Iterator[None]:
    """Little here becomes garbage, and each collection would walk the whole graph again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
