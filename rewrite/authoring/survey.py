"""Loading a rule file or a pack without a model, in every dialect that it has rules for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rewrite.dialects import DIALECTS, Rulebook, RuleSource
from rewrite.errors import InputError, suggestion
from rewrite.language import syntax as s
from rewrite.language.cache import parse_cached
from rewrite.language.load import LIBRARY, Phase, Stage, find_file, read_rules
from rewrite.language.rule import Rule
from rewrite.language.syntax import RuleError
from rewrite.ops.dialect import Dialect
from rewrite.ops.onnx.schemas import NEWEST
from rewrite.steps import STEPS


class Section(NamedTuple):
    """The rules of one stage."""

    stage: Stage
    book: Rulebook
    phases: list[Phase]


@dataclass
class Survey:
    source: RuleSource
    dialect: str | None = None  # of the rules above a file's first `dialect` line; by default their operators tell
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    on_error: Callable[[RuleError], None] | None = None  # to go on after a mistake
    read: Callable[[Path], str] = read_rules

    def __post_init__(self) -> None:
        self.path = path = find_file(self.source, STEPS)
        self.builtin = path is None or path.resolve().is_relative_to(LIBRARY)
        self.statements = parse_cached(str(path), self.read(path)) if path else []
        self.default = self.dialect or likeliest_dialect(self.statements)
        self.sections = list(self._load())

    def rules(self) -> Iterator[tuple[Section, list[Rule]]]:
        """Each rule once, as its rows. A user's file does not answer for the packs that it uses."""
        for section in self.sections:
            rows: dict[s.RuleText, dict[Rule, None]] = {}
            for rule in (rule for phase in section.phases for rule in phase.rules):
                if self.builtin or not rule.builtin:
                    rows.setdefault(rule.text, {})[rule] = None
            yield from ((section, list(rules)) for rules in rows.values())

    def _load(self) -> Iterator[Section]:
        first = [self.default] if self.path or self.dialect else DIALECTS
        stages = [(name, name) for name in first if self.path or (LIBRARY / name / f"{self.source}.rules").exists()]
        book = cache(self._book)
        for stage in stages:  # it grows
            source, target = stage
            loader = book(source).loader
            if target in loader.dialects:
                yield Section(stage, book(source), loader.load(self.source, stage))
            stages += [named for named in loader.stages if named not in stages]

    def _book(self, dialect: str) -> Rulebook:
        book = Rulebook([self.source], dialect, NEWEST, self.functions)
        loader = book.loader
        loader.read, loader.on_error, loader.trusts_library = self.read, self.on_error, not self.builtin
        if self.path:
            loader.default = self.default
        return book


def require_names(names: Iterable[str], rules: Iterable[Rule]) -> None:
    known = {rule.name for rule in rules}
    for name in names:
        if name not in known:
            raise InputError(f"none of these rules is named {name}{suggestion(name, known)}")


def likeliest_dialect(statements: list[s.Syntax]) -> str:
    """The first dialect of those that know most of the operators and attributes above the first `dialect` line."""
    calls: list[s.NodeCall] = []
    for statement in statements:
        if isinstance(statement, s.DialectLine):
            break
        calls += [tree for tree in statement.walk() if isinstance(tree, s.NodeCall)]
    own = {statement.name.name for statement in statements if isinstance(statement, s.Definition)}
    own |= {statement.signature.callee.name for statement in statements if isinstance(statement, s.Declaration)}
    rules = [statement for statement in statements if isinstance(statement, s.RuleText)]
    own |= {name.name for rule in rules for loop in rule.loops for name in loop.names}

    misfits = {}
    for name in DIALECTS:
        dialect = Rulebook([], name, NEWEST).own
        misfits[name] = sum(_misfit(call, dialect) for call in calls if call.callee.name not in own)
        if not misfits[name]:
            break
    return min(misfits, key=misfits.__getitem__)


def _misfit(call: s.NodeCall, dialect: Dialect) -> int:
    operator = dialect.operator(call.callee.name)
    strangers = {attribute.name for attribute in call.attributes} - {
        "outputs",
        *(operator.attributes if operator else ()),
    }
    return len(strangers) + 2 * (operator is None)
