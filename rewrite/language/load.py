"""From rule files and packs to the phases that the engine runs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from rewrite import files, limits
from rewrite.errors import InputError, Unknown, suggestion
from rewrite.language import syntax as s
from rewrite.language.cache import parse_cached
from rewrite.language.declarations import declare, evaluate_now
from rewrite.language.expressions import assign
from rewrite.language.functions import CONSTANTS, FUNCTIONS
from rewrite.language.rule import Rule
from rewrite.language.scope import Context, Defined
from rewrite.language.syntax import RuleError
from rewrite.language.validate import Checker, validate_rule
from rewrite.language.values import MISTAKES, OperatorName, items
from rewrite.ops.dialect import Dialect

LIBRARY = Path(__file__).resolve().parents[1] / "rules"
PACKS = ("optimize", "canonicalize", "decompose", "lower")

Stage = tuple[str, str]  # the dialect of left sides, and of right sides
Definitions = dict[tuple[str, str], Defined]


def read_rules(path: Path) -> str:
    return files.read_text(path, limits.RULE_FILE_BYTES)


def find_file(source: str | PathLike[str], steps: Collection[str]) -> Path | None:
    """None for the name of a pack or a step."""
    if isinstance(source, str) and (source in PACKS or source in steps):
        return None
    for path in (Path(source), LIBRARY / source):
        if path.is_file():
            return path
    raise InputError(f"{source} is neither a rule file nor a built-in pack{suggestion(str(source), [*PACKS, *steps])}")


@dataclass
class Phase:
    """What runs together until nothing changes. Steps come first; among rules, the earlier has priority."""

    steps: list[str] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)


@dataclass
class Loader:
    dialects: Mapping[str, Dialect]  # those that the run reaches
    default: str  # the dialect of a file that names none
    known_dialects: Collection[str]
    known_steps: Collection[str]
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # the user's
    read: Callable[[Path], str] = read_rules
    on_error: Callable[[RuleError], None] | None = None  # to go on after a faulty statement
    trusts_library: bool = True  # not to validate the built-in rules saves time
    names: set[str] = field(default_factory=set)  # of every rule met, whatever its dialect
    stages: dict[Stage, s.DialectLine] = field(default_factory=dict)  # every one that a file has named

    def load(self, source: str | PathLike[str], stage: Stage) -> list[Phase]:
        """The rules of one stage, from a file, a pack or a step."""
        reading = _Reading(self, stage)
        if path := find_file(source, self.known_steps):
            reading.use_file(path, None)
        else:
            reading.use_name(str(source), None)
        return [phase for phase in reading.phases if phase.rules or phase.steps]


class _Reading:
    def __init__(self, loader: Loader, stage: Stage) -> None:
        self.loader, self.stage = loader, stage
        self.phases = [Phase()]
        self.open_files: list[Path] = []
        self.seen: dict[tuple[Path, Stage | None], Definitions] = {}  # in this phase
        self.expanded: dict[tuple[s.RuleText, Stage], list[Rule]] = {}
        self.functions = {**FUNCTIONS, **loader.functions}
        self.budget = limits.EXPANDED_RULES

    def use_name(self, name: str, section: Stage | None) -> None:
        if name in self.loader.known_steps:
            if name not in self.phases[-1].steps:
                self.phases[-1].steps.append(name)
        elif (path := LIBRARY / self.stage[0] / f"{name}.rules").exists():
            self.use_file(path, section)

    def use_file(self, path: Path, section: Stage | None) -> Definitions:
        """Returns the file's definitions. `section` is the dialect that it inherits, if one was named."""
        real = path.resolve()
        if (real, section) in self.seen:
            return self.seen[real, section]
        definitions: Definitions = {}
        key, builtin = (real, section), real.is_relative_to(LIBRARY)
        statements = parse_cached(str(path), self.loader.read(path))
        self.open_files.append(real)
        later: list[Callable[[], None]] = []  # once every definition is known
        for statement in statements:
            try:
                if isinstance(statement, s.DialectLine):
                    section = self._section(statement)
                    self.loader.stages.setdefault(section, statement)
                else:
                    later += self._statement(statement, section, definitions, path, builtin)
            except RuleError as error:
                self._report(error)
        for action in later:
            try:
                action()
            except RuleError as error:
                self._report(error)
        self.open_files.pop()
        self.seen[key] = definitions
        return definitions

    def _report(self, error: RuleError) -> None:
        if self.loader.on_error is None:
            raise error
        self.loader.on_error(error)

    def _section(self, line: s.DialectLine) -> Stage:
        known = self.loader.known_dialects
        for name in filter(None, (line.left, line.right)):
            if name.name not in known:
                hint = suggestion(name.name, known) or f"; the dialects are {', '.join(known)}"
                raise RuleError(name, f"unknown dialect {name.name}{hint}")
        return line.left.name, (line.right or line.left).name

    def _statement(
        self, statement: s.Syntax, section: Stage | None, definitions: Definitions, path: Path, builtin: bool
    ) -> Iterator[Callable[[], None]]:
        stage = section or (self.loader.default,) * 2
        source, target = (self.loader.dialects.get(name) for name in stage)
        context = self._context(source, target, definitions) if source and target else None
        validating = not builtin or not self.loader.trusts_library
        self._spend(1, statement)
        match statement:
            case s.Then():
                self.phases.append(Phase(list(self.phases[-1].steps)))
                self.seen.clear()
            case s.Use() if section in (None, self.stage):
                definitions.update(self._use(statement, section, path))
            case s.Definition():
                kind = f"{stage[0]} pattern" if statement.is_pattern else f"{stage[1]} piece"
                if not isinstance(statement.name, s.OpName):
                    kind = "function"
                    context = context or self._context(
                        *(self.loader.dialects[name] for name in self.stage), definitions
                    )
                if context:
                    definitions[kind, statement.name.name] = Defined(statement, context)
                    if validating and stage == self.stage:
                        yield lambda: Checker(context, (statement,)).check_definition(statement)
            case s.Declaration() if context:
                declare(
                    statement, context.target if "." in statement.signature.callee.name else context.source, context
                )
            case s.RuleText():
                self.loader.names.add(statement.name or f"{path.name}:{statement.line}")
                if context and stage == self.stage:
                    fresh = (statement, stage) not in self.expanded
                    if fresh:
                        rows = self._rows(statement.loops, context)
                        self.expanded[statement, stage] = [Rule(statement, row, builtin) for row in rows]
                    rules, phase = self.expanded[statement, stage], self.phases[-1]
                    self._spend(0 if fresh else len(rules), statement)
                    phase.rules += rules
                    if fresh and validating:
                        yield lambda: self._validate(rules, phase)

    def _validate(self, rules: list[Rule], phase: Phase) -> None:
        try:
            for rule in rules:
                validate_rule(rule)
        except RuleError:
            phase.rules[:] = [rule for rule in phase.rules if rule.text is not rules[0].text]
            raise

    def _context(self, source: Dialect, target: Dialect, definitions: Definitions) -> Context:
        groups = {name: tuple(map(OperatorName, ops)) for name, ops in source.groups.items()}
        return Context(source, target, definitions, self.functions, CONSTANTS | groups)

    def _use(self, statement: s.Use, section: Stage | None, path: Path) -> Definitions:
        target = statement.target
        if isinstance(target, s.Name):
            known = [*PACKS, *self.loader.known_steps]
            if target.name not in known:
                hint = suggestion(target.name, known) or '; a file is used as `use "name.rules"`'
                raise RuleError(target, f"unknown pack {target.name}{hint}")
            self.use_name(target.name, section)
            return {}
        name = str(target.value)
        if not name.lower().endswith(".rules") or "\0" in name:  # or an error message would quote any file
            raise RuleError(target, "only a file whose name ends in .rules can be used")
        used = next((p for p in (path.parent / name, LIBRARY / name) if p.is_file()), None)
        if used is None:
            raise RuleError(target, f"there is no file {name} beside {path.name}")
        if used.resolve() in self.open_files or len(self.open_files) > 32:
            raise RuleError(target, f"{name} uses itself, or files use each other more than 32 deep")
        return self.use_file(used, section)

    def _rows(self, loops: list[s.Loop], context: Context) -> list[Context]:
        rows = [context]
        for loop in loops:
            try:
                grown = []
                for row in rows:
                    values = items(evaluate_now(loop.over, row))
                    self._spend(len(values), loop)
                    grown += [row.with_constants(assign(loop.names, value)) for value in values]
                rows = grown
            except (Unknown, *MISTAKES) as error:
                raise RuleError(loop, str(error)) from None
        return rows

    def _spend(self, count: int, at: s.Syntax) -> None:
        self.budget -= count
        if self.budget < 0:
            raise InputError(str(RuleError(at, f"a rule file may expand to at most {limits.EXPANDED_RULES:,} rules")))
