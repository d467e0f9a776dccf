"""--precision: integer weights before legalization, and half precision after it."""

from typing import TYPE_CHECKING

from rewrite.frontends.onnx.format import OnnxFormat
from rewrite.graph.nodes import Node
from rewrite.language.load import Phase
from rewrite.options import HALF_PRECISIONS, INTEGER_PRECISIONS
from rewrite.stages.fitting import Fitting
from rewrite.stages.runner import Runner

if TYPE_CHECKING:
    from rewrite.conversion.precision.half.conversion import Calibration
    from rewrite.conversion.precision.integers import Quantizer


class Precision:
    def __init__(self, runner: Runner, fitting: Fitting) -> None:
        self._runner, self._fitting, self._dtype = runner, fitting, runner.options.precision
        self.calibration: Calibration | None = None  # runs the model on the user's inputs, for half precision
        self.kept_float32: dict[Node, str] = {}  # the nodes that it has left, each with the reason
        self.quantizer = self._load_quantizer() if self._dtype in INTEGER_PRECISIONS else None
        if self._dtype in HALF_PRECISIONS:
            self._marking = runner.library("onnx/precision/float32.rules")
            self._levelling = runner.library("onnx/precision/masks.rules")

    def quantize(self) -> None:
        """Store the weights as integers. This follows the fusions, which look for products by plain weights."""
        fitting = self._fitting
        if self.quantizer and fitting.request and fitting.legalizer:
            self.quantizer.use_runtime_operators(fitting.legalizer, fitting.request.invitations)
        if self.quantizer:
            newest_opset = None if fitting.chooses_opset else fitting.versions.opset
            self.quantizer.use_standard_operators(newest_opset, fitting.raise_to)

    def raise_opset(self) -> None:
        """Give the model an opset that allows the half type, unless the user or a target has fixed one."""
        if self._dtype and self._dtype in HALF_PRECISIONS and not self._fitting.versions.opset:
            from rewrite.conversion.precision.half.conversion import opset_for

            self._fitting.raise_to(opset_for(self._dtype, self._runner.model.operator_counts()))

    def convert_to_half(self) -> None:
        """This follows legalization, which may take apart a node whose parts would overflow."""
        if not self._dtype or self._dtype not in HALF_PRECISIONS:
            return
        from rewrite.conversion.precision.half.conversion import Conversion

        runner, legalizer = self._runner, self._fitting.legalizer
        if isinstance(runner.format, OnnxFormat) and runner.format.functions:
            runner.run([Phase(["inline"])])
        target = legalizer.target if legalizer else None
        conversion = Conversion(runner.engine.rewriter, runner.onnx, self._dtype, target, self._level_masks())
        rules = [rule for phase in self._marking for rule in phase.rules]
        conversion.run(rules, runner.options.keep_float32, self.calibration)
        self.kept_float32 = conversion.kept
        self._fitting.versions.set_ir_version(runner.model)

    def _level_masks(self) -> set[Node]:
        """Give the fused attentions masks that suit the half type. Return the nodes that this builds."""
        runner = self._runner
        firings, rules = runner.engine.log.firings, [rule for phase in self._levelling for rule in phase.rules]
        start, operators = len(firings), runner.model.operator_counts()
        if any(op in operators for rule in rules for op in rule.root_operators):
            with self._fitting.keeping_legal():
                runner.run(self._levelling)
        return {node for firing in firings[start:] for node in firing.added}

    def _load_quantizer(self) -> "Quantizer":
        from rewrite.conversion.precision.integers import Quantizer

        runner, options, bits = self._runner, self._runner.options, 4 if self._dtype == "int4" else 8
        return Quantizer(runner.engine, runner.onnx, runner.rulebook.loader, bits, options.skip, options.keep_float32)
