"""The dialects, each wired to what infers and evaluates for it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from pkgutil import resolve_name
from typing import Any

from rewrite import runtime
from rewrite.language.load import Loader, Phase
from rewrite.language.rule import Rule
from rewrite.ops.dialect import Dialect
from rewrite.ops.onnx.dialect import OnnxDialect
from rewrite.steps import STEPS

DIALECTS = {
    "onnx": "rewrite.ops.onnx.dialect:OnnxDialect",
    "tf": "rewrite.ops.tensorflow.dialect:TensorFlowDialect",
    "caffe": "rewrite.ops.caffe.dialect:CaffeDialect",
    "caffe2": "rewrite.ops.caffe2.dialect:Caffe2Dialect",
}
LOWERED_OPSET = 18

RuleSource = str | PathLike[str]


class Rulebook:
    """The rules that a user asked for, loaded for a model of one dialect and for its way to ONNX."""

    def __init__(
        self,
        sources: Sequence[RuleSource],
        dialect: str,
        opset: int,
        functions: Mapping[str, Callable[..., Any]] = {},
    ) -> None:
        self.sources = sources
        self.onnx = OnnxDialect(opset)
        self.onnx.evaluate_elsewhere = partial(runtime.evaluate, self.onnx)
        self.own: Dialect = self.onnx if dialect == "onnx" else resolve_name(DIALECTS[dialect])()
        self.dialects = {"onnx": self.onnx, dialect: self.own}
        self.loader = Loader(self.dialects, dialect, DIALECTS, STEPS, functions)
        if self.own is not self.onnx:
            from rewrite.lowering.meaning import Meaning

            self.meaning = Meaning(self.own, self.onnx, lambda: self.lowering_rules)

    def requested(self, source: Dialect, target: Dialect) -> list[Phase]:
        return [phase for rules in self.sources for phase in self.load(rules, source, target)]

    def load(self, rules: RuleSource, source: Dialect, target: Dialect) -> list[Phase]:
        return self.loader.load(rules, (source.name, target.name))

    @cached_property
    def lowering(self) -> list[Phase]:
        """The user's lowerings come first."""
        own = [phase for phase in self.requested(self.own, self.onnx) if phase.rules]
        return own + self.load("lower", self.own, self.onnx)

    @property
    def lowering_rules(self) -> list[Rule]:
        return [rule for phase in self.lowering for rule in phase.rules]
