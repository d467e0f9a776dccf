"""Loads rule files and packs into the phases that the engine runs."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Any

from rewrite.dialects.base import Dialect
from rewrite.errors import InputError, Unknown
from rewrite.language.declarations import declare, evaluate_now
from rewrite.language.description import Description
from rewrite.language.evaluate.expressions import assign
from rewrite.language.evaluate.functions import CONSTANTS, FUNCTIONS
from rewrite.language.evaluate.scope import Attempt, Context, Defined
from rewrite.language.evaluate.values import MISTAKES, OperatorName, items
from rewrite.language.rule import Rule
from rewrite.language.stored_keys import restore_index_keys
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.cache import parse_cached
from rewrite.language.syntax.tree import RuleError
from rewrite.language.validate import Checker, validate_rule
from rewrite.support import files, limits
from rewrite.support.text import suggestion

LIBRARY = Path(__file__).resolve().parents[1] / "rules"
PACKS = ("optimize", "canonicalize", "decompose", "lower")
_USE_NESTING = 32
_COST_OF_USE = 10  # how many rules a `use` counts as, toward the limit on rules
_USUAL_LENGTH = 500  # characters: a longer rule counts as several toward that limit

Stage = tuple[str, str]  # the dialect of left sides, and of right sides
Definitions = dict[tuple[str, str], Defined]


def find_file(source: str | PathLike[str], passes: Collection[str], buffers: Collection[Path] = ()) -> Path | None:
    """The path of a rule file, or None for the name of a pack or a pass. Raises InputError for anything else."""
    if isinstance(source, str) and (source in PACKS or source in passes):
        return None
    for path in (Path(source), LIBRARY / source):
        if path in buffers or isfile(path):
            return path
    raise InputError(f"{source} is neither a rule file nor a built-in pack{suggestion(str(source), [*PACKS, *passes])}")


def used_path(name: str, user: Path) -> Path | None:
    """Find the file that a `use` names: beside the file that uses it, or else in the library."""
    return next(filter(isfile, (folder / name for folder in (user.parent, LIBRARY))), None)


def _located(path: Path) -> tuple[Path, bool]:
    """The file's real path, and whether it is of the library."""
    real = path.resolve()
    return real, real.parts[: len(LIBRARY.parts)] == LIBRARY.parts


def parse_file(path: Path, buffers: Mapping[Path, str]) -> list[s.Syntax]:
    return parse_cached(str(path), buffers[path] if path in buffers else files.read_text(path, limits.RULE_FILE_BYTES))


@dataclass
class Phase:
    """Passes and rules that run together to a fixpoint. Passes come first, and earlier rules have priority."""

    passes: list[str] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    then_repeat: list["Phase"] = field(default_factory=list)  # run after it, in rounds, until a round changes nothing

    def without(self, names: Collection[str]) -> "Phase":
        """A copy that leaves out the passes and rules with these names."""
        return Phase(
            [name for name in self.passes if name not in names],
            [rule for rule in self.rules if rule.name not in names],
            [phase.without(names) for phase in self.then_repeat],
        )

    def without_legalizations(self) -> "Phase":
        """A copy that leaves out the rules that are only for illegal nodes."""
        rules = [rule for rule in self.rules if "legalize" not in rule.tags]
        return Phase(self.passes, rules, [phase.without_legalizations() for phase in self.then_repeat])


@dataclass(eq=False, repr=False)
class Loader:
    """The settings for loading rules, and what has been learned from the files so far."""

    dialects: Mapping[str, Dialect]  # those that the run reaches
    default: str  # the dialect of a file that names none
    known_dialects: Collection[str]
    known_passes: Collection[str]
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # the user's
    buffers: Mapping[Path, str] = field(default_factory=dict)  # an editor's unsaved text, by path
    on_error: Callable[[RuleError], None] | None = None  # if set, loading continues after a faulty statement
    trusts_library: bool = True  # whether to save time by not validating built-in rules
    omitted: Collection[Path] = ()  # files of the library that the run is known not to need
    names: set[str] = field(default_factory=set)  # the names of all rules seen, in any dialect
    stages: dict[Stage, s.DialectLine] = field(default_factory=dict)  # every stage that a file has named
    parsed: dict[Path, list[s.Syntax]] = field(default_factory=dict)  # every file read so far
    described: set[str] = field(default_factory=set)  # the sources of `load` that turned out to describe a target

    def load(self, source: str | PathLike[str], stage: Stage) -> list[Phase]:
        """The rules of one stage, from a file, a pack or a pass."""
        stage_loader = _StageLoader(self, stage)
        if path := find_file(source, self.known_passes, self.buffers):
            stage_loader.use_file(path, None)
        else:
            stage_loader.use_name(str(source), None)
        if stage_loader.description:
            self.described.add(str(source))
        stage_loader.restore_index_keys()
        return stage_loader.sound_phases()

    def load_target(self, path: Path, dialect: str) -> tuple[Description, list[Phase]]:
        """What a file says of a target, and its rules. They are of this dialect, whatever the model's."""
        stage_loader = _StageLoader(self, (dialect, dialect))
        stage_loader.use_file(path, stage_loader.stage)
        return stage_loader.description, stage_loader.sound_phases()


