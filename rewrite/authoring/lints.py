"""Mistakes that can be found without a model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rewrite.authoring.dead_rules import obstacles
from rewrite.authoring.example_graph import ExampleChecker
from rewrite.authoring.standalone import Section, StandaloneRules
from rewrite.authoring.subsumption import Subsumption
from rewrite.dialects.onnx.schemas import first_opset, schema
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError

_MAX_COMPARED = 200  # how many earlier rules for the same operator a rule is compared with
_COMMON_OPSET = 11  # a newer operator may be declined, and then the next rule can fire


class Finding(NamedTuple):
    """An error or a warning at a place in a rule file."""

    at: s.Syntax
    message: str
    is_error: bool = False  # an error makes the file unusable; after a warning it still runs

    def __str__(self) -> str:
        return f"{self.at.place}: {'error' if self.is_error else 'warning'}: {self.message}\n{self.at.quote()}"


def lint(standalone: StandaloneRules) -> list[Finding]:
    """All findings, in file order. The rules must have been loaded with `keep_going`, so that errors are collected."""
    findings = [Finding(error.at, error.reason, True) for error in standalone.errors]
    rules = list(standalone.rules())
    findings += _dead_sections(standalone)
    for statements in standalone.own_files():
        findings += _repeated_names(statements)
    valid_rules = {rows[0].text: rows[0].context.constants for _, rows in rules}
    for statement in (statement for statements in standalone.own_files() for statement in statements):
        if isinstance(statement, s.RuleText) and statement in valid_rules:
            findings += _unused_names(statement, valid_rules[statement])
        elif isinstance(statement, s.Definition) and not standalone.errors:
            findings += _unused_names(statement, standalone.constants())
    for _, rows in rules:
        findings += [*_faulty_examples(rows), *_self_matching(rows)]
        findings += (Finding(at, f"rule {rows[0].name} can never fire: {why}") for at, why in obstacles(rows))
    for section in standalone.sections:
        findings += (finding for rule, finding in _shadowed(section) if rule.text in valid_rules)
    distinct = {(found.at.source.path, found.at.start, found.message): found for found in findings}
    return [distinct[key] for key in sorted(distinct)]


def _dead_sections(standalone: StandaloneRules) -> Iterator[Finding]:
    for section in standalone.sections:
        for (source, target), line in section.rulebook.loader.stages.items():
            if target not in (source, "onnx"):
                yield Finding(line, "no run reaches these rules: a model is lowered to onnx alone")


def _repeated_names(statements: Sequence[s.Syntax]) -> Iterator[Finding]:
    seen: dict[tuple[object, str], s.Syntax] = {}
    for statement in statements:
        match statement:
            case s.DialectLine():
                seen.clear()
            case s.RuleText(name=str() as name) | s.Definition(name=s.Name(name=name)):
                first = seen.setdefault((getattr(statement, "is_pattern", None), name), statement)
                if first is not statement:
                    yield Finding(statement, f"line {first.line} has the name {name} too")


def _unused_names(statement: s.RuleText | s.Definition, constants: Collection[str]) -> Iterator[Finding]:
    """Report each name that occurs only once, and so is bound but never used."""
    parts = [tree for child in statement.children() if not isinstance(child, s.Example) for tree in child.walk()]
    exempt: list[s.Syntax] = [tree.callee for tree in parts if isinstance(tree, s.Call)]
    exempt += statement.tags if isinstance(statement, s.RuleText) else [statement.name]
    for tree in parts:
        if isinstance(tree, s.Splat) and isinstance(tree.inner, s.Each):  # its items share their other names
            exempt += tree.inner.item.walk()
        elif isinstance(tree, s.Each):  # a loop's variable may be there only to count
            exempt += (name for loop in tree.loops for name in loop.names)
    names = [tree for tree in parts if type(tree) is s.Name]
    counts, ignored = Counter(name.name for name in names), set(exempt)
    own = {name.name for loop in getattr(statement, "loops", ()) for name in loop.names}
    for name in names:
        word = name.name
        known = word == "const" or word in CONSTANTS or (word in constants and word not in own)
        if counts[word] == 1 and name not in ignored and not known and not word.startswith("_"):
            yield Finding(name, f"{word} is never used; if any value will do, write _")


def _faulty_examples(rows: list[Rule]) -> Iterator[Finding]:
    """Report the examples that are invalid for every row of the rule."""
    for example in rows[0].text.examples:
        for row in rows:
            try:
                ExampleChecker(row.context).expressions(example.outputs)
                break
            except RuleError as error:
                if row is rows[-1]:
                    yield Finding(error.at, error.reason, True)


def _is_conditional(clause: s.Clause) -> bool:
    return not isinstance(clause, s.Let) or len(clause.names) > 1


def _self_matching(rows: list[Rule]) -> Iterator[Finding]:
    text = rows[0].text
    if not rows[0].root_operators:  # it is tried once at each place
        return
    if rows[0].is_lowering or rows[0].is_once or text.left[1:] or any(map(_is_conditional, text.clauses)):
        return
    definitions = {tree.name.name: tree.pattern for tree in text.left[0].walk() if isinstance(tree, s.Bind)}
    definitions |= {clause.names[0].name: clause.value for clause in text.clauses if isinstance(clause, s.Let)}
    root = text.left[0]
    kept = {name: tree for name, tree in definitions.items() if tree.text == "const" or tree.start > root.end}
    kept |= {root.name.name: root.pattern} if isinstance(root, s.Bind) else {}
    for row in rows[:_MAX_COMPARED]:
        subsumption = Subsumption(row.context, row.context, kept)
        for built in _surely_built(text.right, kept):
            is_piece = row.context.piece(built.callee.name) or row.context.pattern(built.callee.name)
            if not is_piece and next(subsumption.matches(root, built, {}), None) is not None:
                advice = "so it never ends; add a guard, or tag it [once]"
                yield Finding(text.right[0], f"rule {row.name} matches its own result, {advice}")
                return


def _surely_built(trees: Sequence[s.Syntax], definitions: dict[str, s.Syntax]) -> Iterator[s.NodeCall]:
    pending, unseen = list(trees), dict(definitions)
    while pending:
        tree = pending.pop()
        if isinstance(tree, s.NodeCall):
            yield tree
            pending += tree.operands
        elif isinstance(tree, s.Name) and tree.name in unseen:
            pending.append(unseen.pop(tree.name))


def _shadowed(section: Section) -> Iterator[tuple[Rule, Finding]]:
    for phase in section.phases:
        earlier: defaultdict[str, list[Rule]] = defaultdict(list)
        shadowers: defaultdict[s.RuleText, dict[Rule, Rule | None]] = defaultdict(dict)
        for rule in dict.fromkeys(rule for rule in phase.rules if rule.root_operators):
            candidates = earlier[min(rule.root_operators)][:_MAX_COMPARED]
            shadowers[rule.text][rule] = next((other for other in candidates if _shadows(other, rule)), None)
            for op in rule.root_operators:
                earlier[op].append(rule)
        for text, rows in shadowers.items():
            rule, shadower = next(iter(rows.items()))
            if shadower and all(rows.values()):
                message = f"rule {rule.name} is shadowed: {shadower.name} comes first and matches all that it does"
                yield rule, Finding(text.left[0], message)


def _shadows(first: Rule, later: Rule) -> bool:
    text, other = first.text, later.text
    if text is other or text.left[1:] or other.left[1:] or "once" in first.tags:
        return False
    if "legalize" in (*first.tags, *later.tags):  # the legalizer tries every rule that fits, at illegal nodes alone
        return False
    if "shared" in later.tags and "shared" not in first.tags and first.index_key.depth > 1:
        return False
    conditions = [clause for clause in text.clauses if _is_conditional(clause)]
    if conditions and not {clause.text for clause in text.clauses} <= {clause.text for clause in other.clauses}:
        return False
    tested = {name for clause in text.clauses for name in clause.names_in()} if conditions else set()
    if tested & {name.name for loop in text.loops for name in loop.names}:
        return False
    matches = Subsumption(first.context, later.context).matches(text.left[0], other.left[0], {})
    subsumes = any(all(bindings.get(name, name) == name for name in tested) for bindings in matches)
    return subsumes and _requirements(first) <= _requirements(later)


def _requirements(rule: Rule) -> set[str]:
    """What the rule needs that a model may not offer: results of functions and pieces, and recent operators."""
    context, requirements = rule.context, set()
    for tree in (tree for part in (*rule.text.clauses, *rule.text.right) for tree in part.walk()):
        if isinstance(tree, s.Conditional):
            requirements.add(tree.condition.text)
        elif isinstance(tree, s.Call | s.NodeCall):
            name = context.operator_name(tree.callee)
            is_late = context.target.name == "onnx" and schema(name) and first_opset(name) > _COMMON_OPSET
            if isinstance(tree, s.Call) or context.piece(name) or is_late:
                requirements.add(name)
    return requirements
