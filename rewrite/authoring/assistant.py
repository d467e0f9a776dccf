"""Answers an editor's questions about a rule file: its mistakes, the completions at a position, and what a word means.

A file that is being typed seldom parses, so the position is interpreted from the raw text, and definitions come from
the last version that did parse.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rewrite.authoring.glossary import attribute_meaning, function_entries, operator_signature
from rewrite.authoring.lints import Finding, lint
from rewrite.authoring.standalone import StandaloneRules
from rewrite.dialects.base import Dialect, Operator
from rewrite.errors import InputError
from rewrite.frontends.registry import FORMATS, PASSES
from rewrite.language.load import PACKS, used_path
from rewrite.language.rule import TAGS
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.parse import KEYWORDS
from rewrite.report.notation import operator_name

_COMMENT_OR_STRING = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?""")
_WORD = re.compile(r"`[^`\n]+`|[\w.]+")
_BRACKET = re.compile(rf"({_WORD.pattern})(\()?|([(\[])|([)\]])")
_STATEMENT = re.compile(r"^(?=[\w`\"'])(?!(?:where|let|if|else|for|fires|skips)\b)", re.MULTILINE)
_DIALECT = re.compile(r"^\s*dialect +(\w+)(?: +to +(\w+))?", re.MULTILINE)
_SIDE = re.compile(r"=>|\b(?:define|let|where|fires|skips)\b")

Kind = Literal["operator", "attribute", "function", "keyword", "name"]


class Term(NamedTuple):
    """A word that an editor can complete, describe or jump to."""

    word: str
    kind: Kind
    signature: str = ""
    meaning: str = ""
    origin: s.Syntax | None = None


class Assistant:
    """Answers questions about one file. `buffers` holds the text of every open file."""

    def __init__(self, path: Path, buffers: Mapping[Path, str], functions: Mapping[str, Callable[..., Any]]) -> None:
        self.path, self.buffers, self.functions = path, buffers, functions
        self._standalone = StandaloneRules(path, buffers={path: ""})

    @property
    def source(self) -> s.Source:
        return s.Source(str(self.path), self.buffers[self.path])

    def word_start(self, offset: int) -> int:
        return offset - len([*takewhile(lambda c: c.isalnum() or c in "_.`", reversed(self.source.text[:offset]))])

    def findings(self) -> list[Finding]:
        try:
            self._standalone = StandaloneRules(
                self.path, functions=self.functions, keep_going=True, buffers=dict(self.buffers)
            )
            found = lint(self._standalone)
        except s.RuleError as error:
            found = [Finding(error.at, error.reason, True)]
        except InputError as error:
            return [Finding(self._start(self.path), str(error), True)]
        return [self._in_this_file(finding) for finding in found]

    def completions(self, offset: int) -> list[Term]:
        """The terms that may be typed at this offset, the most likely first."""
        before = self.buffers[self.path][:offset]
        if any(found.end() == offset for found in _COMMENT_OR_STRING.finditer(before, before.rfind("\n") + 1)):
            return []
        code = _COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), before)
        line = code[code.rfind("\n") + 1 :]
        for opening, words in (("dialect .*", FORMATS), ("use .*", [*PACKS, *PASSES]), (r"rule \w+ *\[[^]]*", TAGS)):
            if re.fullmatch(rf"\s*{opening}", line):
                return [Term(word, "keyword") for word in words]
        statement = code[max((start.end() for start in _STATEMENT.finditer(code)), default=0) :]
        dialect = self._dialect(code, statement)
        terms = [*_attribute_terms(dialect.operator(_callee(statement))), *self._definitions()]
        terms += (_operator_term(operator) for name in dialect.operator_names() if (operator := dialect.operator(name)))
        terms += (Term(name, "function", *entry) for name, entry in function_entries(self.functions).items())
        terms += (Term(word, "keyword") for word in (*KEYWORDS, "const", *self._standalone.constants()))
        return list({(term.word, term.kind): term for term in terms}.values())

    def term_at(self, offset: int) -> Term | None:
        text = self.buffers[self.path]
        for statement in self._standalone.statements:
            if isinstance(statement, s.Use) and statement.start <= offset <= statement.end:
                used = isinstance(statement.target, s.Literal) and used_path(str(statement.target.value), self.path)
                return Term(statement.text, "name", origin=self._start(used)) if used else None
        words = _WORD.finditer(text, text.rfind("\n", 0, offset) + 1)
        word = next((word for word in words if word.end() >= offset), None)
        if word is None or word.start() > offset:
            return None
        name, following = word[0].strip("`"), text[word.end() :].lstrip()[:2]
        is_attribute = following[:1] == "=" and following not in ("==", "=>")
        named = [term for term in self.completions(word.start()) if term.word.strip("`") == name and term.signature]
        named = [term for term in named if (term.kind == "attribute") == is_attribute]
        local = None if following[:1] == "(" or (named and is_attribute) else self._binding(name, offset)
        return local or next(iter(named), None)

    def _dialect(self, code: str, statement: str) -> Dialect:
        lines = [names for names in _DIALECT.findall(code) if names[0] in FORMATS]
        source, target = lines[-1] if lines else (self._standalone.default, "")
        rulebook = self._standalone.rulebook(source)
        builds = _SIDE.findall(statement)[-1:] in (["=>"], ["let"], ["define"])
        return rulebook.dialects.get(target, rulebook.own) if builds else rulebook.own

    def _definitions(self) -> Iterator[Term]:
        """The definitions and declarations in scope. The file's own come last, as they take precedence."""
        for statement in (statement for file in reversed(self._standalone.own_files()) for statement in file):
            if isinstance(statement, s.Definition | s.Declaration):
                name = statement.name if isinstance(statement, s.Definition) else statement.signature.callee
                source = statement.source.text[statement.start : statement.end]
                yield Term(name.text, "function", source, statement.comment, name)

    def _binding(self, name: str, offset: int) -> Term | None:
        """The first binding of the name in the statement at this offset."""
        for statement in self._standalone.statements:
            if statement.start <= offset <= statement.end:
                parts = list(statement.walk())
                loops = [tree for tree in parts if isinstance(tree, s.Each) and tree.start <= offset <= tree.end]
                candidates = [own for each in reversed(loops) for loop in each.loops for own in loop.names]
                candidates += sorted((tree for tree in parts if isinstance(tree, s.Name)), key=lambda tree: tree.start)
                if first := next((tree for tree in candidates if tree.name == name), None):
                    return Term(name, "name", first.source.lines[first.line - 1].strip(), origin=first)
        return None

    def _in_this_file(self, finding: Finding) -> Finding:
        if finding.at.source.path == str(self.path):
            return finding
        return finding._replace(at=self._start(self.path), message=f"{finding.at.place}: {finding.message}")

    def _start(self, path: Path) -> s.Syntax:
        return s.Syntax(s.Source(str(path), ""), 0, 0)


def _attribute_terms(operator: Operator | None) -> list[Term]:
    if operator is None:
        return []
    signature = operator_signature(operator)
    return [Term(name, "attribute", signature, attribute_meaning(operator, name)) for name in operator.attributes]


def _operator_term(operator: Operator) -> Term:
    return Term(operator_name(operator.name), "operator", operator_signature(operator), operator.summary)


def _callee(code: str) -> str:
    """The name of the innermost call that is still open at the end of the code."""
    callees = []
    for word, called, opening, closing in _BRACKET.findall(code):
        if called or opening:
            callees.append(word.strip("`"))
        elif closing and callees:
            callees.pop()
    return callees[-1] if callees else ""
