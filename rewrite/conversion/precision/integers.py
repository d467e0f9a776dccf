"""Storing weights as small integers. Rules do the work; this chooses among them, and gives them the opset they need."""

from collections.abc import Callable, Collection, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf

from rewrite.conversion.legalization.fusions import Invitations
from rewrite.conversion.legalization.legalizer import Legalizer
from rewrite.conversion.legalization.target import Target
from rewrite.conversion.precision.selection import selected
from rewrite.dialects.onnx.dialect import OnnxDialect
from rewrite.dialects.onnx.schemas import MICROSOFT
from rewrite.engine import Engine
from rewrite.errors import Declined, InputError, OpsetTooOld
from rewrite.graph.clone import Cloner
from rewrite.graph.nodes import Node, Value
from rewrite.graph.tensor import is_float
from rewrite.language.load import LIBRARY, Loader, Phase
from rewrite.rewriting.edit import Edit
from rewrite.support.text import some_of

_HOLDERS_OF_WEIGHTS = (f"{MICROSOFT}.Attention", f"{MICROSOFT}.EmbedLayerNormalization")
_PRODUCTS = ("MatMul", "Gemm", "Conv")
_READERS = (*_PRODUCTS, "Gather", f"{MICROSOFT}.FusedMatMul", "ConvTranspose", "Einsum", "RNN", "GRU", "LSTM")
_LEAST_OPSET = {8: 10, 4: 21}
_BEST_OPSET = {8: 13, 4: 21}
_SMALLEST_WEIGHT = 256  # elements, as in quantize/weights.rules
_SPARED_SHARE = 1 / 8  # of the weights of convolutions, which keep 8 bits under int4
_NAMES_SHOWN = 3


@dataclass
class Quantizer:
    """Applies `--precision int8` or `int4` to one model."""

    engine: Engine
    dialect: OnnxDialect
    loader: Loader
    bits: int
    skip: Collection[str]
    keep: Sequence[str]  # the operators and nodes whose weights stay as they are

    def __post_init__(self) -> None:
        self._packing = self._load("onnxruntime.rules", self.bits)
        self._standard = self._load("standard.rules", self.bits)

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

    def use_standard_operators(self, newest_opset: int | None, raise_to: Callable[[int], None]) -> None:
        """Quantize the other weights. The opset rises as far as that needs, unless it would pass the newest allowed."""
        if self._pending(_PRODUCTS):
            self._raise_opset(newest_opset, raise_to)
        before = set(self._pending(_READERS))  # the rules add tables of their own
        if self.bits == 4:
            self._spare_small_kernels()
        self._run(self._standard)
        self._hoist_shared_weights()
        if left := [weight for weight in self._pending(_READERS) if weight in before]:
            self.engine.model.note(
                f"Not quantized: {some_of(list(map(str, left)), _NAMES_SHOWN)}. Such a weight is narrow, holds"
                " infinities, masks, indices or sines, or is read by another kind of operator."
            )

    def _load(self, name: str, bits: int) -> list[Phase]:
        """A file's phases, with those rows of its rules that are for this many bits."""
        phases = self.loader.load(LIBRARY / "onnx/quantize" / name, ("onnx", "onnx"))
        return [
            replace(phase, rules=[r for r in phase.rules if r.context.constants.get("bits", bits) == bits])
            for phase in (phase.without(self.skip) for phase in phases)
        ]

    def _kept(self) -> set[Value]:
        return set(_float_weights(selected(self.keep, self.engine.model, self.engine.log) if self.keep else ()))

    def _pending(self, ops: Collection[str]) -> list[Value]:
        """The weights of these operators that are still floats, though the user did not ask for that."""
        kept, readers = self._kept(), (node for node in self.engine.model.graph.walk() if node.op in ops)
        return [weight for weight in _float_weights(readers) if weight not in kept]

    def _raise_opset(self, newest: int | None, raise_to: Callable[[int], None]) -> None:
        if newest and newest < (least := _LEAST_OPSET[self.bits]):
            raise InputError(f"--precision int{self.bits} needs opset {least}, and the result is to have {newest}")
        opset, declines = min(_BEST_OPSET[self.bits], newest or _BEST_OPSET[self.bits]), self.engine.log.declines
        raise_to(opset)
        for key, decline in list(declines.items()):  # or the summary would advise an opset that is too low
            if isinstance(decline.cause, OpsetTooOld) and decline.cause.needed < opset:
                del declines[key]

    def _spare_small_kernels(self) -> None:
        """Give the smallest kernels 8 bits. That costs little, and each adds as much noise as a large one or more."""
        sizes = {weight: weight.tensor.size for weight in self._pending(["Conv"]) if weight.tensor}
        kernels, allowance = sorted(sizes, key=sizes.__getitem__), sum(sizes.values()) * _SPARED_SHARE
        bulk = {
            kernel for kernel, total in zip(kernels, accumulate(map(sizes.__getitem__, kernels))) if total > allowance
        }
        if len(bulk) < len(kernels):
            phases = self._load("standard.rules", 8)
            self._run([replace(p, rules=[r for r in p.rules if r.name.endswith("_conv")]) for p in phases], bulk)

    def _hoist_shared_weights(self) -> None:
        """Dequantize in the main graph what several graphs share, as ONNX Runtime may refuse that in a body."""
        main, hoisted = self.engine.model.graph, {}
        nodes = [node for node in main.walk() if node.op == "DequantizeLinear" and node.built_by]
        for node in sorted(nodes, key=lambda node: node.graph is not main):
            key = (*node.inputs, node.attributes.get("axis"))
            if node.graph is main:
                hoisted[key] = node
            elif all(value.tensor for value in node.reads()) and len(node.reads()[0].readers) > 1:
                built = [] if key in hoisted else [hoisted.setdefault(key, Cloner(blank=True).node(node))]
                edit = Edit(_outermost(node), {node.outputs[0]: hoisted[key].outputs[0]}, built)
                self.engine.rewriter.commit("hoist_shared_weight", edit)

    def _run(self, phases: list[Phase], later: Set[Value] = frozenset()) -> None:
        rewriter, kept = self.engine.rewriter, self._kept()
        budget, outer_vet = rewriter.editor.budget, rewriter.vet

        def vet(edit: Edit) -> None:
            if not kept.isdisjoint(_float_weights([edit.root])):
                raise Declined("--keep-float32 names a node that reads its weights")
            if not later.isdisjoint(_float_weights([edit.root])):
                raise Declined("its weights are to have fewer bits")
            outer_vet(edit)

        budget.remaining = inf  # a shared weight is freed only with its last reader
        with rewriter.vetting(vet):
            for phase in phases:
                self.engine.run(phase, self.dialect, self.dialect)
        budget.remaining = 0  # or folding could turn the integers back into floats


def _outermost(node: Node) -> Node:
    return _outermost(node.graph.owner) if node.graph and node.graph.owner else node


def _float_weights(nodes: Iterable[Node]) -> list[Value]:
    """The constant matrices and kernels among the nodes' first two operands, or behind a Transpose there."""
    operands = (value for node in nodes for value in node.reads()[:2])
    sources = (v.producer.reads()[0] if v.producer and v.producer.op == "Transpose" else v for v in operands)
    return [
        value
        for value in dict.fromkeys(sources)
        if (tensor := value.tensor) and is_float(tensor.dtype) and tensor.shape[1:] and tensor.size >= _SMALLEST_WEIGHT
    ]