class _StageLoader:
    """The state of one call of `Loader.load`: it follows `use` statements and collects the phases of one stage."""

    def __init__(self, loader: Loader, stage: Stage) -> None:
        self.loader, self.stage = loader, stage
        self.phases, self.description = [Phase()], Description()
        self.open_files: list[Path] = []
        self.seen: dict[tuple[Path, Stage | None], Definitions] = {}  # in this phase
        self.expanded: dict[s.RuleText, list[Rule]] = {}
        self.valid_definitions: set[s.Definition] = set()
        self.faulty: set[Rule] = set()
        self.library_files: dict[s.Source, None] = {}  # those that were read, in order
        self.loop_values: list[Sequence[Any]] = []  # what the `for` of each built-in rule ran over
        self.attempt = Attempt()  # all load-time computation shares this one's limits
        self._functions_for = cache(self._functions)
        self._located, self._used_path = cache(_located), cache(used_path)  # packs use files over and over
        self.budget = limits.EXPANDED_RULES

    def sound_phases(self) -> list[Phase]:
        """The phases that have something to run, without the rules that have mistakes."""
        for phase in self.phases if self.faulty else ():
            phase.rules = [rule for rule in phase.rules if rule not in self.faulty]
        return [phase for phase in self.phases if phase.rules or phase.passes]

    def restore_index_keys(self) -> None:
        rules = [rule for rows in self.expanded.values() for rule in rows if rule.builtin]
        if rules and self.loader.trusts_library:
            restore_index_keys(rules, list(self.library_files), self.loop_values)

    def use_name(self, name: str, section: Stage | None) -> None:
        if name in self.loader.known_passes:
            if name not in self.phases[-1].passes:
                self.phases[-1].passes.append(name)
        elif (path := LIBRARY / self.stage[0] / f"{name}.rules").exists():
            self.use_file(path, section)

    def use_file(self, path: Path, section: Stage | None) -> Definitions:
        """Load a file and return its definitions. `section` is the `dialect` line that it inherits, if any."""
        real, builtin = self._located(path)
        if real in self.loader.omitted:
            return {}
        if (real, section) in self.seen:
            return self.seen[real, section]
        definitions: Definitions = {}
        key = real, section
        if real not in self.loader.parsed:
            self.loader.parsed[real] = parse_file(path, self.loader.buffers)
        statements = self.loader.parsed[real]
        if builtin and statements:
            self.library_files[statements[0].source] = None
        self.open_files.append(real)
        deferred: list[Callable[[], None]] = []  # checks to run once every definition is known
        start = len(self.phases) - 1, len(self.phases[-1].rules)
        for statement in statements:
            try:
                if isinstance(statement, s.DialectLine):
                    section = self._section(statement)
                    self.loader.stages.setdefault(section, statement)
                elif isinstance(statement, s.Then) and statement.repeats:
                    self._repeat_from(*start, statement)
                else:
                    deferred += self._statement(statement, section, definitions, real if builtin else path, builtin)
            except RuleError as error:
                self._report(error)
        for action in deferred:
            try:
                action()
            except RuleError as error:
                self._report(error)
        self.open_files.pop()
        self.seen[key] = definitions
        return definitions

    def _repeat_from(self, first_phase: int, first_rule: int, statement: s.Then) -> None:
        """Have the last phase repeat all the rules from a file's start, each in its own phase."""
        first, *others = self.phases[first_phase:]
        last, rules = self.phases[-1], [first.rules[first_rule:], *(phase.rules for phase in others)]
        self._spend(sum(map(len, rules)) + len(rules), statement)
        last.then_repeat = [Phase(last.passes, list(own)) for own in rules]

    def _report(self, error: RuleError) -> None:
        if self.loader.on_error is None or isinstance(error, _TooManyRules):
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
        is_new = statement not in self.expanded and isinstance(statement, s.RuleText | s.Definition | s.Declaration)
        context = self._context(stage, definitions, builtin) if is_new else None
        validating = not builtin or not self.loader.trusts_library
        self._spend(1, statement)
        match statement:
            case s.RuleText():
                self.loader.names.add(statement.title)
                if stage == self.stage:
                    phase = self.phases[-1]
                    if context:
                        context = context if builtin else _yielding_words(context, statement.left)
                        rows = self._rows(statement.loops, context, builtin)
                        self.expanded[statement] = [Rule(statement, row, builtin) for row in rows]
                    rules = self.expanded[statement]
                    self._spend(len(rules) * (1 + (statement.end - statement.start) // _USUAL_LENGTH) - 1, statement)
                    phase.rules += rules
                    phase.then_repeat = []  # another round could undo what this rule does
                    if context and validating:
                        yield partial(self._validate, rules)
            case s.Then():
                self.phases.append(Phase(list(self.phases[-1].passes)))
                self.seen.clear()
            case s.Use(target=s.Name() as pack):
                self._use_pack(pack, section)
            case s.Use(target=s.Literal() as file):
                self._spend(_COST_OF_USE, statement)
                used = self.use_file(self._used_file(file, path), section)
                definitions.update(used if builtin else used | _defined_in(statement.source, definitions))
            case s.Definition():
                kind = f"{stage[0]} pattern" if statement.is_pattern else f"{stage[1]} piece"
                if not isinstance(statement.name, s.OpName):  # a plain function works in any dialect
                    kind, context = "function", context or self._context(self.stage, definitions, builtin)
                if context:
                    definitions[kind, statement.name.name] = Defined(statement, context)
                    if validating and stage == self.stage:
                        yield partial(
                            Checker(context, (statement,), self.valid_definitions).check_definition, statement
                        )
            case s.Declaration() if context:
                has_domain = "." in statement.signature.callee.name
                declare(statement, context.target if has_domain else context.source, context, self.attempt)
            case s.TargetLine() | s.Legality() if stage == self.stage:
                if here := self._context(stage, definitions, builtin):
                    yield partial(self.description.add, statement, here, validating)

    def _validate(self, rules: list[Rule]) -> None:
        try:
            for rule in rules:
                validate_rule(rule, self.valid_definitions)
        except RuleError:
            self.faulty.update(rules)
            raise

    def _context(self, stage: Stage, definitions: Definitions, builtin: bool) -> Context | None:
        """The context for a stage's statements, or None if the run never reaches one of its dialects."""
        source, target = map(self.loader.dialects.get, stage)
        if source is None or target is None:
            return None
        return Context(source, target, definitions, self._functions_for(target, builtin), constants_of(source))

    def _functions(self, dialect: Dialect, builtin: bool) -> dict[str, Callable[..., Any]]:
        """The user's functions are hidden from built-in rules, which would call one that has a built-in's name."""
        return {**FUNCTIONS, **dialect.functions(), **({} if builtin else self.loader.functions)}

    def _use_pack(self, pack: s.Name, section: Stage | None) -> None:
        known = [*PACKS, *self.loader.known_passes]
        if pack.name not in known:
            hint = suggestion(pack.name, known) or '; a file is used as `use "name.rules"`'
            raise RuleError(pack, f"unknown pack {pack.name}{hint}")
        if section in (None, self.stage):
            self.use_name(pack.name, section)

    def _used_file(self, target: s.Literal, user: Path) -> Path:
        name = str(target.value)
        if not name.lower().endswith(".rules"):  # or an error message would quote any file
            hint = f"; a pack needs no quotes: use {name}" if name in PACKS else ""
            raise RuleError(target, f"only a file whose name ends in .rules can be used{hint}")
        used = self._used_path(name, user)
        if used is None:
            raise RuleError(target, f"there is no file {name} beside {user.name}")
        if self._located(used)[0] in self.open_files or len(self.open_files) > _USE_NESTING:
            raise RuleError(target, f"{name} uses itself, or files use each other more than {_USE_NESTING} deep")
        return used

    def _rows(self, loops: list[s.Loop], context: Context, builtin: bool) -> list[Context]:
        rows = [context]
        for loop in loops:
            try:
                grown = []
                for row in rows:
                    values = evaluate_now(loop.over, row, self.attempt, items)
                    self._spend(len(values), loop)
                    self.loop_values += [values] if builtin else []
                    grown += [row.with_constants(assign(loop.names, value)) for value in values]
                rows = grown
            except (Unknown, *MISTAKES) as error:
                raise RuleError(loop, str(error)) from None
        return rows

    def _spend(self, count: int, at: s.Syntax) -> None:
        self.budget -= count
        if self.budget < 0:
            raise _TooManyRules(at, f"a rule file may expand to at most {limits.EXPANDED_RULES:,} rules")


class _TooManyRules(RuleError):
    """The one mistake after which loading cannot go on."""


def _defined_in(source: s.Source, definitions: Definitions) -> Definitions:
    """A file's own definitions, which those of a file that it uses do not replace."""
    return {key: found for key, found in definitions.items() if found.definition.source is source}


def _yielding_words(context: Context, left: Sequence[s.Syntax]) -> Context:
    """The context without the names of the 4-bit types, where a left side takes one as the name of an operand."""
    calls = (part for root in left for part in root.walk() if isinstance(part, s.NodeCall))
    operands = (each for call in calls if not context.pattern(call.callee.name) for each in call.operands)
    taken = {operand.name for operand in operands if isinstance(operand, s.Name)} & {"int4", "uint4"}
    if not taken:
        return context
    return replace(context, constants={name: value for name, value in context.constants.items() if name not in taken})


@lru_cache(8)
def constants_of(dialect: Dialect) -> dict[str, Any]:
    """The language's constants together with the dialect's groups of operators."""
    return CONSTANTS | {name: tuple(map(OperatorName, ops)) for name, ops in dialect.groups.items()}
