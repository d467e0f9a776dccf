"""Storing weights as small integers. Rules do the work; this chooses among them, and gives them the opset they need."""

from collections.abc import Collection
from dataclasses import replace
from math import inf

from rewrite.conversion.legalization.fusions import Invitations
from rewrite.conversion.legalization.legalizer import Legalizer
from rewrite.conversion.legalization.target import Target
from rewrite.conversion.raise_opset import raise_opset
from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.dialects.onnx.schemas import MICROSOFT
from rewrite.engine import Engine
from rewrite.errors import InputError, OpsetTooOld
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float
from rewrite.language.load import LIBRARY, Loader, Phase
from rewrite.support.text import some_of

_HOLDERS_OF_WEIGHTS = (f"{MICROSOFT}.Attention", f"{MICROSOFT}.EmbedLayerNormalization")
_PRODUCTS = ("MatMul", "Gemm", "Conv")
_LEAST_OPSET = {8: 10, 4: 21}
_BEST_OPSET = {8: 13, 4: 21}
_SMALLEST_WEIGHT = 256  # elements, as in quantize/weights.rules
_NAMES_SHOWN = 3


class Quantizer:
    """Applies `--precision int8` or `int4` to one model."""

    def __init__(self, engine: Engine, dialect: OnnxDialect, loader: Loader, bits: int, skip: Collection[str]) -> None:
        self.engine, self.model, self.dialect, self.loader = engine, engine.model, dialect, loader
        self.bits = bits
        self._packing, self._standard = (
            [self._for_these_bits(phase.without(skip)) for phase in self._load(name)]
            for name in ("onnxruntime", "standard")
        )

    @property
    def phases(self) -> list[Phase]:
        return [*self._packing, *self._standard]

    def objection(self, node: Node) -> str | None:
        """The constraint on the fusions that come before."""
        return "it would keep its weights as floats" if node.op in _HOLDERS_OF_WEIGHTS else None

    def use_runtime_operators(self, legalizer: Legalizer, invitations: Invitations) -> None:
        """Quantize the weights that ONNX Runtime has operators of its own for, if the target asks for those."""
        if f"{MICROSOFT}.MatMulNBits" in invitations.usages:
            with legalizer.keeping_legal(Target([invitations])):
                self._run(self._packing)

    def use_standard_operators(self, newest_opset: int | None) -> None:
        """Quantize the other weights. The opset rises as far as that needs, unless it would pass the newest allowed."""
        if self._float_weights(_PRODUCTS):
            self._raise_opset(newest_opset)
        self._run(self._standard)
        if left := self._float_weights((*_PRODUCTS, "Gather")):
            self.model.note(
                f"Not quantized: {some_of(list(map(str, left)), _NAMES_SHOWN)}. Such weights are narrow, hold"
                " infinities or sines, or are read by other operators too."
            )

    def _raise_opset(self, newest: int | None) -> None:
        if newest and newest < (least := _LEAST_OPSET[self.bits]):
            raise InputError(f"--precision int{self.bits} needs opset {least}, and the result is to have {newest}")
        opset, log = min(_BEST_OPSET[self.bits], newest or _BEST_OPSET[self.bits]), self.engine.log
        raise_opset(self.engine, self.dialect, self.loader, opset)
        for key, decline in list(log.declines.items()):  # or the summary would advise an opset that is too low
            if isinstance(decline.cause, OpsetTooOld) and decline.cause.needed < opset:
                del log.declines[key]

    def _float_weights(self, ops: tuple[str, ...]) -> list[Value]:
        """The constant matrices and kernels that these operators read, directly or transposed."""
        operands = (value for node in self.model.graph.walk() if node.op in ops for value in node.reads()[:2])
        sources = (v.producer.reads()[0] if v.producer and v.producer.op == "Transpose" else v for v in operands)
        return [
            value
            for value in dict.fromkeys(sources)
            if (tensor := value.tensor)
            and is_float(tensor.dtype)
            and tensor.shape[1:]
            and tensor.size >= _SMALLEST_WEIGHT
        ]

    def _load(self, name: str) -> list[Phase]:
        return self.loader.load(LIBRARY / f"onnx/quantize/{name}.rules", ("onnx", "onnx"))

    def _for_these_bits(self, phase: Phase) -> Phase:
        rules = [rule for rule in phase.rules if rule.context.constants.get("bits", self.bits) == self.bits]
        return replace(phase, rules=rules)

    def _run(self, phases: list[Phase]) -> None:
        """Run outside the growth budget. A shared weight is freed only with its last reader, and the room that the
        others leave is not for later rules to fill."""
        budget = self.engine.editor.budget
        remaining, budget.remaining = budget.remaining, inf
        for phase in phases:
            self.engine.run(phase, self.dialect, self.dialect)
        budget.remaining = min(remaining, 0)
