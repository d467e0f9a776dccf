"""Loading a rule file or a pack without a model, in every dialect that it has rules for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.dialects.onnx.schemas import NEWEST
from rewrite.frontends.registry import FORMATS, PASSES
from rewrite.language.load import LIBRARY, Phase, Stage, constants_of, find_file, parse_file
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError
from rewrite.rulebook import Rulebook, RuleSource


class Section(NamedTuple):
    """The rules of one stage."""

    stage: Stage
    rulebook: Rulebook
    phases: list[Phase]

    @property
    def title(self) -> str:
        return " to ".join(dict.fromkeys(self.stage))


@dataclass
class StandaloneRules:
    """A rule file or a pack, loaded without a model."""

    source: RuleSource
    dialect: str | None = None  # for rules above the first `dialect` line; by default, guessed from their operators
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    keep_going: bool = False  # whether to continue after a faulty statement, and collect it in `errors`
    trusts_library: bool = False  # whether to skip validating built-in rules even if the source is one
    buffers: Mapping[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.path = path = find_file(self.source, PASSES, self.buffers)
        self.builtin = path is None or path.resolve().is_relative_to(LIBRARY)
        self.statements = parse_file(path, self.buffers) if path else []
        self.default = self.dialect or likeliest_dialect(self.statements)
        self.errors: list[RuleError] = []
        self._rulebooks: dict[str, Rulebook] = {}
        self.sections = list(self._load())

    def own_files(self) -> list[list[s.Syntax]]:
        """The statements of each file that was loaded. Built-in files count only if the source is built in."""
        parsed = {path: file for rulebook in self._rulebooks.values() for path, file in rulebook.loader.parsed.items()}
        return [file for path, file in parsed.items() if self.builtin or not path.is_relative_to(LIBRARY)]

    def constants(self) -> set[str]:
        return {name for rulebook in self._rulebooks.values() for name in constants_of(rulebook.own)}

    def rules(self) -> Iterator[tuple[Section, list[Rule]]]:
        """Each rule once, as its rows. For a user's file, the rules of the packs that it uses are left out."""
        for section in self.sections:
            rows: dict[s.RuleText, dict[Rule, None]] = {}
            for rule in (rule for phase in section.phases for rule in phase.rules):
                if self.builtin or not rule.builtin:
                    rows.setdefault(rule.text, {})[rule] = None
            yield from ((section, list(rules)) for rules in rows.values())

    def rulebook(self, dialect: str) -> Rulebook:
        """The rulebook for models of this dialect."""
        if dialect not in self._rulebooks:
            self._rulebooks[dialect] = rulebook = Rulebook([self.source], dialect, NEWEST, self.functions)
            rulebook.loader.buffers = self.buffers
            rulebook.loader.trusts_library = self.trusts_library or not self.builtin
            rulebook.loader.on_error = self.errors.append if self.keep_going else None
            rulebook.loader.default = self.default if self.path else dialect
        return self._rulebooks[dialect]

    def _load(self) -> Iterator[Section]:
        names = [self.default]
        if self.path is None and self.dialect is None:
            names = [name for name in FORMATS if (LIBRARY / name / f"{self.source}.rules").exists()] or names
        stages = [(name, name) for name in names]
        for source, target in stages:  # the loop appends the stages that it discovers
            rulebook = self.rulebook(source)
            if target in rulebook.dialects:
                yield Section((source, target), rulebook, rulebook.loader.load(self.source, (source, target)))
            stages += [
                stage for stage in rulebook.loader.stages if stage not in stages and (self.path or stage[0] == source)
            ]


def likeliest_dialect(statements: list[s.Syntax]) -> str:
    """The dialect that knows the most operators above the first `dialect` line."""
    calls: list[s.NodeCall] = []
    for statement in statements:
        if isinstance(statement, s.DialectLine):
            break
        if isinstance(statement, s.TargetLine | s.Legality):
            return "onnx"
        calls += [tree for tree in statement.walk() if isinstance(tree, s.NodeCall)]
    own = {statement.name.name for statement in statements if isinstance(statement, s.Definition)}
    own |= {statement.signature.callee.name for statement in statements if isinstance(statement, s.Declaration)}
    rules = [statement for statement in statements if isinstance(statement, s.RuleText)]
    own |= {name.name for rule in rules for loop in rule.loops for name in loop.names}

    calls = [call for call in calls if call.callee.name not in own]
    unknown_counts = {}
    for name in FORMATS:
        unknown_counts[name] = _count_unknown(calls, Rulebook([], name, NEWEST).own)
        if name == "onnx" and not unknown_counts[name][0]:  # another format's attributes must not excuse a mistake
            break
    return min(unknown_counts, key=unknown_counts.__getitem__)


def _count_unknown(calls: list[s.NodeCall], dialect: Dialect) -> tuple[int, int]:
    """How many operators, and how many attributes, the dialect does not know."""
    known = [(call, operator) for call in calls if (operator := dialect.operator(call.callee.name))]
    unknown_attributes = sum(
        given.name not in operator.attributes for call, operator in known for given in call.attributes
    )
    return len(calls) - len(known), unknown_attributes
