"""What every stage works with: the model, the options, the rules, and an engine that runs them."""

from collections import ChainMap
from collections.abc import Iterable, Sequence

from rewrite.conversion.kernels import FitKernels
from rewrite.dialects.base import Dialect
from rewrite.dialects.onnx.schemas import NEWEST
from rewrite.engine import Engine
from rewrite.frontends.base import FileFormat
from rewrite.frontends.registry import PASSES
from rewrite.graph.model import Model
from rewrite.language.load import LIBRARY, Phase
from rewrite.options import Options
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.rewriter import Hooks
from rewrite.rulebook import LOWERED_OPSET, Rulebook, RuleSource


class Runner:
    def __init__(self, model: Model, rules: Sequence[RuleSource], options: Options, hooks: Hooks) -> None:
        """Load and validate the rules that were asked for. The model is not changed."""
        self.model, self.options, format = model, options, model.format
        options.require_fit(format.dialect)
        self.lowers = options.to == "onnx" and format.dialect != "onnx"
        opset = format.opset or min(max(options.opset or 0, LOWERED_OPSET), NEWEST)
        self.rulebook = rulebook = Rulebook(rules, format.dialect, opset, options.functions)
        rulebook.omit(self.format.unneeded_rules(model))
        own, self.onnx, rewrites = rulebook.own, rulebook.onnx, not options.lowerings_only
        self.own_phases = rulebook.requested(own, own) if rewrites else []
        self.onnx_phases = rulebook.requested(self.onnx, self.onnx) if rewrites and self.lowers else []
        if own is not self.onnx:
            rulebook.lowering  # noqa: B018 (a mistake in it should show now)
        self.editor = Editor(model, rulebook.dialects, options.growth_budget(format.stored_bytes))
        passes = ChainMap({FitKernels.name: FitKernels}, PASSES)  # type: ignore[arg-type]
        self.engine = Engine(self.editor, passes, hooks)

    @property
    def format(self) -> FileFormat:
        assert isinstance(self.model.format, FileFormat)
        return self.model.format

    def library(self, name: str) -> list[Phase]:
        """A built-in file of ONNX rules, without those that the user skips."""
        return [phase.without(self.options.skip) for phase in self.rulebook.load(LIBRARY / name, self.onnx, self.onnx)]

    def run(self, phases: Iterable[Phase], source: Dialect | None = None, target: Dialect | None = None) -> None:
        """Run phases over the nodes of `source`, by default ONNX's. They build the same, unless `target` says else."""
        source, skip = source or self.onnx, self.options.skip
        for phase in map(Phase.without_legalizations, phases):
            self.engine.run(phase.without(skip) if skip else phase, source, target or source)
