"""The rules of one run, with the dialects that they are loaded for."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

from rewrite.backends.base import Backend
from rewrite.backends.onnxruntime import OnnxRuntime
from rewrite.backends.semantics import BackendSemantics
from rewrite.conversion.semantics import LoweringSemantics
from rewrite.conversion.widening import WideningDialect
from rewrite.dialects.base import Dialect
from rewrite.errors import InputError
from rewrite.frontends.registry import FORMATS, PASSES
from rewrite.language.load import LIBRARY, PACKS, Loader, Phase
from rewrite.language.rule import Rule
from rewrite.support.text import suggestion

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
        self.backend: Backend = OnnxRuntime()
        self.onnx = WideningDialect(opset, self.backend.kernel_types, widens=dialect != "onnx")
        self.onnx.semantics = BackendSemantics(self.backend, self.onnx)
        self.own: Dialect = self.onnx
        if dialect != "onnx":
            self.own = FORMATS[dialect].implementation().dialect()
            self.own.semantics = self.lowerer = LoweringSemantics(self.own, self.onnx, lambda: self.lowering_rules)
        self.dialects = {"onnx": self.onnx, dialect: self.own}
        self.loader = Loader(self.dialects, dialect, FORMATS, PASSES, functions)

    @property
    def has_only_packs(self) -> bool:
        return all(source in (*PACKS, *PASSES) for source in self.sources)

    def omit(self, names: Iterable[str]) -> None:
        """Leave out these files of the library, unless a rule file of the user's may make work for them."""
        if self.has_only_packs:
            self.loader.omitted = [LIBRARY / name for name in names]

    def load_omitted(self) -> None:
        """Read the lowerings that were left out after all, so that their names are known."""
        if self.loader.omitted:
            self.loader.omitted = ()
            self.load("lower", self.own, self.onnx)

    def requested(self, source: Dialect, target: Dialect) -> list[Phase]:
        return [phase for rules in self.sources for phase in self.load(rules, source, target)]

    def load(self, rules: RuleSource, source: Dialect, target: Dialect) -> list[Phase]:
        return self.loader.load(rules, (source.name, target.name))

    @cached_property
    def lowering(self) -> list[Phase]:
        """The phases that lower the model to ONNX. The user's come first."""
        return self._users_lowering + self.load("lower", self.own, self.onnx)

    @cached_property
    def _users_lowering(self) -> list[Phase]:
        return [phase for phase in self.requested(self.own, self.onnx) if phase.rules]

    def preparation(self) -> list[Phase]:
        """The phases in the model's own dialect that come before the lowering.

        Some files replace operators that have no lowering with stand-ins that they declare. Such a file is left out if
        the user lowers one of those operators, as the user's rule would find nothing to match.
        """
        phases = self.load("lower", self.own, self.own)
        users = _rules_of(self._users_lowering)
        if not users:
            return phases
        builtin = _rules_of(self.load("lower", self.own, self.onnx))
        claimed = {name for rule in users for name in (*rule.text.names_in(), *rule.root_operators)}
        claimed -= {op for rule in builtin for op in rule.root_operators}
        rules = _rules_of(phases)
        hiding = {rule.text.source for rule in rules if rule.text.names_in() & self.own.declared.keys()}
        hiding &= {rule.text.source for rule in rules if rule.root_operators & claimed}
        return [phase.without({rule.name for rule in rules if rule.text.source in hiding}) for phase in phases]

    @property
    def lowering_rules(self) -> list[Rule]:
        return _rules_of(self.lowering)


def _rules_of(phases: Iterable[Phase]) -> list[Rule]:
    return [rule for phase in phases for rule in phase.rules]


def require_rule_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"none of these rules is named {name}{suggestion(name, known)}")
